/** A recording's player, whose place is shown on a timeline and can be chosen there. */

import { element } from "netloupe/dom";

/**
 * @typedef {object} Playback
 * @property {HTMLElement} node
 * @property {(frame: number) => void} seek
 * @property {() => number | null} frame where it is, or null if it has not been started
 */

/**
 * @param {string} source @param {number} seconds of a frame @param {() => void} moved
 * @returns {Playback}
 */
export function recording(source, seconds, moved) {
  const audio = element("audio", { src: source, controls: true });
  let isStarted = false;
  function follow() {
    isStarted = true;
    moved();
  }
  function animate() {
    follow();
    if (!audio.paused) requestAnimationFrame(animate);
  }
  audio.addEventListener("play", animate);
  for (const name of ["seeking", "timeupdate"]) audio.addEventListener(name, follow);
  return {
    node: audio,
    seek(frame) {
      audio.currentTime = (frame + 0.5) * seconds;
      follow();
    },
    frame: () => (isStarted ? Math.floor(audio.currentTime / seconds) : null),
  };
}
