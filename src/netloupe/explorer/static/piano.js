/** A piano roll: its picture, and its sound. */

import { element, rect, svg } from "netloupe/dom";

/** @typedef {[number, number, number]} Note its pitch, its first step and its steps */

const NAMES = ["C", "C♯", "D", "E♭", "E", "F", "F♯", "G", "A♭", "A", "B♭", "B"];
const KEY = 5; // pixels
const AHEAD = 3; // seconds

/** @param {number} pitch */
export const noteName = (pitch) => `${NAMES[pitch % 12]}${Math.floor(pitch / 12) - 1}`;

/**
 * @param {Note[]} notes @param {number} given the steps of the prompt
 * @param {number} lowest @param {number} keys @param {number} pitch pixels for each step
 * @returns {Row}
 */
export function rollRow(notes, given, lowest, keys, pitch) {
  const top = lowest + keys - 1;
  return {
    label: "Piano roll",
    height: keys * KEY,
    lines: keys,
    describe: (step, line) => `${noteName(top - line)}, step ${step}`,
    draw(start, stop) {
      const visible = notes.filter(([, first, steps]) => first < stop && first + steps > start);
      const bars = visible.map(([key, first, steps]) => {
        const style = { class: first < given && "given", rx: 2 };
        return rect((first - start) * pitch, (top - key) * KEY, steps * pitch - 1, KEY, style);
      });
      return svg("svg", { class: "roll" }, bars);
    },
  };
}

/**
 * Plays notes as plain tones.
 * @param {Note[]} notes @param {number} steps @param {number} seconds of a step @param {() => void} moved
 * @returns {import("netloupe/sound").Playback}
 */
export function synthesiser(notes, steps, seconds, moved) {
  /** @type {AudioContext | null} */
  let sound = null;
  let [from, due] = [/** @type {number | null} */ (null), notes];
  const position = () => (from ?? 0) + (sound?.currentTime ?? 0) / seconds;

  /** @param {AudioContext} context @param {Note} note */
  function strike(context, [key, first, length]) {
    const frequency = 440 * 2 ** ((key - 69) / 12);
    const tone = new OscillatorNode(context, { type: "triangle", frequency });
    const loudness = new GainNode(context, { gain: 0 });
    const [start, end] = [first, first + length].map((step) =>
      Math.max(0, (step - (from ?? 0)) * seconds),
    );
    loudness.gain.setTargetAtTime(0.12, start, 0.004);
    loudness.gain.setTargetAtTime(0.04, start + 0.03, 0.4);
    loudness.gain.setTargetAtTime(0, Math.max(0, end - 0.03), 0.012);
    tone.connect(loudness).connect(context.destination);
    tone.start(start);
    tone.stop(end + 0.1);
  }
  function stop() {
    from = position() >= steps ? 0 : Math.floor(position());
    sound?.close();
    [sound, button.textContent] = [null, "Play"];
    moved();
  }
  /** Only the next notes are given to the browser, as a long piece has thousands. @param {AudioContext} context */
  function watch(context) {
    if (context !== sound) return;
    if (position() >= steps || !button.isConnected) return stop();
    while (due.length && due[0][1] < position() + AHEAD / seconds) {
      strike(context, /** @type {Note} */ (due.shift()));
    }
    moved();
    setTimeout(watch, 30, context);
  }
  function play() {
    from ??= 0;
    due = notes.filter(([, first, length]) => first + length > (from ?? 0));
    [sound, button.textContent] = [new AudioContext(), "Stop"];
    watch(sound);
  }
  const button = element("button", { onclick: () => (sound ? stop() : play()) }, "Play");
  return {
    node: button,
    frame: () => (from === null ? null : Math.floor(position())),
    seek(step) {
      const wasPlaying = !!sound;
      stop();
      from = step;
      if (wasPlaying) play();
      moved();
    },
  };
}
