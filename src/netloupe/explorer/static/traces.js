/** Lines along a timeline: a measured series, or a forecast with its interval. */

import { HUES } from "netloupe/colour";
import { element, svg, swatch } from "netloupe/dom";
import { extremes, number, span } from "netloupe/numbers";

/** @typedef {{name: string, values: ArrayLike<number>, from?: number, colour?: string, dashed?: boolean}} Trace */

/**
 * @param {string} label @param {Trace[]} traces @param {number} pitch @param {number} height
 * @param {Trace[]} band its lower and upper edge, if any
 * @returns {import("netloupe/timeline").Row}
 */
export function traceRow(label, traces, pitch, height, band = []) {
  const all = [...traces, ...band];
  const [low, high] = extremes(all.flatMap(({ values }) => Array.from(values)));
  const y = (/** @type {number} */ value) =>
    8 + (height - 16) * (high > low ? (high - value) / (high - low) : 0.5);
  const at = (/** @type {Trace} */ { values, from = 0 }, /** @type {number} */ step) =>
    values[step - from];
  const keys = traces.map(({ name, colour = HUES[0] }) =>
    element("span", {}, traces.length > 1 && swatch(colour), name),
  );
  const ticks = [low, high].map((value) =>
    element("span", { class: "tick", style: `top: ${y(value)}px` }, number(value, 3)),
  );
  return {
    label,
    about: [...keys, ...ticks],
    height,
    describe: (step) =>
      all
        .filter((trace) => Number.isFinite(at(trace, step)))
        .map((trace) => `${trace.name}: ${number(at(trace, step))}`)
        .join("\n"),
    draw(start, stop) {
      /** Runs of points, broken where a value is missing. @param {Trace} trace */
      const path = (trace) =>
        span(start - 1, stop).map((step) => {
          const [x, value] = [(step - start + 0.5) * pitch, at(trace, step)];
          const move = step >= start && Number.isFinite(at(trace, step - 1)) ? "L" : "M";
          return Number.isFinite(value) ? `${move}${x} ${y(value)}h0` : "";
        });
      const bars = span(start, stop - 1).map((step) => {
        const [lower, upper] = band.map((edge) => at(edge, step));
        const x = (step - start) * pitch;
        return Number.isFinite(lower) ? `M${x} ${y(lower)}h${pitch}V${y(upper)}H${x}z` : "";
      });
      return svg(
        "svg",
        { class: "traces" },
        band.length > 0 && svg("path", { d: bars.join(""), fill: HUES[1], opacity: 0.2 }),
        traces.map((trace) =>
          svg("path", {
            class: "curve",
            d: path(trace).join(""),
            stroke: trace.colour ?? HUES[0],
            "stroke-dasharray": trace.dashed && "2 4",
            style: trace.values.length === 1 && "stroke-width: 7",
          }),
        ),
      );
    },
  };
}
