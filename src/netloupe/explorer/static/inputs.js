/** The bar above a view: the input, the model's answer to it, and the ways to choose another. */

import { answerOf } from "netloupe/answers";
import { namedInput } from "netloupe/chosen";
import { box, element, note } from "netloupe/dom";
import { keepDraft } from "netloupe/drafts";
import { fileButton, send } from "netloupe/files";
import { asPicture, inkPicture, pad } from "netloupe/ink";
import { optionControls } from "netloupe/options";
import { canAnswer, NEEDS_PYTHON, offline } from "netloupe/request";
import { get, go, link, NO_INPUT } from "netloupe/state";

/**
 * @typedef {object} Offer an input to pick
 * @property {Record<string, string | number>} params
 * @property {string | null} [name] of the user's own file
 * @property {string} [image]
 * @property {string} [text]
 * @property {number[][][]} [strokes]
 */

let drawings = 0;

/** @param {Session} session @param {any} input @param {Offer[]} uploads */
export function inputBar(session, input, uploads) {
  const offered = offers(session, input, uploads);
  if (session.form && session.takes_typing) return textBar(session, session.form, input, offered);
  const hasAnything = session.has_run || session.form || input?.image || input?.remarks.length;
  return !!hasAnything && fileBar(session, input, offered);
}

/** The user's own come first. @param {Session} session @param {any} input @param {Offer[]} uploads */
function offers({ offers, index }, input, uploads) {
  const hasOwn = offers.some(({ params }) => !Object.keys(params).length);
  const shown = hasOwn || Object.keys(namedInput()).length ? namedInput() : input;
  const links = [...offers.slice(0, Number(hasOwn)), ...uploads, ...offers.slice(Number(hasOwn))]
    .filter(({ params }) => canAnswer("input", { session: index, ...params }))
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

/** @param {Session} session @param {import("netloupe/files").InputForm} form @param {any} input @param {Child} offered */
function textBar(session, form, input, offered) {
  const text = input?.text ?? get("text") ?? "";
  const attributes = { "aria-label": `Your ${form.noun}`, disabled: offline };
  const field =
    form.entry === "lines"
      ? element("textarea", { ...attributes, rows: 3 }, text)
      : element("input", { ...attributes, type: "text", value: text.replace(/[^\S\t]+/g, " ") });
  keepDraft(field, namedInput());
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    go({ ...NO_INPUT, text: field.value });
  };
  const button = element("button", { disabled: offline }, form.verb || session.wording?.verb);
  const upload = !!form.files && !offline && fileButton(session, form);
  const isFixed = input?.generated && !!text;
  return box(
    "card input",
    element("form", { class: "row", onsubmit }, field, button, upload),
    input?.image && box("chosen", element("img", { src: input.image, alt: "The input" })),
    input?.answer && answerOf(session, input),
    isFixed && note("This is a fixed text, as the page holds no example from the data."),
    offline && note(`Your own ${form.noun} ${NEEDS_PYTHON}`),
    offered,
  );
}

/** The ways to give an input of one's own. @param {Session} session @param {any} input */
function ownInput(session, input) {
  const { form, has_run } = session;
  const advice = "To use your own picture, give the model a preprocess function.";
  if (!form) return [!has_run && input?.image && note(advice)];
  if (offline) {
    const other = input?.options ? ", or a setting that is greyed out," : "";
    return [note(`Your own ${form.noun}${other} ${NEEDS_PYTHON}`)];
  }
  /** @param {import("netloupe/ink").Strokes} strokes */
  const read = async (strokes) =>
    send(session, new File([await asPicture(strokes)], `drawing ${++drawings}.png`));
  return [
    form.entry === "pad" && pad((strokes) => go({ ...NO_INPUT, text: JSON.stringify(strokes) })),
    !!session.settings?.drawings && pad(read, "square"),
    !!form.files && fileButton(session, form),
  ];
}

/** @param {Session} session @param {any} input @param {Child} offered */
function fileBar(session, input, offered) {
  const isPattern = input?.generated && !session.takes_blank;
  const origin = isPattern
    ? "A generated pattern: this page has no example"
    : (input?.source ?? (!input?.options && input?.text));
  const isWritten = input?.summary || typeof input?.answer?.prediction === "string";
  const chosen = box(
    "row chosen",
    input?.strokes && inkPicture(input.strokes),
    input?.image &&
      element("img", { src: input.image, alt: "The input", title: session.preprocessing }),
    box(
      "stack close",
      !session.form && origin !== input?.text && !!input?.text && box("excerpt", input.text),
      isWritten && answerOf(session, input),
      optionControls(session, input?.options),
      !!origin && note(origin),
      input?.remarks.map((/** @type {string} */ remark) => note(remark)),
    ),
  );
  return box(
    "card input",
    box("ends", box("row spread", chosen, offered), box("row own-input", ownInput(session, input))),
  );
}
