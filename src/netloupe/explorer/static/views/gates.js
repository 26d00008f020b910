/** Every gate and state of a recurrent layer, along one shared axis of words. */

import { fittedScale, gateScale, legend, signedScale } from "netloupe/colour";
import { card, element } from "netloupe/dom";
import { grid } from "netloupe/grid";
import { range as upTo } from "netloupe/numbers";
import { get, link } from "netloupe/state";

/**
 * @typedef {object} Gate
 * @property {string} name
 * @property {string} formula MathML, made and escaped by printing.py
 * @property {"gate" | "unit" | "open"} range
 * @property {import("netloupe/request").Tensor} values (layers * directions, time, units)
 */

/** @param {import("netloupe/main").Context} context */
export async function render({ ask, input }) {
  const { recurrent } = await ask("gates");
  return recurrent.map((/** @type {any} */ layer) => gates(layer, input.words && input));
}

/**
 * @param {{name: string, cell: string, directions: number, gates: Gate[]}} layer
 * @param {{words: string[], known: boolean[], read: number[]}} [input]
 */
function gates(layer, input) {
  const [passes, steps] = layer.gates[0].values.shape;
  const words =
    input?.read.map((i) => input.words[i]) ?? Array.from({ length: steps }, (_, t) => `${t}`);
  const title = `Gates and states of the ${layer.cell} layer “${layer.name}”`;
  if (!words.length) return card(title, "There are no words to read.");
  const chosen = Number(get("pass"));
  const pass = Number.isInteger(chosen) && chosen > 0 && chosen < passes ? chosen : 0;
  const longest = words.reduce((most, word) => Math.max(most, word.length), 1);
  const step = Math.min(88, Math.max(input ? 48 : 24, 7.5 * longest + 6));

  const labels = words.map((word, t) => {
    const unknown = input && !input.known[input.read[t]];
    const title = unknown ? `${word}: not seen in training` : word;
    return element("span", { style: `width: ${step}px`, class: unknown && "unknown", title }, word);
  });
  const axis = element("div", { class: "words" }, labels);
  const cursor = element("div", { class: "cursor", style: `width: ${step}px`, hidden: true });
  const point = (/** @type {number | null} */ t) => {
    cursor.hidden = t === null;
    cursor.style.left = `${axis.offsetLeft + (t ?? 0) * step}px`;
  };
  labels.forEach((label, t) => {
    label.addEventListener("pointerenter", () => point(t));
    label.addEventListener("pointerleave", () => point(null));
  });

  const choices = Array.from({ length: passes }, (_, i) => {
    const way = layer.directions === 1 ? "" : i % 2 ? "← backward" : "forward →";
    const depth = passes > layer.directions ? `layer ${Math.floor(i / layer.directions) + 1} ` : "";
    return link({ pass: i }, { class: "pill", current: i === pass }, depth + way);
  });
  const rows = layer.gates.flatMap((gate) => gateRow(gate, pass, words, step, point));
  const corner = element("div", { class: "row" }, passes > 1 && choices);
  return card(
    title,
    "Each column is a step and each thin row a unit. A gate near 1 is open and near 0 shut, and " +
      "a stripe in a state is a unit that holds on to something. A prime marks a state's new value.",
    element(
      "div",
      { class: "scroll" },
      element("div", { class: "timeline" }, corner, axis, rows, cursor),
    ),
  );
}

/**
 * @param {Gate} gate @param {number} pass @param {string[]} words @param {number} step
 * @param {(t: number | null) => void} point
 */
function gateRow({ name, formula, range, values }, pass, words, step, point) {
  const [, steps, units] = values.shape;
  const data = values.data.subarray(pass * steps * units, (pass + 1) * steps * units);
  const scale =
    range === "gate" ? gateScale() : range === "unit" ? signedScale(1) : fittedScale(data);
  const value = (/** @type {number} */ t, /** @type {number} */ unit) => data[t * units + unit];
  const equation = element("div");
  equation.innerHTML = `<math>${formula}</math>`;
  const note = range === "open" ? "its own scale" : "fixed scale";
  const { node: map } = grid({
    label: `${name} at each step`,
    shape: [units, words.length],
    data: upTo(units).flatMap((unit) => words.map((_, t) => value(t, unit))),
    scale,
    point: (place) => point(place?.[1] ?? null),
    where: (unit, t) => `${name}, unit ${unit}, at “${words[t]}”`,
  });
  map.style.cssText = `width: ${words.length * step}px; height: ${Math.max(96, units)}px`;
  return [
    element("div", { class: "about" }, element("h3", {}, name), equation, legend(scale, note)),
    map,
  ];
}
