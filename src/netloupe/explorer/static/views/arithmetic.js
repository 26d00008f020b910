/** One value of a convolution, product by product, and its way on to the activation. */

import { fittedScale, legend } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, element, figure, fill, note, rect, svg, tipped } from "netloupe/dom";
import { cellAt, grid } from "netloupe/grid";
import { inputPicture, layerName, layerPicker } from "netloupe/network";
import {
  clamp,
  count,
  extremes,
  item,
  mostVaried,
  number,
  range,
  ranking,
  runningSums,
  shape,
  sum,
  term,
} from "netloupe/numbers";
import { player } from "netloupe/player";
import { NEEDS_PYTHON, offline } from "netloupe/request";
import { get, set } from "netloupe/state";
import { bold, formula, inline, result, soft } from "netloupe/widgets";

/** @typedef {{operation: string, value: number, terms: any}} Step */

/**
 * @typedef {object} Working as `Arithmetic` in arithmetic.py
 * @property {Tensor} inputs
 * @property {Tensor} weights
 * @property {Tensor} padding
 * @property {number} first_channel
 * @property {number | null} bias
 * @property {number} value
 * @property {Step[]} after
 */

/** @param {Context} context */
export async function render(context) {
  const network = await context.ask("network");
  const controls = livePanel(draw);
  /** @type {(layer: Layer) => number[][]} */
  const savedUnits = ({ name }) => context.saved("arithmetic", { layer: name }, "unit");
  const isHeld = (/** @type {Layer} */ layer) =>
    !offline || (savedUnits(layer).length > 0 && context.can("maps", { layer: layer.name }));
  const picker = layerPicker(controls, network.layers, (layer) => layer.convolution, isHeld);
  let varied = 0;
  const channel = controls.slider("channel", "Channel", {
    initial: () => varied,
    values: () =>
      offline ? savedUnits(picker.current()).map(([c]) => c) : range(picker.current().shape[0]),
  });

  /** The place in the address, or else the map's peak. @param {Layer} layer @param {Tensor} map */
  function unitOf(layer, { shape: [rows, columns], data }) {
    if (offline) return savedUnits(layer).find(([c]) => c === channel()) ?? [];
    const peak = Math.max(0, data.indexOf(extremes(data)[1]));
    const atPeak = [Math.floor(peak / columns), peak % columns];
    const [y, x] = get("at")?.split("_").map(Number) ?? atPeak;
    const middle = Math.floor(layer.shape[1] / 2);
    const place = [middle, clamp(y | 0, 0, rows - 1), clamp(x | 0, 0, columns - 1)];
    return [channel(), ...place.slice(4 - layer.shape.length)];
  }

  async function draw() {
    const layer = picker.current();
    const { values } = await context.ask("maps", { layer: layer.name });
    varied = mostVaried(values);
    controls.update();
    const map = item(values, channel());
    const unit = unitOf(layer, map);
    const working = await context.ask("arithmetic", { layer: layer.name, unit });
    const place = /** @type {[number, number]} */ ([0, ...unit.slice(1)].slice(-2));
    const picture = inputPicture(context.input, network);
    const scale = fittedScale(map.data);
    const output = grid({
      label: "The chosen map",
      ...map,
      scale,
      point: (at) => picture.show(layer, at ?? place),
      choose: offline
        ? undefined
        : (at) => {
            set({ at: at.join("_") });
            controls.refresh();
          },
    });
    output.mark([cellAt(place)]);
    picture.show(layer, place);
    const where = `[${unit.join(",\u00a0")}]`;
    const subset = `This file holds the exact arithmetic of ${savedUnits(layer).length} of this layer's strongest units. Any other ${NEEDS_PYTHON}`;
    const pictures = [
      figure("Input", "what the unit sees", picture.node),
      figure(layerName(layer.name), where, output.node, legend(scale, "its own scale")),
    ];
    const sides = [box("pair", pictures), box("stack", stepper(working))];
    return [box("beside", sides), offline && note(subset)];
  }

  const [row, body] = await controls.start();
  const lead =
    "One unit's value is a sum of products, an input times a weight, over the kernel and over " +
    "every input channel. Step through them, then through the bias and on to the activation. " +
    "Choose another unit on the map.";
  return [card("The arithmetic of one value", lead, picker.node, row), box("card", body)];
}

