/** The textbook's kernels, at any size. */

import { range, sum } from "netloupe/numbers";

/** Each takes a place's offsets from the middle, and the weight that a bell curve gives it. */
/** @type {Record<string, (y: number, x: number, bell: number) => number>} */
const SHAPES = {
  "vertical edges": (_, x, bell) => Math.sign(x) * bell,
  "horizontal edges": (y, _, bell) => Math.sign(y) * bell,
  "diagonal edges": (y, x, bell) => Math.sign(x + y) * bell,
  spots: (y, x) => (Math.max(Math.abs(y), Math.abs(x)) < 1 ? 1 : -1),
  blur: (_y, _x, bell) => bell,
  average: () => 1,
  identity: (y, x) => Number(Math.ceil(y) === 0 && Math.ceil(x) === 0),
};

/** @param {number} rows */
export const presets = (rows) =>
  Object.keys(SHAPES).filter((name) => rows > 1 || !/horizontal|diagonal/.test(name));

/**
 * The positive weights add up to 1, and any negative ones to -1.
 * @param {string} name @param {number} rows @param {number} columns
 */
export function preset(name, rows, columns) {
  const raw = range(rows * columns).map((i) => {
    const [y, x] = [Math.floor(i / columns) - (rows - 1) / 2, (i % columns) - (columns - 1) / 2];
    return SHAPES[name](y, x, 2 ** (-(y * y + x * x) / Math.max(1, (columns - 1) / 2) ** 2));
  });
  const total = (/** @type {number} */ sign) => sum(raw.map((w) => Math.max(0, sign * w))) || 1;
  return raw.map((w) => w / total(Math.sign(w)));
}
