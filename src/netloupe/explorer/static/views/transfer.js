/** The examples as points in a plane, at each depth, before and after fine-tuning. */

import { wayInto } from "netloupe/chosen";
import { HUES } from "netloupe/colour";
import { panel } from "netloupe/controls";
import { box, card, element, fill, note, rect, svg, tipped } from "netloupe/dom";
import { layerName } from "netloupe/network";
import { count, extremes, item, percent } from "netloupe/numbers";
import { refill } from "netloupe/refill";
import { NEEDS_PYTHON, offline } from "netloupe/request";
import { go } from "netloupe/state";
import { bar, heading, keyed, result, rowButton, table } from "netloupe/widgets";

/** @typedef {{points: Tensor, width: number, separation: number | null}} Projection */

const LEAD =
  "Each point is one example's output at a layer, averaged over positions and projected on its " +
  "first two principal components. Where a network already parts classes that it was never " +
  "trained on, a new last layer is all that they need.";
const THUMBNAIL = { x: -15, y: -15, width: 30, height: 30, preserveAspectRatio: "xMidYMid slice" };
const [WIDTH, HEIGHT, EDGE] = [720, 520, 24];

/** @param {Context} context */
export async function render({ askModel, session }) {
  const needs = "This needs examples: name a folder of them with --data, or with data= in Python.";
  if (!session.examples) return [card("Transfer learning", LEAD, note(needs))];
  const [transfer, gallery] = await Promise.all([askModel("transfer"), askModel("gallery")]);
  /** @type {{layers: string[], networks: Record<string, Projection[]>, classes: string[], chance: number | null}} */
  const { layers, networks, classes, chance } = transfer;
  const titles = Object.keys(networks);
  const controls = panel(show);
  const layer = controls.slider("depth", "Layer", {
    values: layers,
    initial: layers.at(-1),
    name: layerName,
  });
  const network = controls.choice("network", "Network", {
    values: titles.length > 1 ? [...titles, "both"] : titles,
    initial: "both",
  });
  const marks = controls.choice("marks", "Draw", { values: ["points", "pictures"] });
  const hue = (/** @type {string} */ truth) =>
    HUES[Math.max(0, classes.indexOf(truth)) % HUES.length];

  /** @type {{example: number, image: string, truth: string, source: string}[]} */
  const pictures = gallery.pictures;
  const hint = offline
    ? "A point with a dark ring opens its example."
    : "A point opens its example.";
  const picked = element("div", { class: "row chosen", role: "status" }, note(hint));
  const trails = pictures.map(({ truth }) => svg("path", { class: "trail", stroke: hue(truth) }));
  const points = pictures.map(({ example, image, truth, source }) => {
    const picture = () => element("img", { src: image, alt: "" });
    const about = tipped(() => [picture(), `${truth ?? ""}\n${source}`.trim()]);
    const way = wayInto(session, example, "maps");
    const reason = `${[truth, source].filter(Boolean).join(", ")}. Looking inside it ${NEEDS_PYTHON}`;
    const onclick = () => (way ? go(way) : fill(picked, picture(), note(reason)));
    return svg(
      "g",
      { class: offline && way ? "point held" : "point", color: hue(truth), onclick, ...about },
      svg("circle", { r: pictures.length > 200 ? 4 : 6 }),
      rect(-17, -17, 34, 34, { rx: 2 }),
      svg("image", { href: image, ...THUMBNAIL }),
    );
  });
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "The examples" };
  const plot = svg("svg", frame, trails, points);
  const scores = box("stack");

  function show() {
    const depth = layers.indexOf(layer());
    const planes = titles.map((title) => networks[title][depth].points);
    const ends = [0, 1].map((axis) =>
      extremes(planes.flatMap(({ data }) => [...data.filter((_, i) => i % 2 === axis)])),
    );
    const [wide, tall] = ends.map(([low, high]) => high - low || 1);
    const zoom = Math.min((WIDTH - 2 * EDGE) / wide, (HEIGHT - 2 * EDGE) / tall);
    /** @param {Tensor} plane @param {number} i */
    const place = (plane, i) =>
      [WIDTH, HEIGHT].map(
        (room, axis) =>
          room / 2 + zoom * (item(plane, i).data[axis] - (ends[axis][0] + ends[axis][1]) / 2),
      );
    const shown = planes[titles.indexOf(network())] ?? planes[1];
    plot.setAttribute("class", `projection ${marks()}`);
    points.forEach((point, i) => {
      const [[x, y], from] = [place(shown, i), place(planes[0], i)];
      point.style.transform = `translate(${x}px, ${y}px)`;
      const trail = `M${from}m-3 0a3 3 0 1 0 6 0a3 3 0 1 0 -6 0M${from}L${x} ${y}`;
      trails[i].setAttribute("d", network() === "both" ? trail : "");
    });
    const rows = layers.map((name, i) => [
      rowButton(layerName(name), i === depth, () => layer.choose(name)),
      count(networks[titles[0]][i].width),
      ...titles.map((title) => {
        const share = networks[title][i].separation;
        return share === null ? "" : [result(`${title} ${name}`, percent(share)), bar(share)];
      }),
    ]);
    const method =
      chance === null
        ? "These pictures have no classes, so there is no separation to measure."
        : "Separation is the share of examples whose five nearest neighbours vote for their class, " +
          `using every dimension. Always naming the commonest class gives ${percent(chance)}.`;
    const listing = table(["Layer", "Width", ...titles], rows, "measures tight");
    refill(scores, heading("How well the classes separate"), listing, note(method));
  }
  show();

  /** @param {string | null} name */
  function single(name) {
    pictures.forEach(({ truth }, i) => {
      for (const node of [points[i], trails[i]])
        node.classList.toggle("faint", name !== null && truth !== name);
    });
  }
  const keys = classes.map((name) =>
    Object.assign(keyed(hue(name), name), {
      onpointerenter: () => single(name),
      onpointerleave: () => single(null),
    }),
  );
  const aligned =
    titles.length > 1
      ? " A ring marks where the source network puts an example, and its line leads to where fine-tuning moved it."
      : "";
  const halves = box("halves wide", box("stack", plot, box("keys", keys), picked), scores);
  const sample = `${count(pictures.length)} of the ${count(gallery.of)} examples.`;
  const method = note(`${sample} Projections are turned to match each other.${aligned}`);
  return [card("Transfer learning", LEAD, controls.node, halves, method)];
}
