/** A kernel slides over a picture, and the output fills in. */

import { fittedScale, legend, pixelScale, shaded, signedScale } from "netloupe/colour";
import { panel } from "netloupe/controls";
import { box, card, element, figure, fill, note } from "netloupe/dom";
import { cellAt, grid } from "netloupe/grid";
import { preset, presets } from "netloupe/kernels";
import { live } from "netloupe/live";
import { extremes, item, number, range, shape, span, sum, term } from "netloupe/numbers";
import { player } from "netloupe/player";
import { get, set } from "netloupe/state";
import { formula, result, soft } from "netloupe/widgets";
import { covered, outputLength, pairs, placesOf, readers, taps, under } from "netloupe/windows";

/** @typedef {import("netloupe/windows").Window} Window */

const COLOURS = { red: "ff6a5a", green: "5ae07a", blue: "6aa5ff" };
const [LEARNED, OWN] = ["learned", "your own"];
const [LARGEST_KERNEL, MOST_TERMS] = [11, 27];

/** @param {Context} context */
export async function render({ ask }) {
  const lesson = await ask("lesson");
  /** @type {Tensor | undefined} (filters, channels, ...) */
  const learned = lesson.learned?.kernels;
  const learnedAxes = learned && `${learned.shape.length - 2}-D`;
  const sides = lesson.grey.map((/** @type {Tensor} */ picture) => picture.shape[1]);
  const body = live(draw);
  const [what, how] = [panel(changed), panel(changed)];
  function changed() {
    what.update();
    how.update();
    body.refresh();
  }

  const axes = what.choice("axes", "Input", { values: ["2-D", "1-D"] });
  const source = what.menu("weights", "Kernel", {
    values: () => [
      ...presets(axes() === "2-D" ? 2 : 1),
      ...(learnedAxes === axes() ? [LEARNED] : []),
      OWN,
    ],
    name: (name) => (name === LEARNED ? `learned by ${lesson.learned.layer}` : name),
  });
  const trained = () => (source() === LEARNED ? learned : undefined);
  const filter = what.slider("filter", "Filter", { values: () => range(trained()?.shape[0] ?? 0) });
  const channels = what.choice("channels", "Channels", {
    values: () => (trained() ? [trained()?.shape[1] ?? 1] : [1, 3]),
    name: (count) => (count === 1 ? "grey" : "red, green, blue"),
  });
  const side = what.slider("side", "Input size", {
    values: () => sides.filter((/** @type {number} */ n) => n >= (trained()?.shape.at(-1) ?? 0)),
    initial: () => (trained() ? 32 : 12),
  });
  const padding = how.slider("padding", "Padding", { values: span(0, 5), initial: 1 });
  const room = () => Number(side()) + 2 * padding();
  const kernel = how.slider("kernel", "Kernel size", {
    values: () => trained()?.shape.slice(-1) ?? span(1, Math.min(LARGEST_KERNEL, room())),
    initial: 3,
  });
  const stride = how.slider("stride", "Stride", { values: span(1, 5) });
  const dilation = how.slider("dilation", "Dilation", {
    values: () => span(1, 4).filter((d) => d * (kernel() - 1) < room()),
  });

  /** Flat, by channel, row and column. @param {number} rows */
  function weights(rows) {
    const chosen = trained();
    if (chosen) return [...item(chosen, filter()).data];
    const typed = (get("values") ?? "").split("_").map(Number);
    const fits = typed.length === channels() * rows * kernel() && typed.every(Number.isFinite);
    if (source() === OWN && fits) return typed;
    const one = preset(source() === OWN ? "identity" : source(), rows, kernel());
    return range(channels()).flatMap(() => one);
  }

  function draw() {
    const window = { kernel: kernel(), stride: stride(), padding: padding(), dilation: dilation() };
    const picture = lesson[channels() === 1 ? "grey" : "colour"][sides.indexOf(side())];
    const isLine = axes() === "1-D";
    // The view is not drawn again, so that the cell that is being typed in stays as it is.
    const edit = (/** @type {number[]} */ values) => {
      const written = values.map((w) => Number(w.toPrecision(8))).join("_");
      set({ values: written, weights: OWN, kernel: kernel(), channels: channels(), side: side() });
      what.update();
      how.update();
    };
    const n = Number(side());
    const size = `⌊(${n} + 2 × ${padding()} − ${dilation()} × (${kernel()} − 1) − 1) / ${stride()}⌋ + 1 = `;
    const rule =
      "Output size= ⌊(input + 2 × padding − dilation × (kernel − 1) − 1) / stride⌋ + 1 = ";
    return [
      formula(soft(rule), size, result("size", outputLength(n, window))),
      sliding(picture, isLine, window, weights(isLine ? 1 : kernel()), edit),
    ];
  }

  await body.refresh();
  const lead =
    "A kernel is a few weights. At each place it multiplies the pixels under it and adds them up, " +
    "which gives one value of the output. Point at either grid to see what is joined to what, or " +
    "type your own weights.";
  return [card("Convolution", lead, what.node, how.node, body.node)];
}

