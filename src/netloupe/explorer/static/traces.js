/** A measured line along a timeline. */

import { HUES } from "netloupe/colour";
import { element, svg } from "netloupe/dom";
import { amount, extremes, span } from "netloupe/numbers";
import { tickAt } from "netloupe/timeline";

/**
 * @param {string} label @param {ArrayLike<number>} values @param {number} pitch @param {number} height
 * @returns {Row}
 */
export function traceRow(label, values, pitch, height) {
  const [low, high] = extremes(values);
  const y = (/** @type {number} */ value) =>
    8 + (height - 16) * (high > low ? (high - value) / (high - low) : 0.5);
  const ticks = [...new Set([low, high])].map((value) =>
    tickAt(y(value), amount(value, high - low)),
  );
  return {
    label,
    about: [element("span", { class: "beside-ticks" }, label), ...ticks],
    height,
    describe: (step) =>
      Number.isFinite(values[step]) ? `${label}: ${amount(values[step], (high - low) / 10)}` : "",
    draw(start, stop) {
      // The line is broken where a value is missing.
      const path = span(start - 1, stop).map((step) => {
        const move = step >= start && Number.isFinite(values[step - 1]) ? "L" : "M";
        const x = (step - start + 0.5) * pitch;
        return Number.isFinite(values[step]) ? `${move}${x} ${y(values[step])}h0` : "";
      });
      const line = svg("path", { class: "curve", d: path.join(""), stroke: HUES[0] });
      return svg("svg", { class: "traces" }, line);
    },
  };
}
