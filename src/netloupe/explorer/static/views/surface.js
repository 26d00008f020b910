/** The plateaus and cliffs of a recurrent network's loss, and descent with and without clipping. */

import { chart } from "netloupe/chart";
import { HUES } from "netloupe/colour";
import { panel } from "netloupe/controls";
import { box, card, failure, fill, note } from "netloupe/dom";
import { live } from "netloupe/live";
import { normsCard } from "netloupe/norms";
import { count, number, span } from "netloupe/numbers";
import { player } from "netloupe/player";
import { NEEDS_PYTHON, offline } from "netloupe/request";
import { get, set } from "netloupe/state";
import { terrain } from "netloupe/terrain";
import { keyed, result } from "netloupe/widgets";

/** @typedef {{points: number[][], losses: number[], norms: number[]}} Descent */

const [STEPS, TOY_START] = [60, [4.2, -2.6]];
const PATHS = { "without clipping": "#d6197f", "with clipping": HUES[0] };

/** As `one_unit_loss` in toys.py, with its gradient carried forward. @param {number[]} point */
function oneUnit([weight, bias]) {
  let [state, byWeight, byBias] = [0.5, 0, 0];
  for (let step = 0; step < 50; step++) {
    const next = 1 / (1 + Math.exp(-weight * state - bias));
    const slope = next * (1 - next);
    [state, byWeight, byBias] = [
      next,
      slope * (state + weight * byWeight),
      slope * (1 + weight * byBias),
    ];
  }
  return {
    loss: (state - 0.7) ** 2,
    gradient: [byWeight, byBias].map((by) => 2 * (state - 0.7) * by),
  };
}

/** @param {number[]} point @param {number} rate @param {number} clip @returns {Descent} */
function descend(point, rate, clip) {
  /** @type {Descent} */
  const descent = { points: [], losses: [], norms: [] };
  for (let step = 0; step < STEPS; step++) {
    const { loss, gradient } = oneUnit(point);
    const norm = Math.hypot(...gradient);
    descent.points.push(point);
    descent.losses.push(loss);
    descent.norms.push(norm);
    const share = clip && norm > clip ? clip / norm : 1;
    point = point.map((at, axis) => at - rate * gradient[axis] * share);
  }
  return descent;
}

/** @param {Context} context */
export async function render({ askModel, canModel, session }) {
  const lesson =
    "One unit, h = σ(w h + b), runs for 50 steps and should end at 0.7, as in Pascanu, Mikolov and " +
    "Bengio (2013). The same weight acts 50 times, so the loss is a plateau that ends in a cliff. " +
    "A step that meets the cliff is flung away, unless its length is clipped.";
  const toy = landscape("unit", await askModel("cliff"), ["w", "b"], TOY_START, {
    rates: [0.05, 0.1, 0.2, 0.3, 0.5],
    angle: 120,
    clips: [0.1, 0.2, 0.5, 1],
    path: async (start, rate, clip) => descend(start, rate, clip),
  });
  const cards = [card("The error surface of one unit", lesson, ...(await toy))];
  if (!session.scores) return cards;

  const slice = live(async () => {
    const surface = await askModel("surface").catch(failure);
    if (surface instanceof Node) return [note(surface.textContent)];
    const drawn = await landscape("own", surface, ["gain", "bias shift"], surface.start, {
      rates: surface.rates,
      clips: surface.clips.filter((/** @type {number} */ clip) =>
        canModel("descent", { rate: surface.rates[0], clip }),
      ),
      isFixed: offline,
      path: (start, rate, clip) => askModel("descent", { rate, clip, ...(!offline && { start }) }),
    });
    const sample = `The loss is that of ${count(surface.examples)} of the ${count(session.examples)} examples.`;
    return [...drawn, note(sample, offline && ` Another start ${NEEDS_PYTHON}`)];
  });
  const lead =
    "A slice of this run's real loss. Its recurrent matrices are multiplied by a gain, and all its " +
    "recurrent biases are shifted: the trained network lies at gain 1 and shift 0. The surface " +
    "grows rough where the gain makes the state chaotic.";
  const history = await askModel("curves");
  await slice.refresh();
  const title = `The error surface of ${session.name}`;
  return [card(title, lead, slice.node), normsCard(history), ...cards];
}

/**
 * @param {string} key for its controls in the address
 * @param {import("netloupe/terrain").Surface} surface @param {string[]} axes @param {number[]} first start
 * @param {{rates: number[], clips: number[], isFixed?: boolean, angle?: number, path: (start: number[], rate: number, clip: number) => Promise<Descent>}} options
 */
async function landscape(key, surface, axes, first, { rates, clips, isFixed, angle = -30, path }) {
  const start = () => {
    const point = (get(`${key}-start`) ?? "").split("_").map(Number);
    return point.length === 2 && point.every(Number.isFinite) ? point : first;
  };
  /** @param {number[]} point */
  function restart(point) {
    set({ [`${key}-start`]: point.map((at) => Number(at.toFixed(4))).join("_") });
    body.refresh();
  }
  const land = terrain(surface, axes, isFixed ? undefined : restart);
  let redraw = () => {};
  const body = live(async () => {
    const descents = await Promise.all([0, clip()].map((limit) => path(start(), rate(), limit)));
    const names = Object.keys(PATHS);
    const colours = Object.values(PATHS);
    const losses = box("keys");
    /** @param {number} step */
    function show(step) {
      const paths = descents.map(({ points, losses }, i) => ({
        colour: colours[i],
        points: points.slice(0, step + 1),
        losses,
      }));
      land.show(paths, turn());
      const lines = paths.map(({ colour, points, losses }, i) => {
        const loss = result(`${key} ${names[i]}`, number(losses[points.length - 1]));
        return keyed(colour, `Loss ${names[i]} `, loss);
      });
      fill(losses, lines);
    }
    const steps = Math.max(...descents.map(({ points }) => points.length));
    const label = `Step on the ${key} surface`;
    const time = player({ key: `${key}-step`, label, steps, rate: 10, plays: false, show });
    redraw = () => show(time.step());
    /** @param {string} title @param {"losses" | "norms"} field */
    function curves(title, field) {
      const traces = descents.map((descent, i) => ({
        name: names[i],
        y: descent[field],
        mode: "lines",
        line: { color: colours[i] },
      }));
      const type = field === "norms" ? "log" : "linear";
      return chart(title, traces, { x: { title: "step" }, y: { title, type } });
    }
    const charts = box("halves short", curves("loss", "losses"), curves("gradient norm", "norms"));
    return [time.node, losses, charts];
  });
  const [controls, viewpoint] = [panel(body.refresh), panel(() => redraw())];
  const rate = controls.slider(`${key}-rate`, "Learning rate", {
    values: rates,
    initial: rates[2],
  });
  const clip = controls.slider(`${key}-clip`, "Clip the norm at", {
    values: clips,
    initial: clips[1],
  });
  const turn = viewpoint.slider(`${key}-turn`, "Turn the relief", {
    values: span(-11, 12).map((i) => 15 * i),
    initial: angle,
    name: (degrees) => `${degrees}°`,
  });
  await body.refresh();
  const hint = !isFixed && note("Click the plan to start from there.");
  return [box("row", controls.node, viewpoint.node, hint), land.node, body.node];
}
