/** A signal, its answer, its feature maps and a gate, all along one axis of time. */

import { fittedScale, gateScale, HUES, legend } from "netloupe/colour";
import { panel } from "netloupe/controls";
import { box, card, element, note, svg } from "netloupe/dom";
import { inkPicture } from "netloupe/ink";
import { live } from "netloupe/live";
import { clamp, extremes, fixed, item, number, range, span } from "netloupe/numbers";
import { noteName, playButton, rollRow } from "netloupe/piano";
import { layerChooser, scaleFor } from "netloupe/recurrent";
import { NEEDS_PYTHON } from "netloupe/request";
import { heatRow, timeline } from "netloupe/timeline";
import { traceRow } from "netloupe/traces";

/** @typedef {import("netloupe/request").Tensor} Tensor */
/** @typedef {import("netloupe/timeline").Row} Row */
/** @typedef {import("netloupe/colour").Scale} Scale */

/** @type {Record<string, [string, string]>} */
const ABOUT = {
  audio: [
    "The sound",
    "The spectrogram is what the network hears: low pitches at the bottom, and louder in colour.",
  ],
  strokes: [
    "The pen's way",
    "The network follows the pen in steps of equal length. Point at a step to find it in the writing.",
  ],
  sensors: ["The series", "Each column of the file, as the network gets it."],
  series: [
    "The forecast",
    "The network reads the window in patches, and gives all the rows to come at once. Trust it where it stays nearer the truth than the dotted baseline does.",
  ],
  music: [
    "The music",
    "The grey notes were given, and the network played on. Below them is how likely it thought each key, one step ahead.",
  ],
};

/** @param {import("netloupe/main").Context} context */
export async function render(context) {
  const { ask, can, subject, input } = context;
  const first = await ask("signal");
  const pitch = clamp(Math.floor(800 / first.frames), first.alignment ? 10 / first.stride : 2, 40);
  const body = live(async () => {
    const own = column() ? { column: column() } : {};
    if (!can("signal", own)) return [note(`This column ${NEEDS_PYTHON}`)];
    const found = column() ? await ask("signal", own) : first;
    const rows = [tickRow(found, pitch), ...pictureRows(found, pitch)];
    if (found.maps) {
      rows.push(stepRow(found, "Feature maps", found.maps, fittedScale(found.maps.data)));
    }
    const layer = await chooser?.refresh();
    const wanted = { layer: layer?.name ?? "", pass: chooser?.pass() ?? 0, gate: gate(), ...own };
    if (layer && can("gate", wanted)) {
      const { values } = await ask("gate", wanted);
      const scale = scaleFor(
        layer.gates.find(({ name }) => name === gate())?.range ?? "open",
        values.data,
      );
      rows.push(stepRow(found, `${layer.cell}: ${gate()}`, values, scale));
    }
    const axis = timeline(found.frames, pitch, rows);
    axis.node.classList.add("medium", "signal");
    return [companion(found, input, axis, pitch), axis.node];
  });
  const controls = panel(body.refresh);
  const column = controls.menu("column", "Column", {
    values: range(first.columns?.length ?? 1),
    name: (index) => first.columns?.[index] ?? "",
  });
  const chooser = subject.recurrent.length ? await layerChooser(context, controls) : null;
  const gate = controls.menu("gate", "Gate", {
    values: () => chooser?.layer().gates.map(({ name }) => name) ?? [""],
    initial: () => chooser?.layer().output ?? "",
  });
  await body.refresh();
  const [title, lead] = ABOUT[subject.kind ?? ""];
  const aligned = first.alignment
    ? " CTC gives a character or a blank at each step, and the text is what is left once repeats are merged and blanks dropped."
    : "";
  return [card(title, lead + aligned, controls.node, body.node)];
}

/** What goes with the axis: a player, or the writing. @param {any} found @param {any} input @param {ReturnType<typeof timeline>} axis @param {number} pitch */
function companion(found, input, axis, pitch) {
  if (found.notes) return box("row", playButton(found.notes, found.seconds, axis.mark));
  if (input.sound) {
    const player = element("audio", { src: input.sound, controls: true });
    const follow = () => {
      axis.mark(Math.min(found.frames - 1, Math.floor(player.currentTime / found.seconds)));
      if (!player.paused) requestAnimationFrame(follow);
    };
    player.addEventListener("play", follow);
    return player;
  }
  if (!found.way) return null;
  const point = (/** @type {number} */ step) =>
    item(found.way, clamp(step, 0, found.frames - 1)).data;
  const pen = svg("circle", { r: 0.16, cx: point(0)[0], cy: point(0)[1] });
  axis.node.addEventListener("pointermove", ({ x }) => {
    const [cx, cy] = point(Math.floor((x - axis.lanes[0].getBoundingClientRect().left) / pitch));
    pen.setAttribute("cx", `${cx}`);
    pen.setAttribute("cy", `${cy}`);
  });
  return box("large", inkPicture(input.strokes, pen));
}

