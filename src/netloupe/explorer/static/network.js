/** A convolutional network as a map to pick a layer from, and its input with a unit's field on it. */

import { fittedScale } from "netloupe/colour";
import { box, element, fill, note, rect, svg, tip, whenSized } from "netloupe/dom";
import { grid } from "netloupe/grid";
import { nearest, shape } from "netloupe/numbers";
import { NEEDS_PYTHON } from "netloupe/request";
import { get } from "netloupe/state";
import { inline } from "netloupe/widgets";

/**
 * @typedef {object} Field
 * @property {number[]} size
 * @property {number[]} stride
 * @property {number[]} padding
 * @property {string | null} global_through
 * @property {number[][][]} spans for each axis and position, the start and stop in the input
 */

/**
 * @typedef {object} Layer
 * @property {string} name
 * @property {string} type
 * @property {string} role
 * @property {boolean} convolution
 * @property {boolean} maps
 * @property {number[]} shape
 * @property {string[]} sources
 * @property {Field | null} field
 * @property {string} unknown the operation that hides its field
 */

/** @typedef {{layers: Layer[], size: number[], differentiable: boolean, signal: Tensor | null}} Network */

/** A model that is one layer has no name for it. @param {string} name */
export const layerName = (name) => name || "the model";

/** @param {Layer} layer */
export function describeField({ field, unknown }) {
  if (!field)
    return `Its receptive field is unknown: positions cannot be followed through ${unknown}.`;
  const beyond =
    field.global_through && `, and a little of all the rest through ${field.global_through}`;
  return `Each unit sees ${shape(field.size)} of the input${beyond || ""}.`;
}

/**
 * Adds a depth slider and a menu to `controls`, and draws the network above them.
 * @param {ReturnType<typeof import("netloupe/controls").panel>} controls
 * @param {Layer[]} layers
 * @param {(layer: Layer) => unknown} suits
 * @param {(layer: Layer) => boolean} isHeld whether a saved page holds it
 * @param {number} depth from 0 to 1, at which it opens
 */
export function layerPicker(controls, layers, suits, isHeld, depth = 0) {
  const suitable = layers.filter(suits);
  const offered = suitable.filter(isHeld);
  if (!offered.length) throw new Error(`This view of this input ${NEEDS_PYTHON}`);
  const places = new Map(layers.map((layer, i) => [layer.name, i]));
  const placeOf = (/** @type {string | null} */ name) =>
    name === null ? -1 : (places.get(name) ?? -1);
  const initial = () => {
    const before = offered.filter(({ name }) => placeOf(name) <= placeOf(get("layer")));
    const rest = offered.slice(Math.floor(depth * offered.length));
    return (before.at(-1) ?? rest.find((layer) => layer.convolution) ?? rest[0]).name;
  };
  const options = { values: offered.map(({ name }) => name), initial, name: layerName };
  const name = controls.menu("layer", "Layer", options);
  controls.slider("layer", "Depth", {
    ...options,
    name: (value) => `${options.values.indexOf(value) + 1} of ${offered.length}`,
  });
  const map = networkMap(layers, offered, places, name.choose);
  const left = suitable.length - offered.length;
  const missing = left > 0 && note(`Showing the other ${left} layers ${NEEDS_PYTHON}`);
  return {
    node: box("stack", map.node, missing),
    choose: name.choose,
    /** The chosen layer, which this also marks on the map. */
    current() {
      map.mark(placeOf(name()));
      return layers[placeOf(name())];
    },
  };
}

/**
 * A bar for each layer, as tall as its maps are large, and an arc for each shortcut.
 * @param {Layer[]} layers @param {Layer[]} offered @param {Map<string, number>} places
 * @param {(name: string) => void} choose
 */
