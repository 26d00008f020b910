/** Rows along one shared axis of steps. Only the stretches near the screen are drawn. */

import { colourOf } from "netloupe/colour";
import { bitmap, box, element, whenSized } from "netloupe/dom";
import { readCells, reading } from "netloupe/grid";
import { clamp, span } from "netloupe/numbers";

/**
 * @typedef {object} Row
 * @property {string} label
 * @property {Child | Child[]} [about] at its left, in place of the label
 * @property {number} height
 * @property {(start: number, stop: number) => Element} draw
 * @property {number} [lines] that it has to point at
 * @property {(step: number, line: number) => string} [describe]
 * @property {(line: number) => void} [choose]
 */

const STRETCH = 256; // pixels that are drawn together

/** Pixels for each step, so that the longest token fits if there is room. @param {string[] | null} tokens @param {number} steps */
export function pitchFor(tokens, steps) {
  if (!tokens) return clamp(Math.floor(880 / steps), 4, 48);
  if (tokens.filter((token) => token.length < 2).length > 0.9 * steps) return 24;
  const longest = tokens.reduce((most, token) => Math.max(most, token.length), 0);
  return clamp(7.5 * longest + 8, 44, clamp(Math.floor(940 / steps), 62, 92));
}

/**
 * The first row stays in sight.
 * @param {number} steps @param {number} pitch @param {Row[]} rows
 * @param {(step: number) => void} [choose] told of a click
 */
export function timeline(steps, pitch, rows, choose) {
  const each = Math.ceil(STRETCH / pitch);
  const [cursor, chosen] = [box("beam"), box("beam chosen")];
  const lanes = rows.map((row) => ({
    row,
    node: element("div", {
      class: "lane",
      style: `width: ${steps * pitch}px; height: ${row.height}px`,
      role: "img",
      "aria-label": row.label,
      tabindex: row.describe && 0,
    }),
    /** @type {Map<number, Element>} */
    drawn: new Map(),
  }));
  const bands = lanes.map(({ row, node }) =>
    box("band", box("about", row.about ?? row.label), node),
  );
  const content = element("div", { style: `--pitch: ${pitch}px` }, bands, chosen, cursor);
  const node = box("timeline", content);

  function draw() {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = node;
    const [first, last] = [scrollLeft - STRETCH / 2, scrollLeft + clientWidth].map((x) =>
      clamp(Math.floor(x / (each * pitch)), 0, Math.ceil(steps / each) - 1),
    );
    const near = bands.map(
      ({ offsetTop, offsetHeight }, i) =>
        !i ||
        (offsetTop < scrollTop + clientHeight + 200 && offsetTop + offsetHeight > scrollTop - 200),
    );
    lanes.forEach(({ row, node, drawn }, i) => {
      const wanted = near[i] && steps ? span(first, last) : [];
      for (const [stretch, piece] of drawn) {
        if (wanted.includes(stretch)) continue;
        piece.remove();
        drawn.delete(stretch);
      }
      for (const stretch of wanted.filter((stretch) => !drawn.has(stretch))) {
        const [start, stop] = [stretch * each, Math.min(steps, (stretch + 1) * each)];
        const piece = row.draw(start, stop);
        piece.setAttribute("style", `left: ${start * pitch}px; width: ${(stop - start) * pitch}px`);
        drawn.set(stretch, node.appendChild(piece));
      }
    });
  }

  /** @param {HTMLElement} beam @param {number | null} step */
  function place(beam, step) {
    beam.hidden = step === null;
    beam.style.setProperty("--step", `${step}`);
  }
  /** @param {number} step */
  function bringIntoView(step) {
    const room = node.clientWidth - lanes[0].node.offsetLeft;
    if (room > 0) node.scrollLeft = clamp(node.scrollLeft, (step + 1) * pitch - room, step * pitch);
  }

  for (const { row, node } of lanes) {
    /** @type {Parameters<typeof readCells>[1]} */
    const cells = {
      shape: [row.lines ?? 1, steps],
      point: (at) => place(cursor, at?.[1] ?? null),
      choose: row.choose ? ([line]) => row.choose?.(line) : choose && (([, step]) => choose(step)),
    };
    readCells(node, cells, row.describe && ((line, t) => row.describe?.(t, line)), bringIntoView);
  }
  let marked = /** @type {number | null} */ (null);
  for (const beam of [cursor, chosen]) place(beam, null);
  node.addEventListener("scroll", draw);
  whenSized(node, () => {
    if (marked !== null) bringIntoView(marked);
    draw();
  });
  return {
    node,
    lanes: lanes.map(({ node }) => node),
    /** @param {number} step */
    mark(step) {
      marked = step;
      place(chosen, step);
      bringIntoView(step);
    },
    /** Once it is laid out, scrolls until a row and a step are in sight. @param {number} row */
    reveal(row, step = 0) {
      const observer = new ResizeObserver(() => {
        if (!node.clientWidth) return;
        observer.disconnect();
        const { offsetTop, offsetHeight } = bands[row];
        node.scrollTop ||= Math.min(offsetTop - 40, offsetTop + offsetHeight - node.clientHeight);
        node.scrollLeft ||= step * pitch - (node.clientWidth - lanes[0].node.offsetLeft) / 2;
      });
      observer.observe(node);
    },
    /** Draws a row afresh. @param {number} row */
    redraw(row) {
      for (const piece of lanes[row].drawn.values()) piece.remove();
      lanes[row].drawn.clear();
      draw();
    },
  };
}

