/** The page's state lives in its address, so a link reopens the same view. */

import { element } from "netloupe/dom";

/** @typedef {Record<string, string | number | null>} Changes null removes a key */

let current = new URLSearchParams(location.hash.slice(1));
let listener = () => {};

/** @param {string} key */
export const get = (key) => current.get(key);

/** @param {() => void} callback */
export function onChange(callback) {
  listener = callback;
  addEventListener("popstate", () => {
    current = new URLSearchParams(location.hash.slice(1));
    callback();
  });
}

/** @param {Changes} changes @param {boolean} afresh */
function changed(changes, afresh) {
  const next = new URLSearchParams(afresh ? "" : current);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) next.delete(key);
    else next.set(key, String(value));
  }
  return next;
}

/** @param {Changes} changes */
export function go(changes, afresh = false) {
  current = changed(changes, afresh);
  // A notebook's frame has no address of its own.
  if (location.protocol !== "about:") history.pushState(null, "", `#${current}`);
  listener();
}

/**
 * @param {Changes} changes
 * @param {{class?: string, title?: string, current?: boolean, afresh?: boolean}} options
 * @param {(import("netloupe/dom").Child | import("netloupe/dom").Child[])[]} children
 */
export function link(changes, { current: isCurrent, afresh = false, ...attributes }, ...children) {
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    go(changes, afresh);
  };
  const href = `#${changed(changes, afresh)}`;
  return element("a", { ...attributes, href, onclick, "aria-current": !!isCurrent }, ...children);
}
