/** Dense, locally connected and convolutional layers between the same input and output. */

import { HUES, pixelScale } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, figure, note, rect, svg } from "netloupe/dom";
import { cellAt, grid } from "netloupe/grid";
import { layerName } from "netloupe/network";
import { compact, count, range, span, sum } from "netloupe/numbers";
import { bar, bold, formula, result, smallFormula, table } from "netloupe/widgets";
import { covered, pairs, readers, taps } from "netloupe/windows";

const MOST_WIRED = 12;

/** @param {Context} context */
export async function render({ ask, askModel, session }) {
  const [lesson, { layers }] = await Promise.all([ask("lesson"), askModel("sharing")]);
  /** @type {Tensor[]} */
  const pictures = lesson.grey;
  const sides = pictures.map(({ shape }) => shape[1]);
  const controls = livePanel(() => [
    compared(pictures[sides.indexOf(side())], kernel(), channels(), filters()),
  ]);
  const side = controls.slider("side", "Input size", { values: sides, initial: 8 });
  const kernel = controls.slider("kernel", "Kernel size", {
    values: () => span(1, Math.min(7, side())),
    initial: 3,
  });
  const channels = controls.slider("channels", "Input channels", { values: [1, 3, 16, 64, 256] });
  const filters = controls.slider("filters", "Output channels", { values: [1, 8, 16, 64, 256] });
  const lead =
    "Two ideas make a convolution cheap. A unit needs only the pixels near it, and a pattern " +
    "worth finding in one place is worth finding everywhere, so all units can share one set of " +
    "weights. Point at a unit or a pixel to see its connections.";
  return [
    card("Parameter sharing", lead, await controls.start()),
    ...inModel(session.name, layers),
  ];
}

/** @param {Tensor} picture @param {number} kernel @param {number} channels @param {number} filters */
function compared({ shape: [, side], data }, kernel, channels, filters) {
  const near = taps(side, { kernel, stride: 1, padding: 0, dilation: 1 });
  const out = near.length;
  const [units, patch] = [`${filters} × ${out}²`, `${channels} × ${kernel}²`];
  const local = filters * out ** 2 * channels * kernel ** 2;
  const dense = filters * out ** 2 * channels * side ** 2;
  const kinds = [
    {
      title: "Dense",
      about: "every pixel to every unit",
      axis: near.map(() => range(side)),
      connections: dense,
      weights: dense,
      product: `${units} × ${channels} × ${side}²`,
    },
    {
      title: "Locally connected",
      about: "each has its own patch",
      axis: near,
      connections: local,
      weights: local,
      product: `${units} × ${patch}`,
    },
    {
      title: "Convolutional",
      about: "all share one patch",
      axis: near,
      connections: local,
      weights: filters * channels * kernel ** 2,
      product: `${filters} × ${patch}`,
    },
  ];
  const middle = Math.floor(out / 2);
  /** @param {[number, number] | null} place */
  function fromUnit(place) {
    const [row, column] = place ?? [middle, middle];
    for (const { input, output, wires, axis } of panels) {
      input.mark([], covered(axis[row], axis[column]));
      output.mark([cellAt([row, column])]);
      wires.light((unit) => unit === Math.min(column, wires.units - 1));
    }
  }
  /** @param {[number, number] | null} place */
  function fromPixel(place) {
    if (!place) return fromUnit(null);
    for (const { input, output, wires, axis } of panels) {
      input.mark([cellAt(place)]);
      output.mark([], readers([axis, axis], place).map(cellAt));
      wires.light((_, pixel) => pixel === place[1]);
    }
  }
  const pixels = { shape: [side, side], data, scale: pixelScale() };
  const panels = kinds.map(({ title, axis }, kind) => ({
    axis,
    input: grid({ label: `${title} input`, ...pixels, point: fromPixel }),
    output: grid({ label: `${title} output`, shape: [out, out], point: fromUnit }),
    wires: wiring(axis, Math.min(side, MOST_WIRED), kernel, kind === 2),
  }));
  fromUnit(null);
  const figures = kinds.map(({ title, about, connections, weights, product }, i) =>
    figure(
      title,
      about,
      box("planes two", panels[i].input.node, panels[i].output.node),
      panels[i].wires.node,
      smallFormula(result(`${title} connections`, count(connections)), " connections"),
      formula(`${product} = `, result(`${title} weights`, count(weights)), " weights"),
      bar(weights / dense),
    ),
  );
  const key =
    "The wires are one row of one channel. Wires of one colour share a weight, and each grey wire has its own. Biases are left out.";
  return [box("planes apart", figures), note(key)];
}

/** @param {number[][]} axis @param {number} pixels @param {number} kernel @param {boolean} shares */
function wiring(axis, pixels, kernel, shares) {
  const units = pixels - kernel + 1;
  const x = (/** @type {number} */ i) => (300 * (i + 0.5)) / pixels;
  const joined = pairs(range(units), range(pixels)).filter(([unit, pixel]) =>
    axis[unit].includes(pixel),
  );
  const wires = joined.map(([unit, pixel]) =>
    svg("path", {
      class: "wire",
      d: `M${x(unit + (kernel - 1) / 2)} 10L${x(pixel)} 90`,
      style: shares && `stroke: ${HUES[pixel - unit]}; opacity: 1`,
    }),
  );
  const dots = [
    ...range(units).map((unit) =>
      svg("circle", { class: "unit", cx: x(unit + (kernel - 1) / 2), cy: 10, r: 6 }),
    ),
    ...range(pixels).map((pixel) => rect(x(pixel) - 6, 86, 12, 12, { class: "unit idle" })),
  ];
  return {
    units,
    node: svg("svg", { class: "wiring", viewBox: "0 0 300 102" }, wires, dots),
    /** @param {(unit: number, pixel: number) => boolean} isLit */
    light(isLit) {
      for (const [i, wire] of wires.entries()) wire.classList.toggle("lit", isLit(...joined[i]));
    },
  };
}

/** @param {string} name @param {[string, number, number, number][]} layers */
function inModel(name, layers) {
  if (!layers.length) return [];
  const totals = [1, 2, 3].map((i) => bold(compact(sum(layers.map((row) => Number(row[i]))))));
  const rows = layers.map(([layer, ...counts]) => [layerName(layer), ...counts.map(compact)]);
  const heads = ["Layer", "Convolutional", "Locally connected", "Dense"];
  const lead =
    "The weights of each convolution, and those that a layer without sharing would need in its place.";
  return [card(`In ${name}`, lead, table(heads, [[bold("All"), ...totals], ...rows]))];
}
