/** The predictions along a whole recording, above one of its columns. */

import { chart, GREY, literal, MARGIN } from "netloupe/chart";
import { openExample } from "netloupe/chosen";
import { HUES } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { card } from "netloupe/dom";
import { count, item, percent, range } from "netloupe/numbers";
import { offline } from "netloupe/request";
import { withInterval } from "netloupe/scatter";

const [BLUE, ORANGE] = HUES;
const HEIGHT = 460;

/** @param {Context} context */
export async function render({ ask, session }) {
  const plot = await ask("recording");
  const controls = livePanel(() => {
    const numbers = plot.targets?.[target()];
    const answers = numbers ? numberLines(plot, numbers) : classMarks(plot);
    const measured = {
      ...{ name: literal(plot.columns[column()]), yaxis: "y2", showlegend: false },
      ...{ y: Array.from(item(plot.measured, column()).data), line: { color: GREY, width: 1 } },
    };
    const common = { x: plot.rows, customdata: plot.examples, mode: "lines" };
    const traces = [...answers, measured].map((trace) => ({ ...common, ...trace }));
    const title = literal(numbers?.name ?? "");
    const layout = layoutOf(plot, numbers ? { title } : { type: "category" }, measured.name);
    const open = (/** @type {number} */ example) => openExample(session, example, "recording");
    const node = chart("Predictions along the recording", traces, layout, open);
    node.style.height = `${HEIGHT}px`;
    return [node];
  });
  const target = controls.menu("target", "Target", {
    values: range(plot.targets?.length ?? 1),
    name: (i) => plot.targets?.[i].name ?? "",
  });
  const column = controls.menu("measured", "Measurement", {
    values: range(plot.columns.length),
    name: (i) => plot.columns[i],
  });
  const lead =
    `Each row is predicted from the ${count(plot.window)} rows that end with it. The shaded band is ` +
    "the window of the chosen row, which the other views look into." +
    (plot.is_sample ? ` ${count(plot.rows.length)} rows are drawn, evenly apart.` : "") +
    (plot.examples && !offline ? " Click a row to choose it." : "");
  return [card(`Along ${plot.name || "the recording"}`, lead, await controls.start())];
}

/** @param {any} plot @param {Record<string, unknown>} y @param {string} column */
function layoutOf({ here, window, rows }, y, column) {
  const [x0, x1] = [Math.max(0, here - window) + 0.5, here + 0.5];
  const band = { type: "rect", x0, x1, y0: 0, y1: 1, yref: "paper", layer: "below" };
  return {
    x: { title: "row", anchor: "y2", range: [Math.min(x0, rows[0] - 0.5), rows.at(-1) + 0.5] },
    y: { ...y, domain: [0.3, 1] },
    yaxis2: { title: { text: column }, domain: [0, 0.22], showgrid: false, zeroline: false },
    shapes: [{ ...band, fillcolor: `${GREY}40`, line: { width: 0 } }],
    margin: MARGIN,
    height: HEIGHT,
    hovermode: "x",
  };
}

/** @param {any} plot @param {number} i */
const at = ({ times }, i) => (times ? ` at ${literal(times[i])}` : "");

/** @param {any} plot @param {import("netloupe/scatter").Numbers} numbers */
function numberLines(plot, numbers) {
  const { truth, prediction, lower, upper } = numbers;
  const edge = { line: { width: 0 }, hoverinfo: "skip" };
  const text = prediction.map((_, i) => withInterval(numbers, i) + at(plot, i));
  return [
    { y: upper, ...edge, showlegend: false },
    { y: lower, ...edge, name: "interval", fill: "tonexty", fillcolor: `${ORANGE}38` },
    { y: prediction, name: "predicted", text, hoverinfo: "text", line: { color: ORANGE } },
    ...(truth ? [{ y: truth, name: "true", line: { color: BLUE } }] : []),
  ];
}

/** A wide mark for each true label, and a narrow one for each predicted. @param {any} plot */
function classMarks(plot) {
  const { truth, prediction, confidence } = plot.classes;
  /** @param {string[][]} labels @param {(i: number) => string} more */
  function marks(labels, more) {
    const pairs = labels.flatMap((names, i) => names.map((name) => ({ i, name: literal(name) })));
    return {
      x: pairs.map(({ i }) => plot.rows[i]),
      y: pairs.map(({ name }) => name),
      customdata: pairs.map(({ i }) => plot.examples?.[i]),
      text: pairs.map(({ i, name }) => name + more(i)),
      ...{ mode: "markers", hoverinfo: "text" },
    };
  }
  const sure = (/** @type {number} */ i) => ` (${percent(confidence[i])})${at(plot, i)}`;
  return [
    { ...marks(truth, () => ""), name: "true", marker: bar(BLUE, 20) },
    { ...marks(prediction, sure), name: "predicted", marker: bar(ORANGE, 8) },
  ];
}

/** @param {string} color @param {number} size */
const bar = (color, size) => ({ symbol: "line-ns", size, line: { color, width: 2 } });
