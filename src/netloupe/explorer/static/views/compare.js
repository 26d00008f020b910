/** Runs on the same data: their scores, sizes, speeds and curves. */

import { chart, literal, rule } from "netloupe/chart";
import { HUES } from "netloupe/colour";
import { panel } from "netloupe/controls";
import { bar, box, card, element, note, result, table } from "netloupe/dom";
import { live } from "netloupe/live";
import { count, fixed } from "netloupe/numbers";
import { link } from "netloupe/state";

/** @param {import("netloupe/main").Context} context */
export async function render({ askModel, subject }) {
  /** @type {{runs: any[]}} */
  const { runs } = await askModel("peers");
  const { headline, baseline } = runs[subject.index];
  const hue = (/** @type {number} */ i) => HUES[i % HUES.length];
  /** @type {[string, string, (value: number) => string][]} */
  const columns = [
    [`Validation ${headline}`, "score", (value) => fixed(value, 4)],
    ["Parameters", "parameters", count],
    ["Examples a second", "speed", (value) => count(Math.round(value))],
    ["Epochs", "epochs", (value) => fixed(value, 1)],
    ["Seconds", "seconds", (value) => fixed(value, 1)],
  ];
  const rows = runs.map((run, i) => [
    link({ subject: i, view: "curves" }, {}, run.name),
    ...columns.map(([, key, text]) => [
      result(key, text(run[key])),
      bar(run[key] / Math.max(...runs.map((other) => other[key]), key === "score" ? 1 : 0), hue(i)),
    ]),
  ]);
  const body = live(() => {
    /** @param {string} title @param {(run: any) => string} key @param {object} more */
    const curves = (title, key, more) => {
      const traces = runs.map((run, i) => ({
        name: literal(run.name),
        x: run.curve.map((/** @type {any} */ point) => point[against()]),
        y: run.curve.map((/** @type {any} */ point) => point[key(run)]),
        mode: run.curve.length > 20 ? "lines" : "lines+markers",
        line: { color: hue(i) },
      }));
      return chart(title, traces, { x: { title: against() }, y: { title }, ...more });
    };
    return [
      box(
        "halves",
        curves(`validation ${headline}`, (run) => run.headline, { shapes: [rule("y", baseline)] }),
        curves("validation loss", () => "valid_loss", {}),
      ),
    ];
  });
  const controls = panel(body.refresh);
  const against = controls.choice("against", "Against", { values: ["seconds", "epoch"] });
  await body.refresh();
  const lead =
    "Given equal time, a cheaper cell gets more steps, so compare the curves against both seconds " +
    "and epochs. Each run has one seed, and a small gap between two scores may be chance.";
  const heads = ["Run", ...columns.map(([title]) => title)];
  const key = element("span", {}, `The dotted line is the baseline: ${subject.trivial}.`);
  return [
    card(
      "Runs compared",
      lead,
      table(heads, rows, "measures"),
      controls.node,
      body.node,
      note(key),
    ),
  ];
}
