/** Pen strokes: a picture of some, and a pad to write on. */

import { box, element, fill, svg } from "netloupe/dom";
import { extremes } from "netloupe/numbers";

/** @typedef {number[][][]} Strokes lists of [x, y], with y downward */

const PICTURE = 160; // pixels along the side of a drawing

/** The least and the greatest x, and then y. @param {Strokes} strokes */
const boundsOf = (strokes) =>
  [0, 1].map((axis) => extremes(strokes.flat().map((point) => point[axis])));

/** @param {Strokes} strokes */
const lines = (strokes) =>
  strokes.map((points) => svg("polyline", { points: [points[0], ...points].join(" ") }));

/** @param {Strokes} strokes @param {SVGElement[]} marks */
export function inkPicture(strokes, ...marks) {
  const [[left, right], [top, bottom]] = boundsOf(strokes);
  const viewBox = [left - 0.4, top - 0.4, right - left + 0.8, bottom - top + 0.8].join(" ");
  const attributes = { class: "ink", viewBox, role: "img", "aria-label": "The writing" };
  return svg("svg", attributes, lines(strokes), marks);
}

/** As a dark pen would leave them on paper. @param {Strokes} strokes @returns {Promise<Blob>} */
export function asPicture(strokes) {
  const [[left, right], [top, bottom]] = boundsOf(strokes);
  const side = 1.4 * Math.max(right - left, bottom - top, 8);
  const canvas = new OffscreenCanvas(PICTURE, PICTURE);
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d"));
  Object.assign(pen, { fillStyle: "#fff" }).fillRect(0, 0, PICTURE, PICTURE);
  pen.scale(PICTURE / side, PICTURE / side);
  pen.translate((side - left - right) / 2, (side - top - bottom) / 2);
  Object.assign(pen, { lineWidth: side / 16, lineCap: "round", lineJoin: "round" });
  for (const points of strokes) pen.stroke(new Path2D(`M${[points[0], ...points].join("L")}`));
  return canvas.convertToBlob();
}

/** @param {(strokes: Strokes) => void} read */
export function pad(read, classes = "") {
  /** @type {Strokes} */
  let strokes = [];
  const paper = svg("svg", {
    class: `ink pad ${classes}`,
    role: "img",
    "aria-label": "Write here",
  });
  const hint = svg("text", { x: "50%", y: "52%" }, classes ? "Draw here" : "Write here");
  fill(paper, hint);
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
    fill(paper, hint);
  };
  const submit = element("button", { onclick: () => strokes.length && read(strokes) }, "Read it");
  const buttons = box("stack close", submit, element("button", { onclick: clear }, "Clear"));
  return box("row padded", paper, buttons);
}
