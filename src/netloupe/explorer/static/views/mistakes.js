/** Which labels are taken for which, and the examples that the model gets most wrong. */

import { answerOf, written } from "netloupe/answers";
import { exampleLink, wayInto } from "netloupe/chosen";
import { gateScale, legend, shaded } from "netloupe/colour";
import { box, card, element, note } from "netloupe/dom";
import { inkPicture } from "netloupe/ink";
import { count, fixed, percent } from "netloupe/numbers";
import { NEEDS_PYTHON, offline } from "netloupe/request";
import { scatterCard } from "netloupe/scatter";
import { get, link } from "netloupe/state";
import { inline, result, table } from "netloupe/widgets";

/** @typedef {[string, string, number]} Confusion the truth, the prediction and the count */

const LARGEST_MATRIX = 20;
const LISTED_PAIRS = 20;
const LISTED_CLASSES = 40;

/** @param {Context} context */
export async function render({ session, askModel }) {
  const [truth, predicted] = [get("truth"), get("predicted")];
  const pair = truth !== null && predicted !== null && !offline ? { truth, predicted } : null;
  const report = await askModel("mistakes", { ...pair });
  if (!report.confusions.length) {
    const plot = report.numbers && (await scatterCard(session, report.numbers, report.n));
    const [left, right] = [plot || perClass(report), worst(session, report, null)];
    return [...tally(session, report), left ? box("columns", left, right) : right];
  }
  /** @type {Confusion[]} */
  const confusions = report.confusions;
  const labels = [...new Set(confusions.flatMap(([truth, predicted]) => [predicted, truth]))];
  labels.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const linked = !offline && !report.note;

  /** @param {Confusion} confusion */
  const figure = ([a, b, n]) => {
    const options = { current: a === truth && b === predicted, title: `${a} taken for ${b}` };
    return linked && a !== b ? link({ truth: a, predicted: b }, options, count(n)) : count(n);
  };
  const unit = session.has_tags ? "words in " : "";
  const small = labels.length <= LARGEST_MATRIX;
  const examples = `${report.unreadable ? "readable " : ""}${report.part ?? "validation"} ${session.noun}`;
  const layout = small
    ? "Rows are true labels and columns predictions, so whatever is off the diagonal is a mistake."
    : `Of ${labels.length} labels, the pairs confused most often.`;
  const way = linked
    ? " Choose a count to see its examples."
    : ` Listing one count's examples ${NEEDS_PYTHON}`;
  const left = card(
    "Confusions",
    `Counts of ${unit}${count(report.n - (report.unreadable ?? 0))} ${examples}. ${layout}${report.note ? "" : way}`,
    box("scroll", small ? matrix(labels, confusions, figure) : pairs(confusions, figure)),
    small && legend(gateScale(), "share of the row"),
  );
  const scores = box("stack", left, perClass(report));
  return [...tally(session, report), box("columns", scores, worst(session, report, pair))];
}

/** @param {{per_class?: Record<string, {precision: number, recall: number, f1: number, n: number}>}} report */
function perClass({ per_class }) {
  if (!per_class) return null;
  const ranked = Object.entries(per_class).sort((a, b) => a[1].f1 - b[1].f1);
  const rows = ranked
    .slice(0, LISTED_CLASSES)
    .map(([label, { precision, recall, f1, n }]) => [
      label,
      ...[precision, recall, f1].map((score) => fixed(score, 3)),
      count(n),
    ]);
  const lead =
    "Precision is the share of a label's predictions that are right, and recall the share of its " +
    `examples that are found. The weakest ${rows.length < ranked.length ? rows.length : ""} come first.`;
  return card("Each class", lead, table(["Label", "Precision", "Recall", "F1", "Examples"], rows));
}

