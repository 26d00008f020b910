/** A signal, its answer, its feature maps and a gate, all along one axis of time. */

import { fittedScale, gateScale, legend } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, element, note, svg } from "netloupe/dom";
import { forecastCard } from "netloupe/forecast";
import { inkPicture } from "netloupe/ink";
import { clamp, extremes, fixed, item, number, range, span } from "netloupe/numbers";
import { noteName, rollRow, synthesiser } from "netloupe/piano";
import { layerChooser } from "netloupe/recurrent";
import { NEEDS_PYTHON } from "netloupe/request";
import { recording } from "netloupe/sound";
import { heatRow, tickRow, timeline } from "netloupe/timeline";
import { traceRow } from "netloupe/traces";
import { inline } from "netloupe/widgets";

/** The first of these that a plot has gives its title and lead. @type {Record<string, [string, string]>} */
const ABOUT = {
  spectrogram: [
    "The sound",
    "The spectrogram is what the network hears: low pitches at the bottom, and louder in colour. Click it to listen from there.",
  ],
  path: [
    "The pen's way",
    "The network follows the pen in steps of equal length. Point at a step to find it in the writing.",
  ],
  measured: [
    "Inside the forecast",
    "The network reads the window in patches of rows, one patch at each step, and then gives all the rows to come at once.",
  ],
  notes: [
    "The music",
    "Any grey notes were given, and the network played on. Below them is how likely it thought each key, one step ahead. Another seed gives another piece. Click the roll to play from there.",
  ],
  lines: ["The series", "Each column of the file, as the network gets it."],
};

const ALIGNED =
  " CTC gives a character or a blank at each step. The transcript is what is left once repeats are " +
  "merged and blanks dropped. It is chosen as a whole, so a step's likeliest character may differ.";

/** @param {Context} context */
export async function render(context) {
  const { ask, session, input } = context;
  const plot = await ask("signal");
  const frames = plot.frames - (plot.prediction?.length ?? 0);
  const pitch = clamp(Math.floor(800 / frames), plot.alignment ? 10 / plot.stride : 2, 40);
  /** @type {ReturnType<typeof timeline> | undefined} */
  let axis;
  // The player outlives each drawing of the axis, so that choosing a gate does not rewind it.
  const playback = plot.notes
    ? synthesiser(plot.notes, frames, plot.seconds, showPlace)
    : input.sound && recording(input.sound, plot.seconds, showPlace);
  function showPlace() {
    const frame = playback?.frame() ?? null;
    if (frame !== null) axis?.mark(Math.min(frames - 1, frame));
  }
  const writing = plot.path && penOnWriting(plot, input.strokes);

  const controls = livePanel(async () => {
    const rows = [timeRow(plot, frames, pitch), ...pictureRows(plot, frames, pitch)];
    if (plot.maps) {
      rows.push(stepRow(plot, "Feature maps", plot.maps, fittedScale(plot.maps.data)));
    }
    const layer = await chooser?.refresh();
    const held = await chooser?.gateValues(gate());
    if (held) rows.push(stepRow(plot, held.label, held.values, held.scale));
    const drawn = timeline(frames, pitch, rows, playback?.seek);
    if (!axis) drawn.reveal(0, plot.given);
    axis = drawn;
    drawn.node.classList.add("medium", "signal");
    drawn.node.addEventListener("pointermove", ({ x }) =>
      writing?.show(Math.floor((x - drawn.lanes[0].getBoundingClientRect().left) / pitch)),
    );
    showPlace();
    return [drawn.node, layer && !held && note(`This gate ${NEEDS_PYTHON}`)];
  });
  const chooser = session.recurrent.length ? await layerChooser(context, controls) : null;
  const gate = chooser?.gateMenu() ?? (() => "");
  const [row, body] = await controls.start();
  const [title, lead] = ABOUT[Object.keys(ABOUT).find((key) => key in plot) ?? "lines"];
  const player = playback && box("row", playback.node, plot.notes && midiLink(plot, input));
  const forecast = plot.prediction ? [forecastCard(plot, session.scores.coverage)] : [];
  const about = lead + (plot.alignment ? ALIGNED : "");
  return [...forecast, card(title, about, row, player || writing?.node, body)];
}

