/** A piano roll: its picture, and its sound. */

import { element, svg } from "netloupe/dom";

/** @typedef {[number, number, number]} Note its pitch, its first step and its steps */

const NAMES = ["C", "C♯", "D", "E♭", "E", "F", "F♯", "G", "A♭", "A", "B♭", "B"];
const KEY = 5; // pixels

/** @param {number} pitch */
export const noteName = (pitch) => `${NAMES[pitch % 12]}${Math.floor(pitch / 12) - 1}`;

/**
 * @param {Note[]} notes @param {number} given the steps of the prompt
 * @param {number} lowest @param {number} keys @param {number} pitch pixels for each step
 * @returns {import("netloupe/timeline").Row}
 */
export function rollRow(notes, given, lowest, keys, pitch) {
  const top = lowest + keys - 1;
  return {
    label: "Piano roll",
    height: keys * KEY,
    lines: keys,
    describe: (step, line) => `${noteName(top - line)}, step ${step}`,
    draw: (start, stop) =>
      svg(
        "svg",
        { class: "roll" },
        notes
          .filter(([, first, steps]) => first < stop && first + steps > start)
          .map(([key, first, steps]) =>
            svg("rect", {
              class: first < given && "given",
              x: (first - start) * pitch,
              y: (top - key) * KEY,
              width: steps * pitch - 1,
              height: KEY,
              rx: 2,
            }),
          ),
      ),
  };
}

/** @param {Note[]} notes @param {number} seconds of a step @param {(step: number) => void} follow */
export function playButton(notes, seconds, follow) {
  /** @type {AudioContext | null} */
  let sound = null;
  const steps = notes.reduce((most, [, first, length]) => Math.max(most, first + length), 0);
  function stop() {
    sound?.close();
    [sound, button.textContent] = [null, "Play"];
  }
  function watch() {
    const step = Math.floor((sound?.currentTime ?? Infinity) / seconds);
    if (step >= steps || !button.isConnected) return stop();
    follow(step);
    requestAnimationFrame(watch);
  }
  function play() {
    if (sound) return stop();
    [sound, button.textContent] = [new AudioContext(), "Stop"];
    for (const [key, first, length] of notes) {
      const frequency = 440 * 2 ** ((key - 69) / 12);
      const tone = new OscillatorNode(sound, { type: "triangle", frequency });
      const loudness = new GainNode(sound, { gain: 0 });
      const [start, end] = [first * seconds, (first + length) * seconds];
      loudness.gain.setTargetAtTime(0.12, start, 0.004);
      loudness.gain.setTargetAtTime(0.04, start + 0.03, 0.4);
      loudness.gain.setTargetAtTime(0, end - 0.03, 0.012);
      tone.connect(loudness).connect(sound.destination);
      tone.start(start);
      tone.stop(end + 0.1);
    }
    watch();
  }
  const button = element("button", { onclick: play }, "Play");
  return button;
}
