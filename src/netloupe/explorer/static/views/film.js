/** A clip as a film strip, with the verdict, feature maps and a gate under each frame. */

import { fittedScale, gateScale, legend, shaded } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, element, note } from "netloupe/dom";
import { grid } from "netloupe/grid";
import { clamp, item, percent, range, span, sum } from "netloupe/numbers";
import { layerChooser } from "netloupe/recurrent";
import { NEEDS_PYTHON } from "netloupe/request";
import { heatRow, timeline, tokenRow } from "netloupe/timeline";

const SHOWN = 3; // channels at a time

/** @param {Context} context */
export async function render(context) {
  const { ask, can, has, input } = context;
  const { pictures, shape, layers: widths, verdict, recurrent } = await ask("film");
  const layers = Object.keys(widths);
  const attention = has("attention") && can("attention") && (await ask("attention"));
  const pitch = clamp(Math.floor(860 / pictures.length), 52, 120);
  const height = clamp(Math.round(((pitch - 2) * shape[0]) / shape[1]), 20, 160);

  /** @param {string} label @param {(frame: number) => Node} cell @returns {Row} */
  const strip = (label, cell) => ({
    label,
    height,
    draw: (start, stop) => box("strip-of-frames", span(start, stop - 1).map(cell)),
  });

  /** @param {number} channel @param {Tensor} maps @returns {Row} */
  function mapRow(channel, maps) {
    const [scale, label] = [fittedScale(maps.data), `Channel ${channel}`];
    const map = (/** @type {number} */ frame) =>
      grid({ label: `${label}, frame ${frame}`, ...item(maps, frame), scale }).node;
    return { ...strip(label, map), about: [label, legend(scale, "")] };
  }

  const controls = livePanel(async () => {
    const rows = [
      strip("Frames", (i) => element("img", { src: pictures[i], alt: `At ${input.moments[i]}` })),
      tokenRow("Time", input.moments, pitch),
      ...(verdict ? verdictRows(verdict, pitch) : attention ? attentionRows(attention, pitch) : []),
    ];
    if (layers.length && can("frame_maps", { layer: maps() })) {
      const { channels, values } = await ask("frame_maps", { layer: maps() });
      const places = span(first(), first() + SHOWN - 1).filter((i) => i < channels.length);
      rows.push(...places.map((i) => mapRow(channels[i], item(values, i))));
    }
    await chooser.refresh();
    const held = await chooser.gateValues(gate());
    if (held) {
      const { values, scale, label } = held;
      const heat = heatRow(values, range(values.shape[0]), scale, 128);
      rows.push({ ...heat, label, about: [label, legend(scale, "")] });
    }
    const { node } = timeline(pictures.length, pitch, rows);
    node.classList.add("film");
    const isWhole = held && (!layers.length || can("frame_maps", { layer: maps() }));
    return [node, !isWhole && note(`Showing all the chosen rows ${NEEDS_PYTHON}`)];
  });
  const maps = controls.menu("maps", "Maps", {
    values: layers,
    initial: layers[Math.floor((layers.length - 1) / 3)],
  });
  const first = controls.choice("rank", "Channels that change most", {
    values: () => range(Math.ceil((widths[maps()] ?? 0) / SHOWN)).map((page) => SHOWN * page),
    name: (rank) => `${rank + 1}–${rank + SHOWN}`,
  });
  const session = { ...context.session, recurrent };
  const chooser = await layerChooser({ ...context, session }, controls);
  const gate = chooser.gateMenu();
  const lead =
    "These frames, evenly apart in time, are all that the network sees. A convolutional network " +
    "turns each into maps, and a recurrent one reads them in order. " +
    (verdict
      ? "The verdict under a frame is what it would say if the clip ended there: see how soon it knows."
      : has("attention")
        ? "Each word's row shows which frames it looked at."
        : "");
  return [card("The clip, frame by frame", lead, await controls.start())];
}

/** @param {string} label @param {ArrayLike<number>} probs @param {number} pitch @returns {Row} */
function shareRow(label, probs, pitch) {
  const cells = Array.from(probs, (share) => (share < 0.05 ? "" : `${Math.round(100 * share)}%`));
  return {
    ...tokenRow(label, cells, pitch, (frame) => shaded(gateScale(), probs[frame])),
    describe: (frame) => `${label}: ${percent(probs[frame])}`,
  };
}

/** @param {{best: string[], names: string[], probs: Tensor}} verdict @param {number} pitch */
const verdictRows = ({ best, names, probs }, pitch) => [
  tokenRow("Verdict so far", best, pitch),
  ...names.map((name, i) => shareRow(name, item(probs, i).data, pitch)),
];

/** The last layer's, averaged over its heads. @param {{output: string[], layers: {weights: Tensor}[]}} attention @param {number} pitch */
function attentionRows({ output, layers }, pitch) {
  const { weights } = layers[layers.length - 1];
  return output.slice(0, -1).map((word, step) => {
    const heads = range(weights.shape[0]).map((head) => item(item(weights, head), step).data);
    const mean = heads[0].map((_, frame) => sum(heads.map((head) => head[frame])) / heads.length);
    return shareRow(`“${word.trim()}”`, mean, pitch);
  });
}
