/** Files that the user chooses, drops or pastes. */

import { byId, element, failure, fill } from "netloupe/dom";
import { busy } from "netloupe/live";
import { NEEDS_PYTHON, offline, request } from "netloupe/request";
import { go, NO_INPUT } from "netloupe/state";

/** @typedef {import("netloupe/main").Subject} Subject */

const TABLES = ".csv,.tsv,.txt,.xlsx,.xls,.ods,.parquet,.json,.jsonl,.gz";

/** What each kind of data is called, and its files' types. @type {Record<string, string[]>} */
export const FILES = {
  image: ["picture", "image/*"],
  audio: ["sound", "audio/*"],
  video: ["clip", "video/*,image/gif"],
  go: ["game", ".sgf"],
  series: ["table", TABLES],
  sensors: ["table", TABLES],
  music: ["MIDI file", ".mid,.midi,.kar,.rmi"],
  strokes: ["writing"],
  text: ["sentence"],
};

const LARGEST_UPLOAD = 190; // MB, which base64 brings to what server.py takes

/** @param {File} file @returns {Promise<string>} */
const inBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });

/** @param {Subject} subject @param {File} file */
async function upload({ index, kind }, file) {
  const [noun, accepted] = FILES[kind ?? ""] ?? [];
  if (!noun) throw new Error("This model takes tensors. For pictures, give it `preprocess`.");
  if (!accepted) throw new Error(`This model takes no files from the page, only your ${noun}.`);
  if (offline) throw new Error(`Your own ${noun} ${NEEDS_PYTHON}`);
  if (file.size > LARGEST_UPLOAD * 2 ** 20) {
    throw new Error(`${file.name} has over ${LARGEST_UPLOAD} MB. Name it with --input instead.`);
  }
  return request("upload", { subject: index, name: file.name, file: await inBase64(file) });
}

/**
 * Makes a file the input, or says why it cannot be.
 * @param {Subject} subject @param {File | undefined} file @param {string} [view] to open it in
 */
export function send(subject, file, view) {
  if (!file) return;
  const show = (/** @type {{upload: string}} */ named) =>
    go({ ...NO_INPUT, ...named, ...(view && { view }) });
  const refuse = (/** @type {unknown} */ error) =>
    fill(byId("problem"), failure(error)).scrollIntoView({ block: "nearest" });
  busy(upload(subject, file).then(show, refuse));
}

/** From now on, dropped and pasted files go to this subject. @param {Subject} subject @param {string} [view] */
export function takeDrops(subject, view) {
  document.ondragover = (event) => event.preventDefault();
  document.onpaste = (event) => {
    if (!(event.target instanceof Element && event.target.matches("textarea, [type=text]"))) {
      send(subject, event.clipboardData?.files[0], view);
    }
  };
  document.ondrop = (event) => {
    if (event.dataTransfer?.files.length) event.preventDefault();
    send(subject, event.dataTransfer?.files[0], view);
  };
}

/** @param {Subject} subject */
export function fileButton(subject) {
  const [noun, accept] = FILES[subject.kind ?? ""];
  const chooser = element("input", { type: "file", accept });
  chooser.addEventListener("change", () => {
    send(subject, chooser.files?.[0]);
    chooser.value = ""; // so that a file that has been mended can be chosen again
  });
  const attributes = { class: "button", title: "Or drop or paste one" };
  return element("label", attributes, `Use your own ${noun}`, chooser);
}
