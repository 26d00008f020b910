/** Where a forecast errs: by step of the horizon, by series, and in its worst windows. */

import { chart, GREY } from "netloupe/chart";
import { exampleLink } from "netloupe/chosen";
import { HUES } from "netloupe/colour";
import { box, card } from "netloupe/dom";
import { amount, count, fixed, percent } from "netloupe/numbers";
import { table } from "netloupe/widgets";

const MASE =
  "MASE is the absolute error over the one that repeating the last season had on the series' " +
  "training rows, so large and small series count alike.";

/** @param {Context} context */
export async function render({ session, askModel }) {
  const { note, n, steps, tables, series, worst } = await askModel("errors");
  if (note) return [card("Errors", note)];
  /** @param {any} row @param {string} text */
  const linked = ({ example }, text) =>
    example === null ? text : exampleLink(session, example, "signal", text);
  /** @param {string} title @param {any[]} rows */
  const scores = (title, rows) =>
    table(
      [title, "MASE", "MAE", "Seasonal baseline's MAE", "In the interval"],
      rows.map((row) => [
        linked(row, row.name),
        fixed(row.mase),
        ...[row.mae, row.naive_mae].map((error) => amount(error, row.mae)),
        percent(row.coverage),
      ]),
      "amounts",
    );
  const shown = tables.per_series.length;
  const which = shown < series ? `The worst ${shown} of ${count(series)}.` : "The worst is first.";
  const windows = worst.map((/** @type {any} */ row) => [linked(row, row.text), fixed(row.mase)]);
  const lead =
    "Choose one, and look for a cause that the network was not told of, such as an event.";
  return [
    box(
      "columns",
      card("By step", `Over ${count(n)} windows. ${MASE}`, byStep(steps)),
      card("The worst forecasts", lead, table(["Window", "MASE"], windows, "tight amounts")),
    ),
    card("By series", which, scores("Series", tables.per_series)),
    tables.per_target && card("By column", "", scores("Column", tables.per_target)),
  ].filter(Boolean);
}

/** @param {number[][]} errors of the network and of the seasonal baseline */
function byStep([ours, theirs]) {
  const x = ours.map((_, step) => step + 1);
  const mode = x.length > 40 ? "lines" : "lines+markers";
  const traces = [
    { name: "Forecast", x, y: ours, mode, line: { color: HUES[1] } },
    { name: "Seasonal baseline", x, y: theirs, mode, line: { color: GREY, dash: "dot" } },
  ];
  const dtick = Math.ceil(x.length / 12);
  const axes = { x: { title: "steps ahead", dtick }, y: { title: "MASE", rangemode: "tozero" } };
  return chart("Error by step", traces, axes);
}