/**
 * @param {Tensor} picture @param {boolean} isLine whether only its middle row is used
 * @param {Window} window @param {number[]} weights @param {(weights: number[]) => void} edit
 */
function sliding(picture, isLine, window, weights, edit) {
  const [input, output, steps] = [box("stack"), box("stack"), box("stack")];
  const names = picture.shape[0] === 1 ? ["grey"] : Object.keys(COLOURS);
  /** @param {number[]} values */
  function show(values) {
    const parts = convolved(picture, isLine, window, values, names);
    fill(input, parts.input);
    fill(output, parts.output);
    fill(steps, parts.steps);
  }
  show(weights);
  const kernel = editor(weights, names, window.kernel, (values) => {
    edit(values);
    show(values);
  });
  return [
    box(
      isLine ? "stack line" : "equation",
      input,
      box("sign", "∗"),
      figure("Kernel", shape(isLine ? [window.kernel] : [window.kernel, window.kernel]), kernel),
      box("sign", "="),
      output,
    ),
    steps,
    note(
      isLine ? "The signal is the picture's middle row. " : "",
      names.length > 1
        ? "Each channel has its own weights, and all their products go into one sum. "
        : "",
      "Weights are shown rounded, and used exactly. As in PyTorch, the kernel is not flipped. A " +
        "layer would add a bias.",
    ),
  ];
}

/**
 * The input, the output, and the steps from one to the other.
 * @param {Tensor} picture @param {boolean} isLine @param {Window} window @param {number[]} weights
 * @param {string[]} names of the channels
 */
