/** The input that the address names, and the ways to another that a saved page allows. */

import { element } from "netloupe/dom";
import { canAnswer, NEEDS_PYTHON, onlyViewOf } from "netloupe/request";
import { get, go, link, NO_INPUT } from "netloupe/state";

/** The parameter that names the input, if it is not the opening one. @returns {Params} */
export function namedInput() {
  const key = Object.keys(NO_INPUT).find((key) => get(key) !== null);
  if (!key) return {};
  return { [key]: key === "example" || key === "photo" ? Number(get(key)) : get(key) };
}

/**
 * That, with the session and with those options that apply to it and that the page can answer.
 * @param {Session} session @returns {Params}
 */
export function chosenInput({ index, options, columns }) {
  const plain = { session: index, ...namedInput() };
  const applies = (/** @type {string} */ key) =>
    get(key) !== null && (key !== "column" || columns?.slice(1).includes(`${get(key)}`));
  const settings = options.filter(applies).map((key) => [key, get(key)]);
  const refined = { ...plain, ...Object.fromEntries(settings) };
  return canAnswer("input", refined) ? refined : plain;
}

/**
 * The changes that open an example in a view that the page holds of it, or null if there is none.
 * @param {Session} session @param {number} example @param {string} [wanted] a view
 */
export function wayInto({ index, views }, example, wanted) {
  const params = { session: index, example };
  const suitable = views.filter(({ of_input }) => of_input).map(({ name }) => name);
  const view = onlyViewOf(params) ?? suitable.find((name) => name === wanted) ?? suitable[0];
  return view && canAnswer("input", params) ? { ...NO_INPUT, view, example } : null;
}

/**
 * A link to an example, or else its content with the reason why it cannot be opened.
 * @param {Session} session @param {number} example @param {string | undefined} wanted a view
 * @param {Children} children
 */
export function exampleLink(session, example, wanted, ...children) {
  const way = wayInto(session, example, wanted);
  const title = `Looking inside this example ${NEEDS_PYTHON}`;
  return way ? link(way, {}, ...children) : element("a", { title }, ...children);
}

/** Opens an example, if the page can. @param {Session} session @param {number | undefined} example @param {string} [wanted] */
export function openExample(session, example, wanted) {
  const way = example !== undefined && wayInto(session, example, wanted);
  if (way) go(way);
}
