/** One palette for each quantity: blue to orange for signed values, and green for 0 to 1. */

import { element, number } from "netloupe/dom";

/** @typedef {{low: number, high: number, colours: Uint32Array}} Scale */

export const dark = matchMedia("(prefers-color-scheme: dark)");

const STOPS = {
  light: {
    signed: ["0b3d7a", "4a90cf", "f5f5f2", "e8913a", "7f3000"],
    gate: ["f5f7f2", "a6d8b4", "3a9f86", "0b4a50"],
  },
  dark: {
    signed: ["b5dcff", "3478c0", "22252b", "c26a1a", "ffd9a0"],
    gate: ["22252b", "175e5c", "37a583", "d0f2b8"],
  },
};

/** 256 colours, as a canvas stores them. @param {string[]} stops */
function blend(stops) {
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
  return new Uint32Array(bytes.buffer);
}

const stops = () => STOPS[dark.matches ? "dark" : "light"];

/** @returns {Scale} */
export const gateScale = () => ({ low: 0, high: 1, colours: blend(stops().gate) });

/** @param {number} reach @returns {Scale} */
export const signedScale = (reach) => ({
  low: -reach,
  high: reach,
  colours: blend(stops().signed),
});

/** The signed scale that just holds the finite values. @param {Float32Array} values */
export function fittedScale(values) {
  let reach = 0;
  for (const value of values) if (Number.isFinite(value)) reach = Math.max(reach, Math.abs(value));
  return signedScale(reach || 1);
}

/** @param {Scale} scale @param {number} value */
export function colourOf({ low, high, colours }, value) {
  return colours[Math.max(0, Math.min(255, Math.round((255 * (value - low)) / (high - low))))];
}

/** @param {Scale} scale @param {number} value */
export function cssColour(scale, value) {
  return `rgb(${new Uint8Array(Uint32Array.of(colourOf(scale, value)).buffer).slice(0, 3)})`;
}

/** @param {Scale} scale @param {string} note whether the scale is fixed, shared or its own */
export function legend(scale, note) {
  const strip = element("canvas", { width: 256, height: 1 });
  const pixels = new ImageData(256, 1);
  new Uint32Array(pixels.data.buffer).set(scale.colours);
  strip.getContext("2d")?.putImageData(pixels, 0, 0);
  const [low, high] = [scale.low, scale.high].map((end) => element("span", {}, number(end, 2)));
  return element("span", { class: "legend" }, low, strip, high, element("span", {}, note));
}
