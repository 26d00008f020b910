/** Two inputs, token against token: where the states part, and how the outputs differ. */

import { tagLabel } from "netloupe/answers";
import { fittedScale, legend } from "netloupe/colour";
import { box, card, element, figure, note, rect, svg } from "netloupe/dom";
import { keepDraft } from "netloupe/drafts";
import { live } from "netloupe/live";
import { extremes, number, percent, range, span, sum } from "netloupe/numbers";
import { axisRow } from "netloupe/recurrent";
import { NEEDS_PYTHON, offline } from "netloupe/request";
import { get, link, set } from "netloupe/state";
import { heatRow, pitchFor, timeline, tokenRow } from "netloupe/timeline";
import { bar, bold, heading, result, table } from "netloupe/widgets";

/**
 * @typedef {object} Compared
 * @property {string} name
 * @property {boolean} remembers
 * @property {string[][]} tokens of each input
 * @property {(number | null)[][]} columns each one's step in each input
 * @property {{name: string, values: Tensor}[]} states
 * @property {[string, number][][][]} answers for each input and step, the prediction and its rivals
 * @property {(number | null)[]} shifts
 * @property {[string, string[]] | null} times
 * @property {{title: string, link: Record<string, string | number>, column: number, difference: number}[]} units those that differ most
 * @property {{prediction: string, probabilities?: Record<string, number>}[]} verdicts
 * @property {number | null} apart
 */

/** @param {Context} context */
export async function render({ ask, has, session }) {
  const field = element("input", {
    type: "text",
    "aria-label": `The other ${session.form?.noun}`,
    disabled: offline,
    value: get("other"),
  });
  const body = live(async () => {
    const other = offline ? null : get("other");
    const pair = await ask("pair", other === null ? {} : { other });
    field.value = pair.other ?? "";
    keepDraft(field, other);
    return pair.models.map((/** @type {Compared} */ model, /** @type {number} */ i) =>
      box("card", compared(model, session, !i && has("gates"))),
    );
  });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    set({ other: field.value });
    body.refresh();
  };
  await body.refresh();
  const button = element("button", { disabled: offline }, "Compare");
  const form = element("form", { class: "row", onsubmit }, field, button);
  const lead =
    "The two inputs are lined up where they agree. A state that differs at the same word must have " +
    "carried something there from another word: going forward from an earlier one, and going " +
    "backward from a later one.";
  const hint =
    session.has_tags &&
    body.node.children.length < 2 &&
    "To see a network without memory fail at this, train one with --model feedforward and name it with --against.";
  const words = session.takes_typing && [
    form,
    offline ? note(`Another ${session.form?.noun} ${NEEDS_PYTHON}`) : hint && note(hint),
  ];
  return [card("Two inputs side by side", lead, words), body.node];
}

/** @param {string} label @param {(number | null)[]} values @param {number} most @param {(value: number) => string} text @returns {Row} */
function barRow(label, values, most, text) {
  /** @param {number} t */
  const column = (t) => {
    const height = (values[t] ?? 0) / most || 0;
    return rect(t + 0.12, 1 - height, 0.76, height, { fill: "var(--accent)" });
  };
  return {
    label,
    about: [label, note(`from 0 to ${text(most)}`)],
    height: 40,
    draw(start, stop) {
      const frame = { viewBox: `${start} 0 ${stop - start} 1`, preserveAspectRatio: "none" };
      return svg("svg", frame, span(start, stop - 1).map(column));
    },
    describe: (t) =>
      values[t] === null ? "Only one input has a word here." : `${label}: ${text(values[t])}`,
  };
}

/**
 * @param {Compared} model @param {(column: number) => string} nameOf
 * @param {boolean} isLinked whether the gates view shows this model
 */
function unitTable({ units }, nameOf, isLinked) {
  const rows = units.map(({ title, link: to, column, difference }) => [
    isLinked ? link({ ...to, view: "gates" }, {}, `unit ${to.unit}`) : `unit ${to.unit}`,
    `${to.gate} of ${title}`,
    nameOf(column),
    [result("difference", number(difference, 3)), bar(Math.abs(difference / units[0].difference))],
  ]);
  return figure(
    "The units that differ most",
    isLinked && "Choose one to follow it along the first input.",
    table(["Unit", "State", "Most at", "Second minus first"], rows, "measures tight"),
  );
}