function networkMap(layers, offered, places, choose) {
  const [middle, height] = [52, 104];
  const drawing = svg("svg", { class: "network", height, role: "img" });
  drawing.ariaLabel = "Map of the network";
  const cursor = svg("rect", { class: "cursor", y: 18, height: 68, rx: 3 });
  const side = (/** @type {Layer} */ layer) => (layer.maps ? Math.max(...layer.shape.slice(1)) : 1);
  const largest = Math.log(2 + Math.max(...layers.map(side)));
  const half = (/** @type {Layer} */ layer) => 2 + (28 * Math.log(1 + side(layer))) / largest;
  let [pitch, marked] = [0, 0];

  /** @param {number} place */
  function mark(place) {
    marked = place;
    cursor.setAttribute("x", `${place * pitch}`);
    cursor.setAttribute("width", `${pitch + 2}`);
  }

  /** @param {number} width */
  function draw(width) {
    pitch = Math.min(64, (width - 4) / layers.length);
    const centre = (/** @type {number} */ place) => 1 + (place + 0.5) * pitch;
    const thick = Math.min(26, pitch * 0.72);
    let free = 0;
    const parts = layers.flatMap((layer, i) => {
      const classes = `${layer.role} ${offered.includes(layer) ? "" : "faint"}`;
      const [x, y] = [centre(i) - thick / 2, middle - half(layer)];
      const block = rect(x, y, thick, 2 * half(layer), { class: classes, rx: 1.5 });
      const arcs = layer.sources
        .map((source) => places.get(source) ?? i)
        .filter((from) => from < i - 1)
        .map((from) => {
          const top = middle - half(layers[from]);
          const lift = top - Math.min(26, 10 + (i - from) * pitch * 0.25);
          const d = `M${centre(from)} ${top}C${centre(from)} ${lift} ${centre(i)} ${lift} ${centre(i)} ${y}`;
          return svg("path", { class: "shortcut", d });
        });
      const text = layer.shape.join("×");
      const isNew = (!i || side(layer) !== side(layers[i - 1])) && x >= free;
      if (!isNew || x + 7.1 * text.length > width) return [block, ...arcs];
      free = x + 7.1 * text.length + 8;
      return [block, ...arcs, svg("text", { x, y: height - 4 }, text)];
    });
    const spine = `M${centre(0)} ${middle}H${centre(layers.length - 1)}`;
    fill(drawing, svg("path", { class: "shortcut", d: spine }), parts, cursor);
    mark(marked);
  }

  /** @param {MouseEvent} event */
  function under({ x }) {
    const at = (x - drawing.getBoundingClientRect().left - 1) / pitch - 0.5;
    return nearest(offered, ({ name }) => Math.abs((places.get(name) ?? 0) - at));
  }
  drawing.addEventListener("click", (event) => choose(under(event).name));
  drawing.addEventListener("pointerleave", () => tip(null));
  drawing.addEventListener("pointermove", (event) => {
    const layer = under(event);
    tip(`${layerName(layer.name)}: ${layer.type}, ${shape(layer.shape)}`, event.x, event.y);
  });
  const roles = {
    convolution: "convolution",
    norm: "normalisation",
    pool: "pooling",
    dense: "dense",
    other: "activation or other",
  };
  const keys = Object.entries(roles)
    .filter(([role]) => layers.some((layer) => layer.role === role))
    .map(([role, name]) => inline(element("span", { class: `swatch ${role}` }), name));
  const node = box("", drawing, box("keys", keys));
  whenSized(node, draw);
  return { node, mark };
}

/**
 * The input, on which `show` outlines what a unit sees.
 * @param {{image?: string}} input @param {Network} network
 * @param {(place: import("netloupe/grid").Place | null) => void} [point]
 */
export function inputPicture({ image }, { size, signal }, point) {
  const plane = signal?.shape ?? [1, 1, ...size].slice(-2);
  const values = signal && { data: signal.data, scale: fittedScale(signal.data) };
  const options = { label: "The input", shape: plane, image, spotlight: true, point };
  const shown = grid({ ...options, ...values });
  return {
    node: shown.node,
    /** @param {Layer} layer @param {number[] | null} place */
    show({ field }, place) {
      shown.mark(field && place ? [areaUnder(field, place, plane[0])] : []);
    },
  };
}

/** @param {Field} field @param {number[]} place @param {number} rows of the input */
export function areaUnder({ spans }, [row, column], rows) {
  const [top, bottom] = spans.at(-2)?.[row] ?? [0, rows];
  const [left, right] = spans[spans.length - 1][column];
  return [top, left, bottom, right];
}

/** The units that see a place in the input. @param {Field} field @param {number[]} place */
export function areaOver({ spans }, [row, column]) {
  /** @param {number[][]} axis @param {number} at */
  const reach = (axis, at) => {
    const units = axis.flatMap(([start, stop], unit) => (start <= at && at < stop ? [unit] : []));
    return units.length ? [units[0], units[units.length - 1] + 1] : [0, 0];
  };
  const [top, bottom] = spans.length > 1 ? reach(spans[spans.length - 2], row) : [0, 1];
  const [left, right] = reach(spans[spans.length - 1], column);
  return [top, left, bottom, right];
}
