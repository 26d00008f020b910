/** Building elements. Text always goes in as text, never as markup. */

/** @typedef {Node | string | number | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} attributes `onNAME` adds a listener; false and null are left out
 * @param {(Child | Child[])[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), (event) => value(event));
    else if (value !== false && value != null) node.setAttribute(name, String(value));
  }
  for (const child of children.flat()) {
    if (child !== false && child != null) node.append(child instanceof Node ? child : `${child}`);
  }
  return node;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} title @param {string} lead @param {(Child | Child[])[]} children */
export function card(title, lead, ...children) {
  const heading = [element("h2", {}, title), element("p", { class: "lead" }, lead)];
  return element("section", { class: "card" }, heading, ...children);
}

/** @param {unknown} error */
export function failure(error) {
  const message = error instanceof Error ? error.message : String(error);
  return element("p", { class: "error", role: "alert" }, message);
}

/** @param {number} value @param {number} digits */
export const number = (value, digits = 4) =>
  `${Number(value.toPrecision(digits))}`.replace("-", "\u2212");

/** @param {number} share */
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** Shows `text` beside a point of the window, or hides it. @param {string | null} text */
export function tip(text, x = 0, y = 0) {
  const box = byId("tip");
  box.hidden = text === null;
  box.textContent = text;
  box.style.left = `${Math.max(0, Math.min(x + 14, innerWidth - box.offsetWidth - 20))}px`;
  box.style.top = `${Math.max(0, y - box.offsetHeight - 10)}px`;
}

const drawings = new WeakMap();
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      drawings.get(target)();
    }
  },
  { rootMargin: "600px" },
);

/** Puts off drawing until the node comes near the screen. @param {Element} node @param {() => void} draw */
export function whenVisible(node, draw) {
  drawings.set(node, draw);
  watcher.observe(node);
}

/** Forgets the drawings of a view that is being replaced. */
export const dropDrawings = () => watcher.disconnect();
