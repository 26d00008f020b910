/**
 * The page's state lives in its address, so a link reopens the same view.
 *
 * Each setting belongs to a scope, such as the view or the run. When the user leaves that, the
 * setting leaves the address, and it comes back when they do.
 */

import { element } from "netloupe/dom";

/** @typedef {Record<string, string | number | null>} Changes null removes a key */
/** @typedef {Record<"view" | "run" | "data" | "modality", string>} Scopes the name of each that an address is in */

export const NO_INPUT = { text: null, upload: null, example: null, photo: null };

/** Every other key belongs to its view. @type {Record<string, string[]>} */
const KEYS = {
  page: ["subject", "view", "embed"], // the first is the number of a session
  modality: ["text", "upload", "other", "column", "length", "seed"],
  data: ["example", "photo"],
  run: ["layer", "channel", "pass", "unit"],
  // These would mean something else for another input, and the last for another view too.
  input: ["series", "origin", "start"],
  moment: ["t", "said", "step", "at", "class", "truth", "predicted"],
};
const hasAddress = location.protocol !== "about:"; // a notebook's frame has none

let current = new URLSearchParams(location.hash.slice(1));
let pending = 0;
/** @type {Map<string, [string, string][]>} the settings of each scope that has been left */
const memory = new Map();
/** @type {{scopesOf: (address: URLSearchParams) => Scopes, draw: (scroll?: number) => void}} */
let page;

/** @param {string} key */
export const get = (key) => current.get(key);

/** `draw` is told how far the page was scrolled, when the user goes back. @param {typeof page} shell */
export function connect(shell) {
  page = shell;
  if (hasAddress) history.scrollRestoration = "manual";
  addEventListener("popstate", ({ state }) => {
    clearTimeout(pending);
    moveTo(new URLSearchParams(location.hash.slice(1)));
    page.draw(state?.scroll);
  });
}

/** @param {string} scope */
const settingsOf = (scope) =>
  [...current].filter(
    ([key]) => (Object.keys(KEYS).find((name) => KEYS[name].includes(key)) ?? "view") === scope,
  );

/** A name for the input of an address. An upload is the same for any run. @param {URLSearchParams} address */
function inputOf(address) {
  const named = Object.keys(NO_INPUT).map((key) => address.get(key));
  return JSON.stringify([address.has("upload") || page.scopesOf(address).data, ...named]);
}

/** @param {URLSearchParams} address */
function moveTo(address) {
  for (const [scope, name] of Object.entries(page.scopesOf(current))) {
    memory.set(`${scope} ${name}`, settingsOf(scope));
  }
  memory.set(inputOf(current), settingsOf("input"));
  current = address;
}

/** @param {Iterable<[string, string]>} settings @param {Changes} changes */
function applied(settings, changes) {
  const next = new URLSearchParams([...settings]);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) next.delete(key);
    else next.set(key, String(value));
  }
  return next;
}

/** The address that some changes lead to. @param {Changes} changes */
function destination(changes) {
  const [from, to] = [current, applied(current, changes)].map(page.scopesOf);
  const settings = settingsOf("page");
  for (const scope of /** @type {(keyof Scopes)[]} */ (Object.keys(to))) {
    const stays = from[scope] === to[scope];
    settings.push(...(stays ? settingsOf(scope) : (memory.get(`${scope} ${to[scope]}`) ?? [])));
  }
  const next = applied(settings, changes);
  if (next.has("text") || next.has("upload")) for (const key of KEYS.data) next.delete(key);
  if ("text" in changes) return next; // a new input starts afresh
  const isSameInput = inputOf(next) === inputOf(current);
  const isSamePlace = from.view === to.view && from.run === to.run;
  const ofInput = isSameInput ? settingsOf("input") : (memory.get(inputOf(next)) ?? []);
  return applied([...next, ...ofInput, ...(isSamePlace ? settingsOf("moment") : [])], changes);
}

function write() {
  clearTimeout(pending);
  if (hasAddress) history.replaceState({ scroll: scrollY }, "", `#${current}`);
}

/** Records a control's value, and draws nothing. @param {Changes} changes */
export function set(changes) {
  current = applied(current, changes);
  clearTimeout(pending);
  pending = setTimeout(write, 150); // browsers limit how often the address may change
}

/** Draws the page anew, as a step that the back button undoes. @param {Changes} changes */
export function go(changes) {
  write();
  moveTo(destination(changes));
  if (hasAddress) history.pushState(null, "", `#${current}`);
  page.draw();
}

/**
 * @param {Changes} changes
 * @param {{class?: string, title?: string, current?: boolean}} options
 * @param {Children} children
 */
export function link(changes, { current: isCurrent, ...attributes }, ...children) {
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    go(changes);
  };
  const href = `#${destination(changes)}`;
  return element("a", { ...attributes, href, onclick, "aria-current": !!isCurrent }, ...children);
}
