/** The bar above a view: the input, the model's answer to it, and the ways to choose another. */

import { answerOf } from "netloupe/answers";
import { box, element, failure, fill, note } from "netloupe/dom";
import { inkPicture, pad } from "netloupe/ink";
import { busy } from "netloupe/live";
import { canAnswer, NEEDS_PYTHON, offline, request } from "netloupe/request";
import { get, go, link, NO_INPUT } from "netloupe/state";

/** @typedef {import("netloupe/main").Subject} Subject */

/** @type {Record<string, string>} */
const VERBS = {
  classify: "Classify it",
  tag: "Tag it",
  translate: "Translate it",
  generate: "Read it",
};

/** What the page can take, and its files' types. @type {Record<string, string[]>} */
const FILES = {
  image: ["picture", "image/*"],
  audio: ["sound", "audio/*"],
  video: ["clip", "video/*,image/gif"],
  go: ["game", ".sgf"],
  strokes: ["writing"],
};

const LARGEST_UPLOAD = 190; // MB, which base64 brings to what server.py takes

/** The parameters that name the input in the address. @returns {import("netloupe/request").Params} */
export function chosenInput() {
  const key = Object.keys(NO_INPUT).find((key) => get(key) !== null);
  if (!key) return {};
  return { [key]: key === "example" || key === "photo" ? Number(get(key)) : get(key) };
}

/** @param {Subject} subject @param {any} input */
export function inputBar(subject, input) {
  if (subject.kind === "text") return sentenceBar(subject, input);
  return (!!subject.kind || !!input?.image) && fileBar(subject, input);
}

/** @param {Subject} subject @param {any} input */
function offers({ offers, index }, input) {
  const links = offers
    .filter(({ params }) => canAnswer("input", { subject: index, ...params }))
    .map(({ params, image, text, strokes }, i) => {
      const current = Object.entries(params).every(([key, value]) => input?.[key] === value);
      const picture = strokes
        ? inkPicture(strokes)
        : image && element("img", { src: image, alt: `Example ${i + 1}` });
      const options = { class: image ? "" : "pill", title: text, current };
      return link({ ...NO_INPUT, ...params }, options, picture || text);
    });
  return links.length > 0 && box("offers", links);
}

/** @param {Subject} subject @param {any} input */
function sentenceBar(subject, input) {
  const text = input?.text ?? get("text") ?? "";
  const attributes = { "aria-label": "Your sentence", disabled: offline };
  const field =
    subject.task === "generate" || subject.noun === "questions"
      ? element("textarea", { ...attributes, rows: 3 }, text)
      : element("input", { ...attributes, type: "text", value: text.replace(/[^\S\t]+/g, " ") });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    go({ ...NO_INPUT, text: field.value });
  };
  const verb = subject.noun === "questions" ? "Answer it" : VERBS[subject.task ?? "classify"];
  const button = element("button", { disabled: offline }, verb);
  return box(
    "card input",
    element("form", { class: "row", onsubmit }, field, button),
    input?.answer && subject.task !== "generate" && answerOf(subject, input.answer, input.truth),
    input?.generated &&
      !!text &&
      note("This is a fixed text, as the page holds no example from the data."),
    offline && note(`Your own sentence ${NEEDS_PYTHON}`),
    offers(subject, input),
  );
}

/** @param {File} file @returns {Promise<string>} */
const inBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });

/** @param {Subject} subject @param {any} input */
function fileBar(subject, input) {
  const [noun, accept] = FILES[subject.kind ?? "image"] ?? [];
  const problem = box("problem");
  /** @param {File} file */
  async function upload(file) {
    if (file.size > LARGEST_UPLOAD * 2 ** 20) {
      throw new Error(`${file.name} has over ${LARGEST_UPLOAD} MB. Name it with --input instead.`);
    }
    const named = await request("upload", { subject: subject.index, file: await inBase64(file) });
    go({ ...NO_INPUT, ...named });
  }
  /** @param {FileList | null | undefined} files */
  function send(files) {
    if (!files?.length || offline || !subject.kind || !accept) return;
    busy(upload(files[0]).catch((error) => fill(problem, failure(error))));
  }
  const chooser = element("input", { type: "file", accept });
  chooser.addEventListener("change", () => send(chooser.files));
  document.ondragover = (event) => event.preventDefault();
  document.onpaste = (event) => send(event.clipboardData?.files);
  document.ondrop = (event) => {
    event.preventDefault();
    send(event.dataTransfer?.files);
  };
  const origin =
    input?.generated && !input.stones
      ? "A generated pattern: this page has no example"
      : (input?.source ?? input?.text);
  const own = offline
    ? note(`Your own ${noun} ${NEEDS_PYTHON}`)
    : !subject.kind
      ? note("To use your own picture, give the model a preprocess function.")
      : subject.kind === "strokes"
        ? pad((strokes) => go({ ...NO_INPUT, text: JSON.stringify(strokes) }))
        : element(
            "label",
            { class: "button", title: "Or drop or paste one" },
            "Use your own",
            chooser,
          );
  return box(
    "card input",
    box(
      "row spread",
      box(
        "row chosen",
        input?.strokes && inkPicture(input.strokes),
        input?.image &&
          element("img", { src: input.image, alt: "The input", title: subject.preprocessing }),
        box(
          "",
          input?.answer?.prediction != null && answerOf(subject, input.answer, input.truth),
          origin && note(origin),
        ),
      ),
      box("row", offers(subject, input), noun && own),
    ),
    problem,
  );
}
