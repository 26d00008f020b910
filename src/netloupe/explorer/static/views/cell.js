/** The flow inside a cell, with its equations and one unit's values, step by step. */

import { gateScale, legend, signedScale } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { DIAGRAM_KEY, diagram } from "netloupe/diagram";
import { box, card, failure, fill, note } from "netloupe/dom";
import { cellAt, grid } from "netloupe/grid";
import { busy } from "netloupe/live";
import { extremes, item, number, range } from "netloupe/numbers";
import { player } from "netloupe/player";
import {
  axisRow,
  equation,
  layerChooser,
  pitchOf,
  scaleFor,
  TOY_TASK,
  updateNote,
} from "netloupe/recurrent";
import { refill } from "netloupe/refill";
import { timeline } from "netloupe/timeline";
import { result, table } from "netloupe/widgets";

const WINDOW = 64; // as in cell.py

/** @param {Context} context */
export async function render(context) {
  const controls = livePanel(async () =>
    stepped(context, await chooser.refresh(), chooser.pass(), unit),
  );
  const chooser = await layerChooser(context, controls);
  const unit = controls.slider("unit", "Unit", {
    values: () => range(chooser.layer().hidden_size),
  });
  const lead =
    "The diagram and the equations both come from the cell's definition, and the numbers are one " +
    "unit's. Follow a state along the top: a gate near 1 lets it pass, and one near 0 stops it. ";
  return [
    card("The cell", lead + (context.session.parameters ? "" : TOY_TASK), await controls.start()),
  ];
}

/**
 * @param {Context} context @param {Sequence} layer
 * @param {number} pass @param {(() => number) & {choose: (unit: number) => void}} unit
 */
async function stepped({ ask }, layer, pass, unit) {
  const { parts, steps } = layer;
  const isBackward = layer.directions > 1 && pass % 2 === 1;
  const timeOf = (/** @type {number} */ step) => (isBackward ? steps - 1 - step : step);
  const [drawing, listing] = [diagram(layer), box("")];
  const pitch = pitchOf(layer);
  const row = axisRow(isBackward ? "Read backward" : "Input", layer, pitch);
  const axis = timeline(steps, pitch, [row], (t) => time.seek(timeOf(t)));
  /** @type {{window: number, values: Promise<Tensor[]>} | undefined} */
  let held;

  /** @param {number} t */
  async function show(t) {
    const window = Math.floor(t / WINDOW);
    axis.mark(t);
    if (held?.window !== window) {
      const asked = busy(ask("parts", { layer: layer.name, pass, window }));
      held = { window, values: asked.then(({ values }) => values) };
    }
    const all = await held.values;
    const now = all.map((values) => item(values, t % WINDOW).data);
    const shown = now.map((data, i) =>
      parts[i].kind === "input" || data.length === 1
        ? [...data]
        : [...data.slice(unit(), unit() + 1)],
    );
    const ends = all.flatMap(({ data }, i) =>
      parts[i].name && parts[i].kind !== "input" ? extremes(data) : [],
    );
    const reach = Math.max(1, ...ends.map(Math.abs));
    drawing.show(shown, reach);
    const rows = layer.equations.map(([name, mathml]) => {
      const i = parts.findLastIndex((part) => part.name === name);
      if (i < 0) return [equation(mathml), "", ""];
      const scale = scaleFor(parts[i].range, [-reach, reach]);
      const strip = grid({
        label: `${name} of each unit`,
        shape: [1, now[i].length],
        data: now[i],
        scale,
        rounded: all[i].rounded,
        where: (_, column) => `unit ${column}`,
        point: (place) => time.hold(!!place),
        choose: ([, column]) => unit.choose(column),
      });
      strip.mark(unit() < now[i].length ? [cellAt([0, unit()])] : []);
      const value = result(name, shown[i].map((value) => number(value)).join());
      return [equation(mathml), value, box("strip", strip.node)];
    });
    const keys = [
      legend(gateScale(), "gates"),
      legend(signedScale(1), "tanh"),
      legend(signedScale(reach), "the rest, shared"),
    ];
    const heads = ["Equation", `Unit ${unit()}`, "Every unit"];
    refill(listing, table(heads, rows, "measures equations"), box("row", keys));
  }

  const time = player({
    key: "t",
    label: "Step",
    steps,
    rate: 0.8,
    still: Math.min(1, steps - 1),
    show: (step) => show(timeOf(step)).catch((error) => fill(listing, failure(error))),
  });
  await held?.values.catch(() => null);
  return [axis.node, time.node, drawing.node, listing, note(DIAGRAM_KEY + updateNote(layer))];
}
