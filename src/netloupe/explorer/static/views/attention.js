/** What each token of a translator's output looked at. */

import { cssColour, gateScale, legend, shaded } from "netloupe/colour";
import { panel } from "netloupe/controls";
import { box, card, element, figure, note, tipped } from "netloupe/dom";
import { live } from "netloupe/live";
import { item, percent, range, ranking } from "netloupe/numbers";
import { pitchFor, timeline, tokenRow } from "netloupe/timeline";

/**
 * @typedef {object} Attention
 * @property {string[] | null} source
 * @property {number[] | null} grid a picture's rows and columns of cells
 * @property {string[]} output
 * @property {number[]} probabilities
 * @property {{name: string, copies: boolean, weights: Tensor}[]} layers each (heads, output, source)
 */

const MEAN = "mean";

/** @param {number} weight */
const tipOf = (weight) => tipped(() => percent(weight));

/** @param {Context} context */
export async function render({ ask, input }) {
  /** @type {Attention} */
  const { source, grid, output, probabilities, layers } = await ask("attention");
  if (source && !source.length) throw new Error("There are no words to read.");
  const layer = () => layers.find(({ name }) => name === layerName()) ?? layers[0];

  /** The chosen head's weights for one output token, or the mean of all. @param {number} step */
  function weightsAt(step) {
    const { weights } = layer();
    const heads = head() === MEAN ? range(weights.shape[0]) : [Number(head())];
    const rows = heads.map((i) => item(item(weights, i), step).data);
    return rows[0].map((_, at) => rows.reduce((sum, row) => sum + row[at], 0) / rows.length);
  }

  const one = live(() => {
    const weights = weightsAt(step());
    const words = output.map((text, i) => {
      const state = { "aria-pressed": `${i === step()}`, "aria-label": `Token ${i + 1}: ${text}` };
      return element("button", { ...state, onclick: () => step.choose(i) }, text.trim() || "␣");
    });
    const most = ranking(weights)[0];
    const where = source ? `“${source[most].trim()}”` : "one cell";
    return [
      figure("The output", "choose a token", box("passage choices", words)),
      figure(
        `What “${output[step()].trim()}” looked at`,
        `${percent(weights[most])} at ${where}. It was written with probability ` +
          `${percent(probabilities[step()])}.`,
        source
          ? shadedSource(source, weights, input.question ?? 0)
          : overlay(input.image, grid ?? [], weights),
        legend(gateScale(), "share of the attention"),
      ),
    ];
  });
  const all = live(() => [source && matrix(source, output, weightsAt)]);
  const refresh = () => Promise.all([one.refresh(), all.refresh()]);

  const controls = panel(refresh);
  const layerName = controls.choice("attends", "Layer", {
    values: layers.map(({ name }) => name),
    initial: layers.at(-1)?.name,
    name(name) {
      const depth = layers.findIndex((layer) => layer.name === name);
      return layers[depth].copies ? "copying" : `${depth + 1}`;
    },
  });
  const head = controls.choice("head", "Head", {
    values: () => {
      const heads = layer().weights.shape[0];
      return [MEAN, ...(heads > 1 ? range(heads).map(String) : [])];
    },
  });
  const step = panel(one.refresh).slider("said", "Token", { values: range(output.length) });
  await refresh();
  const lead =
    "Before it writes a token, the decoder spreads its attention over the source. Each step of " +
    "the source has already read its neighbours, so a weight can fall just beside the word that " +
    "matters." +
    (layers.at(-1)?.copies
      ? " Copying shows how likely each token of the source is to be copied as it stands."
      : "");
  const key =
    "A row for each token written and a column for each one read. A diagonal means that the " +
    "two have the same order, and a jump shows where they differ.";
  const whole = source && output.length > 2 ? [card("All of it", key, all.node)] : [];
  return [card("Attention", lead, controls.node, one.node), ...whole];
}

/** @param {string[]} source @param {Float32Array} weights @param {number} question its tokens */
function shadedSource(source, weights, question) {
  const scale = gateScale();
  const words = source.map((text, i) => [
    i > 0 && i !== question && text.startsWith(" ") && " ",
    element("span", { style: shaded(scale, weights[i]), ...tipOf(weights[i]) }, text.trim()),
  ]);
  return [
    question > 0 && box("running", ...words.slice(0, question)),
    box("running", ...words.slice(question)),
  ];
}

/** @param {string} image @param {number[]} grid @param {Float32Array} weights */
function overlay(image, [rows, columns], weights) {
  const cells = [...weights].map((weight) =>
    element("span", { style: `background: ${cssColour(gateScale(), weight)}`, ...tipOf(weight) }),
  );
  const style = `grid-template: repeat(${rows}, 1fr) / repeat(${columns}, 1fr)`;
  const picture = element("img", { src: image, alt: "The input" });
  return [
    box("attended", picture, element("div", { style }, cells)),
    note("Each cell of the last feature maps sees much of the picture around it."),
  ];
}

/** @param {string[]} source @param {string[]} output @param {(step: number) => Float32Array} weightsAt */
function matrix(source, output, weightsAt) {
  const pitch = pitchFor(source, source.length);
  const rows = output.map((text, step) => {
    const weights = weightsAt(step);
    const cells = Array.from(weights, (weight) =>
      weight < 0.1 ? "" : `${Math.round(100 * weight)}`,
    );
    return {
      ...tokenRow(text.trim() || "␣", cells, pitch, (i) => shaded(gateScale(), weights[i])),
      describe: (/** @type {number} */ i) => `${text} ← ${source[i]}: ${percent(weights[i])}`,
    };
  });
  const { node } = timeline(source.length, pitch, [tokenRow("Source", source, pitch), ...rows]);
  node.classList.add("slim", "dense");
  return node;
}
