/** One picture or grid of numbers, which the pointer and the arrow keys can read. */

import { colourOf, inkOn } from "netloupe/colour";
import { bitmap, element, svg, tip } from "netloupe/dom";
import { clamp, fixed, number } from "netloupe/numbers";

/** @typedef {[number, number]} Place a row and a column */
/** @typedef {number[]} Area top, left, bottom and right, in cells */

/**
 * @typedef {object} Options
 * @property {string} label
 * @property {number[]} shape rows and columns
 * @property {string} [image] in place of values
 * @property {ArrayLike<number>} [data]
 * @property {Scale} [scale]
 * @property {(row: number, column: number) => boolean} [isPadding]
 * @property {boolean} [rounded] whether the values were quantised
 * @property {boolean} [spotlight] dim what lies outside the mark
 * @property {number} [numbered] the most columns at which values are written in their cells
 * @property {(row: number, column: number) => string} [where] a cell's name in its tip
 * @property {(place: Place | null) => void} [point] told which cell is being read
 * @property {(place: Place) => void} [choose] told of a click, or of Enter
 */

/** @type {Record<string, Place>} */
export const ARROWS = {
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
};

/**
 * Lets the pointer and the keyboard both read a picture, and choose in it.
 * @param {HTMLElement | SVGElement} node
 * @param {object} handlers
 * @param {(event: MouseEvent) => void} handlers.follow reads what is under the pointer
 * @param {(move: Place) => void} handlers.step reads so many rows and columns further
 * @param {(event: MouseEvent | KeyboardEvent) => void} handlers.pick chooses what was last read
 * @param {() => void} handlers.leave
 */
export function readable(node, { follow, step, pick, leave }) {
  const target = /** @type {HTMLElement} */ (node);
  target.addEventListener("pointermove", follow);
  target.addEventListener("click", follow);
  target.addEventListener("click", pick);
  target.addEventListener("pointerleave", leave);
  target.addEventListener("blur", leave);
  target.addEventListener("keydown", (event) => {
    if (event.key === "Enter") pick(event);
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    step(ARROWS[event.key]);
  });
}

/** @param {Area[]} areas */
const outline = (areas) =>
  areas.map(([top, left, bottom, right]) => `M${left} ${top}H${right}V${bottom}H${left}Z`).join("");

/** @param {Place} place @returns {Area} */
export const cellAt = ([row, column]) => [row, column, row + 1, column + 1];

/** @param {number} value @param {boolean} [rounded] */
export const reading = (value, rounded) => (rounded ? `≈ ${number(value, 3)}` : number(value));

/** @param {Options} options */
export function grid(options) {
  const [rows, columns] = options.shape;
  const aspect = columns > 48 || rows > 48 ? clamp(columns / rows, 0.5, 7) : columns / rows;
  const [shade, soft, halo, strong, veil] = ["shade", "reach", "halo", "mark", "veil"].map((name) =>
    svg("path", { class: name }),
  );
  const drawing = svg("svg", { viewBox: `0 0 ${columns} ${rows}`, preserveAspectRatio: "none" });
  const node = element(
    "div",
    {
      class: `grid ${options.isPadding ? "hatched" : ""} ${columns <= 4 ? "few" : ""}`,
      style: `aspect-ratio: ${aspect}`,
      role: "img",
      "aria-label": options.label,
      tabindex: options.data || options.point ? 0 : null,
    },
    options.image ? element("img", { src: options.image, alt: "" }) : paint(options, drawing),
    drawing,
  );
  if (columns <= 32 && rows <= 32 && !options.image) {
    const across = Array.from({ length: rows }, (_, row) => `M0 ${row}H${columns}`);
    const down = Array.from({ length: columns }, (_, column) => `M${column} 0V${rows}`);
    drawing.append(svg("path", { class: "rules", d: [...across, ...down].join("") }));
  }
  drawing.append(veil, shade, soft, halo, strong);
  readCells(node, options, (row, column) => {
    const { data, rounded, where } = options;
    const name = where?.(row, column) ?? `${rows > 1 ? `row ${row}, ` : ""}column ${column}`;
    return data && `${name}: ${reading(data[row * columns + column], rounded)}`;
  });
  return {
    node,
    /** Outlines some areas, and tints others. @param {Area[]} areas @param {Area[]} tinted */
    mark(areas, tinted = []) {
      for (const path of [halo, strong]) path.setAttribute("d", outline(areas));
      soft.setAttribute("d", outline(tinted));
      const dims = options.spotlight && areas.length;
      shade.setAttribute("d", dims ? outline([[0, 0, rows, columns], ...areas]) : "");
    },
    /** Hides all but the first so many cells. @param {number} shown */
    reveal(shown) {
      const [row, column] = [Math.floor(shown / columns), shown % columns];
      const rest = [
        [row, column, row + 1, columns],
        [row + 1, 0, Math.max(rows, row + 1), columns],
      ];
      veil.setAttribute("d", row < rows ? outline(rest) : "");
    },
  };
}

