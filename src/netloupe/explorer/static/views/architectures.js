/** The classic networks and the user's own, measured on their real modules. */

import { chart, literal } from "netloupe/chart";
import { HUES } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, element, note, rect, svg, tipped } from "netloupe/dom";
import { compact, count, percent, shape } from "netloupe/numbers";
import { bar, bold, table } from "netloupe/widgets";

/** @type {Record<string, {of: (row: any) => number | undefined, text: (value: number) => string}>} */
const MEASURES = {
  year: { of: (row) => row.year, text: String },
  depth: { of: (row) => row.depth, text: String },
  parameters: { of: (row) => row.parameters, text: compact },
  "multiply-adds": { of: (row) => row.multiply_adds, text: compact },
  field: { of: (row) => row.field?.size[0], text: String },
  accuracy: { of: (row) => row.accuracy ?? undefined, text: percent },
};

/** @param {Context} context */
export async function render({ askModel }) {
  /** @type {{rows: any[]}} */
  const { rows } = await askModel("architectures");
  const list = livePanel(() => {
    const { of } = MEASURES[order()];
    return [comparison([...rows].sort((a, b) => (of(a) ?? 1e99) - (of(b) ?? 1e99)))];
  });
  const plot = livePanel(() => [scatter(rows, against())]);
  const order = list.choice("order", "Sort by", { values: Object.keys(MEASURES) });
  const against = plot.choice("against", "Against", {
    values: Object.keys(MEASURES).slice(0, -1),
    initial: "multiply-adds",
  });
  const lead =
    "Depth counts the convolutions and dense layers on the longest way through, and the field is " +
    "that of the last maps, in pixels. All four measures are computed from the real modules. " +
    "Later networks are deeper and see further, and yet most have fewer parameters.";
  const method =
    "Multiply-adds are for one picture of 224 pixels, or 32 for LeNet-5. Accuracy is top-1 on " +
    "ImageNet, as published for torchvision's first weights. A star marks a field that " +
    "squeeze-and-excitation makes global: the number is that of the convolutions alone.";
  const key = "A disc's area follows the number of parameters.";
  return [
    card("Architectures compared", lead, await list.start(), note(method)),
    card("What accuracy costs", key, await plot.start()),
  ];
}

/** Each size of map in turn: as tall as it is large, and as thick as it has channels. @param {number[][]} stages */
function silhouette(stages) {
  let x = 0;
  const blocks = stages.map(([channels, side]) => {
    const [width, height] = [2 + Math.sqrt(channels) / 2, Math.min(36, 3 + 2.2 * Math.sqrt(side))];
    x += width + 2;
    return rect(x - width - 2, 18 - height / 2, width, height, { class: "convolution", rx: 1 });
  });
  const told = tipped(() => stages.map(shape).join("\n"));
  return svg("svg", { class: "silhouette", viewBox: `0 0 ${Math.max(x, 84)} 36`, ...told }, blocks);
}

/** @param {any[]} rows */
function comparison(rows) {
  const cells = rows.map((row) => {
    const measures = Object.entries(MEASURES).map(([name, { of, text }]) => {
      const value = of(row);
      if (value === undefined) return "";
      const star = name === "field" && row.field.global_through ? "*" : "";
      const most = Math.max(...rows.map((other) => of(other) ?? 0));
      const shown = element("data", { value, title: count(value) }, text(value) + star);
      return name === "year" ? shown : [shown, bar(value / most, HUES[row.own ? 1 : 0])];
    });
    const idea = row.idea ?? `Your model, on an input of ${shape(row.input)}.`;
    return [box("idea", bold(row.title), note(idea)), silhouette(row.stages), ...measures];
  });
  const heads = Object.keys(MEASURES).map((name) => name[0].toUpperCase() + name.slice(1));
  return table(["Network and its new idea", "Maps", ...heads], cells, "measures");
}

/** @param {any[]} rows @param {string} against */
function scatter(rows, against) {
  const scored = rows.filter((row) => row.accuracy);
  const trace = {
    x: scored.map(MEASURES[against].of),
    y: scored.map((row) => row.accuracy),
    text: scored.map((row) => literal(row.title)),
    mode: "markers+text",
    textposition: scored.map((_, i) => (i === 2 || i === 4 ? "bottom center" : "top center")),
    cliponaxis: false,
    marker: { size: scored.map((row) => Math.sqrt(row.parameters) / 260) },
    hovertemplate: "%{text}: %{x}, %{y}<extra></extra>",
  };
  const drawn = chart("Accuracy of each network", [trace], {
    x: {
      title: against,
      type: against === "year" ? "linear" : "log",
      exponentformat: against === "year" ? "none" : "SI",
    },
    y: { title: "top-1 accuracy", tickformat: ".0%" },
    showlegend: false,
  });
  drawn.classList.add("wide"); // so that the names do not meet on a phone
  return box("scroll", drawn);
}