function convolved(picture, isLine, window, weights, names) {
  const [channels, side] = picture.shape;
  const [above, beside] = [isLine ? 0 : window.padding, window.padding];
  const [rows, columns] = [isLine ? 1 : side + 2 * above, side + 2 * beside];
  const isPadding = (/** @type {number} */ row, /** @type {number} */ column) =>
    row < above || row >= rows - above || column < beside || column >= columns - beside;
  const planes = range(channels).map((c) =>
    pairs(range(rows), range(columns)).map(([row, column]) => {
      const y = isLine ? side / 2 : row - above;
      return isPadding(row, column) ? 0 : item(picture, c).data[y * side + column - beside];
    }),
  );
  const axes = [isLine ? [[0]] : taps(side, window), taps(side, window)];
  const places = placesOf(axes);
  /** @param {number[]} place */
  const patch = (place) =>
    planes.flatMap((data) => under({ shape: [rows, columns], data }, axes, place));
  const output = places.map((place) => sum(patch(place).map((x, i) => x * weights[i])));

  const working = element("p", { class: "formula working" });
  /** @param {number[]} place */
  function explain(place) {
    const [row, column] = place;
    for (const input of inputs) input.mark(covered(axes[0][row], axes[1][column]));
    out.mark([cellAt([row, column])]);
    const terms = patch(place).map((x, i) => `${number(x, 3)} × ${term(weights[i], 3)}`);
    const rest = terms.length > MOST_TERMS ? ` + ${terms.length - MOST_TERMS} more` : "";
    const value = number(Number(output[row * axes[1].length + column].toFixed(6)));
    fill(working, result("value", value), ` = ${terms.slice(0, MOST_TERMS).join(" + ")}${rest}`);
  }
  /** @param {(place: [number, number]) => void} look */
  const pointing = (look) => (/** @type {[number, number] | null} */ place) => {
    steps.hold(place !== null);
    if (!place) return;
    out.reveal(places.length);
    look(place);
  };

  const inputs = planes.map((data, c) =>
    grid({
      label: `Input, ${names[c]}`,
      shape: [rows, columns],
      data,
      scale: pixelScale(channels === 1 ? undefined : Object.values(COLOURS)[c]),
      isPadding,
      numbered: isLine ? 28 : channels === 1 ? 14 : 8,
      where: (row, column) =>
        isPadding(row, column)
          ? "padding"
          : `${isLine ? "" : `row ${row - above}, `}column ${column - beside}`,
      point: pointing((place) => {
        for (const input of inputs) input.mark([cellAt(place)]);
        out.mark([], readers(axes, place).map(cellAt));
        fill(working, `This value goes into ${readers(axes, place).length} of the outputs.`);
      }),
    }),
  );
  const scale = fittedScale(output);
  const out = grid({
    label: "Output",
    shape: axes.map((axis) => axis.length),
    data: output,
    scale,
    numbered: isLine ? 28 : 14,
    point: pointing(explain),
    choose: ([row, column]) => steps.seek(row * axes[1].length + column),
  });
  const steps = player({
    label: "Position",
    steps: places.length,
    rate: Math.max(3, places.length / 24),
    show(step) {
      out.reveal(step + 1);
      explain(places[step]);
    },
  });

  const dimensions = (/** @type {number[]} */ sizes) => shape(sizes.slice(isLine ? 1 : 0));
  const padded = window.padding ? `, padded to ${dimensions([rows, columns])}` : "";
  const nodes = inputs.map(({ node }) => node);
  const planar = box(channels === 1 || isLine ? "stack" : "planes", nodes);
  const sizes = dimensions(axes.map((axis) => axis.length));
  const key = legend(pixelScale(), "fixed scale");
  return {
    input: figure("Input", dimensions([side, side]) + padded, planar, key),
    output: figure("Output", sizes, out.node, legend(scale, "its own scale")),
    steps: [steps.node, working],
  };
}

/** @param {number[]} first @param {string[]} names @param {number} side @param {(weights: number[]) => void} edit */
function editor(first, names, side, edit) {
  const [weights, each] = [[...first], first.length / names.length];
  function shade() {
    const scale = signedScale(Math.max(...extremes(weights).map(Math.abs)) || 1);
    for (const [i, cell] of cells.entries()) cell.style.cssText = shaded(scale, weights[i]);
  }
  const rounded = (/** @type {number} */ weight) =>
    Number(weight.toFixed(Math.abs(weight) < 0.1 ? 3 : 2));
  const cells = weights.map((weight, i) => {
    const shown = {
      value: rounded(weight),
      title: number(weight, 6),
      "aria-label": `Weight ${i + 1}`,
    };
    const cell = element("input", { type: "number", step: "any", ...shown });
    cell.addEventListener("input", () => {
      if (!(Math.abs(cell.valueAsNumber) <= 1e6)) return;
      weights[i] = cell.valueAsNumber;
      cell.title = "";
      shade();
      edit(weights);
    });
    cell.addEventListener("change", () => {
      if (cell.valueAsNumber !== weights[i]) cell.value = `${rounded(weights[i])}`;
    });
    return cell;
  });
  shade();
  const kernels = names.map((title, c) => {
    const attributes = { class: "weights", title, style: `--side: ${side}` };
    return element("div", attributes, cells.slice(c * each, (c + 1) * each));
  });
  return box("stack", kernels);
}