/** @param {{midi?: string, no_midi?: string}} plot @param {any} input */
function midiLink({ midi, no_midi }, { answer }) {
  const attributes = { class: "button", href: midi, download: `piece-${answer.seed}.mid` };
  return midi ? element("a", attributes, "Download MIDI") : note(`No MIDI file: ${no_midi}`);
}

/** The writing, with a dot that `show` moves to a step. @param {any} plot @param {number[][][]} strokes */
function penOnWriting({ path, frames }, strokes) {
  const pen = svg("circle", { r: 0.16 });
  /** @param {number} step */
  function show(step) {
    const [cx, cy] = item(path, clamp(step, 0, frames - 1)).data;
    pen.setAttribute("cx", `${cx}`);
    pen.setAttribute("cy", `${cy}`);
  }
  show(0);
  return { node: box("large", inkPicture(strokes, pen)), show };
}

/** Words at some frames, each free to run over its neighbours. @param {string} label @param {(frame: number) => string} text @returns {Row} */
function wordRow(label, text) {
  const cell = (/** @type {number} */ frame) => inline(text(frame));
  return {
    label,
    height: 24,
    draw: (start, stop) => box("tokens spilling", span(start, stop - 1).map(cell)),
  };
}

/** @param {any} plot @param {number} frames @param {number} pitch */
function timeRow({ ticks, is_dated, seconds, path }, frames, pitch) {
  const label = is_dated ? "Date" : seconds ? "Seconds" : path ? "Step" : "Row";
  const name = (/** @type {number} */ frame) =>
    ticks?.[frame] ?? (seconds ? `${fixed(frame * seconds)} s` : `${frame}`);
  return tickRow(label, name, frames, pitch);
}

/** @param {any} plot @param {number} frames @param {number} pitch @returns {Row[]} */
function pictureRows(plot, frames, pitch) {
  const each = { ...plot, stride: 1 };
  if (plot.measured) return [traceRow(plot.column, plot.measured.slice(0, frames), pitch, 80)];
  if (plot.notes) {
    const keys = plot.expected.shape[0];
    const names = range(keys).map((key) => noteName(plot.lowest + key));
    const roll = rollRow(plot.notes, plot.given, plot.lowest, keys, pitch);
    const options = { names, upward: true, height: 4 * keys };
    return [roll, stepRow(each, "Expected", plot.expected, gateScale(), options)];
  }
  /** @type {Row[]} */
  const rows = range(plot.lines?.shape[0] ?? 0).map((i) =>
    traceRow(plot.names[i], item(plot.lines, i).data, pitch, 52),
  );
  if (plot.spectrogram) {
    const [low] = extremes(plot.spectrogram.data);
    const scale = { ...fittedScale([1]), low: Math.min(low, -1), high: 0 };
    const names = range(plot.spectrogram.shape[0]).map((band) => `band ${band}`);
    rows.push(
      stepRow(each, "Log power", plot.spectrogram, scale, { names, upward: true, height: 160 }),
    );
  }
  if (plot.alignment) {
    const { path, best, probs } = plot.alignment;
    const visible = (/** @type {string} */ name) => (name === " " ? "␣" : name);
    const names = plot.alignment.names.map(
      (/** @type {string} */ name) => visible(name) || "blank",
    );
    const symbolRow = (/** @type {string} */ label, /** @type {string[]} */ symbols) =>
      wordRow(label, (frame) =>
        frame % plot.stride ? "" : visible(symbols[frame / plot.stride]) || "·",
      );
    rows.push(symbolRow("The transcript", path));
    if (`${best}` !== `${path}`) rows.push(symbolRow("Likeliest alone", best));
    rows.push(stepRow(plot, "Each character", probs, gateScale(), { names }));
  }
  return rows;
}

/**
 * A map with a column for each step of the network, spread over that step's frames.
 * @param {{frames: number, stride: number, offset?: number}} plot @param {string} label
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
