/** One unit of an LSTM or GRU, whose input and gates the reader sets. */

import { shaded } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { DIAGRAM_KEY, diagram } from "netloupe/diagram";
import { box, card, element, note } from "netloupe/dom";
import { clamp, fixed, range, sum } from "netloupe/numbers";
import { player } from "netloupe/player";
import { equation, scaleFor, updateNote } from "netloupe/recurrent";
import { refill } from "netloupe/refill";
import { get, set } from "netloupe/state";
import { bold, inline, labelled, result, rowButton, table } from "netloupe/widgets";

/** @typedef {import("netloupe/recurrent").Definition} Definition */
/** @typedef {Record<string, number>} Settings x and the gates, at one step */

/** @type {Record<string, (values: number[]) => number>} */
const OPERATIONS = {
  add: sum,
  linear: sum,
  tanh: (values) => Math.tanh(sum(values)),
  mul: ([a, b]) => a * b,
  complement: ([a]) => 1 - a,
};
const [INPUTS, MOST_INPUT] = [[1, -0.6, 0.4, 0, 0.5, -0.3, 0, -1], 2];
const SCRIPT = ["write", "keep", "keep", "read", "add", "keep", "erase", "write"];

/** @param {Definition} definition @returns {Record<string, Settings>} */
function actions({ update }) {
  const [keep, replace] = update === "keeps" ? [1, 0] : [0, 1];
  if (update) {
    return {
      write: { reset: 0, update: replace },
      keep: { reset: 0, update: keep },
      add: { reset: 1, update: replace },
      erase: { x: 0, reset: 0, update: replace },
    };
  }
  return {
    write: { forget: 0, input: 1, output: 0 },
    keep: { forget: 1, input: 0, output: 0 },
    add: { forget: 1, input: 1, output: 0 },
    read: { forget: 1, input: 0, output: 1 },
    erase: { forget: 0, input: 0, output: 0 },
  };
}

/** Each part's value at each step. @param {Definition} definition @param {Settings[]} script */
function work({ parts, states }, script) {
  /** @type {Settings} */
  const old = Object.fromEntries(states.map((name) => [name, 0]));
  return script.map((settings) => {
    /** @type {number[]} */
    const values = [];
    for (const { kind, name, operation, inputs } of parts) {
      const fixedValue = kind === "state" ? old[name] : settings[name];
      values.push(fixedValue ?? OPERATIONS[operation](inputs.map((i) => values[i])));
    }
    for (const name of states)
      old[name] = values[parts.findLastIndex((part) => part.name === name)];
    return values;
  });
}

/**
 * How a part is worked out, with the numbers of the named parts that it comes from.
 * @param {Definition["parts"]} parts @param {number[]} values @param {number} index @returns {string}
 */
function worked(parts, values, index) {
  const { operation, inputs } = parts[index];
  const terms = inputs.map((i) => {
    if (parts[i].name || !parts[i].inputs.length) {
      return values[i] < -0.005 ? `(${fixed(values[i])})` : fixed(values[i]);
    }
    const isBracketed = operation === "mul" && parts[i].operation !== "tanh";
    return isBracketed ? `(${worked(parts, values, i)})` : worked(parts, values, i);
  });
  const total = terms.join(operation === "mul" ? " × " : " + ");
  return { tanh: `tanh(${total})`, complement: `1 − ${total}` }[operation] ?? total;
}

/** @param {Context} context */
export async function render({ askModel }) {
  /** @type {Record<string, Definition>} */
  const definitions = await askModel("definitions");
  const controls = livePanel(() => bench(definitions[cell()]));
  const cell = controls.choice("cell", "Cell", { values: Object.keys(definitions) });
  const lead =
    "In a trained cell, layers decide the gates. Here you do, for one unit and eight steps, so " +
    "that a number is written, kept while others go by, read and erased. The candidate's weights " +
    "are all 1.";
  return [card("Work a cell by hand", lead, await controls.start())];
}

