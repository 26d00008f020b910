/** Four ways to shrink one activation map, side by side. */

import { fittedScale, legend } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, figure, fill, note } from "netloupe/dom";
import { cellAt, grid } from "netloupe/grid";
import { preset } from "netloupe/kernels";
import { layerName } from "netloupe/network";
import {
  extremes,
  item,
  mostVaried,
  nearest,
  number,
  range,
  shape,
  span,
  sum,
} from "netloupe/numbers";
import { player } from "netloupe/player";
import { formula, result, smallFormula, soft } from "netloupe/widgets";
import { covered, outputLength, placesOf, readers, taps, under } from "netloupe/windows";

const [HANDY_SIDE, LARGEST_MAP, MOST_LISTED] = [12, 256 * 256, 9];
const EDGES = "edges of the picture";

/** The last two axes of a layer's (channels, ...) shape. @param {number[]} shape */
const planeOf = (shape) => shape.slice(1).slice(-2);

/** Without a model, the maps are the positive parts of two edge filters' outputs. @param {Tensor[]} pictures */
function edgeMaps(pictures) {
  const picture = nearest(pictures, ({ shape }) => Math.abs(shape[1] - HANDY_SIDE));
  const axis = taps(picture.shape[1], { kernel: 3, stride: 1, padding: 0, dilation: 1 });
  const patches = placesOf([axis, axis]).map((place) =>
    under(item(picture, 0), [axis, axis], place),
  );
  const values = ["vertical edges", "horizontal edges"].flatMap((name) => {
    const weights = preset(name, 3, 3);
    return patches.map((patch) => Math.max(0, sum(patch.map((x, i) => x * weights[i]))));
  });
  return { shape: [2, axis.length, axis.length], data: Float32Array.from(values) };
}

/** @param {Context} context */
export async function render({ ask, can }) {
  const [lesson, network] = await Promise.all([ask("lesson"), ask("network")]);
  const edges = edgeMaps(lesson.grey);
  /** @type {Layer[]} */
  const layers = network.layers.filter((/** @type {Layer} */ { maps, name, shape }) => {
    const cells = planeOf(shape).reduce((a, b) => a * b, 1);
    return maps && cells >= 4 && cells <= LARGEST_MAP && can("maps", { layer: name });
  });
  const handy = nearest(
    layers,
    ({ shape, type }) =>
      Math.abs(shape[shape.length - 1] - HANDY_SIDE) - (/relu/i.test(type) ? 0.5 : 0),
  );
  const controls = livePanel(async () => {
    /** @type {Tensor} */
    const values = source() === EDGES ? edges : (await ask("maps", { layer: source() })).values;
    busiest = mostVaried(values);
    controls.update();
    return sideBySide(item(values, channel()), size(), stride(), adaptive());
  });
  const source = controls.menu("map", "Map", {
    values: [...layers.map(({ name }) => name), EDGES],
    initial: handy?.name,
    name: layerName,
  });
  const dimensions = () => (layers.find(({ name }) => name === source()) ?? edges).shape;
  const side = () => Math.min(...planeOf(dimensions()).filter((length) => length > 1));
  let busiest = 0;
  const channel = controls.slider("of", "Channel", {
    values: () => range(dimensions()[0]),
    initial: () => busiest,
  });
  const size = controls.slider("window", "Window", {
    values: () => span(1, Math.min(8, side())),
    initial: 2,
  });
  const stride = controls.slider("stride", "Stride", { values: span(1, 8), initial: 2 });
  const adaptive = controls.slider("adaptive", "Adaptive size", {
    values: () => span(1, Math.min(16, side())),
    initial: 3,
  });

  const lead =
    "Pooling shrinks a map and has no weights. The maximum keeps a strong response wherever in " +
    "the window it lies, the average dilutes it, and plain subsampling may miss it altogether. " +
    "Adaptive pooling picks its windows to give a fixed size from any input.";
  return [card("Pooling", lead, await controls.start())];
}

