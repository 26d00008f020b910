/** Wires on a grid, with few bends and crossings. Wires of one signal may share their way. */

/** @typedef {[number, number]} Point */

/**
 * @typedef {object} Wire
 * @property {number} signal
 * @property {Point} from
 * @property {Point} to
 * @property {number[]} [leaves] the headings in which it may start
 * @property {number[]} [enters] the headings in which it may end
 */

export const [RIGHT, DOWN, LEFT, UP] = [0, 1, 2, 3];
const MOVES = [
  [1, 0],
  [0, 1],
  [-1, 0],
  [0, -1],
];
const [BEND, CROSSING, CROWDING, OVERLAP] = [2, 5, 1, 60];

/**
 * Each wire's points, from its source or from where it branches off its signal.
 * @param {Wire[]} wires in the order in which they get to choose
 * @param {Point[]} obstacles @param {Point[]} labels which wires avoid if they can
 * @param {number} width @param {number} height
 */
export function route(wires, obstacles, labels, width, height) {
  const at = (/** @type {number[]} */ [x, y]) => y * width + x;
  const pointAt = (/** @type {number} */ place) =>
    /** @type {Point} */ ([place % width, Math.floor(place / width)]);
  const [blocked, written] = [obstacles, labels].map((points) => new Set(points.map(at)));
  const crowded = new Set(
    obstacles.flatMap(([x, y]) => MOVES.map(([dx, dy]) => at([x + dx, y + dy]))),
  );
  /** @type {Map<number, Set<number>>} the signals at each place */
  const signals = new Map();
  /** @type {Set<number>} between neighbouring places */
  const links = new Set();
  const linkOf = (/** @type {number} */ a, /** @type {number} */ b) =>
    2 * Math.min(a, b) + Number(Math.abs(a - b) > 1);

  /** Dijkstra's search over places and headings, with a bucket for each whole cost. @param {Wire} wire */
  function search({ signal, from, to, leaves = [RIGHT, DOWN, LEFT, UP], enters }) {
    const isForeign = (/** @type {number} */ place) =>
      [...(signals.get(place) ?? [])].some((other) => other !== signal);
    const laid = [...signals]
      .filter(([place, signals]) => signals.has(signal) && !isForeign(place))
      .map(([place]) => place);
    /** @typedef {{place: number, heading: number, before: Visit | null}} Visit */
    /** @type {Visit[][]} */
    const buckets = [];
    const offer = (/** @type {number} */ cost, /** @type {Visit} */ visit) => {
      buckets[cost] ??= [];
      buckets[cost].push(visit);
    };
    for (const place of laid) offer(0, { place, heading: -1, before: null });
    offer(laid.length ? OVERLAP : 0, { place: at(from), heading: -1, before: null });
    const done = new Set();
    for (let cost = 0; cost < buckets.length; cost++) {
      for (const visit of buckets[cost] ?? []) {
        const { place, heading } = visit;
        if (place === at(to)) return visit;
        if (done.has(5 * place + heading)) continue;
        done.add(5 * place + heading);
        const [x, y] = pointAt(place);
        MOVES.forEach(([dx, dy], way) => {
          const next = at([x + dx, y + dy]);
          if (x + dx < 0 || x + dx >= width || y + dy < 0 || y + dy >= height) return;
          if (blocked.has(next) && next !== at(to)) return;
          const bends = heading >= 0 && heading !== way;
          const isWrong =
            links.has(linkOf(place, next)) ||
            (bends && isForeign(place)) ||
            (place === at(from) && !leaves.includes(way)) ||
            (next === at(to) && enters?.includes(way) === false);
          const extra =
            (bends ? BEND : 0) +
            (isForeign(next) ? CROSSING : 0) +
            (crowded.has(next) ? CROWDING : 0) +
            (written.has(next) ? 2 * CROSSING : 0);
          offer(cost + 1 + extra + (isWrong ? OVERLAP : 0), {
            place: next,
            heading: way,
            before: visit,
          });
        });
      }
    }
    return null;
  }

  return wires.map((wire) => {
    const places = [];
    for (let visit = search(wire); visit; visit = visit.before) places.unshift(visit.place);
    for (const [i, place] of places.entries()) {
      if (i) links.add(linkOf(places[i - 1], place));
      if (!blocked.has(place))
        signals.set(place, (signals.get(place) ?? new Set()).add(wire.signal));
    }
    return places.map(pointAt);
  });
}
