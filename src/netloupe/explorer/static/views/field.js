/** The receptive field of a stack of layers, in theory and as gradients measure it. */

import { fittedScale, legend } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, element, figure, note, svg } from "netloupe/dom";
import { grid } from "netloupe/grid";
import { areaUnder, describeField, inputPicture, layerName, layerPicker } from "netloupe/network";
import { count, extremes, item, percent, range, runningSums, shape, span } from "netloupe/numbers";
import { get, set } from "netloupe/state";
import { formula, labelled, result, table } from "netloupe/widgets";
import { outputLength, pairs } from "netloupe/windows";

/** @typedef {import("netloupe/windows").Window & {kind: string}} Window */

const FIRST_STACK = "c3.1.1.1_c3.1.1.1_p2.2.0.1_c3.1.1.1_c3.1.1.1_p2.2.0.1_c3.1.1.1";
const CHOICES = {
  kernel: span(1, 11),
  stride: span(1, 4),
  padding: span(0, 8),
  dilation: span(1, 8),
};
const SIDES = [28, 32, 64, 96, 128, 224, 299, 512, 1024];
const [WIDEST, MOST_LAYERS, MOST_CELLS, SHARE] = [20000, 400, 255, 0.95];

/** @param {string} text @returns {Window[]} */
function parse(text) {
  const layers = text.matchAll(/([cp])([1-9]\d*)\.([1-9]\d*)\.(\d+)\.([1-9]\d*)/g);
  return [...layers].map(([, letter, ...numbers]) => {
    const [kernel, stride, padding, dilation] = numbers.map(Number);
    return { kind: letter === "c" ? "convolution" : "pooling", kernel, stride, padding, dilation };
  });
}

/** @param {Window[]} stack */
const written = (stack) =>
  stack.map((w) => `${w.kind[0]}${w.kernel}.${w.stride}.${w.padding}.${w.dilation}`).join("_");

/** The output's length and the field's size, stride and padding after each layer. @param {Window[]} stack @param {number} length */
function grow(stack, length) {
  let last = { length, size: 1, stride: 1, padding: 0 };
  return stack.map((window) => {
    last = {
      length: outputLength(last.length, window),
      size: last.size + (window.kernel - 1) * window.dilation * last.stride,
      stride: last.stride * window.stride,
      padding: last.padding + window.padding * last.stride,
    };
    return last;
  });
}

/** @param {Window[]} stack @param {number} side */
const isValid = (stack, side) =>
  stack.length > 0 &&
  stack.length <= MOST_LAYERS &&
  grow(stack, side).every(({ length, size }) => length >= 1 && size <= WIDEST);

/** One unit's gradient with equal weights, along one axis: at each depth, from the input's up. @param {Window[]} stack */
function gradients(stack) {
  const depths = [Float64Array.of(1)];
  for (const { kernel, stride, dilation } of [...stack].reverse()) {
    const above = depths[0];
    const below = new Float64Array((above.length - 1) * stride + (kernel - 1) * dilation + 1);
    above.forEach((share, i) => {
      for (let k = 0; k < kernel; k++) below[i * stride + k * dilation] += share / kernel;
    });
    depths.unshift(below);
  }
  return depths;
}

/** @param {Context} context */
export async function render(context) {
  const [{ rows }, network] = await Promise.all([
    context.askModel("architectures"),
    context.ask("network"),
  ]);
  const controls = livePanel(() => {
    const stack = current();
    const layers = box("stack", editor(stack, side(), change));
    return [box("halves wide", layers, box("stack", drawings(stack)))];
  });
  const current = () => {
    const stack = parse(get("stack") ?? "");
    return isValid(stack, WIDEST) ? stack : parse(FIRST_STACK);
  };
  /** @type {any[]} */
  const loadable = rows.filter((/** @type {any} */ row) => row.windows?.length);
  const sides = new Set([...SIDES, WIDEST, ...loadable.map((row) => row.input[0])]);
  const side = controls.slider("side", "Input size", {
    values: () => [...sides].sort((a, b) => a - b).filter((n) => isValid(current(), n)),
    initial: 64,
  });
  /** @param {Window[]} stack */
  function change(stack, to = side()) {
    set({ stack: written(stack) });
    side.choose(to);
  }
  const titles = ["…", ...loadable.map((row) => row.title)];
  const options = titles.map((title) => element("option", {}, title));
  const loader = element("select", { "aria-label": "Load a model" }, options);
  loader.addEventListener("change", () => {
    const row = loadable[loader.selectedIndex - 1];
    if (row) change(row.windows, row.input[0]);
  });
  controls.node.prepend(labelled(["Load a model"], loader));

  const lead =
    "Each layer widens the field by (kernel − 1) × dilation × the stride so far, so layers after " +
    "a stride count for more. Not all of a field counts alike: far more paths lead from its " +
    "middle than from its edge. A loaded model shows its widest path, with sizes rounded down.";
  const [inModel, parts] = await Promise.all([measured(context, network), controls.start()]);
  return [card("Receptive-field calculator", lead, parts), ...inModel];
}

