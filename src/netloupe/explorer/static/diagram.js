/**
 * Any cell as a textbook draws it: carried states run along the top, the joined inputs along the
 * bottom, and the learned layers stand on those, with the elementwise operations in between.
 */

import { cssColour, inkOn } from "netloupe/colour";
import { box, fill, rect, svg } from "netloupe/dom";
import { fixed, number, range } from "netloupe/numbers";
import { scaleFor } from "netloupe/recurrent";
import { DOWN, LEFT, RIGHT, route, UP } from "netloupe/routing";

/** @typedef {import("netloupe/recurrent").Definition} Definition */
/** @typedef {import("netloupe/routing").Point} Point */
/** @typedef {import("netloupe/routing").Wire & {style?: string, arrow?: number[]}} Wire */

/** @type {Record<string, string>} */
const SYMBOLS = {
  sigmoid: "σ",
  linear: "W",
  add: "+",
  sub: "−",
  mul: "×",
  div: "÷",
  neg: "−",
  complement: "1−",
  maximum: "max",
  minimum: "min",
  layer_norm: "norm",
};
const [ACROSS, DOWNWARD] = [30, 24]; // pixels between grid points
const [COLUMN, LEVEL, TALLEST] = [4, 3, 3]; // grid points in each; levels of operations
const [HANGING, RAIL] = [98, 99]; // the level just under the carried states, and theirs

/** Each part's column and level, where layers are at level 0. @param {Definition} definition */
function arrange({ parts }) {
  const isRaw = (/** @type {number} */ i) => !parts[i].inputs.length;
  const stands = (/** @type {number} */ i) =>
    parts[i].kind === "layer" && parts[i].inputs.some(isRaw);
  const readersOf = (/** @type {number} */ i) =>
    range(parts.length).filter((j) => parts[j].inputs.includes(i));
  /** @type {{column: number, level: number}[]} */
  const spots = [];
  let columns = 0;
  /** @param {number} i @param {number} column @param {number} level */
  const isTaken = (i, column, level) =>
    spots.some(
      (spot, j) =>
        j !== i &&
        spot.column === column &&
        spot.level === level &&
        parts[j].carries === parts[i].carries,
    );
  parts.forEach((part, i) => {
    if (isRaw(i)) return;
    const sources = part.inputs.filter((j) => !isRaw(j)).map((j) => spots[j]);
    const standing = sources.filter(({ level }) => level < HANGING);
    let column = Math.max(...sources.map((spot) => spot.column));
    let level = Math.max(1, ...standing.map((spot) => spot.level + Number(spot.column === column)));
    if (stands(i)) [column, level] = [-Infinity, 0];
    else if (part.carries) level = RAIL;
    else if (readersOf(i).some(stands)) [column, level] = [column - 0.5, 1];
    else if (!standing.length && sources.length) [column, level] = [-Infinity, HANGING];
    else if (level > TALLEST) [column, level] = [-Infinity, TALLEST];
    spots[i] = {
      column: column === -Infinity || isTaken(i, column, level) ? columns++ : column,
      level,
    };
  });
  // Where a gate goes two ways, as a GRU's update does, its complement moves up beside its reader.
  parts.forEach(({ operation, inputs }, i) => {
    const reader = spots[readersOf(i)[0]];
    if (operation !== "complement" || !reader || readersOf(inputs[0]).length < 2) return;
    const [column, level] =
      reader.level === RAIL ? [spots[i].column, HANGING] : [reader.column - 0.5, reader.level];
    if (!parts[i].carries && !isTaken(i, column, level)) spots[i] = { column, level };
  });
  const levels = spots.map(({ level }) => level);
  const top =
    Math.max(1, ...levels.filter((level) => level < HANGING)) + Number(levels.includes(HANGING));
  const used = [...new Set(spots.flatMap(({ column }) => column))].sort((a, b) => a - b);
  return {
    columns: used.length,
    top,
    spots: spots.map(({ column, level }) => ({
      column: used.indexOf(column),
      level: Math.min(level, top),
    })),
  };
}

