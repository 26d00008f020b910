/** Building elements. Text always goes in as text, never as markup. */

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {(Child | Child[])[]} Children */

/**
 * @template {Element} Made
 * @param {Made} node
 * @param {Record<string, unknown>} attributes `onNAME` adds a listener; false and null are left out
 * @param {Children} children
 */
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), (event) => value(event));
    else if (value !== false && value != null) node.setAttribute(name, String(value));
  }
  return fill(node, ...children);
}

/** Replaces a node's children. @template {Element} Made @param {Made} node @param {Children} children */
export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat()) {
    if (child !== false && child != null) node.append(child instanceof Node ? child : `${child}`);
  }
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, unknown>} attributes @param {Children} children
 */
export const element = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, unknown>} attributes @param {Children} children
 */
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {number} x @param {number} y @param {number} width @param {number} height */
export const rect = (x, y, width, height, attributes = {}) =>
  svg("rect", { x, y, width, height, ...attributes });

/**
 * A canvas, whose pixels `paint` sets row by row.
 * @param {number} width @param {number} height @param {(pixels: Uint32Array) => void} paint
 */
export function bitmap(width, height, paint) {
  const [canvas, image] = [element("canvas", { width, height }), new ImageData(width, height)];
  paint(new Uint32Array(image.data.buffer));
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/** @param {string} classes @param {Children} children */
export const box = (classes, ...children) => element("div", { class: classes }, ...children);

/** @param {Children} children */
export const note = (...children) => element("p", { class: "soft" }, ...children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} title @param {string} lead @param {Children} children */
export function card(title, lead, ...children) {
  const heading = [element("h2", {}, title), !!lead && element("p", { class: "lead" }, lead)];
  return element("section", { class: "card" }, heading, ...children);
}

/** @param {Child} title @param {Child} detail @param {Children} children */
export function figure(title, detail, ...children) {
  const caption = [element("b", {}, title), " ", element("span", { class: "soft" }, detail)];
  return element("figure", {}, element("figcaption", {}, caption), ...children);
}

/** Saves what an address holds as a file. @param {string} name @param {string} href */
export const download = (name, href) => element("a", { href, download: name }).click();

/** @param {unknown} error */
export function failure(error) {
  const message = error instanceof Error ? error.message : String(error);
  return element("p", { class: "error", role: "alert" }, message);
}

/** Shows something beside a point of the window, or hides it. @param {Child | Child[]} content */
export function tip(content, x = 0, y = 0) {
  const node = fill(byId("tip"), content);
  node.hidden = !content;
  if (!content) return;
  const above = y - node.offsetHeight - 12;
  node.style.left = `${Math.max(0, Math.min(x + 14, innerWidth - node.offsetWidth - 20))}px`;
  node.style.top = `${above < 0 ? y + 24 : above}px`;
}

/** Attributes that give an element a tip. @param {() => Child | Child[]} content */
export const tipped = (content) => ({
  onpointermove: (/** @type {PointerEvent} */ event) => tip(content(), event.x, event.y),
  onpointerleave: () => tip(null),
});

/** Calls `draw` once the node has a width, and when that changes. @param {Element} node @param {(width: number) => void} draw */
export function whenSized(node, draw) {
  let last = 0;
  new ResizeObserver(([{ contentRect }]) => {
    const width = Math.floor(contentRect.width);
    if (!width || width === last) return;
    last = width;
    draw(width);
  }).observe(node);
}