/** @param {Window[]} stack @param {number} side @param {(stack: Window[]) => void} change */
function editor(stack, side, change) {
  /** @param {string} label @param {string} text @param {Window[]} next */
  function button(label, text, next) {
    const disabled = !isValid(next, side);
    return element("button", { "aria-label": label, disabled, onclick: () => change(next) }, text);
  }
  const rows = grow(stack, side).map((field, i) => {
    const menus = Object.entries(CHOICES).map(([key, values]) => {
      const setting = stack[i][/** @type {keyof typeof CHOICES} */ (key)];
      const having = (/** @type {number} */ value) =>
        stack.map((w, j) => (i === j ? { ...w, [key]: value } : w));
      const options = [...new Set([...values, setting])].map((value) => {
        const disabled = !isValid(having(value), side);
        return element("option", { selected: value === setting, disabled }, value);
      });
      const menu = element("select", { "aria-label": `Layer ${i + 1} ${key}` }, options);
      menu.addEventListener("change", () => change(having(Number(menu.value))));
      return menu;
    });
    const others = stack.filter((_, j) => i !== j);
    return [
      `${i + 1} ${stack[i].kind.slice(0, 4)}`,
      ...menus,
      field.length,
      result("size", field.size),
      result("stride", field.stride),
      result("padding", field.padding),
      button(`Remove layer ${i + 1}`, "×", others),
    ];
  });
  const settings = ["Kernel", "Stride", "Padding", "Dilation"];
  const heads = ["Layer", ...settings, "Output", "Field", "its stride", "its padding", ""];
  return [
    table(heads, rows, "tight"),
    box(
      "row",
      button("Add a convolution", "+ convolution", [...stack, ...parse("c3.1.1.1")]),
      button("Add pooling", "+ pooling", [...stack, ...parse("p2.2.0.1")]),
    ),
  ];
}

/** @param {Window[]} stack */
function drawings(stack) {
  const layers = gradients(stack);
  const [profile] = layers;
  const size = profile.length;
  const step = Math.ceil(size / MOST_CELLS);
  const peak = extremes(profile)[1];
  const line = range(Math.ceil(size / step)).map((i) => profile[i * step] / peak);
  const cells = pairs(range(line.length), range(line.length));
  const where = (/** @type {number} */ row, /** @type {number} */ column) =>
    `row ${row * step}, column ${column * step}`;
  const scale = fittedScale([1]);
  const plane = (/** @type {string} */ label, /** @type {(share: number) => number} */ shown) =>
    grid({
      label,
      shape: [line.length, line.length],
      data: cells.map(([y, x]) => shown(line[y] * line[x])),
      scale,
      where,
    });
  const theory = plane("Theoretical field", (share) => (share > 0 ? 0.5 : 0));
  const effect = plane("Effective field", (share) => share);
  let cut = 0; // from each edge, while the square inside keeps its share
  for (let inside = 1; (inside - 2 * profile[cut]) ** 2 >= SHARE && 2 * cut + 2 < size; cut++)
    inside -= 2 * profile[cut];
  effect.mark([[cut, cut, size - cut, size - cut].map((at) => at / step)]);
  const core = `${100 * SHARE}% lies in ${shape([size - 2 * cut, size - 2 * cut])}`;
  const planes = [
    figure("Theoretical", shape([size, size]), theory.node),
    figure("Effective", core, effect.node),
  ];
  const method = note("Measured with equal weights, and with pooling that averages.");
  return [
    box("planes two", planes),
    box("row spread", method, legend(scale, "of the peak")),
    figure("From one unit down to the input", "along one axis", cone(stack, layers)),
  ];
}

