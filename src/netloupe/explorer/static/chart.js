/** Charts, by plotly. A saved page holds that library only if one of its views imports this. */

import { dark, HUES } from "netloupe/colour";
import { box, byId, whenSized } from "netloupe/dom";
import { busy } from "netloupe/live";
import { offline, unsqueeze } from "netloupe/request";

export const GREY = "#8a929c";

/** @type {Promise<any> | undefined} */
let library;

async function load() {
  if (offline) {
    const script = await unsqueeze(byId("plotly").textContent ?? "");
    await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
  } else await import("plotly");
  return /** @type {any} */ (globalThis).Plotly;
}

/** Plotly reads some markup in its labels. @param {string} text */
export const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** A dotted line across a chart. @param {"x" | "y"} axis @param {number} at */
export function rule(axis, at) {
  const other = axis === "x" ? "y" : "x";
  const ends = { [`${axis}0`]: at, [`${axis}1`]: at, [`${other}0`]: 0, [`${other}1`]: 1 };
  const line = { color: GREY, dash: "dot", width: 1 };
  return { type: "line", ...ends, [`${other}ref`]: "paper", line };
}

export const MARGIN = { l: 56, r: 12, t: 30, b: 42 };

/**
 * @param {string} label
 * @param {object[]} traces
 * @param {{x?: Record<string, unknown>, y?: Record<string, unknown>, [more: string]: unknown}} layout
 */
export function chart(label, traces, { x = {}, y = {}, ...more } = {}) {
  const [color, gridcolor] = dark.matches ? ["#9ba4b0", "#2c313a"] : ["#5b6470", "#ebecee"];
  /** @param {Record<string, unknown>} own */
  const axis = ({ title, ...own }) => ({
    title: { text: title, standoff: 8 },
    ...{
      gridcolor,
      zeroline: false,
      minorloglabels: "complete",
      exponentformat: "e",
      automargin: true,
    },
    ...own,
  });
  const layout = {
    margin: MARGIN,
    font: { color, family: "system-ui, sans-serif" },
    colorway: HUES,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    xaxis: axis(x),
    yaxis: axis(y),
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    showlegend: true,
    ...more,
  };
  const node = box("chart");
  node.role = "img";
  node.ariaLabel = label;
  library ??= busy(load());
  whenSized(node, async (width) => {
    (await library).react(node, traces, { ...layout, width }, { displayModeBar: false });
  });
  return node;
}
