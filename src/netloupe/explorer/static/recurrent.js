/** What the recurrent views share: the choice of a layer and a pass, and a cell's colours and words. */

import { fittedScale, gateScale, signedScale } from "netloupe/colour";
import { element } from "netloupe/dom";
import { layerName } from "netloupe/network";
import { range } from "netloupe/numbers";
import { set } from "netloupe/state";
import { pitchFor, tickRow, tokenRow } from "netloupe/timeline";

/** @typedef {"gate" | "unit" | "open"} Range */

/**
 * @typedef {object} Part as in nn/graph/diagram.py
 * @property {"input" | "state" | "constant" | "layer" | "operation"} kind
 * @property {string} operation
 * @property {string} name
 * @property {number[]} inputs
 * @property {number[]} peepholes
 * @property {string | null} carries
 * @property {Range} range
 */

/**
 * @typedef {object} Definition
 * @property {string} cell
 * @property {string[]} states
 * @property {string} output
 * @property {"keeps" | "replaces" | null} update
 * @property {[string, string][]} equations each name's MathML, made and escaped by printing.py
 * @property {Part[]} parts
 */

/**
 * @typedef {object} Steps
 * @property {string} name
 * @property {{name: string, range: Range, width: number}[]} gates
 * @property {number} layers
 * @property {number} directions
 * @property {number} hidden_size
 * @property {number} parameters
 * @property {number} steps
 * @property {string[] | null} tokens
 * @property {[string, string[]] | null} times the name of its time axis, and each step's place on it
 * @property {string} shape of the network around it
 * @property {string[] | null} answers the prediction
 * @property {boolean} each_step whether it has an answer for each
 * @property {boolean} is_embedded whether the network's inputs are tokens
 * @property {boolean} is_pooled whether its answer comes from all the steps, and not the last alone
 */

/** @typedef {Definition & Steps} Sequence */

export const TOY_TASK =
  "This is a network of four units, trained on generated numbers to hold the last one with a star " +
  "in unit 0. The cells without gates do it poorly.";

/**
 * Adds the controls for a layer and, if `withPass`, for one of its passes.
 * @param {Context} context
 * @param {ReturnType<typeof import("netloupe/controls").panel>} controls
 */
export async function layerChooser({ ask, can, session }, controls, withPass = true) {
  const name = controls.menu("layer", session.parameters ? "Layer" : "Cell", {
    values: session.recurrent,
    name: layerName,
  });
  /** @returns {Promise<Sequence>} */
  const load = async (layer = name()) => ({ name: layer, ...(await ask("sequence", { layer })) });
  let layer = await load();
  const pass = controls.choice("pass", "Pass", {
    values: () => range(withPass ? layer.layers * layer.directions : 1),
    name: (index) => passName(layer, index),
  });
  /** @param {string} name */
  const gateNamed = (name) => layer.gates.find((gate) => gate.name === name);
  return {
    pass,
    layer: () => layer,
    gateNamed,
    /** Adds a menu of the chosen layer's gates. */
    gateMenu: () =>
      controls.menu("gate", "Gate", {
        values: () => layer.gates.map(({ name }) => name),
        initial: () => layer.output,
      }),
    /** A gate of the chosen pass, or null if a saved page lacks it. @param {string} gate */
    async gateValues(gate) {
      const wanted = { layer: layer.name, pass: pass(), gate };
      if (!can("gate", wanted)) return null;
      const { values } = await ask("gate", wanted);
      const scale = scaleFor(gateNamed(gate)?.range ?? "open", values.data);
      return { values, scale, label: `${layer.cell}: ${gate}` };
    },
    /** Fetches the chosen layer, and fits the controls to it. */
    async refresh() {
      if (name() !== layer.name) {
        const before = `${layer.steps} ${layer.tokens}`;
        layer = await load();
        if (before !== `${layer.steps} ${layer.tokens}`) set({ t: null }); // as in a decoder
      }
      controls.update();
      if (!layer.steps) throw new Error("There are no words to read.");
      return layer;
    },
  };
}

/** @param {Sequence} layer @param {number} index */
export function passName({ layers, directions }, index) {
  const way = directions === 1 ? "" : index % 2 ? "← backward" : "forward →";
  return `${layers > 1 ? `layer ${Math.floor(index / directions) + 1} ` : ""}${way}`.trim();
}

/** @param {Sequence} layer @param {number} step */
export const stepName = ({ tokens, times }, step) =>
  tokens ? `“${tokens[step]}”` : (times?.[1][step] ?? `step ${step}`);

/** Pixels for each step, so that all words or dates fit if they can. @param {Sequence} layer */
export function pitchOf({ tokens, times, steps }, crowding = 1) {
  const wanted = 6.6 * (times?.[1][0].length ?? 0) + 17;
  const fitsAll = times && wanted * steps * crowding < 900;
  return Math.max(fitsAll ? Math.ceil(wanted) : 0, pitchFor(tokens, crowding * steps));
}

/**
 * A layer's steps, as its words, its times or their numbers.
 * @param {string} label @param {Pick<Sequence, "tokens" | "times" | "steps">} layer @param {number} pitch
 * @param {(step: number) => string | false} [style]
 */
export function axisRow(label, { tokens, times, steps }, pitch, style) {
  if (tokens && pitch >= 24) return tokenRow(label, tokens, pitch, style);
  const row = tickRow(label, (step) => times?.[1][step] ?? `${step}`, steps, pitch, style);
  const describe = tokens ? (/** @type {number} */ step) => tokens[step] : row.describe;
  return { ...row, about: times?.[0] ?? "Step", describe };
}

/** @param {Range} range @param {ArrayLike<number>} values */
export const scaleFor = (range, values) =>
  range === "gate" ? gateScale() : range === "unit" ? signedScale(1) : fittedScale(values);

/** @param {string} mathml */
export function equation(mathml) {
  const node = element("span");
  node.innerHTML = `<math>${mathml}</math>`;
  return node;
}

/** @param {Definition} definition */
export const updateNote = ({ update }) =>
  update ? ` In this cell an update gate near 1 ${update} the old state.` : "";