/** @param {Definition} definition */
function bench(definition) {
  const { parts, states, cell } = definition;
  const presets = actions(definition);
  const names = ["x", ...Object.keys(presets.write)];
  /** @type {(name: string) => [number, number]} */
  const limits = (name) => (name === "x" ? [-MOST_INPUT, MOST_INPUT] : [0, 1]);
  const stored = (get(cell) ?? "").split("_").map(Number);
  const isStored = stored.length === names.length * SCRIPT.length && stored.every(Number.isFinite);
  /** @type {Settings[]} */
  const script = SCRIPT.map((action, step) => {
    if (!isStored) return { x: INPUTS[step], ...(presets[action] ?? presets.keep) };
    const values = names.map((name, i) => clamp(stored[step * names.length + i], ...limits(name)));
    return Object.fromEntries(names.map((name, i) => [name, values[i]]));
  });
  const [drawing, history, working] = [diagram(definition), box(""), box("")];
  /** @param {Settings} changes */
  function change(changes) {
    Object.assign(script[time.step()], changes);
    set({ [cell]: script.flatMap((settings) => names.map((name) => settings[name])).join("_") });
    time.seek(time.step());
  }
  const sliders = names.map((name) => {
    const [min, max] = limits(name);
    const label = name === "x" ? "Input x" : `${name} gate`;
    const input = element("input", { type: "range", min, max, step: 0.05, "aria-label": label });
    const shown = bold();
    input.addEventListener("input", () => change({ [name]: input.valueAsNumber }));
    return { input, shown, node: labelled([label, " ", shown], input) };
  });
  const buttons = Object.entries(presets).map(([action, settings]) =>
    element("button", { onclick: () => change(settings) }, action),
  );
  const actionAt = (/** @type {number} */ step) =>
    Object.keys(presets).findLast((action) =>
      Object.entries(presets[action]).every(([name, value]) => script[step][name] === value),
    );

  /** @param {number} step */
  function show(step) {
    const values = work(definition, script);
    const now = values[step].map((value) => [value]);
    drawing.show(now, MOST_INPUT);
    sliders.forEach(({ input, shown }, i) => {
      input.value = `${script[step][names[i]]}`;
      shown.textContent = fixed(script[step][names[i]]);
    });
    for (const button of buttons) button.ariaPressed = `${button.textContent === actionAt(step)}`;
    const rows = [...names, "candidate", ...[...states].reverse()].map((name) => {
      const i = parts.findLastIndex((part) => part.name === name);
      const scale = scaleFor(parts[i].range, [-MOST_INPUT, MOST_INPUT]);
      const cells = values.map((all) =>
        element("output", { name, style: shaded(scale, all[i]) }, fixed(all[i])),
      );
      return [states.includes(name) ? bold(`${name}′`) : name, ...cells];
    });
    const heads = range(script.length).map((t) =>
      rowButton(`${t + 1} ${actionAt(t) ?? ""}`, t === step, () => time.seek(t)),
    );
    refill(history, table(["Step", ...heads], rows, "measures tight history"));
    const lines = definition.equations.flatMap(([name, mathml]) => {
      const i = parts.findLastIndex((part) => part.name === name);
      if (i < 0) return [];
      const value = result(`${name} now`, fixed(values[step][i]));
      const isSet = name in script[step];
      const how = isSet ? [value, ", set by you"] : [worked(parts, values[step], i), " = ", value];
      return [[equation(mathml), how]];
    });
    refill(working, table(["Equation", `At step ${step + 1}`], lines, "measures tight worked"));
  }
  const steps = script.length;
  const time = player({ key: "t", label: "Step", steps, rate: 0.6, still: 0, plays: false, show });
  const choices = box("control", inline("At this step"), box("segments", buttons));
  return [
    box("controls", choices, ...sliders.map(({ node }) => node)),
    drawing.node,
    time.node,
    history,
    working,
    note(DIAGRAM_KEY + updateNote(definition)),
  ];
}
