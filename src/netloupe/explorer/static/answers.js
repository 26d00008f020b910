/** A model's answer to one input, beside the truth where that is known. */

import { box, element } from "netloupe/dom";
import { count, number, percent } from "netloupe/numbers";
import { inline, soft } from "netloupe/widgets";

/** @param {Session} session @param {{answer: any, truth?: any, summary?: string | null}} outcome */
export function answerOf(session, { answer, truth, summary }) {
  if (session.has_tags) return taggedWords(answer, truth);
  if (answer.probabilities && !summary) return verdict(session, answer, truth);
  return box(
    "verdict",
    element("strong", {}, (summary ?? answer.prediction) || "(nothing)"),
    answer.cut && element("span", { class: "wrong" }, "Stopped, as the model had not ended it."),
    truth != null && soft(`${session.wording?.truth}: ${written(truth)}`),
  );
}

/** A target of any type, as text. @param {unknown} target @returns {string} */
export function written(target) {
  if (typeof target === "number") {
    return Math.abs(target) >= 1e4 ? count(Math.round(target)) : number(target, 6);
  }
  if (Array.isArray(target) && target.every((label) => typeof label === "string")) {
    return target.join(", ") || "none";
  }
  if (target?.constructor === Object) {
    const parts = Object.entries(target).map(([name, value]) => `${name} ${written(value)}`);
    return parts.join(", ");
  }
  return typeof target === "string" ? target : JSON.stringify(target);
}

/**
 * The likeliest classes.
 * @param {Session} session
 * @param {{prediction: string, probabilities: Record<string, number>}} answer @param {string} truth
 */
function verdict({ classes, wording }, { prediction, probabilities }, truth) {
  const ranked = Object.entries(probabilities).sort(
    (a, b) => Number(b[0] === prediction) - Number(a[0] === prediction) || b[1] - a[1],
  );
  const likeliest = ranked.slice(0, 3).map(([label, share], rank) => {
    const parts = [element(rank ? "span" : "strong", {}, label), ` (${percent(share)})`];
    return rank ? soft(parts) : inline(parts);
  });
  const judged = { class: truth !== ranked[0][0] && classes?.includes(truth) ? "wrong" : "soft" };
  const target = truth != null && `${wording?.truth ?? "True class"}: ${truth}`;
  return box("verdict", likeliest, target && element("span", judged, target));
}

/** A tag without what says where in its span it lies. @param {string} tag */
export const tagLabel = (tag) => tag.replace(/^[BIESLU][-_]|^[BI]$/, "") || "span";

/**
 * The words with their predicted spans. Where the true tags differ, those are shown too.
 * @param {{tokens: string[], prediction: string[]}} answer
 * @param {string[]} [truth] written in the same scheme as the prediction
 */
function taggedWords({ tokens, prediction }, truth = prediction) {
  const continues = (/** @type {string[]} */ tags, /** @type {number} */ i) =>
    tagLabel(tags[i]) === tagLabel(tags[i - 1]) && !/^[BSU]([-_]|$)/.test(tags[i]);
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
      tagLabel(tag) === tagLabel(right) && missed ? t : tagLabel(t);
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