/** Words at some frames, each free to run over its neighbours. @param {string} label @param {(frame: number) => string} text @returns {Row} */
const wordRow = (label, text) => ({
  label,
  height: 24,
  draw: (start, stop) =>
    box(
      "tokens spilling",
      span(start, stop - 1).map((frame) => element("span", {}, text(frame))),
    ),
});

/** @param {any} found @param {number} pitch */
function tickRow({ ticks, spectrogram, seconds, frames }, pitch) {
  const room = ticks ? 8 * ticks[0].length + 20 : 50;
  const apart = [1, 2, 5, 10, 20, 50, 100].find((steps) => steps * pitch >= room) ?? 200;
  const name = (/** @type {number} */ frame) =>
    ticks ? ticks[frame] : spectrogram ? fixed(frame * seconds) : `${frame}`;
  const row = wordRow(ticks ? "Date" : spectrogram ? "Seconds" : "Step", (frame) =>
    frame % apart || (frame && (frames - frame) * pitch < room - 20) ? "" : name(frame),
  );
  return { ...row, describe: name };
}

/** @param {any} found @param {number} pitch @returns {Row[]} */
function pictureRows(found, pitch) {
  const each = { ...found, stride: 1 };
  if (found.measured) {
    const from = found.frames - found.prediction.length;
    const traces = [
      { name: "measured", values: found.measured },
      { name: "repeated", values: found.seasonal, from, colour: HUES[8], dashed: true },
      { name: "forecast", values: found.prediction, from, colour: HUES[1] },
    ];
    const band = ["lower", "upper"].map((name) => ({ name, values: found[name], from }));
    return [traceRow("Forecast", traces, pitch, 260, band)];
  }
  if (found.notes) {
    const keys = found.expected.shape[0];
    const names = range(keys).map((key) => noteName(found.lowest + key));
    return [
      rollRow(found.notes, found.given, found.lowest, keys, pitch),
      stepRow(each, "Expected", found.expected, gateScale(), {
        names,
        upward: true,
        height: 4 * keys,
      }),
    ];
  }
  /** @type {Row[]} */
  const rows = range(found.lines?.shape[0] ?? 0).map((i) =>
    traceRow(
      found.names[i],
      [{ name: found.names[i], values: item(found.lines, i).data }],
      pitch,
      52,
    ),
  );
  if (found.spectrogram) {
    const [low] = extremes(found.spectrogram.data);
    const scale = { ...fittedScale([1]), low: Math.min(low, -1), high: 0 };
    const names = range(found.spectrogram.shape[0]).map((band) => `band ${band}`);
    rows.push(
      stepRow(each, "Log power", found.spectrogram, scale, { names, upward: true, height: 160 }),
    );
  }
  if (found.alignment) {
    const { best, shares } = found.alignment;
    const visible = (/** @type {string} */ name) => (name === " " ? "␣" : name);
    const names = found.alignment.names.map(
      (/** @type {string} */ name) => visible(name) || "blank",
    );
    rows.push(
      wordRow("Likeliest", (frame) =>
        frame % found.stride ? "" : visible(best[frame / found.stride]) || "·",
      ),
      stepRow(found, "Each character", shares, gateScale(), { names }),
    );
  }
  return rows;
}

/**
 * A map with a column for each step of the network, spread over that step's frames.
 * @param {{frames: number, stride: number, offset?: number}} found @param {string} label
 * @param {Tensor} values @param {Scale} scale
 * @param {{names?: string[], upward?: boolean, height?: number}} options
 * @returns {Row}
 */
function stepRow({ stride, offset = 0 }, label, values, scale, { names, upward, height } = {}) {
  const [units, steps] = values.shape;
  const frames = steps * stride + offset;
  const stepOf = (/** @type {number} */ frame) => Math.floor((frame - offset) / stride);
  const data = Float32Array.from(
    { length: units * frames },
    (_, i) => values.data[Math.floor(i / frames) * steps + stepOf(i % frames)],
  );
  const order = upward ? range(units).reverse() : range(units);
  const heat = heatRow({ shape: [units, frames], data }, order, scale, height);
  return {
    ...heat,
    height: Math.min(heat.height, height ?? 128),
    label,
    about: [label, legend(scale, "")],
    describe: (frame, line) =>
      frame < frames
        ? `${names?.[order[line]] ?? `unit ${order[line]}`}: ${number(data[order[line] * frames + frame])}`
        : "",
    draw(start, stop) {
      const drawn = clamp(frames, start, stop) - start;
      const canvas = drawn > 0 && heat.draw(start, start + drawn);
      const width = `${(100 * drawn) / (stop - start)}%`;
      if (canvas) Object.assign(canvas.style, { width, height: "100%" });
      return box("", canvas);
    },
  };
}
