/** How much each step's state moves an output, and why that vanishes or explodes. */

import { chart, rule } from "netloupe/chart";
import { HUES } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, element, figure, note, svg } from "netloupe/dom";
import { extremes, item, number, range, several, span } from "netloupe/numbers";
import { axisRow, layerChooser, passName, pitchOf, stepName } from "netloupe/recurrent";
import { NEEDS_PYTHON, offline } from "netloupe/request";
import { tickAt, timeline } from "netloupe/timeline";
import { keyed, result } from "netloupe/widgets";

const HEIGHT = 190;
const ZERO = " A pass cannot move an output by what it reads after it.";

/** @param {Context} context */
export const render = (context) =>
  Promise.all([context.session.parameters ? inModel(context) : [], rivals(context)]).then((cards) =>
    cards.flat(),
  );

/** @param {Context} context */
async function inModel(context) {
  const { ask, can } = context;
  let gains = [1];
  const controls = livePanel(async () => {
    const [layer, pass] = [await chooser.refresh(), chooser.pass()];
    const spectrum = await ask("spectrum", { layer: layer.name, pass });
    gains = spectrum.gains;
    controls.update();
    const { states } = await ask("gradients", { ...params(output(), step(), gain()) });
    const pitch =
      layer.steps > 60 ? Math.max(1, Math.floor(620 / layer.steps)) : pitchOf(layer, 1.4);
    const rows = [axisRow("Input", layer, pitch), logRow(layer, states, pass, pitch)];
    const axis = timeline(layer.steps, pitch, rows, (t) => isWhole() || step.choose(t));
    axis.node.classList.add("slim");
    axis.mark(step());
    const answer = layer.answers?.[layer.each_step ? step() : 0];
    const role = context.session.predicts_next ? "the likeliest next token, " : "";
    const chosen =
      output() === "answer"
        ? `the score of ${role}${answer ? `“${answer.trim() || "␣"}”` : "the blank"}`
        : output() === "units"
          ? "the sum of the layer's outputs"
          : `unit ${unit()} of this pass`;
    const zeros = range(layer.steps).filter((t) =>
      states.every(
        (/** @type {{powers: Tensor}} */ { powers }) => item(powers, pass).data[t] === -Infinity,
      ),
    ).length;
    const title = `How much each state moves ${chosen}${isWhole() ? "" : `, at ${stepName(layer, step())}`}`;
    const drawn = figure(title, passName(layer, pass), axis.node);
    return [
      box("halves lopsided", drawn, eigenvalues(spectrum.matrices, gain())),
      zeros > 0 &&
        note(`At ${several(zeros, "step")} the gradient is exactly zero, and is not drawn.${ZERO}`),
      offline && note(`This file holds some of these gradients. Any other ${NEEDS_PYTHON}`),
    ];
  });
  const chooser = await layerChooser(context, controls);
  /** @type {(output: string, step: number, gain: number) => Params} */
  const params = (output, step, gain) => ({
    layer: chooser.layer().name,
    output,
    step,
    gain,
    ...(output === "unit" && { unit: unit(), pass: chooser.pass() }),
  });
  const last = () => chooser.layer().steps - 1;
  const output = controls.choice("output", "Output", {
    values: () =>
      [...(chooser.layer().answers ? ["answer"] : []), "units", "unit"].filter((name) =>
        name === "unit" ? !offline : can("gradients", params(name, last(), 1)),
      ),
    name: (name) => ({ answer: "the model's answer", units: "all units" })[name] ?? "one unit",
  });
  const unit = controls.slider("unit", "Unit", {
    values: () =>
      range(output() === "unit" ? (chooser.gateNamed(chooser.layer().output)?.width ?? 1) : 0),
  });
  const isWhole = () => output() === "answer" && !chooser.layer().each_step;
  const step = controls.slider("t", "At step", {
    values: () =>
      span(isWhole() ? last() : 0, last()).filter((t) => can("gradients", params(output(), t, 1))),
    // A backward pass has read everything only at the first step.
    initial: () => (chooser.pass() % chooser.layer().directions ? 0 : last()),
  });
  const gain = controls.slider("gain", "Recurrent weights", {
    values: () => gains.filter((gain) => can("gradients", params(output(), step(), gain))),
    initial: 1,
    name: (gain) => `× ${gain}`,
  });
  const lead =
    "Each step back multiplies the gradient by the cell's derivative, so a straight line on this " +
    "log scale is exponential decay or growth. A step whose gradient has vanished can teach the " +
    "network nothing about that output. Scale the recurrent weights up or down to see it change.";
  return [card("Gradients through time", lead, await controls.start())];
}

/** @param {number} power of ten */
function tenTo(power) {
  if (Math.abs(power) < 300 || !Number.isFinite(power)) return number(10 ** power, 3);
  return `${number(10 ** (power - Math.floor(power)), 3)}e${number(Math.floor(power))}`;
}

/**
 * @param {Sequence} layer @param {{name: string, powers: Tensor}[]} states @param {number} pass
 * @param {number} pitch @returns {Row}
 */
