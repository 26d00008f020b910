/** Charts, by plotly. A saved page holds that library only if one of its views declares `charts`. */

import { dark, HUES } from "netloupe/colour";
import { box, byId, whenSized } from "netloupe/dom";
import { busy } from "netloupe/live";
import { extremes } from "netloupe/numbers";
import { decompress, offline } from "netloupe/request";

export const GREY = "#8a929c";

/** @type {Promise<any> | undefined} */
let library;

async function load() {
  if (offline) {
    const script = await decompress(byId("plotly").textContent ?? "");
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

const AXIS = { zeroline: false, minorloglabels: "complete", exponentformat: "e", automargin: true };
export const MARGIN = { l: 56, r: 12, t: 30, b: 42 };

/** @typedef {{x?: Record<string, unknown>, y?: Record<string, unknown>, [more: string]: unknown}} Layout */

/** Plotly would name every digit of a short logarithmic axis, each over the next. @param {number[]} values */
function logTicks(values) {
  const [low, high] = extremes(values.map(Math.log10));
  if (high - low < 0.7) return {};
  return { dtick: high - low < 3 ? "D2" : Math.ceil((high - low) / 6) };
}

/** @param {any[]} traces @param {Layout} layout @param {boolean} isDark */
function styled(traces, { x = {}, y = {}, ...more }, isDark) {
  const [color, gridcolor] = isDark ? ["#9ba4b0", "#2c313a"] : ["#5b6470", "#ebecee"];
  /** @param {string} name @param {Record<string, unknown>} settings */
  const axis = (name, { title, ...settings }) => ({
    ...(settings.type === "log" && logTicks(traces.flatMap((trace) => trace[name]))),
    title: { text: title, standoff: 8 },
    ...AXIS,
    gridcolor,
    ...settings,
  });
  return {
    margin: MARGIN,
    font: { color, family: "system-ui, sans-serif" },
    colorway: HUES,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    xaxis: axis("x", x),
    yaxis: axis("y", y),
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    showlegend: true,
    ...(more.hovermode === "x unified" && { hoverlabel: { bgcolor: isDark ? "#1d2026" : "#fff" } }),
    ...more,
  };
}

/**
 * @param {string} label @param {object[]} traces @param {Layout | ((width: number) => Layout)} layout
 * @param {(point: any) => void} [onClick] gets the `customdata` of the point that is clicked
 */
export function chart(label, traces, layout = {}, onClick = undefined) {
  const node = box("chart");
  node.role = "img";
  node.ariaLabel = label;
  library ??= load();
  busy(library);
  whenSized(node, async (width) => {
    const full = styled(traces, layout instanceof Function ? layout(width) : layout, dark.matches);
    const options = { displayModeBar: false };
    const drawn = await (await library).react(node, traces, { ...full, width }, options);
    drawn.removeAllListeners("plotly_click");
    drawn.on("plotly_click", (/** @type {any} */ { points }) => onClick?.(points[0].customdata));
  });
  return node;
}

/**
 * The address of a chart's picture, on white.
 * @param {object[]} data @param {Layout} layout @param {string} format
 * @param {{width: number, height: number}} size @returns {Promise<string>}
 */
export async function chartImage(data, layout, format, size) {
  const onWhite = styled(data, { ...layout, paper_bgcolor: "#fff" }, false);
  const scale = format === "svg" ? 1 : 2;
  return (await library).toImage({ data, layout: onWhite }, { format, scale, ...size });
}
