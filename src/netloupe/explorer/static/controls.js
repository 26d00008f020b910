/**
 * Controls that pick one of a list of values, and keep it in the address. A list may depend on
 * other controls, and a value that leaves it gives way to the nearest, so none is ever invalid.
 */

import { box, element, fill } from "netloupe/dom";
import { live } from "netloupe/live";
import { nearest } from "netloupe/numbers";
import { get, set } from "netloupe/state";
import { inline, labelled } from "netloupe/widgets";

/**
 * @template Value
 * @typedef {object} Options
 * @property {Value[] | (() => Value[])} values
 * @property {Value | (() => Value)} [initial] otherwise the first
 * @property {(value: Value) => string} [name]
 */

/** @typedef {(names: string[], index: number) => void} Show */
/** @typedef {(label: string, pick: (index: number) => void) => [HTMLElement, Show]} Widget */

/** @type {Widget} */
function slider(label, pick) {
  const input = element("input", { type: "range", min: 0, "aria-label": label });
  const shown = element("b");
  input.addEventListener("input", () => pick(Number(input.value)));
  return [
    labelled([label, " ", shown], input),
    (names, index) => {
      input.max = `${names.length - 1}`;
      input.value = `${index}`;
      input.disabled = names.length < 2;
      input.ariaValueText = shown.textContent = names[index];
    },
  ];
}

/** Gives a node a child for each name, unless it has just those. @param {Element} node @param {string[]} names @param {(name: string, i: number) => Node} make */
function relist(node, names, make) {
  const shown = [...node.children].map((child) => child.textContent);
  if (`${shown}` !== `${names}`) fill(node, names.map(make));
}

/** @type {Widget} */
function menu(label, pick) {
  const select = element("select", { "aria-label": label });
  select.addEventListener("change", () => pick(select.selectedIndex));
  return [
    labelled([label], select),
    (names, index) => {
      relist(select, names, (name) => element("option", {}, name));
      select.selectedIndex = index;
    },
  ];
}

/** @type {Widget} */
function choice(label, pick) {
  const group = element("div", { class: "segments", role: "group", "aria-label": label });
  return [
    box("control", inline(label), group),
    (names, index) => {
      relist(group, names, (name, i) => element("button", { onclick: () => pick(i) }, name));
      [...group.children].forEach((button, i) => {
        button.ariaPressed = `${i === index}`;
      });
    },
  ];
}

/** @template Value @param {Value | (() => Value)} source @returns {Value} */
const now = (source) => (source instanceof Function ? source() : source);

/** A row of controls. @param {() => unknown} onChange */
export function panel(onChange) {
  const node = box("controls");
  /** @type {(() => void)[]} */
  const updates = [];
  const update = () => {
    for (const show of updates) show();
  };

  /** @param {Widget} widget */
  const adder =
    (widget) =>
    /**
     * Returns a function that reads the value, whose `choose` sets it.
     * @template {string | number} Value
     * @param {string} key @param {string} label @param {Options<Value>} options
     */
    (key, label, { values, initial, name = String }) => {
      const read = () => {
        const listed = now(values);
        const wanted = [get(key), initial === undefined ? null : `${now(initial)}`];
        for (const text of wanted.filter((text) => text !== null)) {
          const match = listed.find((value) => `${value}` === text);
          if (match !== undefined) return match;
          if (typeof listed[0] === "number" && Number.isFinite(Number(text))) {
            return nearest(listed, (value) => Math.abs(Number(value) - Number(text)));
          }
        }
        return listed[0];
      };
      const choose = (/** @type {Value} */ value) => {
        set({ [key]: value });
        update();
        onChange();
      };
      const [control, show] = widget(label, (index) => choose(now(values)[index]));
      const refresh = () => {
        const listed = now(values);
        control.hidden = listed.length < (widget === slider ? 1 : 2);
        const names = listed.map((value) => name(value));
        show(names, listed.indexOf(read()));
      };
      updates.push(refresh);
      refresh();
      node.append(control);
      return Object.assign(read, { choose });
    };
  return { node, update, slider: adder(slider), menu: adder(menu), choice: adder(choice) };
}

/**
 * A row of controls, with a body that is drawn again whenever one of them moves.
 * @param {() => Children | Promise<Children>} draw
 */
export function livePanel(draw) {
  const body = live(draw);
  const controls = panel(body.refresh);
  /** Draws the body for the first time, and returns the row and the body. */
  const start = () => body.refresh().then(() => [controls.node, body.node]);
  return { ...controls, refresh: body.refresh, start };
}
