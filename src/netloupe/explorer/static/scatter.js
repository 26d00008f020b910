/** Predicted numbers against the true ones. */

import { chart, GREY, literal } from "netloupe/chart";
import { openExample } from "netloupe/chosen";
import { HUES } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { card } from "netloupe/dom";
import { count, extremes, number, range } from "netloupe/numbers";
import { offline } from "netloupe/request";

/** @typedef {{name: string, truth: number[] | null, prediction: number[], lower: number[], upper: number[]}} Numbers */

const [BLUE, ORANGE] = HUES;

/** @param {Numbers} numbers @param {number} i */
export const withInterval = ({ prediction, lower, upper }, i) =>
  `${number(prediction[i], 5)} (${number(lower[i], 4)} to ${number(upper[i], 4)})`;

/** @param {Session} session @param {{examples: number[], targets: Numbers[]}} plotted @param {number} n */
export async function scatterCard(session, { examples, targets }, n) {
  const controls = livePanel(() => [scatter(session, targets[target()], examples)]);
  const target = controls.menu("column", "Target", {
    values: range(targets.length),
    name: (i) => targets[i].name,
  });
  const lead =
    "A point on the dashed line is exactly right. A cloud that is flatter than the line means that " +
    "the model plays safe with the extremes." +
    (examples.length < n ? ` These are ${count(examples.length)} of the ${session.noun}.` : "") +
    (offline ? "" : " Click a point to look inside.");
  return card("Predicted against true", lead, await controls.start());
}

/** @param {Session} session @param {Numbers} numbers @param {number[]} examples */
function scatter(session, numbers, examples) {
  const { name, prediction, lower, upper } = numbers;
  const truth = numbers.truth ?? [];
  const known = range(truth.length).filter((i) => Number.isFinite(truth[i]));
  const isInside = (/** @type {number} */ i) => lower[i] <= truth[i] && truth[i] <= upper[i];
  /** @param {string} name @param {number[]} rows @param {string} color @param {string} symbol */
  const points = (name, rows, color, symbol) => ({
    name: `${name} (${count(rows.length)})`,
    x: rows.map((i) => truth[i]),
    y: rows.map((i) => prediction[i]),
    customdata: rows.map((i) => examples[i]),
    text: rows.map((i) => `true ${number(truth[i], 5)}, predicted ${withInterval(numbers, i)}`),
    hoverinfo: "text",
    mode: "markers",
    marker: { color, symbol, size: known.length > 500 ? 5 : 7, opacity: 0.6 },
  });
  const ends = extremes(known.flatMap((i) => [truth[i], prediction[i]]));
  const line = { color: GREY, dash: "dash", width: 1 };
  const outside = known.filter((i) => !isInside(i));
  const traces = [
    points("inside the interval", known.filter(isInside), BLUE, "circle"),
    points("outside", outside, ORANGE, "diamond"),
    { x: ends, y: ends, mode: "lines", line, showlegend: false, hoverinfo: "skip" },
  ];
  const type = ends[0] > 0 && ends[1] > 30 * ends[0] ? "log" : "linear";
  const axis = (/** @type {string} */ side) => ({ title: literal(`${side} ${name}`), type });
  const layout = { x: axis("true"), y: axis("predicted"), height: 440, hovermode: "closest" };
  const node = chart("Predicted against true", traces, layout, (i) => openExample(session, i));
  node.style.height = "440px";
  return node;
}
