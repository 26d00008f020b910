/** The prediction as the picture is shifted, scaled or rotated. */

import { chart, literal, MARGIN } from "netloupe/chart";
import { HUES } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, element, figure, fill, note } from "netloupe/dom";
import { count, nearest, number, percent, range } from "netloupe/numbers";
import { player } from "netloupe/player";
import { bar, formula, result, warning } from "netloupe/widgets";

/** @type {Record<string, {axis: string, unit: string, none: number}>} */
const CHANGES = {
  shift: { axis: "pixels to the right", unit: " px", none: 0 },
  scale: { axis: "zoom", unit: "×", none: 1 },
  rotate: { axis: "degrees clockwise", unit: "°", none: 0 },
};

/** @param {Context} context */
export async function render({ ask }) {
  const controls = livePanel(async () =>
    changing(change(), await ask("invariance", { change: change() })),
  );
  const change = controls.choice("change", "Change", { values: Object.keys(CHANGES) });
  const lead =
    "Shared weights and pooling let a network follow a pattern that shifts, though strides make " +
    "the answer flicker. Nothing in a convolution copes with scale or rotation: a network learns " +
    "those only from its data, or from augmentation.";
  return [card("Shift, scale and rotation", lead, await controls.start())];
}

/** @param {string} change @param {{label: string, amounts: number[], frames: string[], models: any[]}} sweep */
function changing(change, { label, amounts, frames, models }) {
  const { axis, unit, none } = CHANGES[change];
  const placed = change === "scale" ? amounts.map(Math.log10) : amounts;
  const ends = [placed[0], placed[placed.length - 1]];
  const shareOf = (/** @type {number} */ step) =>
    (placed[step] - ends[0]) / (ends[1] - ends[0] || 1);
  const picture = element("img", { class: "picture", alt: "The changed picture" });
  const [caption, answers] = [result("amount", ""), box("stack")];
  /** @type {HTMLElement[]} */
  const needles = [];

  /** @param {string} title @param {string} key */
  function curves(title, key) {
    const traces = models.map((model) => ({
      name: literal(model.name),
      x: amounts,
      y: [...model[key].data],
      mode: "lines+markers",
      cliponaxis: false,
    }));
    const x = {
      title: axis,
      type: change === "scale" ? "log" : "linear",
      range: ends,
      ...(change === "scale" && { tickvals: [0.5, 0.7, 1, 1.4, 2] }),
    };
    const needle = box("needle");
    needles.push(needle);
    const inset = `${MARGIN.t}px ${MARGIN.r}px ${MARGIN.b}px ${MARGIN.l}px`;
    const track = element("div", { class: "track", style: `inset: ${inset}` }, needle);
    /** @param {MouseEvent} event */
    const under = ({ x }) => {
      const { left, width } = track.getBoundingClientRect();
      return nearest(range(amounts.length), (step) => Math.abs(shareOf(step) - (x - left) / width));
    };
    track.addEventListener("pointermove", (event) => {
      steps.hold(true);
      show(under(event));
    });
    track.addEventListener("pointerleave", () => steps.hold(false));
    track.addEventListener("click", (event) => steps.seek(under(event)));
    const y = { range: [0, 1.02], tickformat: ".0%" };
    const drawn = chart(title, traces, { x, y, margin: { ...MARGIN, autoexpand: false } });
    return box("tracked", drawn, track);
  }

  /** @param {number} step */
  function show(step) {
    picture.src = frames[step];
    caption.textContent = number(amounts[step], 3) + unit;
    for (const needle of needles) needle.style.left = `${100 * shareOf(step)}%`;
    const lines = models.map(({ name, probabilities, predictions, confidences }, i) => {
      const instead = `It says ${predictions[step]}, ${percent(confidences.data[step])}`;
      return box(
        "",
        models.length > 1 && note(name),
        formula(`${label} `, result(`probability ${i}`, percent(probabilities.data[step]))),
        bar(probabilities.data[step], HUES[i]),
        warning(predictions[step] === label ? "\u00a0" : instead),
      );
    });
    fill(answers, lines);
  }

  const scored = models[0].n;
  const sample = scored && `on ${count(scored)} examples, all changed alike`;
  const charts = [
    figure(`Probability of ${label}`, "for this picture", curves("Probability", "probabilities")),
    scored && figure("Accuracy", sample, curves("Accuracy", "accuracy")),
  ];
  const still = amounts.indexOf(none);
  const steps = player({ label: "Amount", steps: amounts.length, rate: 4, still, show });
  const compare =
    "To compare a second run, train one with --set augment=crop,scale,rotate and name it with --against.";
  const changed = figure(change[0].toUpperCase() + change.slice(1), caption, picture);
  return [
    box("beside", box("stack", changed, steps.node, answers), box("stack", charts)),
    note("The edge is repeated into what comes into view. ", models.length < 2 && compare),
  ];
}