function logRow(layer, states, pass, pitch) {
  const curves = states.map(({ powers }) => item(powers, pass).data);
  const ends = extremes(curves.flatMap(extremes));
  const apart =
    [1, 2, 5, 10, 20, 50, 100].find((decades) => 6 * decades >= ends[1] - ends[0]) ?? 200;
  const [low, high] = [Math.floor(ends[0] / apart), Math.floor(ends[1] / apart) + 1];
  const y = (/** @type {number} */ power) =>
    HEIGHT - 10 - ((HEIGHT - 20) * (power / apart - low)) / (high - low);
  const ticks = span(low, high).map((tick) => tick * apart);
  const keys = states.map(({ name }, i) => keyed(HUES[i], name));
  const numbers = ticks.map((power) => tickAt(y(power), "10", element("sup", {}, number(power))));
  return {
    label: "Gradient at each step",
    about: [...keys, ...numbers],
    height: HEIGHT,
    describe: (t) =>
      states
        .map(({ name }, i) => `${name} at ${stepName(layer, t)}: ${tenTo(curves[i][t])}`)
        .join("\n"),
    draw(start, stop) {
      const x = (/** @type {number} */ t) => (t - start + 0.5) * pitch;
      const lines = curves.map((curve, i) => {
        const steps = span(start - 1, stop).filter((t) => Number.isFinite(curve[t]));
        const d = steps
          .map((t, k) => `${steps[k - 1] === t - 1 ? "L" : "M"}${x(t)} ${y(curve[t])}`)
          .join("");
        const dots =
          pitch < 10
            ? []
            : steps.map((t) => svg("circle", { cx: x(t), cy: y(curve[t]), r: 3.5, fill: HUES[i] }));
        const crosses = span(start, stop - 1)
          .filter((t) => !(curve[t] < Infinity))
          .map((t) => `M${x(t) - 3} 2l6 6m0 -6l-6 6`);
        const line = svg("path", { class: "curve", d: d + crosses.join(""), stroke: HUES[i] });
        return svg("g", {}, line, dots);
      });
      const rules = ticks.map((power) => `M0 ${y(power)}H${(stop - start) * pitch}`).join("");
      return svg("svg", {}, svg("path", { d: rules, stroke: "var(--line)" }), lines);
    },
  };
}

/** @param {{name: string, singular: boolean, points: Tensor}[]} matrices @param {number} gain */
function eigenvalues(matrices, gain) {
  if (!matrices.length) return note("No matrix multiplies this cell's old state.");
  const clouds = matrices.map(({ points }) =>
    range(points.shape[0]).map((i) => [...item(points, i).data].map((part) => part * gain)),
  );
  const radii = clouds.map((cloud) => extremes(cloud.map((point) => Math.hypot(...point)))[1]);
  const zoom = 94 / Math.max(1.1, ...radii);
  const dots = clouds.map((cloud, i) =>
    svg("path", {
      class: "dots",
      stroke: HUES[i],
      d: cloud.map(([re, im]) => `M${re * zoom} ${im * zoom}h0`).join(""),
    }),
  );
  const keys = matrices.map(({ name, singular }, i) => {
    const radius = [
      result(`radius ${name}`, number(radii[i], 3)),
      singular && " (singular values)",
    ];
    return keyed(HUES[i], "W", element("sub", {}, name), " ", radius);
  });
  const axes = svg("path", { d: "M-100 0H100M0 -100V100", stroke: "var(--line)" });
  const frame = { class: "spectrum", viewBox: "-100 -100 200 200" };
  const picture = svg("svg", frame, axes, svg("circle", { r: zoom }), dots);
  const key = [note("Spectral radius of each recurrent matrix:"), box("keys", keys)];
  return figure("Eigenvalues", "and the unit circle", picture, key);
}

/** @param {Context} context */
async function rivals({ askModel }) {
  const first = await askModel("fading", { radius: 1 });
  const controls = livePanel(async () => {
    const { curves } = await askModel("fading", { radius: radius() });
    const traces = Object.entries(curves).map(([name, byKeep]) => {
      const powers = [...byKeep[first.keeps.indexOf(keep())].data].reverse();
      const y = powers.map((power) => 10 ** power);
      return { name, x: range(powers.length), y, mode: "lines" };
    });
    const layout = {
      x: { title: "steps back from the output", autorange: "reversed" },
      y: { title: "norm of the gradient", type: "log" },
      shapes: [rule("y", 1)],
    };
    return [chart("Gradient of each cell", traces, layout)];
  });
  const radius = controls.slider("radius", "Spectral radius", { values: first.radii, initial: 1 });
  const keep = controls.slider("keep", "Bias of the gate that keeps", {
    values: first.keeps,
    initial: 2,
  });
  const lead =
    "Four new layers of 48 units, on generated noise. Elman's gradient vanishes below a spectral " +
    "radius of about 1 and explodes well above it. A gated cell has a way back that passes no " +
    "matrix, and keeps its gradient for as long as its forget or update gate stays open.";
  return [card("Vanishing and exploding: four cells compared", lead, await controls.start())];
}
