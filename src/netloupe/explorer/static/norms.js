/** A run's gradient norms, and the steps that were clipped. */

import { chart, rule } from "netloupe/chart";
import { HUES } from "netloupe/colour";
import { card } from "netloupe/dom";
import { percent, range, sum } from "netloupe/numbers";

/** @param {{steps: Record<string, number[]>, steps_in_point: number, settings: {clip: number}}} history */
export function normsCard({ steps, steps_in_point, settings }) {
  const { epoch, gradient_norm, clipped } = steps;
  const cut = range(epoch.length).filter((i) => clipped[i] > 0);
  const traces = [
    { name: "norm", x: epoch, y: gradient_norm, mode: "lines", line: { width: 1.5 } },
    {
      name: "clipped",
      x: cut.map((i) => epoch[i]),
      y: cut.map((i) => gradient_norm[i]),
      mode: "markers",
      marker: { color: HUES[1], size: 5 },
    },
  ];
  const which = steps_in_point > 1 ? `The largest of each ${steps_in_point} steps` : "At each step";
  const share = settings.clip
    ? `${percent(sum(clipped) / clipped.length)} of the steps were clipped, at the dotted line.`
    : "Clipping was off.";
  const layout = {
    x: { title: "epoch" },
    y: { type: "log" },
    shapes: settings.clip ? [rule("y", settings.clip)] : [],
  };
  return card(
    "Gradient norm",
    `${which}, before clipping. A spike is a cliff in the error surface. ${share}`,
    chart("Gradient norm", traces, layout),
  );
}
