/** A loss over a plane, from above and in relief, with paths of descent across it. */

import { colourOf, cssColour, fittedScale, legend } from "netloupe/colour";
import { box, element, figure, fill, svg, whenSized } from "netloupe/dom";
import { grid } from "netloupe/grid";
import { clamp, extremes, number, range } from "netloupe/numbers";
import { pairs } from "netloupe/windows";

/** @typedef {{plane: number[][], losses: Tensor}} Surface each axis's ends, and rows from the second's high end */
/** @typedef {{colour: string, points: number[][], losses: number[]}} Path */

const MOST_FACETS = 54; // along a side

/**
 * @param {Surface} surface @param {string[]} axes their names
 * @param {((point: number[]) => void) | undefined} choose told of a click on the plan
 */
export function terrain({ plane, losses }, axes, choose) {
  const [side] = losses.shape;
  const scale = fittedScale(losses.data);
  const pointAt = (/** @type {number} */ row, /** @type {number} */ column) =>
    [column, side - 1 - row].map(
      (at, axis) => plane[axis][0] + ((plane[axis][1] - plane[axis][0]) * at) / (side - 1),
    );
  /** As shares of the plane's width and depth. @param {number[]} point */
  const shareOf = (point) =>
    point.map((at, axis) => (at - plane[axis][0]) / (plane[axis][1] - plane[axis][0]));
  const plan = grid({
    label: "The loss from above",
    ...losses,
    scale,
    where: (row, column) =>
      pointAt(row, column)
        .map((at, axis) => `${axes[axis]} ${number(at, 3)}`)
        .join(", "),
    choose: choose && (([row, column]) => choose(pointAt(row, column))),
  });
  const above = svg("svg", { class: "paths", viewBox: "0 0 400 400" });
  const aside = svg("svg", { class: "paths", viewBox: "0 0 500 400" });
  plan.node.append(above);
  const canvas = element("canvas", { class: "smooth" });
  const relief = box("relief", canvas, aside);
  let turn = 0;

  /** On the relief, with its nearness last. @param {number[]} share @param {number} loss */
  function project([u, v], loss) {
    const [cos, sin] = [Math.cos(turn), Math.sin(turn)];
    const [across, away] = [cos * (u - 0.5) - sin * (v - 0.5), sin * (u - 0.5) + cos * (v - 0.5)];
    return [250 + 340 * across, 280 - 160 * away - 160 * clamp(loss / scale.high, 0, 1.2), -away];
  }

  function paint() {
    const zoom = (relief.clientWidth * devicePixelRatio) / 500;
    Object.assign(canvas, { width: 500 * zoom, height: 400 * zoom });
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(zoom, zoom);
    const step = Math.ceil((side - 1) / MOST_FACETS);
    const starts = range(Math.floor((side - 1) / step)).map((i) => i * step);
    const facets = pairs(starts, starts).map(([row, column]) => {
      const corners = [
        [0, 0],
        [0, 1],
        [1, 1],
        [1, 0],
      ].map(([down, right]) => [row + down * step, column + right * step]);
      const heights = corners.map(([y, x]) => losses.data[y * side + x]);
      const points = corners.map(([y, x], i) => project(shareOf(pointAt(y, x)), heights[i]));
      return { heights, points };
    });
    facets.sort((a, b) => a.points[0][2] - b.points[0][2]);
    for (const { heights, points } of facets) {
      if (!heights.every((height) => colourOf(scale, height))) continue;
      pen.beginPath();
      for (const [x, y] of points) pen.lineTo(x, y);
      pen.fillStyle = cssColour(scale, extremes(heights).reduce((a, b) => a + b) / 2);
      pen.fill();
      Object.assign(pen, { strokeStyle: pen.fillStyle, lineWidth: 0.8 }).stroke();
      Object.assign(pen, { strokeStyle: "#80808060", lineWidth: 0.4 }).stroke();
    }
  }
  whenSized(relief, paint);

  const ranges = axes.map(
    (name, axis) => `${name} ${number(plane[axis][0])} to ${number(plane[axis][1])}`,
  );
  const key = legend(scale, "loss, its own scale");
  const top = figure("From above", `→ ${ranges[0]}, ↑ ${ranges[1]}`, plan.node, key);
  return {
    node: box("halves uneven", top, figure("In relief", "", relief)),
    /** @param {Path[]} paths @param {number} degrees by which the relief is turned */
    show(paths, degrees) {
      if (turn !== (degrees * Math.PI) / 180) {
        turn = (degrees * Math.PI) / 180;
        if (relief.clientWidth) paint();
      }
      /** @param {(share: number[], loss: number) => number[]} place */
      const drawn = (place) =>
        paths.map(({ colour, points, losses }) => {
          const shares = points.map((point) =>
            shareOf(point).map((share) => clamp(share, -20, 20)),
          );
          const places = shares.map((share, i) => place(share, losses[i] || 0).slice(0, 2));
          const dots = places.map(([cx, cy], i) =>
            svg("circle", { cx, cy, r: i === places.length - 1 ? 5 : 2 }),
          );
          return svg("g", { color: colour }, svg("polyline", { points: places.join(" ") }), dots);
        });
      const onPlan = (/** @type {number} */ share) => (400 * (0.5 + share * (side - 1))) / side;
      const fromAbove = drawn(([u, v]) => [onPlan(u), onPlan(1 - v)]);
      fill(above, fromAbove);
      fill(aside, drawn(project));
    },
  };
}