/** @param {Working} working */
function stepper(working) {
  const { inputs, weights, padding, first_channel } = working;
  const [channels, each] = [inputs.shape[0], padding.data.length];
  const columns = inputs.shape[inputs.shape.length - 1];
  const products = Array.from(inputs.data, (x, i) => x * weights.data[i]);
  const running = runningSums(products);
  const byChannel = range(channels).map((c) => sum(products.slice(c * each, (c + 1) * each)));
  const parts = { Inputs: inputs.data, Weights: weights.data, Products: products };
  const scales = Object.values(parts).map(fittedScale);
  const lines = chain(working, sum(products), products.length);
  const [patches, now] = [box("equation three"), formula()];
  const shares = channelBars(byChannel, first_channel, (c) => steps.seek((c + 1) * each - 1));
  /** @type {ReturnType<typeof grid>[]} */
  let grids = [];
  let drawn = -1;

  /** @param {number} channel */
  function drawChannel(channel) {
    drawn = channel;
    grids = Object.entries(parts).map(([label, values], part) =>
      grid({
        label,
        shape: [each / columns, columns],
        data: values.slice(channel * each, (channel + 1) * each),
        scale: scales[part],
        numbered: 7,
        isPadding: part ? undefined : (row, column) => padding.data[row * columns + column] > 0,
        point(at) {
          steps.hold(at !== null);
          if (at) showProduct(channel * each + at[0] * columns + at[1]);
        },
      }),
    );
    const figures = Object.keys(parts).map((title, part) => {
      const detail = !part && `channel ${first_channel + channel}`;
      return figure(title, detail, grids[part].node, legend(scales[part], "shared"));
    });
    fill(patches, figures[0], box("sign", "×"), figures[1], box("sign", "="), figures[2]);
    shares.mark(channel);
  }

  /** @param {number} i */
  function showProduct(i) {
    if (Math.floor(i / each) !== drawn) drawChannel(Math.floor(i / each));
    for (const shown of grids)
      shown.mark([cellAt([Math.floor((i % each) / columns), i % columns])]);
    grids[2].reveal((i % each) + 1);
    fill(
      now,
      soft(`Product ${count(i + 1)} of ${count(products.length)}: `),
      `${number(inputs.data[i])} × ${term(weights.data[i])} = `,
      result("product", number(products[i])),
      soft(" · sum so far: "),
      result("running", number(running[i])),
    );
  }

  const steps = player({
    label: "Step",
    steps: products.length + lines.length,
    still: (ranking(byChannel)[0] + 1) * each - 1,
    rate: Math.max(3, Math.min(products.length / 40, 4 * each)),
    show(step) {
      showProduct(Math.min(step, products.length - 1));
      lines.forEach((line, i) => {
        line.ariaCurrent = `${i === step - products.length}`;
      });
    },
  });
  return [
    patches,
    now,
    steps.node,
    channels > 1 &&
      figure("What each input channel adds", `${shape(inputs.shape)} products`, shares.node),
    element("ol", { class: "chain" }, lines),
  ];
}

/** @param {number[]} sums @param {number} first @param {(channel: number) => void} choose */
function channelBars(sums, first, choose) {
  const reach = Math.max(...extremes(sums).map(Math.abs)) || 1;
  const cursor = svg("rect", { class: "cursor", y: -1, width: 1, height: 2 });
  const bars = sums.map((value, c) => {
    const height = Math.abs(value) / reach || 0;
    const sign = { class: value < 0 ? "negative" : "positive" };
    const target = rect(c, -1, 1, 2, { fill: "transparent" });
    const attributes = tipped(() => `channel ${first + c}: ${number(value)}`);
    const bar = rect(c + 0.1, value < 0 ? 0 : -height, 0.8, height, sign);
    return svg("g", { ...attributes, onclick: () => choose(c) }, target, bar);
  });
  const viewBox = `0 -1.05 ${Math.max(sums.length, 24)} 2.1`;
  const node = svg("svg", { class: "bars", viewBox, preserveAspectRatio: "none" }, bars, cursor);
  return { node, mark: (/** @type {number} */ channel) => cursor.setAttribute("x", `${channel}`) };
}

/** @param {Step} step @param {string} x the value before it */
function written({ operation, terms }, x) {
  if (operation === "batch_norm") {
    const spread = `√(${number(terms.variance)} + ${number(terms.epsilon)})`;
    const scaled = `(${x} − ${term(terms.mean)}) / ${spread} × ${term(terms.scale)}`;
    return ["Batch norm", `${scaled} + ${term(terms.shift)}`];
  }
  if (terms.window) {
    const values = terms.window.map((/** @type {number} */ value) => number(value)).join(", ");
    return operation === "max_pool"
      ? ["Max pooling", `max(${values})`]
      : ["Average pooling", `average(${values})`];
  }
  if (operation === "relu") return ["ReLU", `max(0, ${x})`];
  const sign = { add: "+", mul: "×" }[operation];
  if (sign && "other" in terms)
    return [operation === "add" ? "Add a branch" : "Multiply", `${x} ${sign} ${term(terms.other)}`];
  const operands = [x, ...Object.values(terms).map((other) => number(other))];
  return [operation, `${operation}(${operands.join(", ")})`];
}

/** @param {Working} working @param {number} total @param {number} products */
function chain({ bias, value, after }, total, products) {
  /** @param {string} title @param {Children} rest */
  const line = (title, ...rest) => element("li", {}, bold(title), inline(...rest));
  const ours = total + (bias ?? 0);
  return [
    line("Sum", `of all ${count(products)} products = `, result("sum", number(total, 6))),
    line(
      "Bias",
      bias === null ? "none in this layer, so " : `${number(total, 6)} + ${term(bias, 6)} = `,
      result("biased", number(ours, 6)),
      soft(" · the model's own number: "),
      result("model", number(value, 6)),
    ),
    ...after.map((step, i) => {
      const [title, working] = written(step, number(after[i - 1]?.value ?? value));
      return line(title, `${working} = `, result("after", number(step.value, 6)));
    }),
  ];
}
