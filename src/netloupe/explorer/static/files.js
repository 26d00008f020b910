/** Files that the user chooses, drops or pastes. */

import { byId, element, failure, fill } from "netloupe/dom";
import { busy } from "netloupe/live";
import { NEEDS_PYTHON, offline, request } from "netloupe/request";
import { go, NO_INPUT } from "netloupe/state";

/** @typedef {{noun: string, entry: string | null, files: string, verb: string}} InputForm as in display.py */

const LARGEST_UPLOAD = 190; // MB, which base64 brings to what server.py takes

/** @param {File} file @returns {Promise<string>} */
const inBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });

/** @param {Session} session @param {File} file */
async function upload({ index, form, has_run }, file) {
  if (!form && has_run) throw new Error("This model takes no files from the page.");
  if (!form) throw new Error("This model takes tensors. For pictures, give it `preprocess`.");
  const { noun, files } = form;
  if (!files) throw new Error(`This model takes no files from the page, only your ${noun}.`);
  if (offline) throw new Error(`Your own ${noun} ${NEEDS_PYTHON}`);
  if (file.size > LARGEST_UPLOAD * 2 ** 20) {
    throw new Error(`${file.name} has over ${LARGEST_UPLOAD} MB. Name it with --input instead.`);
  }
  return request("upload", { session: index, name: file.name, file: await inBase64(file) });
}

/**
 * Makes a file the input, or says why it cannot be.
 * @param {Session} session @param {File | undefined} file @param {string} [view] to open it in
 */
export function send(session, file, view) {
  if (!file) return;
  const show = (/** @type {{upload: string}} */ named) =>
    go({ ...NO_INPUT, ...named, ...(view && { view }) });
  const refuse = (/** @type {unknown} */ error) =>
    fill(byId("problem"), failure(error)).scrollIntoView({ block: "nearest" });
  busy(upload(session, file).then(show, refuse));
}

/** From now on, dropped and pasted files go to this session. @param {Session} session @param {string} [view] */
export function takeDrops(session, view) {
  document.ondragover = (event) => event.preventDefault();
  document.onpaste = (event) => {
    if (!(event.target instanceof Element && event.target.matches("textarea, [type=text]"))) {
      send(session, event.clipboardData?.files[0], view);
    }
  };
  document.ondrop = (event) => {
    if (event.dataTransfer?.files.length) event.preventDefault();
    send(session, event.dataTransfer?.files[0], view);
  };
}

/** @param {Session} session @param {InputForm} form */
export function fileButton(session, { noun, files }) {
  const chooser = element("input", { type: "file", accept: files });
  chooser.addEventListener("change", () => {
    send(session, chooser.files?.[0]);
    chooser.value = ""; // so that a file that has been mended can be chosen again
  });
  const attributes = { class: "button", title: "Or drop or paste one" };
  return element("label", attributes, `Use your own ${noun}`, chooser);
}
