/** One palette for each quantity: blue to orange for signed values, and green for 0 to 1. */

import { bitmap, element } from "netloupe/dom";
import { extremes, number } from "netloupe/numbers";
import { inline } from "netloupe/widgets";

/** @typedef {{low: number, high: number, colours: Uint32Array}} Scale */

export const dark = matchMedia("(prefers-color-scheme: dark)");

/** For classes and curves: Paul Tol's and Okabe and Ito's colour-blind safe hues. */
export const HUES = [
  ...["#3d86d1", "#e08226", "#009e73", "#cc79a7", "#8a6fd6"],
  ...["#b8a200", "#56c4e9", "#cc3311", "#8a929c", "#8c5a2b"],
];

const STOPS = {
  light: {
    signed: ["0b3d7a", "4a90cf", "f5f5f2", "e8913a", "7f3000"],
    positive: ["f5f5f2", "e8913a", "7f3000"],
    gate: ["f5f7f2", "a6d8b4", "3a9f86", "0b4a50"],
  },
  dark: {
    signed: ["b5dcff", "3478c0", "282c33", "c26a1a", "ffd9a0"],
    positive: ["282c33", "c26a1a", "ffd9a0"],
    gate: ["282c33", "175e5c", "37a583", "d0f2b8"],
  },
};

/** @type {Map<string, Uint32Array>} */
const blends = new Map();

/** 256 colours, as a canvas stores them. @param {string[]} stops */
function blend(stops) {
  const known = blends.get(`${stops}`);
  if (known) return known;
  const bytes = new Uint8ClampedArray(256 * 4).fill(255);
  const channel = (/** @type {number} */ stop, /** @type {number} */ c) =>
    Number.parseInt(stops[stop].slice(2 * c, 2 * c + 2), 16);
  for (let i = 0; i < 256; i++) {
    const at = (i / 255) * (stops.length - 1);
    const below = Math.min(Math.floor(at), stops.length - 2);
    for (let c = 0; c < 3; c++) {
      bytes[4 * i + c] =
        channel(below, c) + (at - below) * (channel(below + 1, c) - channel(below, c));
    }
  }
  const colours = new Uint32Array(bytes.buffer);
  blends.set(`${stops}`, colours);
  return colours;
}

const stops = () => STOPS[dark.matches ? "dark" : "light"];

/** @returns {Scale} */
export const gateScale = () => ({ low: 0, high: 1, colours: blend(stops().gate) });

/** Brightness from 0 to 1, up to the colour `full`. @returns {Scale} */
export const pixelScale = (full = "ffffff") => ({
  low: 0,
  high: 1,
  colours: blend(["000000", full]),
});

/** @param {number} reach @returns {Scale} */
export const signedScale = (reach) => ({
  low: -reach,
  high: reach,
  colours: blend(stops().signed),
});

/** The signed scale that just holds the finite values, or its upper half. @param {ArrayLike<number>} values */
export function fittedScale(values) {
  const [low, high] = extremes(values);
  if (low < 0) return signedScale(Math.max(-low, high));
  return { low: 0, high: high || 1, colours: blend(stops().positive) };
}

/** Transparent for NaN and infinity. @param {Scale} scale @param {number} value */
export function colourOf({ low, high, colours }, value) {
  const level = (255 * (value - low)) / (high - low) + 0.5;
  return Number.isFinite(level) ? colours[level < 0 ? 0 : level > 255 ? 255 : level | 0] : 0;
}

/** @param {Scale} scale @param {number} value */
const bytesOf = (scale, value) => new Uint8Array(Uint32Array.of(colourOf(scale, value)).buffer);

/** @param {Scale} scale @param {number} value */
export const cssColour = (scale, value) =>
  Number.isFinite(value) ? `rgb(${bytesOf(scale, value).slice(0, 3)})` : "transparent";

/** For text on that colour. @param {Scale} scale @param {number} value */
export function inkOn(scale, value) {
  const [red, green, blue, opacity] = bytesOf(scale, value);
  if (!opacity) return "var(--ink)";
  return 0.3 * red + 0.59 * green + 0.11 * blue > 135 ? "#14161a" : "#fff";
}

/** @param {Scale} scale @param {number} value */
export const shaded = (scale, value) =>
  `background: ${cssColour(scale, value)}; color: ${inkOn(scale, value)}`;

/**
 * @param {Scale} scale @param {string} note whether the scale is fixed, shared or its own
 * @param {string[]} ends
 */
export function legend(scale, note, ends = [scale.low, scale.high].map((end) => number(end, 2))) {
  const strip = bitmap(256, 1, (pixels) => pixels.set(scale.colours));
  const [low, high] = ends.map((end) => inline(end));
  return element("span", { class: "legend" }, low, strip, high, inline(note));
}
