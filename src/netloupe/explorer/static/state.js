/** The page's state lives in its address, so a link reopens the same view. */

import { element } from "netloupe/dom";

/** @typedef {Record<string, string | number | null>} Changes null removes a key */

export const NO_INPUT = { text: null, example: null, photo: null, upload: null };
const SHARED_BY_VIEWS = [
  "subject",
  "embed",
  "layer",
  "channel",
  "pass",
  "unit",
  "t",
  ...Object.keys(NO_INPUT),
];
const hasAddress = location.protocol !== "about:"; // a notebook's frame has none

let current = new URLSearchParams(location.hash.slice(1));
let listener = () => {};
let pending = 0;

/** @param {string} key */
export const get = (key) => current.get(key);

/** @param {() => void} callback */
export function onChange(callback) {
  listener = callback;
  addEventListener("popstate", () => {
    clearTimeout(pending);
    current = new URLSearchParams(location.hash.slice(1));
    callback();
  });
}

/** Another subject starts afresh, and another view keeps only what views share. @param {Changes} changes */
function changed(changes) {
  const kept = "subject" in changes ? ["embed"] : "view" in changes ? SHARED_BY_VIEWS : null;
  const next = new URLSearchParams([...current].filter(([key]) => kept?.includes(key) ?? true));
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) next.delete(key);
    else next.set(key, String(value));
  }
  return next;
}

function write() {
  clearTimeout(pending);
  if (hasAddress) history.replaceState(null, "", `#${current}`);
}

/** Records a control's value, and draws nothing. @param {Changes} changes */
export function set(changes) {
  current = changed(changes);
  clearTimeout(pending);
  pending = setTimeout(write, 150); // browsers limit how often the address may change
}

/** Draws the page anew, as a step that the back button undoes. @param {Changes} changes */
export function go(changes) {
  write();
  current = changed(changes);
  if (hasAddress) history.pushState(null, "", `#${current}`);
  listener();
}

/**
 * @param {Changes} changes
 * @param {{class?: string, title?: string, current?: boolean}} options
 * @param {import("netloupe/dom").Children} children
 */
export function link(changes, { current: isCurrent, ...attributes }, ...children) {
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    go(changes);
  };
  const href = `#${changed(changes)}`;
  return element("a", { ...attributes, href, onclick, "aria-current": !!isCurrent }, ...children);
}