/** @param {Window[]} stack @param {Float64Array[]} layers */
function cone(stack, layers) {
  const size = layers[0].length;
  const fields = [{ size: 1, stride: 1 }, ...grow(stack, WIDEST)];
  const [width, height] = [520, 170];
  /** A unit's centre. @param {number} depth @param {number} unit */
  const at = (depth, unit) => [
    10 + ((width - 20) * (unit * fields[depth].stride + fields[depth].size / 2)) / size,
    height - 8 - ((height - 16) * depth) / stack.length,
  ];
  const edges = layers.map((units, depth) => [at(depth, 0), at(depth, units.length - 1)]);
  const outline = [...edges.map(([left]) => left), ...edges.map(([, right]) => right).reverse()];
  const isSmall = size <= 100 && stack.length <= 16;
  const wires = stack.flatMap(({ kernel, stride, dilation }, depth) =>
    pairs(range(isSmall ? layers[depth + 1].length : 0), range(kernel))
      .filter(([unit]) => layers[depth + 1][unit] > 0)
      .map(([unit, k]) => `M${at(depth + 1, unit)}L${at(depth, unit * stride + k * dilation)}`),
  );
  const dots = (isSmall ? layers : []).flatMap((units, depth) =>
    [...units].map((share, unit) => {
      const [cx, cy] = at(depth, unit);
      const r = Math.min(4, 200 / size);
      return svg("circle", { cx, cy, r, class: share > 0 ? "unit" : "unit idle" });
    }),
  );
  const parts = [
    svg("polygon", { class: "area", points: outline.join(" ") }),
    svg("path", { class: "wire", d: wires.join("") }),
  ];
  return svg("svg", { class: "wiring", viewBox: `0 0 ${width} ${height}` }, parts, dots);
}

/** The same for a layer of the real model, on this input. @param {Context} context @param {import("netloupe/network").Network} network */
async function measured(context, network) {
  const suits = (/** @type {Layer} */ layer) => layer.maps && layer.field;
  const isHeld = (/** @type {Layer} */ { name }) => context.can("effective", { layer: name });
  if (!network.differentiable || !network.layers.filter(suits).some(isHeld)) return [];
  const controls = livePanel(async () => {
    const layer = picker.current();
    const field = /** @type {import("netloupe/network").Field} */ (layer.field);
    const { strength } = await context.ask("effective", { layer: layer.name });
    const map = item(strength, 0);
    const middle = [0, ...layer.shape.slice(1).map((length) => Math.floor(length / 2))].slice(-2);
    const [picture, scale] = [inputPicture(context.input, network), fittedScale(map.data)];
    const effect = grid({ label: "Measured field", ...map, scale });
    const [top, left, bottom, right] = areaUnder(field, middle, 1);
    picture.show(layer, middle);
    effect.mark([[top, left, bottom, right]]);
    const sums = runningSums(map.data.slice().sort().reverse());
    const half = 1 + sums.findIndex((total) => total >= sums[sums.length - 1] / 2);
    const facts = Object.entries({
      Size: field.size,
      Stride: field.stride,
      Padding: field.padding,
    });
    const lines = facts.map(([name, sizes]) =>
      formula(`${name} `, result(`model ${name}`, shape(sizes))),
    );
    const share = percent(half / ((bottom - top) * (right - left)));
    const focus = `Half of the gradient falls on ${count(half)} positions, ${share} of the outlined part.`;
    return [
      box(
        "planes",
        figure("Theoretical", `the middle unit of ${layerName(layer.name)}`, picture.node),
        figure("Effective", "the size of its gradient", effect.node, legend(scale, "of the peak")),
        box("stack", lines, note(describeField(layer)), note(focus)),
      ),
    ];
  });
  const picker = layerPicker(controls, network.layers, suits, isHeld, 0.4);
  const lead = "With the model's own weights, branches and activations, on this input.";
  return [card(`Measured in ${context.session.name}`, lead, picker.node, await controls.start())];
}
