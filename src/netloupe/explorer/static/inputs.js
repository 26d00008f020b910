/** The bar above a view: the input, the model's answer to it, and the ways to choose another. */

import { answerOf } from "netloupe/answers";
import { namedInput } from "netloupe/chosen";
import { box, element, note } from "netloupe/dom";
import { keepDraft } from "netloupe/drafts";
import { FILES, fileButton, send } from "netloupe/files";
import { asPicture, inkPicture, pad } from "netloupe/ink";
import { optionControls } from "netloupe/options";
import { canAnswer, NEEDS_PYTHON, offline } from "netloupe/request";
import { get, go, link, NO_INPUT } from "netloupe/state";

/** @typedef {import("netloupe/main").Subject} Subject */

/**
 * @typedef {object} Offer an input to pick
 * @property {Record<string, string | number>} params
 * @property {string | null} [name] of the user's own file
 * @property {string} [image]
 * @property {string} [text]
 * @property {number[][][]} [strokes]
 */

/** @type {Record<string, string>} */
const VERBS = {
  classify: "Classify it",
  tag: "Tag it",
  translate: "Translate it",
  generate: "Read it",
};

let drawings = 0;

/** @param {Subject} subject @param {any} input @param {Offer[]} uploads */
export function inputBar(subject, input, uploads) {
  const offered = offers(subject, input, uploads);
  if (subject.kind === "text") return sentenceBar(subject, input, offered);
  const hasAnything = subject.kind || input?.image || input?.remarks.length;
  return !!hasAnything && fileBar(subject, input, offered);
}

/** The user's own come first. @param {Subject} subject @param {any} input @param {Offer[]} uploads */
function offers({ offers, index }, input, uploads) {
  const hasOwn = offers.some(({ params }) => !Object.keys(params).length);
  const shown = hasOwn || Object.keys(namedInput()).length ? namedInput() : input;
  const links = [...offers.slice(0, Number(hasOwn)), ...uploads, ...offers.slice(Number(hasOwn))]
    .filter(({ params }) => canAnswer("input", { subject: index, ...params }))
    .map(({ params, name, image, text, strokes }, i) => {
      const keys = Object.keys(shown === input ? params : { ...params, ...shown });
      const current = keys.every((key) => shown?.[key] === params[key]);
      const picture = strokes
        ? inkPicture(strokes)
        : image && element("img", { src: image, alt: name ? "" : `Example ${i + 1}` });
      const classes = name ? "pill own" : image ? "" : "pill";
      const options = { class: classes, title: name ?? text, current };
      return link({ ...NO_INPUT, ...params }, options, picture, name ?? (!picture && text));
    });
  return links.length > 0 && box("offers", links);
}

/** @param {Subject} subject @param {any} input @param {import("netloupe/dom").Child} offered */
function sentenceBar(subject, input, offered) {
  const text = input?.text ?? get("text") ?? "";
  const attributes = { "aria-label": "Your sentence", disabled: offline };
  const field =
    subject.task === "generate" || subject.noun === "questions"
      ? element("textarea", { ...attributes, rows: 3 }, text)
      : element("input", { ...attributes, type: "text", value: text.replace(/[^\S\t]+/g, " ") });
  keepDraft(field, namedInput());
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    go({ ...NO_INPUT, text: field.value });
  };
  const verb = subject.noun === "questions" ? "Answer it" : VERBS[subject.task ?? "classify"];
  const button = element("button", { disabled: offline }, verb);
  return box(
    "card input",
    element("form", { class: "row", onsubmit }, field, button),
    input?.answer && answerOf(subject, input.answer, input.truth),
    input?.generated &&
      !!text &&
      note("This is a fixed text, as the page holds no example from the data."),
    offline && note(`Your own sentence ${NEEDS_PYTHON}`),
    offered,
  );
}

/** The ways to give an input of one's own. @param {Subject} subject @param {any} input */
function ownInput(subject, input) {
  if (!subject.kind) {
    return [input?.image && note("To use your own picture, give the model a preprocess function.")];
  }
  if (offline) {
    const other = input?.options ? ", or a setting that is greyed out," : "";
    return [note(`Your own ${FILES[subject.kind][0]}${other} ${NEEDS_PYTHON}`)];
  }
  if (subject.kind === "strokes") {
    return [pad((strokes) => go({ ...NO_INPUT, text: JSON.stringify(strokes) }))];
  }
  /** @param {import("netloupe/ink").Strokes} strokes */
  const read = async (strokes) =>
    send(subject, new File([await asPicture(strokes)], `drawing ${++drawings}.png`));
  return [!!subject.settings?.drawings && pad(read, "square"), fileButton(subject)];
}

/** @param {Subject} subject @param {any} input @param {import("netloupe/dom").Child} offered */
function fileBar(subject, input, offered) {
  const isPattern = input?.generated && !input.stones && subject.kind !== "music";
  const origin = isPattern
    ? "A generated pattern: this page has no example"
    : (input?.source ?? (!input?.options && input?.text));
  const chosen = box(
    "row chosen",
    input?.strokes && inkPicture(input.strokes),
    input?.image &&
      element("img", { src: input.image, alt: "The input", title: subject.preprocessing }),
    box(
      "stack close",
      typeof input?.answer?.prediction === "string" && answerOf(subject, input.answer, input.truth),
      optionControls(subject, input?.options),
      !!origin && note(origin),
      input?.remarks.map((/** @type {string} */ remark) => note(remark)),
    ),
  );
  return box(
    "card input",
    box("ends", box("row spread", chosen, offered), box("row own-input", ownInput(subject, input))),
  );
}
