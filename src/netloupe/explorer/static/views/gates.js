/** Every gate and state of a recurrent layer, along one shared axis. */

import { exampleLink } from "netloupe/chosen";
import { legend, shaded } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, element, figure, note } from "netloupe/dom";
import { reading } from "netloupe/grid";
import { count, countBroken, item, range, ranking, sum, variance } from "netloupe/numbers";
import {
  axisRow,
  equation,
  layerChooser,
  pitchOf,
  scaleFor,
  stepName,
  TOY_TASK,
  updateNote,
} from "netloupe/recurrent";
import { refill } from "netloupe/refill";
import { NEEDS_PYTHON } from "netloupe/request";
import { set } from "netloupe/state";
import { heatRow, timeline } from "netloupe/timeline";
import { bold, result, warning } from "netloupe/widgets";

/** @typedef {{name: string, range: string, values: Tensor, scale: Scale}} Gate */

/** Each scores a unit's values over time, and may use the chosen unit's. @type {Record<string, (values: Float32Array, chosen: Float32Array) => number>} */
const ORDERS = {
  number: () => 0,
  mean: (values) => sum(values),
  variation: variance,
  slowness: (values) =>
    -variance(values.subarray(1).map((value, t) => value - values[t])) /
    (variance(values) || 1e-30),
  likeness: (values, chosen) => -sum(values.map((value, t) => (value - chosen[t]) ** 2)),
};

/** The last search of the examples, which holds for any input. @type {{key: string, firing: any} | undefined} */
let searched;

/** @param {Context} context */
export async function render(context) {
  /** @type {{key: string, gates: Gate[]}} */
  let held = { key: "", gates: [] };
  let [drawnFor, recolour] = ["", () => {}];
  const maps = box("stack");
  const controls = livePanel(async () => {
    const [layer, pass] = [await chooser.refresh(), chooser.pass()];
    if (held.key !== `${layer.name} ${pass}`)
      held = { key: `${layer.name} ${pass}`, gates: await load(context, layer, pass) };
    const chosen = () => held.gates.find(({ name }) => name === gate()) ?? held.gates[0];
    // Another unit alone leaves the maps, and where they are scrolled to, as they are.
    const sortedBy = [order() !== "number" && gate(), order() === "likeness" && unit()];
    const settings = [held.key, order(), zoom(), ...sortedBy];
    if (drawnFor !== `${settings}`) {
      const pitch = zoom() === "auto" ? pitchOf(layer) : Number(zoom());
      const drawn = heatMaps(layer, held.gates, chosen, unit, order(), pitch, pick);
      refill(maps, drawn.nodes);
      [drawnFor, recolour] = [`${settings}`, drawn.recolour];
    }
    recolour();
    return [await firings(context, layer, pass, chosen(), unit())];
  });
  const chooser = await layerChooser(context, controls);
  const gate = chooser.gateMenu();
  const unit = controls.slider("unit", "Unit", {
    values: () => range(chooser.gateNamed(gate())?.width ?? 1),
  });
  const order = controls.menu("order", "Sort units by", {
    values: Object.keys(ORDERS),
    name: (name) => (name === "likeness" ? "likeness to this unit" : name),
  });
  const zoom = controls.menu("zoom", "Step width", {
    values: ["auto", "1", "4", "16", "48"],
    name: (name) => (name === "auto" ? name : `${name} px`),
  });
  /** @param {string} name @param {number} index */
  function pick(name, index) {
    set({ gate: name });
    unit.choose(index);
  }
  const [row, body] = await controls.start();
  const lead =
    "Each column is a step and each thin row a unit. A gate near 1 is open and near 0 shut, and a " +
    "stripe in a state is a unit that holds on to something. Click a unit to colour the input by it. ";
  const toy = context.session.parameters ? "" : TOY_TASK;
  return [card("Gates and states", lead + toy, row, maps, body)];
}

/** @param {Context} context @param {Sequence} layer @param {number} pass @returns {Promise<Gate[]>} */
async function load({ ask, can }, layer, pass) {
  const paramsOf = (/** @type {string} */ gate) => ({ layer: layer.name, pass, gate });
  // What the layer hands on comes first, then its other states, and then the gates that make them.
  const rank = (/** @type {string} */ name) =>
    name === layer.output ? 0 : layer.states.includes(name) ? 1 : 2;
  const saved = layer.gates
    .filter(({ name }) => can("gate", paramsOf(name)))
    .sort((a, b) => rank(a.name) - rank(b.name));
  if (!saved.length) throw new Error(`This pass ${NEEDS_PYTHON}`);
  return Promise.all(
    saved.map(async ({ name, range }) => {
      const { values } = await ask("gate", paramsOf(name));
      return { name, range, values, scale: scaleFor(range, values.data) };
    }),
  );
}

