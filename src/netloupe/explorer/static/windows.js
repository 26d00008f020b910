/** The geometry of a window that slides over a grid, for the lessons. */

import { range } from "netloupe/numbers";

/** @typedef {{kernel: number, stride: number, padding: number, dilation: number}} Window */

/** @param {number} length @param {Window} window */
export const outputLength = (length, { kernel, stride, padding, dilation }) =>
  Math.floor((length + 2 * padding - dilation * (kernel - 1) - 1) / stride) + 1;

/** For each output position, the positions that it reads, padding counted. @param {number} length @param {Window} window */
export const taps = (length, window) =>
  range(outputLength(length, window)).map((out) =>
    range(window.kernel).map((k) => out * window.stride + k * window.dilation),
  );

/** Every pair of a row and a column. @param {number[]} rows @param {number[]} columns @returns {import("netloupe/grid").Place[]} */
export const pairs = (rows, columns) =>
  rows.flatMap((row) => columns.map((column) => /** @type {[number, number]} */ ([row, column])));

/** Every place of the output, row by row. @param {number[][][]} axes the taps of rows and of columns */
export const placesOf = (axes) => pairs(range(axes[0].length), range(axes[1].length));

/** The values that one place of the output reads. @param {{shape: number[], data: ArrayLike<number>}} plane @param {number[][][]} axes @param {number[]} place */
export const under = ({ shape, data }, axes, [row, column]) =>
  pairs(axes[0][row], axes[1][column]).map(([y, x]) => data[y * shape[1] + x]);

/** The output places that read a place of the input. @param {number[][][]} axes the taps of rows and of columns @param {number[]} place */
export function readers(axes, place) {
  const [rows, columns] = axes.map((axis, i) =>
    range(axis.length).filter((out) => axis[out].includes(place[i])),
  );
  return pairs(rows, columns);
}

/** The cells at these rows and columns, as one area where they touch. @param {number[]} rows @param {number[]} columns */
export function covered(rows, columns) {
  const runs = (/** @type {number[]} */ at) =>
    at[at.length - 1] - at[0] === at.length - 1
      ? [[at[0], at[0] + at.length]]
      : at.map((i) => [i, i + 1]);
  return runs(rows).flatMap(([top, bottom]) =>
    runs(columns).map(([left, right]) => [top, left, bottom, right]),
  );
}
