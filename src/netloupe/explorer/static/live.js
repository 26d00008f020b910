/** Parts of the page that are drawn again when a control moves. */

import { box, byId, failure, fill } from "netloupe/dom";

let waiting = 0;

/** Marks the page as busy until the work is done. @template Result @param {Promise<Result>} work */
export function busy(work) {
  const change = (/** @type {number} */ by) => {
    waiting += by;
    byId("view").ariaBusy = `${waiting > 0}`;
  };
  change(1);
  return work.finally(() => change(-1));
}

/**
 * A node that shows what `draw` returns, or its error. Of the calls to `refresh` that come while it
 * is drawing, only the last is carried out.
 * @param {() => import("netloupe/dom").Children | Promise<import("netloupe/dom").Children>} draw
 */
export function live(draw, classes = "stack") {
  const node = box(classes);
  let [isStale, isDrawing] = [false, false];
  async function catchUp() {
    isDrawing = true;
    while (isStale) {
      isStale = false;
      const children = await (async () => draw())().catch((error) => [failure(error)]);
      const focused = node.contains(document.activeElement) && document.activeElement?.ariaLabel;
      fill(node, ...children);
      const again = focused && node.querySelector(`[aria-label="${CSS.escape(focused)}"]`);
      if (again) /** @type {HTMLElement} */ (again).focus({ preventScroll: true });
    }
    isDrawing = false;
  }
  async function refresh() {
    isStale = true;
    if (!isDrawing) await busy(catchUp());
  }
  return { node, refresh };
}