/** PyTorch's windows for adaptive pooling, which may overlap. @param {number} length @param {number} outputs */
const adaptiveTaps = (length, outputs) =>
  range(outputs).map((i) =>
    span(Math.floor((i * length) / outputs), Math.ceil(((i + 1) * length) / outputs) - 1),
  );

/** @param {number[]} values */
const mean = (values) => sum(values) / values.length;

/** @param {number[]} values */
const max = (values) => (values.includes(NaN) ? NaN : extremes(values)[1]);

/** @param {Tensor} map @param {number} kernel @param {number} stride @param {number} adaptive */
function sideBySide(map, kernel, stride, adaptive) {
  const window = { kernel, stride, padding: 0, dilation: 1 };
  const along = (/** @type {(length: number) => number[][]} */ make) =>
    map.shape.map((length) => (length > 1 ? make(length) : [[0]]));
  const sliding = along((length) => taps(length, window));
  const scale = fittedScale(map.data);
  const corners = sliding.map((axis) => axis.map(([first]) => [first]));
  const fitted = along((length) => adaptiveTaps(length, adaptive));
  const ways = [
    { title: "Max", axes: sliding, verb: "max", reduce: max },
    { title: "Average", axes: sliding, verb: "mean", reduce: mean },
    { title: "Subsample", axes: corners, verb: "keep", reduce: mean },
    { title: "Adaptive average", axes: fitted, verb: "mean", reduce: mean },
  ];

  const workings = ways.map(() => smallFormula());
  /** Shows one way's window, and each way's output that reads its corner. @param {number} way @param {number[]} place */
  function explain(way, [row, column]) {
    const [rows, columns] = [ways[way].axes[0][row], ways[way].axes[1][column]];
    input.mark(covered(rows, columns));
    ways.forEach(({ axes, verb, reduce, title }, i) => {
      const isAlike = i === way || Math.max(i, way) < 3;
      const place = isAlike ? [row, column] : readers(axes, [rows[0], columns[0]]).at(-1);
      outputs[i].mark(place ? [cellAt([place[0], place[1]])] : []);
      fill(workings[i]);
      if (!place) return;
      const values = under(map, axes, place);
      const listed =
        values.length > MOST_LISTED
          ? `${values.length} values`
          : values.map((value) => number(value, 3)).join(", ");
      fill(workings[i], `${verb}(${listed}) = `, result(title, number(reduce(values))));
    });
  }

  const input = grid({
    label: "The map",
    ...map,
    scale,
    numbered: 14,
    point(place) {
      steps.hold(place !== null);
      if (!place) return;
      input.mark([cellAt(place)]);
      for (const [i, { axes }] of ways.entries())
        outputs[i].mark([], readers(axes, place).map(cellAt));
    },
  });
  const outputs = ways.map(({ title, axes, reduce }, way) =>
    grid({
      label: title,
      shape: axes.map((axis) => axis.length),
      data: placesOf(axes).map((place) => reduce(under(map, axes, place))),
      scale,
      rounded: map.rounded,
      numbered: 7,
      point(place) {
        steps.hold(place !== null);
        if (place) explain(way, place);
      },
    }),
  );
  const [down, across] = sliding.map((axis) => axis.length);
  const steps = player({
    label: "Position",
    steps: down * across,
    rate: Math.max(1.5, (down * across) / 30),
    still: Math.floor(down / 2) * across + Math.floor(across / 2),
    show: (step) => explain(0, [Math.floor(step / across), step % across]),
  });
  const figures = ways.map(({ title, axes }, i) =>
    figure(title, shape(axes.map((axis) => axis.length)), outputs[i].node, workings[i]),
  );
  const length = map.shape[1];
  const key = legend(scale, "shared by all five");
  const source = figure("The map", shape(map.shape), input.node, key, steps.node);
  return [
    formula(
      soft("Output size = ⌊(input − window) / stride⌋ + 1 = "),
      `⌊(${length} − ${kernel}) / ${stride}⌋ + 1 = `,
      result("size", outputLength(length, window)),
    ),
    box("halves snug", source, box("quarters", figures)),
    map.rounded && note("In this file the map is rounded to 255 levels."),
  ];
}