/** Grid points for the parts and the ends, and the wires between them. @param {Definition} definition */
function layOut(definition) {
  const { parts, states } = definition;
  const { columns, top, spots } = arrange(definition);
  const rails = states.filter((state) => parts.some((part) => part.carries === state));
  const rowOf = (/** @type {number} */ level) => 2 + LEVEL * (rails.length + top - level);
  const railOf = (/** @type {string} */ state) => 2 + LEVEL * rails.indexOf(state);
  const [bus, width] = [rowOf(0) + 2, COLUMN * columns + 9];
  const loose = parts.filter((part) => part.kind === "state" && !part.carries);
  const height = bus + Math.max(4, 2 * loose.length + 2);
  /** @type {Point[]} */
  const points = parts.map((part, i) => {
    if (part.kind === "input") return [3, height - 1];
    if (part.kind === "state")
      return [0, part.carries ? railOf(part.carries) : bus + 2 * loose.indexOf(part)];
    if (part.kind === "constant") return [0, 0];
    return [
      7 + COLUMN * spots[i].column,
      part.carries ? railOf(part.carries) : rowOf(spots[i].level),
    ];
  });
  /** @type {Wire[]} */
  const wires = [];
  /** @type {Map<string, {signal: number, point: Point}>} where a layer's inputs are joined */
  const joins = new Map();
  /** Under the bus and the first computed input, if that is free. @param {number[]} inputs @param {number} x */
  function below(inputs, x) {
    const point = [points[inputs.find((j) => parts[j].inputs.length) ?? -1]?.[0] ?? x, bus + 1];
    return [...joins.values()].some((join) => `${join.point}` === `${point}`) ? [x, bus] : point;
  }
  /** @param {number} i @param {Point} to @param {Partial<Wire>} more */
  function connect(i, to, more) {
    const { kind, carries } = parts[i];
    const leaves = {
      layer: [UP],
      input: [UP],
      state: [RIGHT],
      operation: carries ? [RIGHT] : [RIGHT, UP, DOWN],
      constant: [],
    }[kind];
    if (kind !== "constant") wires.push({ signal: i, from: points[i], to, leaves, ...more });
  }
  parts.forEach((part, i) => {
    const [to, arrow] = [points[i], halfSize(part)];
    for (const j of part.peepholes)
      connect(j, to, { arrow, style: "peephole", enters: [LEFT, RIGHT] });
    const stands = part.kind === "layer" && spots[i].level === 0;
    if (!stands || part.inputs.length < 2) {
      for (const j of part.inputs) {
        connect(j, to, {
          arrow,
          enters: stands ? [UP] : undefined,
          style: part.carries && parts[j].carries === part.carries ? "rail" : "",
        });
      }
      return;
    }
    const key = `${part.inputs}`;
    if (!joins.has(key)) {
      const isFirst = !joins.size && part.inputs.every((j) => !parts[j].inputs.length);
      const point = /** @type {Point} */ (isFirst ? [3, bus] : below(part.inputs, to[0]));
      joins.set(key, { signal: parts.length + joins.size, point });
      for (const j of part.inputs) connect(j, point, {});
    }
    const { signal, point } = /** @type {{signal: number, point: Point}} */ (joins.get(key));
    wires.push({ signal, from: point, to, enters: [UP], arrow, style: "bus" });
  });
  /** @type {{name: string, point: Point}[]} */
  const ends = [];
  for (const name of new Set([...states, definition.output])) {
    const i = parts.findLastIndex((part) => part.name === name);
    if (i < 0) continue;
    let row = parts[i].kind === "layer" ? points[i][1] - LEVEL : points[i][1];
    while (ends.some(({ point }) => point[1] === row)) row++;
    ends.push({ name: states.includes(name) ? `${name}′` : name, point: [width - 1, row] });
    connect(i, [width - 1, row], {
      arrow: [0, 0],
      enters: [RIGHT],
      style: parts[i].carries ? "rail" : "",
    });
  }
  /** Rails and buses get straight ways, longest first. @param {Wire} wire */
  const turn = ({ from, to, style }) => {
    const length = Math.abs(from[0] - to[0]) + Math.abs(from[1] - to[1]);
    return style === "rail" || style === "bus"
      ? -length
      : length + (style === "peephole" ? 999 : 0);
  };
  wires.sort((a, b) => turn(a) - turn(b));
  const labels = points.flatMap(([x, y], i) =>
    (parts[i].name ? [-1, 1] : [1]).map((side) => /** @type {Point} */ ([x + side, y - 1])),
  );
  const junctions = [...joins.values()].map(({ point }) => point);
  const obstacles = [...points, ...junctions, ...ends.map(({ point }) => point)];
  return {
    points,
    ends,
    junctions,
    wires,
    paths: route(wires, obstacles, labels, width, height),
    width,
    height,
  };
}

/** @param {import("netloupe/recurrent").Part} part */
const symbolOf = ({ operation }) => SYMBOLS[operation] ?? operation;

/** @param {import("netloupe/recurrent").Part} part */
function halfSize(part) {
  const letters = symbolOf(part).length;
  return part.kind === "layer"
    ? [Math.max(23, 3.8 * letters), 14]
    : [letters > 2 ? 6 + 4 * letters : 13, 13];
}

/** @param {number[]} point */
const pixel = ([x, y]) => [x * ACROSS, y * DOWNWARD];

