/** Where the evidence for a class lies, and the way from the last maps to its probability. */

import { fittedScale, legend } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, element, figure, fill, note } from "netloupe/dom";
import { cellAt, grid } from "netloupe/grid";
import { layerName } from "netloupe/network";
import {
  count,
  extremes,
  item,
  number,
  percent,
  ranking,
  shape,
  sum,
  term,
} from "netloupe/numbers";
import { NEEDS_PYTHON } from "netloupe/request";
import { bar, formula, heading, result, rowButton, smallFormula, table } from "netloupe/widgets";

/** @param {Context} context */
export async function render({ ask, can, input, session }) {
  const first = await ask("why");
  const ranked = ranking(first.scores.data).filter((target) => can("why", { target }));
  let why = first;
  const controls = livePanel(async () => {
    if (target() !== undefined && why.target !== target())
      why = await ask("why", { target: target() });
    const cam = why.cams.find((/** @type {any} */ cam) => cam.layer === layer());
    const where = cam
      ? gradCam(input.image, cam, strength())
      : note("This model has no feature maps, so there is no Grad-CAM.");
    const how = [denseLayer(why, label(why.target)), softmax(why, ranked, target.choose)];
    return [
      box("halves narrow", box("stack", where), box("stack", ...how)),
      ranked.length < first.scores.data.length && note(`Any other class ${NEEDS_PYTHON}`),
    ];
  });
  const label = (/** @type {number} */ index) => session.classes?.[index] ?? `class ${index}`;
  const target = controls.menu("class", "Class", { values: ranked, name: label });
  /** @type {string[]} */
  const layers = first.cams.map((/** @type {any} */ cam) => cam.layer);
  const layer = controls.slider("depth", "Layer", {
    values: layers,
    initial: layers.at(-1),
    name: layerName,
  });
  const strength = controls.choice("draw", "Draw", {
    values: layers.length ? ["smooth", "as computed"] : [],
  });
  const lead =
    "Grad-CAM weights each map of a layer by how much it raises the class's score, and lights the " +
    "places where their sum is positive. It shows where the evidence lies, not what it is. Beside " +
    "it, the last features become a score, and the scores become probabilities.";
  return [card("Why this class", lead, await controls.start())];
}

/** @param {string} image @param {{layer: string, values: Tensor}} cam @param {string} style */
function gradCam(image, { layer, values }, style) {
  const map = item(values, 0);
  const peak = extremes(map.data)[1];
  const heat = grid({ label: "Grad-CAM", ...map, scale: HEAT(peak) });
  heat.node.style.aspectRatio = "";
  const picture = element("img", { src: image, alt: "The input" });
  const stacked = box(style === "smooth" ? "overlaid smooth" : "overlaid", picture, heat.node);
  return [
    figure("Grad-CAM", `at ${layerName(layer)}, ${shape(map.shape)}`, stacked),
    peak > 0
      ? legend(HEAT(peak), "its own scale")
      : note("Nothing in this layer counts for this class."),
  ];
}

/** From a dark veil, through clear, to a warm glow. @param {number} peak */
const HEAT = (peak) => ({
  low: 0,
  high: peak || 1,
  colours: Uint32Array.from({ length: 256 }, (_, level) =>
    level < 128
      ? (Math.round(215 - 1.67 * level) << 24) | 0x200c08
      : (Math.round(1.05 * (level - 127)) << 24) | 0x0090ff,
  ),
});

/** @param {any} why @param {string} label */
function denseLayer({ evidence, last, scores, target }, label) {
  if (!evidence)
    return note("The scores do not come straight from a dense layer with a unit for each class.");
  /** @type {Float32Array[]} */
  const [features, weights] = [evidence.features.data, evidence.weights.data];
  const products = Array.from(features, (feature, i) => feature * weights[i]);
  let columns = Math.ceil(Math.sqrt(features.length));
  while (features.length % columns) columns++;
  const working = smallFormula();
  /** @param {number} i */
  function explain(i) {
    for (const shown of grids) shown.mark([cellAt([Math.floor(i / columns), i % columns])]);
    const product = `${number(features[i])} × ${term(weights[i])} = ${number(products[i])}`;
    fill(working, `Feature ${i}: ${product}`);
  }
  const parts = Object.entries({ Features: features, Weights: weights, Products: products });
  const grids = parts.map(([label, data]) =>
    grid({
      label,
      shape: [features.length / columns, columns],
      data,
      scale: fittedScale(data),
      where: (row, column) => `feature ${row * columns + column}`,
      point: (place) => explain(place ? place[0] * columns + place[1] : ranking(products)[0]),
    }),
  );
  explain(ranking(products)[0]);
  const figures = parts.map(([title, data], i) =>
    figure(title, i === 1 && `of ${label}`, grids[i].node, legend(fittedScale(data), "own")),
  );
  const cells = last?.reduce((/** @type {number} */ a, /** @type {number} */ b) => a * b);
  const origin = !last
    ? "The input becomes"
    : `The last maps, ${shape(last)}, ${cells === features.length ? "are flattened into" : "are reduced and flattened to"}`;
  const total = sum(products) + evidence.bias;
  return [
    heading("From flatten to a score"),
    note(
      `${origin} ${count(features.length)} features, which ${layerName(evidence.layer)} weighs.`,
    ),
    box("equation three", figures[0], box("sign", "×"), figures[1], box("sign", "="), figures[2]),
    working,
    formula(
      `Sum ${number(sum(products))} + bias ${term(evidence.bias)} = score `,
      result("score", number(total)),
      Math.abs(total - scores.data[target]) > 1e-2 &&
        note("The model ends in its own softmax, so the scores below are its logarithms."),
    ),
  ];
}

/** @param {any} why @param {number[]} held the classes that can be chosen @param {(index: number) => void} choose */
function softmax({ scores, listed, target }, held, choose) {
  const top = extremes(scores.data)[1];
  const raised = Array.from(scores.data, (/** @type {number} */ score) => Math.exp(score - top));
  const total = sum(raised);
  const share = (/** @type {string} */ name, /** @type {number} */ part) => [
    result(name, percent(part / total)),
    bar(part / total),
  ];
  /** @type {Children[]} */
  const rows = listed.map((/** @type {{index: number, label: string}} */ { index, label }) => [
    rowButton(label, index === target, () => choose(index), !held.includes(index)),
    number(scores.data[index]),
    number(raised[index]),
    share(`probability ${index}`, raised[index]),
  ]);
  const rest = total - sum(listed.map((/** @type {any} */ { index }) => raised[index]));
  const others = raised.length - listed.length;
  if (others > 0) rows.push([`${count(others)} others`, "", number(rest), share("others", rest)]);
  const heads = ["Class", "Score", `exp(score − ${term(top)})`, `÷ their sum, ${number(total)}`];
  return [heading("Softmax"), table(heads, rows, "measures tight")];
}
