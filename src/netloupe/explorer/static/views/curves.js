/** How training went. */

import { dark } from "netloupe/colour";
import { card, element, whenVisible } from "netloupe/dom";
import { request } from "netloupe/request";

export const title = "Curves";

const [BLUE, ORANGE, GREY] = ["#3d86d1", "#e08226", "#8a929c"];

/** @param {import("netloupe/main").Subject} subject */
export async function render(subject) {
  const [run] = await Promise.all([
    request("curves", { subject: subject.index }),
    import("plotly"),
  ]);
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
  const { headline } = subject;
  const many = run.steps_in_point > 1;
  const charts = [
    card(
      "Score",
      `The weights of epoch ${run.best_epoch}, marked by the dotted line, scored best and were kept.` +
        (run.ending === "finished"
          ? ""
          : ` Training ${run.ending === "diverged" ? "diverged" : "was interrupted"}.`),
      chart(
        [
          byEpochs(headline, `validation ${headline}`),
          level(subject.scores.baseline[headline], "baseline"),
        ],
        run.best_epoch,
      ),
    ),
    card(
      "Loss",
      "Validation loss that climbs while training loss falls means overfitting. Only training has " +
        "augmentation and dropout, and label smoothing keeps both losses above zero.",
      chart(
        [bySteps("loss", "training"), byEpochs("valid_loss", "validation")],
        run.best_epoch,
        "log",
      ),
    ),
    card(
      "Gradient norm",
      `${many ? `The largest of each ${run.steps_in_point} steps` : "At each step"}, before clipping. ` +
        "A spike is a cliff in the error surface.",
      chart(
        [
          bySteps("gradient_norm", "norm"),
          ...(settings.clip ? [level(settings.clip, "clipped above")] : []),
        ],
        run.best_epoch,
        "log",
      ),
    ),
    card(
      "Learning rate",
      "It warms up, then falls to zero just as the epochs or minutes run out.",
      chart([bySteps("learning_rate", "rate")], run.best_epoch),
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

/** @param {object[]} traces @param {number} best */
function chart(traces, best, type = "linear") {
  const [color, gridcolor] = dark.matches ? ["#9ba4b0", "#2c313a"] : ["#5b6470", "#ebecee"];
  const line = { color: GREY, dash: "dot", width: 1 };
  const layout = {
    margin: { l: 50, r: 10, t: 10, b: 40 },
    font: { color, family: "system-ui, sans-serif" },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    xaxis: { title: { text: "epoch" }, gridcolor, zeroline: false },
    yaxis: { type, gridcolor, zeroline: false, minorloglabels: "complete" },
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    showlegend: true,
    shapes: [{ type: "line", x0: best, x1: best, yref: "paper", y0: 0, y1: 1, line }],
  };
  const node = element("div", { class: "chart" });
  const { Plotly } = /** @type {any} */ (globalThis);
  whenVisible(node, () => Plotly.newPlot(node, traces, layout, { displayModeBar: false }));
  return node;
}
