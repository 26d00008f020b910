/** Small pieces of a view: styled text, tables, keys and buttons. */

import { box, element } from "netloupe/dom";

/** @param {keyof HTMLElementTagNameMap} tag @param {string} [classes] @returns {(...children: Children) => HTMLElement} */
function styled(tag, classes) {
  return (...children) => element(tag, { class: classes }, ...children);
}

export const inline = styled("span");
export const soft = styled("span", "soft");
export const bold = styled("b");
export const heading = styled("h3");
export const warning = styled("p", "wrong");
export const formula = styled("p", "formula");
export const smallFormula = styled("p", "formula small");

/** @param {Child[]} heads @param {(Child | Child[])[][]} rows */
export function table(heads, rows, classes = "") {
  const head = heads.map((name) => element("th", { scope: "col" }, name));
  const cell = styled("td");
  const body = rows.map((row) => element("tr", {}, ...row.map((value) => cell(value))));
  const parts = [element("thead", {}, element("tr", {}, head)), element("tbody", {}, body)];
  return box("scroll", element("table", { class: `listing ${classes}` }, parts));
}

/** A number that stands out in a formula. @param {string} name @param {Child} text */
export const result = (name, text) => element("output", { name }, text);

/** @param {number} share from 0 to 1 */
export const bar = (share, colour = "var(--accent)") =>
  element("div", { class: "bar", style: `width: ${100 * share}%; background: ${colour}` });

/** One entry of a key. @param {string} colour @param {Children} children */
export const keyed = (colour, ...children) =>
  inline(element("span", { class: "swatch", style: `background: ${colour}` }), ...children);

/** A button in a table, which picks its row or column. @param {Child} text @param {boolean} isChosen @param {() => unknown} onclick */
export const rowButton = (text, isChosen, onclick, disabled = false) =>
  element(
    "button",
    { class: "plain", "aria-pressed": isChosen && "true", disabled, onclick },
    text,
  );

/** A control under its label. @param {Child[]} label @param {Node} control */
export const labelled = (label, control) =>
  element("label", { class: "control" }, inline(label), control);
