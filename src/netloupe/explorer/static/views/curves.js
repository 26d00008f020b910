/** How training went. */

import { chart, GREY, rule } from "netloupe/chart";
import { HUES } from "netloupe/colour";
import { card, element } from "netloupe/dom";
import { normsCard } from "netloupe/norms";

const [BLUE, ORANGE] = HUES;

/** @type {Record<string, string>} */
const ENDINGS = {
  training: " The run was still training when this page was made, so this is the best so far.",
  unfinished: " Training stopped before its end. It can go on with --resume.",
  interrupted: " Training was interrupted.",
  diverged: " Training diverged.",
};

/** @param {Context} context */
export async function render({ session, askModel }) {
  const run = await askModel("curves");
  const { steps, epochs, settings } = run;
  const bySteps = (/** @type {string} */ key, /** @type {string} */ name) => ({
    name,
    x: steps.epoch,
    y: steps[key],
    mode: "lines",
    line: { color: BLUE, width: 1.5 },
  });
  const byEpochs = (/** @type {string} */ key, /** @type {string} */ name) => ({
    name,
    x: epochs.map((/** @type {any} */ epoch) => epoch.epoch),
    y: epochs.map((/** @type {any} */ epoch) => epoch[key]),
    mode: epochs.length > 60 ? "lines" : "lines+markers",
    line: { color: ORANGE },
  });
  const level = (/** @type {number} */ y, /** @type {string} */ name) => ({
    name,
    x: [0, steps.epoch.at(-1)],
    y: [y, y],
    mode: "lines",
    line: { color: GREY, dash: "dash", width: 1 },
  });
  const { main_metric } = session;
  const charts = [
    card(
      "Score",
      `The weights of epoch ${run.best_epoch}, marked by the dotted line, scored best and were kept.` +
        (ENDINGS[run.ending] ?? ""),
      byEpoch(
        [
          byEpochs(main_metric, `validation ${main_metric}`),
          level(session.scores.baseline[main_metric], "baseline"),
        ],
        run.best_epoch,
      ),
    ),
    card(
      "Loss",
      "Validation loss that climbs while training loss falls means overfitting. Only training has " +
        "augmentation and dropout, and label smoothing keeps both losses above zero.",
      byEpoch(
        [bySteps("loss", "training"), byEpochs("valid_loss", "validation")],
        run.best_epoch,
        "log",
      ),
    ),
    normsCard(run),
    card(
      "Learning rate",
      "It warms up, then falls to zero just as the epochs or minutes run out.",
      byEpoch([bySteps("learning_rate", "rate")], run.best_epoch),
    ),
  ];
  const facts = Object.entries(settings).map(([name, value]) =>
    element("span", {}, element("span", { class: "soft" }, `${name} `), `${value}`),
  );
  return [
    element("div", { class: "columns" }, charts),
    card(
      "Settings",
      "Each can be given to netloupe train.",
      element("div", { class: "facts" }, facts),
    ),
  ];
}

/** @param {{name: string}[]} traces @param {number} best */
function byEpoch(traces, best, type = "linear") {
  return chart(traces[0].name, traces, {
    x: { title: "epoch" },
    y: { type },
    shapes: [rule("x", best)],
  });
}
