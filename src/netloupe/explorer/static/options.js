/** The controls that refine an input, such as the series, column and date of a forecast. */

import { chosenInput } from "netloupe/chosen";
import { box, element, fill } from "netloupe/dom";
import { canAnswer, offline } from "netloupe/request";
import { go } from "netloupe/state";
import { inline } from "netloupe/widgets";

/**
 * @typedef {object} Option as the session describes it: a menu of `values`, or a field of a `type`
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

/** What the address holds for a value: nothing for the default. @param {Option} option @param {string} value */
const settingOf = (option, value) => (value === option.default ? null : value);

/**
 * @param {Session} session @param {Option} option
 * @param {() => void} submit @param {() => void} wait told of typing, which may not be finished
 */
function control(session, option, submit, wait) {
  const { key: name, label, value, values, type, min, max, previous, next } = option;
  const { [name]: _, ...others } = chosenInput(session);
  const isHeld = (/** @type {string} */ chosen) =>
    canAnswer("input", chosen === option.default ? others : { ...others, [name]: chosen });
  const titled = (/** @type {Children} */ ...children) =>
    box("control", inline(label), box("joined", ...children));
  if (values) {
    const items = values.map((choice) =>
      element(
        "option",
        { value: choice, selected: choice === value, disabled: !isHeld(choice) },
        choice,
      ),
    );
    const menu = element("select", { name, "aria-label": label, onchange: submit }, items);
    return values.length > 1 && titled(menu);
  }
  const hasSeconds = type === "datetime-local" && !/^(.{16}:00){2}$/.test(value + min);
  const limits = { min, max, step: hasSeconds && "any", required: true, disabled: offline };
  const field = element("input", { name, type, value, ...limits, "aria-label": label });
  let isTyped = false;
  field.addEventListener("keydown", () => {
    isTyped = true;
  });
  field.addEventListener("pointerdown", () => {
    isTyped = false;
  });
  field.addEventListener("input", wait);
  field.addEventListener("change", () => isTyped || submit());
  /** @param {string | undefined} to @param {string} way @param {string} sign */
  function stepper(to, way, sign) {
    if (to === undefined) return null;
    const onclick = () => {
      field.value = to;
      submit();
    };
    const state = { "aria-label": `${label}: ${way}`, disabled: to === value || !isHeld(to) };
    return element("button", { type: "button", ...state, onclick }, sign);
  }
  return titled(stepper(previous, "previous", "‹"), field, stepper(next, "next", "›"));
}

/**
 * The options are one form, so that nothing is drawn again while the user types in any of them.
 * @param {Session} session @param {Option[]} [options]
 */
export function optionControls(session, options) {
  if (!options) return null;
  const apply = element("button", { class: "apply", hidden: true }, "Apply");
  const form = element("form", { class: "controls" });
  const submit = () => form.requestSubmit();
  const wait = () => {
    apply.hidden = false;
  };
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    apply.hidden = true;
    const changes = options.flatMap((option) => {
      const field = /** @type {HTMLInputElement | null} */ (
        form.querySelector(`[name=${option.key}]`)
      );
      const isSame =
        !field || [option.value, option.value.replace(/:00$/, "")].includes(field.value);
      return isSame ? [] : [[option.key, settingOf(option, field.value)]];
    });
    if (changes.length) go(Object.fromEntries(changes));
  });
  form.addEventListener("focusout", ({ relatedTarget: to }) => {
    const isElsewhere = !(to instanceof Element && (form.contains(to) || to.matches("a, button")));
    if (!apply.hidden && isElsewhere && form.isConnected && form.checkValidity()) submit();
  });
  const controls = options.map((option) => control(session, option, submit, wait));
  return fill(form, controls, apply);
}
