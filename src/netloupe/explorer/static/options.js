/** The controls that refine an input, such as the series, column and date of a forecast. */

import { chosenInput } from "netloupe/chosen";
import { box, element } from "netloupe/dom";
import { canAnswer, offline } from "netloupe/request";
import { go } from "netloupe/state";

/**
 * @typedef {object} Option as the subject describes it: a menu of `values`, or a field of a `type`
 * @property {string} key
 * @property {string} label
 * @property {string} value
 * @property {string} default
 * @property {string[]} [values]
 * @property {string} [type]
 * @property {string} [min]
 * @property {string} [max]
 * @property {string} [previous]
 * @property {string} [next]
 */

const TYPING = 900; // ms after a key, in which a date may not be finished

/** @param {import("netloupe/main").Subject} subject @param {Option} option */
function control(subject, option) {
  const { key, label, value, values, type, min, max, previous, next } = option;
  const { [key]: _, ...others } = chosenInput(subject);
  const setting = (/** @type {string} */ chosen) => (chosen === option.default ? null : chosen);
  const isHeld = (/** @type {string} */ chosen) =>
    canAnswer("input", setting(chosen) === null ? others : { ...others, [key]: chosen });
  const choose = (/** @type {string} */ chosen) => go({ [key]: setting(chosen) });
  const titled = (/** @type {import("netloupe/dom").Children} */ ...children) =>
    box("control", element("span", {}, label), box("joined", ...children));
  if (values) {
    const items = values.map((name) =>
      element("option", { value: name, selected: name === value, disabled: !isHeld(name) }, name),
    );
    const menu = element("select", { "aria-label": label }, items);
    menu.addEventListener("change", () => choose(menu.value));
    return values.length > 1 && titled(menu);
  }
  const hasSeconds = type === "datetime-local" && !(value + min).match(/^(.{16}:00){2}$/);
  const attributes = { type, value, min, max, step: hasSeconds && "any", disabled: offline };
  const field = element("input", { ...attributes, "aria-label": label });
  // A date field reports a change after each digit, so typing ends with Enter, a pause or leaving.
  let [typedAt, timer] = [-Infinity, 0];
  const commit = () => {
    clearTimeout(timer);
    if (!timer) return;
    timer = 0;
    if (field.value && field.isConnected) choose(field.value);
  };
  field.addEventListener("keydown", (event) => {
    typedAt = event.key === "Enter" ? -Infinity : performance.now();
    if (event.key === "Enter") commit();
  });
  field.addEventListener("blur", commit);
  field.addEventListener("change", () => {
    clearTimeout(timer);
    const isTyping = type !== "number" && performance.now() - typedAt < TYPING;
    timer = setTimeout(
      () => (!isTyping || field.validity.valid) && commit(),
      isTyping ? TYPING : 0,
    );
  });
  /** @param {string | undefined} to @param {string} name @param {string} sign */
  const stepper = (to, name, sign) =>
    to !== undefined &&
    element(
      "button",
      {
        "aria-label": `${label}: ${name}`,
        disabled: to === value || !isHeld(to),
        onclick: () => choose(to),
      },
      sign,
    );
  return titled(stepper(previous, "previous", "‹"), field, stepper(next, "next", "›"));
}

/** @param {import("netloupe/main").Subject} subject @param {Option[]} [options] */
export const optionControls = (subject, options) =>
  options &&
  box(
    "controls",
    options.map((option) => control(subject, option)),
  );
