/** Runs on the same data: their scores, sizes, speeds and curves. */

import { chart, literal, rule } from "netloupe/chart";
import { HUES } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, note } from "netloupe/dom";
import { count, fixed } from "netloupe/numbers";
import { link } from "netloupe/state";
import { bar, inline, result, table } from "netloupe/widgets";

/** @typedef {{task: string, noun: string, n: number, baseline_name: string, is_error: boolean, runs: any[]}} Group */

/** @param {Context} context */
export async function render({ askModel }) {
  /** @type {{groups: Group[]}} */
  const { groups } = await askModel("peers");
  const cards = await Promise.all(groups.map((group, i) => compared(group, groups.length > 1, i)));
  const apart =
    "These runs differ in their task, their measure or their validation examples. Scores can be " +
    "compared only within one table.";
  return groups.length > 1 ? [card("Runs compared", apart), ...cards] : cards;
}

/** @param {Group} group @param {boolean} isOneOfSeveral @param {number} number */
async function compared({ task, noun, n, baseline_name, is_error, runs }, isOneOfSeveral, number) {
  const { headline: main_metric, baseline } = runs[0];
  const hue = (/** @type {number} */ i) => HUES[i % HUES.length];
  const score = `Validation ${main_metric}${is_error ? " (lower is better)" : ""}`;
  /** @type {[string, string, (value: number) => string][]} */
  const columns = [
    [score, "score", (value) => fixed(value, 4)],
    ["Parameters", "parameters", count],
    ["Examples a second", "speed", (value) => count(Math.round(value))],
    ["Epochs", "epochs", (value) => fixed(value, 1)],
    ["Seconds", "seconds", (value) => fixed(value, 1)],
  ];
  /** @param {string} key */
  const most = (key) =>
    Math.max(...runs.map((run) => run[key]), key === "score" && !is_error ? 1 : 0);
  const rows = runs.map((run, i) => [
    link({ subject: run.index, view: "curves" }, {}, run.name),
    ...columns.map(([, key, text]) => [
      result(key, text(run[key])),
      bar(run[key] / most(key), hue(i)),
    ]),
  ]);
  const controls = livePanel(() => {
    /** @param {string} title @param {string} key @param {object} more */
    const curves = (title, key, more) => {
      const traces = runs.map((run, i) => ({
        name: literal(run.name),
        x: run.curve.map((/** @type {any} */ point) => point[against()]),
        y: run.curve.map((/** @type {any} */ point) => point[key]),
        mode: run.curve.length > 20 ? "lines" : "lines+markers",
        line: { color: hue(i) },
      }));
      return chart(title, traces, { x: { title: against() }, y: { title }, ...more });
    };
    const scores = curves(`validation ${main_metric}`, main_metric, {
      shapes: [rule("y", baseline)],
    });
    return [box("halves", scores, curves("validation loss", "valid_loss", {}))];
  });
  const against = controls.choice(`against${number || ""}`, "Against", {
    values: ["seconds", "epoch"],
  });
  const lead =
    "Given equal time, a cheaper cell gets more steps, so compare the curves against both seconds " +
    "and epochs. Each run has one seed, and a small gap between two scores may be chance.";
  const heads = ["Run", ...columns.map(([title]) => title)];
  const key = inline(`The dotted line is the baseline: ${baseline_name}.`);
  return card(
    isOneOfSeveral ? `${task}, on ${count(n)} validation ${noun}` : "Runs compared",
    runs.length > 1 ? lead : "",
    table(heads, rows, "measures"),
    await controls.start(),
    note(key),
  );
}