/** With rounded corners, and ending at the edge of its target. @param {Wire} wire @param {Point[]} path */
function drawWire({ arrow, style, from }, path) {
  const points = path.map(pixel);
  /** @param {number[]} a @param {number[]} b @param {number[]} by */
  const toward = (a, b, by) => a.map((at, axis) => at + Math.sign(b[axis] - at) * by[axis]);
  if (points.length < 2) return [];
  const [last, before] = [points[points.length - 1], points[points.length - 2]];
  const end = toward(last, before, arrow ?? [0, 0]);
  const corners = points.slice(1, -1).map((point, i) => {
    const [a, b] = [points[i], points[i + 2]];
    return a[0] === b[0] || a[1] === b[1]
      ? ""
      : `L${toward(point, a, [8, 8])}Q${point} ${toward(point, b, [8, 8])}`;
  });
  const [back, turn] = [toward(end, before, [8, 8]), before[0] === last[0] ? [4, 0] : [0, 4]];
  const head = [end, ...[1, -1].map((side) => back.map((at, axis) => at + side * turn[axis]))];
  const stop = arrow ? toward(end, before, [6, 6]) : end;
  return [
    svg("path", { class: `lead ${style ?? ""}`, d: `M${points[0]}${corners.join("")}L${stop}` }),
    arrow && svg("polygon", { class: `tip ${style ?? ""}`, points: head.join(" ") }),
    `${path[0]}` !== `${from}` &&
      svg("circle", { class: "tip", cx: points[0][0], cy: points[0][1], r: 3 }),
  ];
}

/** @param {Definition} definition */
export function diagram(definition) {
  const { parts } = definition;
  const { points, ends, junctions, wires, paths, width, height } = layOut(definition);
  /** @param {string} classes @param {number} x @param {number} y @param {string} [text] */
  const label = (classes, x, y, text) => svg("text", { class: classes, x, y }, text);
  const drawn = parts.map((part, i) => {
    const [[x, y], [w, h]] = [pixel(points[i]), halfSize(part)];
    if (part.kind === "constant") return null;
    if (!part.inputs.length) {
      const isInput = part.kind === "input";
      const value = isInput ? label("value", x + 14, y + 17) : label("value", x - 14, y + 22);
      const name = isInput ? label("end", x, y + 17, "x") : label("end", x - 12, y + 5, part.name);
      return { value, group: svg("g", {}, name, value) };
    }
    const constants = part.inputs
      .filter((j) => parts[j].kind === "constant")
      .map((j) => parts[j].name);
    const isEnd = ends.some(({ name }) => name.replace("′", "") === part.name);
    const rx = part.kind === "layer" ? 3 : h;
    const shape = rect(x - w, y - h, 2 * w, 2 * h, { class: part.kind, rx });
    const symbol = label("symbol", x, y + 5, symbolOf(part));
    const value = label("value", x + 8, y - h - 5);
    const caption = [isEnd ? "" : part.name, ...constants].join(" ").trim();
    const name = label("name", x - 8, y - h - 5, caption);
    const group = svg("g", { "data-name": part.name }, shape, symbol, name, value);
    return { shape, symbol, value, group };
  });
  const [right, bottom] = pixel([width - 1, height - 1]);
  const [frameWidth, frameHeight] = [right - 2.4 * ACROSS, bottom - 0.6 * DOWNWARD - 4];
  const frame = rect(1.4 * ACROSS, 4, frameWidth, frameHeight, { class: "frame", rx: 18 });
  const picture = svg(
    "svg",
    {
      class: "diagram",
      viewBox: `-28 0 ${right + 44 + 9 * Math.max(2, ...ends.map(({ name }) => name.length))} ${bottom + 26}`,
      role: "img",
      style: `max-width: ${1.15 * right + 70}px; min-width: ${0.62 * right}px`,
    },
    frame,
    wires.flatMap((wire, i) => drawWire(wire, paths[i])),
    junctions.map(pixel).map(([cx, cy]) => svg("circle", { class: "join", cx, cy, r: 5 })),
    drawn.map((part) => part?.group),
    ends.map(({ name, point }) =>
      label("end last", pixel(point)[0] + 6, pixel(point)[1] + 5, name),
    ),
  );
  picture.ariaLabel = `Diagram of ${definition.cell}`;
  return {
    node: box("scroll", picture),
    /** Writes each part's values beside it, and colours it by the first. @param {number[][]} values @param {number} reach of the unbounded ones */
    show(values, reach) {
      drawn.forEach((part, i) => {
        if (!part) return;
        const texts = values[i].map((x) => (Math.abs(x) < 100 ? fixed(x) : number(x, 2)));
        fill(part.value, texts.join(", "));
        const scale = scaleFor(parts[i].range, [-reach, reach]);
        part.shape?.setAttribute("fill", cssColour(scale, values[i][0]));
        part.symbol?.setAttribute("fill", inkOn(scale, values[i][0]));
      });
    },
  };
}

export const DIAGRAM_KEY =
  "A box is a learned layer, and a disc works unit by unit. A ring joins vectors, a dot copies " +
  "one, and a dashed wire is a peephole. A prime marks a state's new value.";