/** A value that has no colour gets a cross. @param {Options} options @param {SVGElement} drawing */
function paint({ shape: [rows, columns], data, scale, isPadding, numbered = 0 }, drawing) {
  if (!data || !scale) return null;
  const step = Math.ceil(Math.max(rows, columns) / 4096); // a canvas may not be much wider
  const [height, width] = [Math.ceil(rows / step), Math.ceil(columns / step)];
  const pixels = new Uint32Array(width * height);
  const crosses = [];
  for (let row = 0, i = 0; row < rows; row += step) {
    for (let column = 0; column < columns; column += step, i++) {
      const value = data[row * columns + column];
      const isBlank = isPadding?.(row, column);
      if (!Number.isFinite(value)) crosses.push(`M${column} ${row}l1 1m0 -1l-1 1`);
      else if (!isBlank) pixels[i] = colourOf(scale, value);
      if (columns <= numbered && rows <= numbered && Number.isFinite(value)) {
        const text = Math.abs(value) < 10 ? fixed(value) : number(value, 2);
        const at = { x: 100 * column + 50, y: 100 * row + 61, transform: "scale(.01)" };
        const fill = isBlank ? "var(--soft)" : inkOn(scale, value);
        drawing.append(svg("text", { ...at, fill }, isBlank ? "0" : text));
      }
    }
  }
  drawing.append(svg("path", { class: "broken", d: crosses.join("") }));
  return bitmap(width, height, (image) => image.set(pixels));
}

/**
 * Makes a node of equal cells readable, with a tip above the cell that is being read.
 * @param {HTMLElement} node @param {Pick<Options, "shape" | "point" | "choose">} options
 * @param {(row: number, column: number) => string | undefined} [describe]
 * @param {(column: number) => void} [approach] told where a key leads, before that is read
 */
export function readCells(node, { shape: [rows, columns], point, choose }, describe, approach) {
  /** @type {Place} */
  let place = [0, 0];
  /** @param {number} y @param {number} x */
  function read(y, x) {
    place = [clamp(Math.floor(y), 0, rows - 1), clamp(Math.floor(x), 0, columns - 1)];
    const [row, column] = place;
    const { left, top, width, height } = node.getBoundingClientRect();
    const middle = left + ((column + 0.5) * width) / columns;
    if (describe) tip(describe(row, column), middle, top + (row * height) / rows);
    point?.(place);
  }
  /** @param {MouseEvent} event */
  function follow({ x, y }) {
    const { left, top, width, height } = node.getBoundingClientRect();
    read(((y - top) * rows) / height, ((x - left) * columns) / width);
  }
  /** @param {Place} move */
  function step([down, right]) {
    approach?.(place[1] + right);
    read(place[0] + down, place[1] + right);
  }
  function leave() {
    tip(null);
    point?.(null);
  }
  node.classList.toggle("choosable", !!choose);
  readable(node, { follow, step, leave, pick: () => choose?.(place) });
}