/** The score as `evaluate` gives it, and what could not be read. @param {Session} session @param {any} report */
function tally({ main_metric, noun }, report) {
  const { score, n, sampled_from, unreadable, problems } = report;
  if (score === undefined) return [];
  const sample = sampled_from ? `, spread over all ${count(sampled_from)}` : "";
  const scored = element(
    "p",
    {},
    `The ${main_metric.replaceAll("_", " ")} is `,
    result("score", fixed(score, Math.abs(score) >= 100 || main_metric === "bleu" ? 2 : 4)),
    " on these ",
    result("examples", count(n)),
    ` ${noun}${sample}.`,
  );
  const more = unreadable > problems.length && `and ${count(unreadable - problems.length)} more`;
  const fate = report.counts_unreadable ? "count as mistakes" : "are left out";
  const lost = element(
    "details",
    { class: "wrong", open: unreadable <= 3 },
    element("summary", {}, `${count(unreadable)} of them cannot be read, and ${fate}.`),
    [...problems, more].filter(Boolean).map((problem) => note(problem)),
  );
  return [box("card close", scored, unreadable > 0 && lost)];
}

/** @param {string[]} labels @param {Confusion[]} confusions @param {(c: Confusion) => Node | string} figure */
function matrix(labels, confusions, figure) {
  const scale = gateScale();
  const rows = labels.map((truth) => {
    const row = confusions.filter(([label]) => label === truth);
    const total = row.reduce((sum, [, , n]) => sum + n, 0);
    const cells = labels.map((predicted) => {
      const cell = row.find(([, label]) => label === predicted);
      if (!cell) return element("td");
      return element("td", { style: shaded(scale, cell[2] / total) }, figure(cell));
    });
    return element("tr", {}, element("th", { scope: "row", title: truth }, truth), cells);
  });
  const upright = labels.some((label) => label.length > 3) && "upright";
  const heads = labels.map((label) =>
    element("th", { scope: "col", class: upright, title: label }, inline(label)),
  );
  const head = element("thead", {}, element("tr", {}, element("th"), heads));
  return element("table", { class: "matrix" }, head, element("tbody", {}, rows));
}

/** @param {Confusion[]} confusions @param {(c: Confusion) => Node | string} figure */
function pairs(confusions, figure) {
  const rows = confusions
    .filter(([truth, predicted]) => truth !== predicted)
    .slice(0, LISTED_PAIRS)
    .map(([a, b, n]) => [a, b, figure([a, b, n])]);
  return table(["True", "Predicted", "Count"], rows);
}

/**
 * @param {Session} session @param {any} report
 * @param {{truth: string, predicted: string} | null} pair
 */
function worst(session, report, pair) {
  const heading = pair ? `${pair.truth} taken for ${pair.predicted}` : "The worst mistakes";
  if (report.note) return card(heading, report.note);
  if (!report.worst.length) {
    const which = report.unreadable
      ? `the ${session.noun} that can be read`
      : `these ${session.noun}`;
    return card(heading, pair ? "There are none." : `The model gets all of ${which} right.`);
  }
  const held = report.worst.filter((/** @type {any} */ { example }) => wayInto(session, example));
  const way = !session.views.some(({ of_input }) => of_input)
    ? ""
    : held.length === report.worst.length
      ? " Choose one to look inside."
      : ` ${held.length ? `Choose one of the first ${held.length} to look inside. Any other` : "Looking inside one"} ${NEEDS_PYTHON}`;
  const items = report.worst.map((/** @type {any} */ mistake) =>
    exampleLink(session, mistake.example, undefined, shown(session, mistake)),
  );
  const back =
    pair && link({ truth: null, predicted: null }, { class: "pill" }, "Show all mistakes");
  return card(
    heading,
    `${items.length} of the ${count(report.wrong)} ${session.wording?.mistakes}${way}`,
    back && element("p", {}, back),
    element("div", { class: report.worst[0].input.image ? "gallery" : "list" }, items),
  );
}

/** One mistake: its input, the answer, the truth and its source. @param {Session} session @param {any} mistake */
function shown(session, mistake) {
  const { input, answer, summary, truth, source } = mistake;
  const where = element("div", { class: "soft source", title: source }, source);
  if (!input.image) {
    const text = !session.has_tags && element("p", { class: "excerpt" }, input.text);
    return [input.strokes ? inkPicture(input.strokes) : text, answerOf(session, mistake), where];
  }
  const share =
    answer.probabilities && !summary && ` (${percent(answer.probabilities[answer.prediction])})`;
  const wrong = box("wrong", summary ?? [answer.prediction, share]);
  const picture = element("img", { src: input.image, alt: source });
  return [picture, wrong, element("div", {}, `true: ${written(truth)}`), where];
}