/**
 * @param {Sequence} layer @param {Gate[]} gates @param {() => Gate} chosen @param {() => number} unit
 * @param {string} sorting @param {number} pitch @param {(gate: string, unit: number) => void} pick
 */
function heatMaps(layer, gates, chosen, unit, sorting, pitch, pick) {
  const { values } = chosen();
  const sorted = ranking(
    range(values.shape[0]).map((i) =>
      ORDERS[sorting](item(values, i).data, item(values, unit()).data),
    ),
  );
  const orders = gates.map(({ values }) =>
    values.shape[0] === sorted.length ? sorted : range(values.shape[0]),
  );
  const formulas = new Map(layer.equations);
  const rows = gates.map(({ name, range, values, scale }, i) => ({
    ...heatRow(values, orders[i], scale),
    label: `${name} at each step`,
    about: [
      bold(name),
      equation(formulas.get(name) ?? ""),
      legend(scale, range === "open" ? "its own scale" : "fixed"),
    ],
    describe: (/** @type {number} */ t, /** @type {number} */ line) =>
      `${name}, unit ${orders[i][line]}, at ${stepName(layer, t)}: ${reading(values.data[orders[i][line] * layer.steps + t], values.rounded)}`,
    choose: (/** @type {number} */ line) => pick(name, orders[i][line]),
  }));
  const title = element("span", { class: "soft" });
  const colouring = (/** @type {number} */ t) =>
    shaded(chosen().scale, item(chosen().values, unit()).data[t]);
  const words = { ...axisRow("The input", layer, pitch, colouring), about: title };
  const axis = timeline(layer.steps, pitch, [words, ...rows]);
  axis.reveal(1 + gates.indexOf(chosen()));
  const pointers = gates.map((_, i) => axis.lanes[i + 1].appendChild(box("pointer")));
  const broken = sum(gates.map(({ values }) => countBroken(values.data)));
  const missing = layer.gates.length - gates.length;
  return {
    nodes: [
      axis.node,
      broken > 0 && warning(`${count(broken)} values are NaN or infinite, and are striped.`),
      note(
        `A prime marks a state's new value.${updateNote(layer)}`,
        gates.some(({ values }) => values.rounded) &&
          " In this file each unit is rounded to 255 levels.",
        missing > 0 && ` Showing the other ${missing} ${NEEDS_PYTHON}`,
      ),
    ],
    recolour() {
      title.textContent = `Coloured by ${chosen().name}, unit ${unit()}`;
      pointers.forEach((pointer, i) => {
        pointer.classList.toggle("chosen", gates[i] === chosen());
        pointer.hidden = !orders[i].includes(unit());
        pointer.style.cssText = `top: ${(100 * orders[i].indexOf(unit())) / orders[i].length}%; height: ${100 / orders[i].length}%`;
      });
      axis.redraw(0);
    },
  };
}

/** @param {Context} context @param {Sequence} layer @param {number} pass @param {Gate} gate @param {number} unit */
async function firings({ askModel, canModel, session }, layer, pass, gate, unit) {
  const params = { layer: layer.name, pass, gate: gate.name };
  if (!session.has_tokens) return null;
  if (!session.examples)
    return note("Name the data with --data to find the examples where a unit fires most.");
  if (!canModel("firing", params))
    return note(`Searching the examples for this gate ${NEEDS_PYTHON}`);
  const key = JSON.stringify([session.index, params]);
  if (searched?.key !== key) searched = { key, firing: await askModel("firing", params) };
  const { sequences, steps, values, shown, of } = searched.firing;
  const windows = item(values, unit);
  const scale = scaleFor(/** @type {any} */ (gate.range), windows.data);
  const around = (windows.shape[1] - 1) / 2;
  const lines = [...item(sequences, unit).data].map((sequence, rank) => {
    const [{ example, tokens }, step] = [shown[sequence], item(steps, unit).data[rank]];
    const near = item(windows, rank).data;
    const words = [...near].flatMap((value, i) => {
      const token = tokens[step + i - around];
      return token === undefined
        ? []
        : [element(i === around ? "b" : "span", { style: shaded(scale, value) }, token)];
    });
    const peak = result("peak", reading(near[around], values.rounded));
    return exampleLink(session, example, "gates", peak, words);
  });
  return figure(
    `Where unit ${unit} of ${gate.name} is highest`,
    `in ${count(of)} of the ${count(session.examples)} examples`,
    box("firings", lines),
  );
}
