/** How training went. */

import { chart, GREY, rule } from "netloupe/chart";
import { HUES } from "netloupe/colour";
import { box, card } from "netloupe/dom";
import { normsCard } from "netloupe/norms";
import { inline, soft } from "netloupe/widgets";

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
  const kept = `The weights of epoch ${run.best_epoch}, marked by the dotted line, scored best and were kept.`;
  const overfitting =
    "Validation loss that climbs while training loss falls means overfitting. Only training has " +
    "augmentation and dropout, and label smoothing keeps both losses above zero.";
  const schedule = "It warms up, then falls to zero just as the epochs or minutes run out.";
  const scores = [
    byEpochs(main_metric, `validation ${main_metric}`),
    level(session.scores.baseline[main_metric], "baseline"),
  ];
  const losses = [bySteps("loss", "training"), byEpochs("valid_loss", "validation")];
  const charts = [
    card("Score", kept + (ENDINGS[run.ending] ?? ""), byEpoch(scores, run.best_epoch)),
    card("Loss", overfitting, byEpoch(losses, run.best_epoch, "log")),
    normsCard(run),
    card("Learning rate", schedule, byEpoch([bySteps("learning_rate", "rate")], run.best_epoch)),
  ];
  const facts = Object.entries(settings).map(([name, value]) =>
    inline(soft(`${name} `), `${value}`),
  );
  const lead = "Each can be given to netloupe train.";
  return [box("columns", charts), card("Settings", lead, box("facts", facts))];
}

/** @param {{name: string}[]} traces @param {number} best */
function byEpoch(traces, best, type = "linear") {
  const layout = { x: { title: "epoch" }, y: { type }, shapes: [rule("x", best)] };
  return chart(traces[0].name, traces, layout);
}
