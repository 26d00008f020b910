/** A grid of numbers on a canvas, which the pointer and the arrow keys can read. */

import { colourOf } from "netloupe/colour";
import { element, tip, whenVisible } from "netloupe/dom";

/**
 * @typedef {object} Grid
 * @property {string} label
 * @property {number} columns
 * @property {number} rows
 * @property {number} width on the page, in pixels
 * @property {number} height
 * @property {import("netloupe/colour").Scale} scale
 * @property {(column: number, row: number) => number | undefined} value undefined in a gap
 * @property {(column: number, row: number) => string} describe
 * @property {number} [keyStep] columns or rows that an arrow key moves
 * @property {(column: number | null) => void} [point] told which column is being read
 */

/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** @param {Grid} grid */
export function heatmap(grid) {
  const { columns, rows } = grid;
  const canvas = element("canvas", {
    class: "heat",
    width: columns,
    height: rows,
    style: `width: ${grid.width}px; height: ${grid.height}px`,
    role: "img",
    "aria-label": grid.label,
    tabindex: 0,
  });
  const holder = element("div", {}, canvas);
  whenVisible(canvas, () => {
    const broken = paint(canvas, grid);
    const note = `${broken} values are NaN or infinite, and are left blank.`;
    if (broken) holder.append(element("p", { class: "wrong" }, note));
  });

  let [column, row] = [0, 0];
  const read = (/** @type {number} */ x, /** @type {number} */ y) => {
    column = Math.max(0, Math.min(columns - 1, Math.floor(x)));
    row = Math.max(0, Math.min(rows - 1, Math.floor(y)));
    const box = canvas.getBoundingClientRect();
    const text = grid.value(column, row) === undefined ? null : grid.describe(column, row);
    tip(text, box.x + ((column + 0.5) * box.width) / columns, box.y + (row * box.height) / rows);
    grid.point?.(column);
  };
  const leave = () => {
    tip(null);
    grid.point?.(null);
  };
  canvas.addEventListener("pointermove", ({ clientX, clientY }) => {
    const box = canvas.getBoundingClientRect();
    read(((clientX - box.x) * columns) / box.width, ((clientY - box.y) * rows) / box.height);
  });
  canvas.addEventListener("keydown", (event) => {
    const move = ARROWS[event.key];
    if (!move) return;
    event.preventDefault();
    const step = grid.keyStep ?? 1;
    read(column + step * move[0], row + step * move[1]);
  });
  canvas.addEventListener("pointerleave", leave);
  canvas.addEventListener("blur", leave);
  return holder;
}

/** Returns how many values had no colour to be drawn in. @param {HTMLCanvasElement} canvas @param {Grid} grid */
function paint(canvas, { columns, rows, scale, value }) {
  const image = new ImageData(columns, rows);
  const pixels = new Uint32Array(image.data.buffer);
  let broken = 0;
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      const found = value(column, row);
      if (found === undefined) continue;
      if (Number.isFinite(found)) pixels[row * columns + column] = colourOf(scale, found);
      else broken++;
    }
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return broken;
}
