/** One input, the model's answer to it, and what happened in between. */

import { probabilityBars, taggedWords } from "netloupe/answers";
import { card, element, failure } from "netloupe/dom";
import { canAnswer, NEEDS_PYTHON, offline, request } from "netloupe/request";
import { get, go, link } from "netloupe/state";
import { featureMaps } from "netloupe/views/features";
import { gates } from "netloupe/views/gates";

/** @typedef {import("netloupe/main").Subject} Subject */

export const title = "Inside";

/** The picture that the user chose, in base64. It is too large for the address. */
let upload = "";
const NO_INPUT = { text: null, example: null, upload: null };

/** @param {Subject} subject */
export async function render(subject) {
  /** @type {import("netloupe/request").Params} */
  const params = { subject: subject.index };
  if (get("text") !== null) params.text = String(get("text"));
  else if (get("example") !== null) params.example = Number(get("example"));
  else if (get("upload") !== null && upload) params.file = upload;
  const seen = await request("inside", params).catch((error) => ({ error }));
  const parts = seen.error
    ? [failure(seen.error)]
    : [
        ...(seen.maps.length ? [featureMaps(seen.maps, !!subject.kind)] : []),
        ...seen.recurrent.map((/** @type {any} */ layer) => gates(layer, seen.input)),
      ];
  if (!parts.length)
    parts.push(failure("This model has no feature maps and no netloupe recurrent layer."));
  if (subject.kind === "text") return [sentenceBox(subject, seen), ...parts];
  if (subject.kind !== "image") return parts;
  const rest = element("div", { class: "stack" }, parts);
  return [element("div", { class: "sidebar" }, pictureBox(subject, seen), rest)];
}

/** Examples from the data to pick from. @param {Subject} subject */
function offers({ examples, index }) {
  const links = examples
    .filter(({ example }) => canAnswer("inside", { subject: index, example }))
    .map(({ example, image, text }) =>
      image
        ? link(
            { ...NO_INPUT, example },
            {},
            element("img", { src: image, alt: `Example ${example}` }),
          )
        : link({ ...NO_INPUT, example }, { class: "pill", title: text }, text),
    );
  return links.length > 0 && element("div", { class: "offers" }, links);
}

/** @param {any} seen @param {string} generated */
function origin(seen, generated) {
  const text = seen.generated ? generated : seen.source;
  return !!text && element("p", { class: "soft", style: "overflow-wrap: anywhere" }, text);
}

/** @param {Subject} subject @param {any} seen */
function sentenceBox(subject, seen) {
  const value = seen.input?.text ?? get("text");
  const box = element("input", {
    id: "sentence",
    type: "text",
    value,
    "aria-label": "Your sentence",
    disabled: offline,
  });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    go({ ...NO_INPUT, text: box.value });
  };
  return card(
    "Your sentence",
    offline ? NEEDS_PYTHON : "Change a word, and see which tags and gates change with it.",
    element(
      "form",
      { class: "row", onsubmit },
      box,
      element("button", { disabled: offline }, "Tag it"),
    ),
    seen.answer && taggedWords(seen.answer, seen.truth),
    origin(seen, "Generated from the commonest words, as this page has no example from the data."),
    offers(subject),
  );
}

/** @param {File | undefined} file */
function send(file) {
  if (!file || offline) return;
  const reader = new FileReader();
  reader.onload = () => {
    upload = String(reader.result).split(",")[1] || "=";
    go({ ...NO_INPUT, upload: file.name });
  };
  reader.readAsDataURL(file);
}

/** @param {Subject} subject @param {any} seen */
function pictureBox(subject, seen) {
  const chooser = element("input", { type: "file", accept: "image/*" });
  chooser.addEventListener("change", () => send(chooser.files?.[0]));
  const right = seen.truth === seen.answer?.prediction;
  const box = card(
    "Your picture",
    "As the network sees it.",
    seen.input && element("img", { class: "picture", src: seen.input.image, alt: "The input" }),
    seen.answer && probabilityBars(seen.answer.probabilities, seen.truth),
    seen.truth !== undefined &&
      element("p", { class: right ? "soft" : "wrong" }, `True class: ${seen.truth}`),
    origin(seen, "A generated pattern, as this page has no example from the data."),
    offline
      ? element("p", { class: "soft" }, NEEDS_PYTHON)
      : element("label", { class: "button" }, "Choose or drop your own", chooser),
    offers(subject),
  );
  box.addEventListener("dragover", (event) => event.preventDefault());
  box.addEventListener("drop", (event) => {
    event.preventDefault();
    send(event.dataTransfer?.files[0]);
  });
  return box;
}
