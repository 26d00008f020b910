/** Many small maps in a scrolling sheet. Only those on screen are drawn. */

import { box, element, tip, whenSized } from "netloupe/dom";
import { ARROWS } from "netloupe/grid";
import { clamp } from "netloupe/numbers";

/**
 * @typedef {object} Options A tile is known by its number, wherever `order` puts it.
 * @property {string} label
 * @property {number[]} order
 * @property {number[]} shape a tile's rows and columns
 * @property {(tile: number) => (index: number) => number} colours of a tile's cells: 0 for none
 * @property {(context: CanvasRenderingContext2D, tile: number, box: number[]) => void} [over]
 * @property {(tile: number, row: number, column: number) => string} describe
 * @property {(at: number[] | null) => void} [point] told the tile, row and column being read
 * @property {() => number} chosen
 * @property {(tile: number) => void} choose
 */

const [GAP, TALLEST, LEAST_SIDE, MOST_SIDE] = [4, 520, 42, 132];

/** @param {Options} options */
export function sheet(options) {
  const { order, chosen, choose, point } = options;
  const [rows, columns] = options.shape;
  const canvas = element("canvas");
  const ring = box("ring");
  const paper = box("paper", canvas, ring);
  const node = element("div", { class: "sheet", role: "img", tabindex: 0 }, paper);
  node.ariaLabel = options.label;
  let [across, width, height] = [1, 0, 0]; // tiles in a row, and a tile's pixels

  /** @param {number} room */
  function arrange(room) {
    const aspect = rows === 1 ? Math.min(columns, 8) : clamp(columns / rows, 0.25, 8);
    const side = clamp(Math.sqrt((room * TALLEST) / order.length) - 3 * GAP, LEAST_SIDE, MOST_SIDE);
    across = Math.max(1, Math.round(room / (side * Math.sqrt(aspect) + GAP)));
    width = Math.floor((room - GAP) / across) - GAP;
    height = Math.round(width / aspect);
    const full = Math.ceil(order.length / across) * (height + GAP) + GAP;
    paper.style.height = `${full}px`;
    Object.assign(canvas, { width: room, height: Math.min(full, TALLEST + 80) });
    draw();
    showChosen();
  }

  /** The left, top, width and height of a place in the order. @param {number} place */
  const boxOf = (place) => [
    GAP + (place % across) * (width + GAP),
    GAP + Math.floor(place / across) * (height + GAP),
    width,
    height,
  ];

  function draw() {
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const image = new ImageData(canvas.width, canvas.height);
    const scroll = Math.round(node.scrollTop);
    const pixels = new Uint32Array(image.data.buffer);
    const columnAt = Int32Array.from({ length: width }, (_, x) => (x * columns) / width);
    const first = Math.floor(scroll / (height + GAP)) * across;
    const shown = order.slice(first, first + (Math.ceil(image.height / height) + 1) * across);
    shown.forEach((tile, i) => {
      const [[left, top], colour] = [boxOf(first + i), options.colours(tile)];
      const [from, to] = [Math.max(0, scroll - top), Math.min(height, scroll + image.height - top)];
      for (let y = from, last = -1; y < to; y++) {
        const row = Math.floor((y * rows) / height);
        const at = (top + y - scroll) * image.width + left;
        if (row === last) pixels.copyWithin(at, at - image.width, at - image.width + width);
        else {
          for (let x = 0; x < width; x++) {
            // A value without a colour is striped.
            pixels[at + x] = colour(row * columns + columnAt[x]) || (x % 3 ? 0 : 0xff808080);
          }
        }
        last = row;
      }
    });
    context.putImageData(image, 0, 0);
    shown.forEach((tile, i) => {
      const [left, top] = boxOf(first + i);
      options.over?.(context, tile, [left, top - scroll, width, height]);
    });
  }

  function showChosen() {
    const [left, top] = boxOf(order.indexOf(chosen()));
    ring.style.cssText = `left: ${left}px; top: ${top}px; width: ${width}px; height: ${height}px`;
    node.scrollTop = clamp(node.scrollTop, top + height + GAP - canvas.height, top - GAP);
  }

  /** The tile, row and column under the pointer. @param {MouseEvent} event */
  function locate({ x, y }) {
    const corner = paper.getBoundingClientRect();
    const [left, top] = [x - corner.left - GAP, y - corner.top - GAP];
    const [column, row] = [Math.floor(left / (width + GAP)), Math.floor(top / (height + GAP))];
    const [u, v] = [(left % (width + GAP)) / width, (top % (height + GAP)) / height];
    const tile = order[row * across + column];
    if (left < 0 || column >= across || tile === undefined || u >= 1 || v >= 1) return null;
    return [tile, Math.floor(v * rows), Math.floor(u * columns)];
  }

  whenSized(paper, arrange);
  node.addEventListener("scroll", draw);
  node.addEventListener("pointermove", (event) => {
    const at = locate(event);
    tip(at && options.describe(at[0], at[1], at[2]), event.x, event.y);
    point?.(at);
  });
  node.addEventListener("pointerleave", () => {
    tip(null);
    point?.(null);
  });
  node.addEventListener("click", (event) => {
    const at = locate(event);
    if (at) choose(at[0]);
  });
  node.addEventListener("keydown", (event) => {
    const move = ARROWS[event.key];
    if (!move) return;
    event.preventDefault();
    choose(order[clamp(order.indexOf(chosen()) + move[0] * across + move[1], 0, order.length - 1)]);
  });
  return { node, showChosen };
}
