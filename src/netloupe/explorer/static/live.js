/** Parts of the page that are drawn again when a control moves. */

import { box, byId, failure } from "netloupe/dom";
import { refill } from "netloupe/refill";

/** @type {Set<Promise<unknown>>} */
const waiting = new Set();

/** Marks the page as busy until the work is done. @template Result @param {Promise<Result>} work */
export function busy(work) {
  waiting.add(work);
  byId("view").ariaBusy = "true";
  return work.finally(() => {
    waiting.delete(work);
    byId("view").ariaBusy = `${waiting.size > 0}`;
  });
}

/** The page no longer waits for anything that has been started so far. */
export const stopWaiting = () => waiting.clear();

/**
 * A node that shows what `draw` returns, or its error. Of the calls to `refresh` that come while it
 * is drawing, only the last is carried out.
 * @param {() => Children | Promise<Children>} draw
 */
export function live(draw, classes = "stack") {
  const node = box(classes);
  let [isStale, isDrawing] = [false, false];
  async function catchUp() {
    isDrawing = true;
    node.classList.add("stale");
    while (isStale) {
      isStale = false;
      refill(node, ...(await (async () => draw())().catch((error) => [failure(error)])));
    }
    node.classList.remove("stale");
    isDrawing = false;
  }
  async function refresh() {
    isStale = true;
    if (!isDrawing) await busy(catchUp());
  }
  return { node, refresh };
}
