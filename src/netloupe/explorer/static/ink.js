/** Pen strokes: a picture of some, and a pad to write on. */

import { box, element, fill, svg } from "netloupe/dom";
import { extremes } from "netloupe/numbers";

/** @typedef {number[][][]} Strokes lists of [x, y], with y downward */

/** @param {Strokes} strokes */
const lines = (strokes) =>
  strokes.map((points) => svg("polyline", { points: [points[0], ...points].join(" ") }));

/** @param {Strokes} strokes @param {SVGElement[]} marks */
export function inkPicture(strokes, ...marks) {
  const [[left, right], [top, bottom]] = [0, 1].map((axis) =>
    extremes(strokes.flat().map((point) => point[axis])),
  );
  const viewBox = [left - 0.4, top - 0.4, right - left + 0.8, bottom - top + 0.8].join(" ");
  const attributes = { class: "ink", viewBox, role: "img", "aria-label": "The writing" };
  return svg("svg", attributes, lines(strokes), marks);
}

/** @param {(strokes: Strokes) => void} read */
export function pad(read) {
  /** @type {Strokes} */
  let strokes = [];
  const paper = svg("svg", { class: "ink pad", role: "img", "aria-label": "Write here" });
  /** @param {PointerEvent} event */
  function extend({ x, y }) {
    const { left, top } = paper.getBoundingClientRect();
    strokes.at(-1)?.push([Math.round(x - left), Math.round(y - top)]);
    fill(paper, lines(strokes));
  }
  paper.addEventListener("pointerdown", (event) => {
    paper.setPointerCapture(event.pointerId);
    strokes.push([]);
    extend(event);
  });
  paper.addEventListener("pointermove", (event) => {
    if (paper.hasPointerCapture(event.pointerId)) extend(event);
  });
  const clear = () => {
    strokes = [];
    fill(paper);
  };
  return box(
    "row",
    paper,
    element("button", { onclick: () => strokes.length && read(strokes) }, "Read it"),
    element("button", { onclick: clear }, "Clear"),
  );
}