/**
 * @param {string} label @param {(string | null)[]} tokens @param {number} pitch
 * @param {(step: number) => string | false} [style]
 * @returns {Row}
 */
export function tokenRow(label, tokens, pitch, style) {
  const cell = (/** @type {number} */ step) =>
    element("span", { style: style?.(step) }, pitch >= 24 ? tokens[step] : "");
  return {
    label,
    height: 24,
    draw: (start, stop) => box("tokens", span(start, stop - 1).map(cell)),
    describe: (step) => tokens[step] ?? "",
  };
}

/**
 * An axis, whose steps are named where there is room. `style` colours a strip beneath the names.
 * @param {string} label @param {(step: number) => string} name @param {number} steps
 * @param {number} pitch @param {(step: number) => string | false} [style]
 * @returns {Row}
 */
export function tickRow(label, name, steps, pitch, style) {
  const room = 6.6 * name(steps - 1).length + 8;
  const apart = [1, 2, 5, 10, 20, 50, 100, 200].find((n) => n * pitch >= room + 8) ?? 500;
  const isNamed = (/** @type {number} */ step) =>
    step % apart === 0 && (!step || (steps - step) * pitch >= room);
  const cell = (/** @type {number} */ step) =>
    element("span", { style: style?.(step) }, isNamed(step) && element("small", {}, name(step)));
  return {
    label,
    height: style ? 34 : 20,
    draw: (start, stop) => box("ticks", span(start, stop - 1).map(cell)),
    describe: name,
  };
}

/**
 * @param {Tensor} values (units, steps)
 * @param {number[]} order of the units, from the top @param {Scale} scale
 */
export function heatRow({ shape: [units, steps], data, rounded }, order, scale, height = 96) {
  return {
    height: units * clamp(Math.floor(height / units), 1, 22),
    lines: units,
    describe: (/** @type {number} */ step, /** @type {number} */ line) =>
      `unit ${order[line]}: ${reading(data[order[line] * steps + step], rounded)}`,
    /** @param {number} start @param {number} stop */
    draw(start, stop) {
      const width = stop - start;
      return bitmap(width, units, (pixels) => {
        for (const [line, unit] of order.entries()) {
          for (let t = 0; t < width; t++)
            pixels[line * width + t] = colourOf(scale, data[unit * steps + start + t]);
        }
      });
    },
  };
}

/** A number beside a row's own vertical axis. @param {number} y @param {Children} children */
export const tickAt = (y, ...children) =>
  element("span", { class: "tick", style: `top: ${y}px` }, ...children);
