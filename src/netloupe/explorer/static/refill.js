/** Drawing a part of the page again, without losing the user's place in it. */

import { fill } from "netloupe/dom";

const FOCUSABLE = "a[href], button, input, select, textarea, summary, [tabindex]";
const SCROLLING = ".scroll, .timeline, .sheet, .offers, .glimpses, .passage, .running";

/** @param {Element} root @param {string} selector */
const all = (root, selector) => /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);

/** @param {Element} node */
const nameOf = (node) => `${node.tagName} ${node.ariaLabel ?? node.textContent}`;

/** Returns a function that focuses what has taken the focused element's place. @param {Element} root */
function rememberFocus(root) {
  const [active, before] = [document.activeElement, all(root, FOCUSABLE)];
  const index = before.indexOf(/** @type {HTMLElement} */ (active));
  if (!active || index < 0) return () => {};
  const namesakes = (/** @type {HTMLElement[]} */ nodes) =>
    nodes.filter((node) => nameOf(node) === nameOf(active));
  const rank = namesakes(before).indexOf(before[index]);
  return () => {
    const now = all(root, FOCUSABLE);
    (namesakes(now)[rank] ?? now[Math.min(index, now.length - 1)])?.focus({ preventScroll: true });
  };
}

/** Returns a function that scrolls each part as far as the one before it was. @param {Element} root */
function rememberScroll(root) {
  const offsets = all(root, SCROLLING).map(({ scrollLeft, scrollTop }) => [scrollLeft, scrollTop]);
  return () =>
    all(root, SCROLLING).forEach((node, i) => {
      const [left, top] = offsets[i] ?? [0, 0];
      if ((left || top) && !node.scrollLeft && !node.scrollTop) node.scrollTo(left, top);
    });
}

/**
 * As `fill`, but focus, scrolling and folded parts carry over to the new children.
 * @param {HTMLElement} root @param {Children} children
 */
export function refill(root, ...children) {
  const [focus, scroll] = [rememberFocus(root), rememberScroll(root)];
  const wereOpen = [...root.querySelectorAll("details")].map(({ open }) => open);
  // Some parts take their height only once they know their width. Until then, the page would shrink.
  root.style.minHeight = `${root.offsetHeight}px`;
  fill(root, ...children);
  root.querySelectorAll("details").forEach((details, i) => {
    details.open = wereOpen[i] ?? details.open;
  });
  focus();
  scroll();
  requestAnimationFrame(() =>
    setTimeout(() => {
      root.style.minHeight = "";
      scroll();
    }),
  );
}
