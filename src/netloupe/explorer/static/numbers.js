/** Small sums over lists, and numbers as text. */

/** @param {string} text */
const signed = (text) => text.replace(/^-(?=[0.]*$)/, "").replaceAll("-", "\u2212");

/** To so many significant digits. @param {number} value */
export function number(value, digits = 4) {
  const rounded = Number(value.toPrecision(digits));
  const isExtreme = Math.abs(rounded) >= 1e6 || (rounded !== 0 && Math.abs(rounded) < 1e-4);
  return signed(isExtreme ? rounded.toExponential().replace("+", "") : `${rounded}`);
}

/** @param {number} value */
export const fixed = (value, decimals = 2) => signed(value.toFixed(decimals));

/** In full, to three digits of `spread`, the difference that matters. @param {number} value @param {number} spread */
export function amount(value, spread) {
  const scale = Math.abs(spread) || Math.abs(value) || 1;
  const digits = clamp(2 - Math.floor(Math.log10(scale)), 0, 20) || 0;
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return signed(value.toLocaleString("en", options));
}

/** In brackets if it is negative, to follow another sign. @param {number} value */
export const term = (value, digits = 4) =>
  value < 0 ? `(${number(value, digits)})` : number(value, digits);

/** @param {number} share */
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} value @param {string} noun */
export const several = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** As in 25.6 M. @param {number} value */
export function compact(value) {
  const power = clamp(Math.floor(Math.log10(value) / 3), 0, 4);
  return `${number(value / 1000 ** power, 3)} ${" kMGT"[power]}`.trim();
}

/** @param {number[]} sizes */
export const shape = (sizes) => sizes.join("\u00a0×\u00a0");

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** The whole numbers from `first` to `last`, both included. @param {number} first @param {number} last */
export const span = (first, last) =>
  Array.from({ length: Math.max(0, last - first + 1) }, (_, i) => first + i);

/** @param {number} length */
export const range = (length) => span(0, length - 1);

/** @param {Iterable<number>} values */
export function sum(values) {
  let total = 0;
  for (const value of values) total += value;
  return total;
}

/** The sum up to and including each value. @param {Iterable<number>} values */
export function runningSums(values) {
  let total = 0;
  return Array.from(values, (value) => {
    total += value;
    return total;
  });
}

/** The least and the greatest finite value. @param {ArrayLike<number>} values */
export function extremes(values) {
  let [low, high] = [Infinity, -Infinity];
  for (let i = 0; i < values.length; i++) {
    const value = values[i];
    if (value < low && value > -Infinity) low = value;
    if (value > high && value < Infinity) high = value;
  }
  return low > high ? [0, 0] : [low, high];
}

/** @param {Float32Array} values */
export function variance(values) {
  let [total, squares] = [0, 0];
  for (let i = 0; i < values.length; i++) {
    const offset = values[i] - values[0];
    total += offset;
    squares += offset * offset;
  }
  return squares / values.length - (total / values.length) ** 2 || 0;
}

/** How many values are NaN or infinite. @param {Float32Array} values */
export function countBroken(values) {
  let broken = 0;
  for (let i = 0; i < values.length; i++) if (!Number.isFinite(values[i])) broken++;
  return broken;
}

/** The channel whose map has most to show. @param {Tensor} maps */
export const mostVaried = (maps) =>
  ranking(range(maps.shape[0]).map((c) => variance(item(maps, c).data)))[0];

/** Positions, from the largest score down. @param {ArrayLike<number>} scores */
export const ranking = (scores) => range(scores.length).sort((a, b) => scores[b] - scores[a]);

/** @template Item @param {Item[]} items @param {(item: Item) => number} distance */
export const nearest = (items, distance) =>
  items.reduce((best, item) => (distance(item) < distance(best) ? item : best), items[0]);

/** One item along a tensor's first axis. @param {Tensor} tensor @param {number} index */
export function item({ shape, data, rounded }, index) {
  const size = data.length / shape[0];
  return { shape: shape.slice(1), data: data.subarray(index * size, (index + 1) * size), rounded };
}
