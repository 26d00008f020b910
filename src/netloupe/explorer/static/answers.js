/** A model's answer to one input, beside the truth where that is known. */

import { element, percent } from "netloupe/dom";

/** The likeliest classes. @param {Record<string, number>} probabilities @param {string} [truth] */
export function probabilityBars(probabilities, truth) {
  const ranked = Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
  const rows = ranked
    .filter(([label], rank) => rank < 5 || label === truth)
    .flatMap(([label, share]) => [
      element(label === ranked[0][0] ? "strong" : "span", {}, label),
      element("div", { class: "bar", style: `width: ${100 * share}%` }),
      element("span", {}, percent(share)),
    ]);
  return element("div", { class: "bars" }, rows);
}

/**
 * The words with their predicted spans. Where the true tags differ, those are shown too.
 * @param {{tokens: string[], prediction: string[]}} answer
 * @param {string[]} [truth] written in the same scheme as the prediction
 */
export function taggedWords({ tokens, prediction }, truth = prediction) {
  const label = (/** @type {string} */ tag) => tag.replace(/^[BIESLU][-_]|^[BI]$/, "") || "span";
  const continues = (/** @type {string[]} */ tags, /** @type {number} */ i) =>
    label(tags[i]) === label(tags[i - 1]) && !/^[BSU]([-_]|$)/.test(tags[i]);
  /** @type {{words: string[], tag: string, right: string}[]} */
  const runs = [];
  tokens.forEach((word, i) => {
    const last = runs.at(-1);
    const [tag, right] = [prediction[i], truth[i]];
    const marked = tag !== "O" || right !== "O";
    if (last && marked && continues(prediction, i) && continues(truth, i)) last.words.push(word);
    else runs.push({ words: [word], tag, right });
  });
  const chips = runs.map(({ words, tag, right }) => {
    const missed = tag !== right;
    const name = (/** @type {string} */ t) =>
      label(tag) === label(right) && missed ? t : label(t);
    return element(
      "span",
      { class: missed ? "span missed" : tag !== "O" && "span" },
      words.join(" "),
      (missed || tag !== "O") && element("small", {}, tag === "O" ? "no tag" : name(tag)),
      missed &&
        element("small", { class: "wrong" }, `true: ${right === "O" ? "no tag" : name(right)}`),
    );
  });
  return element("div", { class: "tagged" }, chips);
}
