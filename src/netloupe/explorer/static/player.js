/** Steps through an animation. It waits while the pointer reads, and keeps still if asked to. */

import { box, element } from "netloupe/dom";
import { clamp } from "netloupe/numbers";
import { get, set } from "netloupe/state";

const calm = matchMedia("(prefers-reduced-motion: reduce)");
const REST = 1200; // ms at the last step

/**
 * A step in the address stops it there.
 * @param {object} options
 * @param {string} [options.key] of its step in the address
 * @param {string} options.label
 * @param {number} options.steps
 * @param {number} options.rate steps a second
 * @param {(step: number) => void} options.show
 * @param {number} [options.still] the step that it shows when it does not play
 * @param {boolean} [options.plays] whether it starts by itself
 */
export function player({
  key = "step",
  label,
  steps,
  rate,
  show,
  still = steps - 1,
  plays = true,
}) {
  let isPlaying = plays && !calm.matches && get(key) === null;
  let step = isPlaying ? 0 : clamp(Math.round(Number(get(key) ?? still)) || 0, 0, steps - 1);
  let [isHeld, due, frame] = [false, 0, 0];
  const slider = element("input", { type: "range", min: 0, max: steps - 1, "aria-label": label });
  const toggle = element("button", { class: "play", onclick: () => play(!isPlaying) });

  function draw() {
    slider.value = `${step}`;
    show(step);
  }

  /** @param {boolean} on */
  function play(on) {
    isPlaying = on;
    toggle.textContent = on ? "Pause" : "Play";
    set({ [key]: on ? null : step });
    cancelAnimationFrame(frame);
    due = 0;
    if (on) frame = requestAnimationFrame(tick);
  }

  /** @param {number} time */
  function tick(time) {
    if (due && !node.isConnected) return;
    frame = requestAnimationFrame(tick);
    if (!due || isHeld) due = time + 1000 / rate;
    if (time < due) return;
    const ahead = 1 + Math.min(Math.floor(((time - due) * rate) / 1000), Math.ceil(rate / 20));
    step = step === steps - 1 ? 0 : Math.min(step + ahead, steps - 1);
    due = Math.max(due + (1000 * ahead) / rate, time) + (step === steps - 1 ? REST : 0);
    draw();
  }

  /** Stops at a step. @param {number} to */
  function seek(to) {
    step = clamp(to, 0, steps - 1);
    play(false);
    draw();
  }

  /** Waits for the pointer, or with false carries on. @param {boolean} held */
  function hold(held) {
    const isReleased = isHeld && !held;
    isHeld = held;
    if (isReleased) draw();
  }

  const stepper = (/** @type {number} */ by, /** @type {string} */ name) =>
    element("button", { "aria-label": name, onclick: () => seek(step + by) }, by < 0 ? "‹" : "›");
  const node = box("player", toggle, stepper(-1, "Step back"), stepper(1, "Step on"), slider);
  slider.addEventListener("input", () => seek(Number(slider.value)));
  toggle.textContent = isPlaying ? "Pause" : "Play";
  if (isPlaying) frame = requestAnimationFrame(tick);
  draw();
  return { node, seek, hold, step: () => step };
}
