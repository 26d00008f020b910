/** A text CNN's feature maps: where each filter responds along the words. */

import { fittedScale, legend } from "netloupe/colour";
import { box, card, note } from "netloupe/dom";
import { extremes, item, number, range, ranking } from "netloupe/numbers";
import { heatRow, pitchFor, timeline, tokenRow } from "netloupe/timeline";
import { result, table } from "netloupe/widgets";

/** @typedef {{name: string, reach: number, values: Tensor}} Layer */

const LISTED = 10;

/** @param {Context} context */
export async function render({ ask }) {
  /** @type {{tokens: string[], layers: Layer[]}} */
  const { tokens, layers } = await ask("responses");
  if (!tokens.length) throw new Error("There are no words to read.");
  /** @param {Layer} layer @param {number} step */
  const window = ({ reach }, step) =>
    tokens.slice(Math.max(0, step - reach), step + reach + 1).join(" ");
  /** @param {Layer} layer */
  const peaks = ({ values }) =>
    range(values.shape[0]).map((filter) => {
      const { data } = item(values, filter);
      const height = extremes(data)[1];
      return { filter, height, step: data.indexOf(height) };
    });

  const pitch = pitchFor(tokens, tokens.length);
  const rows = layers.map((layer) => {
    const order = ranking(peaks(layer).map(({ step }) => -step));
    const scale = fittedScale(layer.values.data);
    return {
      ...heatRow(layer.values, order, scale, 260),
      label: layer.name,
      about: [layer.name, legend(scale, "its own")],
      describe: (/** @type {number} */ step, /** @type {number} */ line) =>
        `filter ${order[line]} on “${window(layer, step)}”: ` +
        number(item(layer.values, order[line]).data[step]),
    };
  });
  const axis = timeline(tokens.length, pitch, [tokenRow("Words", tokens, pitch), ...rows]);
  const last = layers[layers.length - 1];
  const strongest = peaks(last)
    .sort((a, b) => b.height - a.height)
    .slice(0, LISTED)
    .map(({ filter, height, step }) => [
      filter,
      window(last, step),
      result("peak", number(height)),
    ]);
  const lead =
    "Each line is one filter sliding along the text, after its ReLU. A filter sees a few words " +
    "at a time, and responds to the same phrase wherever it stands.";
  const key =
    "The last layer passes on only each filter's peak and its mean, so these phrases carry " +
    "most of the verdict.";
  const listing = box("", table(["Filter", "Phrase", "Peak"], strongest, "measures tight"));
  return [
    card("Feature maps", lead, axis.node, note("The filters are in the order of where they peak.")),
    card("The strongest peaks", key, listing),
  ];
}