/** @param {Compared} model @param {Session} session @param {boolean} isLinked */
function compared(model, { has_tokens: isText, has_tags }, isLinked) {
  const { name, remembers, tokens, times, columns, states, answers, shifts, verdicts, apart } =
    model;
  const inColumns = (/** @type {number} */ side) =>
    columns.map((steps) => (steps[side] === null ? null : tokens[side][steps[side]]));
  const sides = [0, 1].map(inColumns);
  const isShared = (/** @type {number} */ t) => columns[t].every((step) => step !== null);
  const isSame = (/** @type {number} */ t) =>
    sides[0][t]?.toLowerCase() === sides[1][t]?.toLowerCase();
  const pitch = isText
    ? Math.max(answers.length ? 76 : 0, pitchFor(tokens.flat(), 0))
    : pitchFor(null, columns.length);
  /** @param {number} t */
  const emphasis = (t) => !isSame(t) && "font-weight: 700; background: var(--wash)";
  const wordRows = isText
    ? sides.map((side, i) => tokenRow(i ? "Second input" : "First input", side, pitch, emphasis))
    : [axisRow("Step", { tokens: null, times, steps: columns.length }, pitch)];
  const answerRows = answers.map((steps, side) => {
    const listed = columns.map((column) => (column[side] === null ? null : steps[column[side]]));
    const best = listed.map(
      (tags) => tags && (tags[0][0] === "O" ? "·" : has_tags ? tagLabel(tags[0][0]) : tags[0][0]),
    );
    const style = () => "color: var(--accent); font-size: 0.78rem";
    return {
      ...tokenRow(side ? "Second answer" : "First answer", best, pitch, style),
      describe: (/** @type {number} */ t) =>
        listed[t]?.map(([tag, share]) => `${tag}: ${percent(share)}`).join("\n") ?? "",
    };
  });
  const distances = states.map(({ values: { shape, data } }) =>
    columns.map((_, t) =>
      isShared(t)
        ? Math.sqrt(sum(range(shape[0]).map((unit) => data[unit * shape[1] + t] ** 2)))
        : null,
    ),
  );
  const most = extremes(distances.flat().map(Number))[1] || 1;
  const scale = fittedScale(states.flatMap(({ values }) => extremes(values.data)).concat(-1e-9));
  const stateRows = states.flatMap(({ name, values }, i) => [
    barRow(`Distance in ${name}`, distances[i], most, (value) => number(Number(value.toFixed(5)))),
    {
      ...heatRow(values, range(values.shape[0]), scale, 48),
      label: `Difference in ${name}`,
      about: [note("second minus first, by unit"), legend(scale, "shared")],
    },
  ]);
  const rows = [
    ...wordRows.flatMap((row, i) => [row, ...answerRows.slice(i, i + 1)]),
    ...(shifts.length ? [barRow("Probability that moves", shifts, 1, percent)] : []),
    ...stateRows,
  ];
  const same = range(columns.length).filter((t) => isShared(t) && isSame(t));
  const changed = same.filter(
    (t) =>
      answers.length &&
      answers[0][Number(columns[t][0])][0][0] !== answers[1][Number(columns[t][1])][0][0],
  );
  const verdict = answers.length
    ? [
        has_tags ? "It tags " : "Its likeliest next token differs after ",
        result("changed", changed.length),
        ` of the ${same.length} shared ${has_tags ? "words differently" : "tokens"}.`,
        !remembers && " It has no memory, so it cannot tell two uses of a word apart.",
      ]
    : verdicts.length
      ? verdicts.flatMap(({ prediction, probabilities }, i) => [
          i ? ", and the second " : "The first is ",
          bold(prediction),
          probabilities && ` (${percent(probabilities[prediction])})`,
        ])
      : apart !== null && [
          "Over the whole batch, the outputs lie ",
          result("apart", number(apart)),
          " apart.",
        ];
  const { node } = timeline(columns.length, pitch, rows);
  node.classList.add("medium");
  const nameOf = (/** @type {number} */ t) =>
    isText ? `“${sides[0][t] ?? sides[1][t]}”` : (times?.[1][t] ?? `step ${t}`);
  const units = model.units.length > 0 && unitTable(model, nameOf, isLinked);
  return [heading(name), element("p", {}, verdict), node, units];
}
