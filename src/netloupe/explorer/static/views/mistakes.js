/** Which labels are taken for which, and the examples that the model gets most wrong. */

import { answerOf, written } from "netloupe/answers";
import { exampleLink, wayInto } from "netloupe/chosen";
import { gateScale, legend, shaded } from "netloupe/colour";
import { box, card, element, note, result, table } from "netloupe/dom";
import { inkPicture } from "netloupe/ink";
import { count, fixed, percent } from "netloupe/numbers";
import { NEEDS_PYTHON, offline } from "netloupe/request";
import { get, link } from "netloupe/state";

/** @typedef {[string, string, number]} Confusion the truth, the prediction and the count */

const LARGEST_MATRIX = 20;
const LISTED_PAIRS = 20;

/** @param {Context} context */
export async function render({ session, askModel }) {
  const [truth, predicted] = [get("truth"), get("predicted")];
  const pair = truth !== null && predicted !== null && !offline ? { truth, predicted } : null;
  const found = await askModel("mistakes", { ...pair });
  if (!found.confusions.length) return [...tally(session, found), worst(session, found, null)];
  /** @type {Confusion[]} */
  const confusions = found.confusions;
  const labels = [...new Set(confusions.flatMap((found) => [found[0], found[1]]))];
  labels.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const linked = !offline && !found.note;

  /** @param {Confusion} confusion */
  const figure = ([a, b, n]) =>
    linked && a !== b
      ? link(
          { truth: a, predicted: b },
          { current: a === truth && b === predicted, title: `${a} taken for ${b}` },
          count(n),
        )
      : count(n);
  const unit = session.has_tags ? "words in " : "";
  const small = labels.length <= LARGEST_MATRIX;
  const left = card(
    "Confusions",
    `Counts of ${unit}${count(found.n - (found.unreadable ?? 0))} ${found.unreadable ? "readable " : ""}${found.part ?? "validation"} ${session.noun}. ` +
      (small
        ? "Rows are true labels and columns predictions, so whatever is off the diagonal is a mistake."
        : `Of ${labels.length} labels, the pairs confused most often.`) +
      (linked
        ? " Choose a count to see its examples."
        : found.note
          ? ""
          : ` Listing one count's examples ${NEEDS_PYTHON}`),
    element(
      "div",
      { class: "scroll" },
      small ? matrix(labels, confusions, figure) : pairs(confusions, figure),
    ),
    small && legend(gateScale(), "share of the row"),
  );
  return [...tally(session, found), box("columns", left, worst(session, found, pair))];
}

/** The score as `evaluate` gives it, and what could not be read. @param {Session} session @param {any} found */
function tally({ main_metric, noun }, { score, n, sampled_from, unreadable, problems }) {
  if (score === undefined) return [];
  const sample = sampled_from ? `, spread over all ${count(sampled_from)}` : "";
  const scored = element(
    "p",
    {},
    `The ${main_metric} is `,
    result("score", fixed(score, main_metric === "bleu" ? 2 : 4)),
    " on these ",
    result("examples", count(n)),
    ` ${noun}${sample}.`,
  );
  const more = unreadable > problems.length && `and ${count(unreadable - problems.length)} more`;
  const lost = element(
    "details",
    { class: "wrong", open: unreadable <= 3 },
    element("summary", {}, `${count(unreadable)} of them cannot be read, and count as mistakes.`),
    [...problems, more].filter(Boolean).map((problem) => note(problem)),
  );
  return [box("card close", scored, unreadable > 0 && lost)];
}

/** @param {string[]} labels @param {Confusion[]} confusions @param {(c: Confusion) => Node | string} figure */
function matrix(labels, confusions, figure) {
  const scale = gateScale();
  const rows = labels.map((truth) => {
    const own = confusions.filter(([label]) => label === truth);
    const total = own.reduce((sum, [, , n]) => sum + n, 0);
    const cells = labels.map((predicted) => {
      const found = own.find(([, label]) => label === predicted);
      if (!found) return element("td");
      return element("td", { style: shaded(scale, found[2] / total) }, figure(found));
    });
    return element("tr", {}, element("th", { scope: "row", title: truth }, truth), cells);
  });
  const upright = labels.some((label) => label.length > 3) && "upright";
  const heads = labels.map((label) =>
    element("th", { scope: "col", class: upright, title: label }, element("span", {}, label)),
  );
  const head = element("thead", {}, element("tr", {}, element("th"), heads));
  return element("table", { class: "matrix" }, head, element("tbody", {}, rows));
}

/** @param {Confusion[]} confusions @param {(c: Confusion) => Node | string} figure */
function pairs(confusions, figure) {
  const rows = confusions
    .filter(([truth, predicted]) => truth !== predicted)
    .slice(0, LISTED_PAIRS)
    .map((found) => [found[0], found[1], figure(found)]);
  return table(["True", "Predicted", "Count"], rows);
}

/**
 * @param {Session} session @param {any} found
 * @param {{truth: string, predicted: string} | null} pair
 */
function worst(session, found, pair) {
  const heading = pair ? `${pair.truth} taken for ${pair.predicted}` : "The worst mistakes";
  if (found.note) return card(heading, found.note);
  if (!found.worst.length) {
    const which = found.unreadable
      ? `the ${session.noun} that can be read`
      : `these ${session.noun}`;
    return card(heading, pair ? "There are none." : `The model gets all of ${which} right.`);
  }
  const held = found.worst.filter((/** @type {any} */ { example }) => wayInto(session, example));
  const way = !session.views.some(({ of_input }) => of_input)
    ? ""
    : held.length === found.worst.length
      ? " Choose one to look inside."
      : ` ${held.length ? `Choose one of the first ${held.length} to look inside. Any other` : "Looking inside one"} ${NEEDS_PYTHON}`;
  const items = found.worst.map((/** @type {any} */ mistake) => {
    const { example, input, answer, summary, truth, source } = mistake;
    const content = input.image
      ? [
          element("img", { src: input.image, alt: source }),
          element(
            "div",
            { class: "wrong" },
            summary ?? answer.prediction,
            !summary &&
              answer.probabilities &&
              ` (${percent(answer.probabilities[answer.prediction])})`,
          ),
          element("div", {}, `true: ${written(truth)}`),
        ]
      : [
          input.strokes
            ? inkPicture(input.strokes)
            : !session.has_tags && element("p", { class: "excerpt" }, input.text),
          answerOf(session, mistake),
        ];
    content.push(element("div", { class: "soft source", title: source }, source));
    return exampleLink(session, example, undefined, content);
  });
  return card(
    heading,
    `${items.length} of the ${count(found.wrong)} ${session.wording?.mistakes}${way}`,
    pair &&
      element(
        "p",
        {},
        link({ truth: null, predicted: null }, { class: "pill" }, "Show all mistakes"),
      ),
    element("div", { class: found.worst[0].input.image ? "gallery" : "list" }, items),
  );
}
