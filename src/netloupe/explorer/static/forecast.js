/** A forecast as a chart that can go into a report, and as a table. */

import { chart, chartImage, GREY, literal } from "netloupe/chart";
import { HUES } from "netloupe/colour";
import { box, card, download, element, note } from "netloupe/dom";
import { amount, extremes, number, percent, range, span } from "netloupe/numbers";
import { heading, table } from "netloupe/widgets";

/**
 * @typedef {object} Forecast as `plot` in forecast.py gives it
 * @property {string} column
 * @property {string} series
 * @property {boolean} is_dated
 * @property {string[]} ticks the date or number of each row, of the window and then the horizon
 * @property {number} coverage
 * @property {number} season
 * @property {number[]} measured
 * @property {number[]} seasonal
 * @property {number[]} prediction
 * @property {number[]} lower
 * @property {number[]} upper
 * @property {Known[]} known
 */

/** @typedef {{name: string, usual: number | string, values: (number | string)[]}} Known */

const [BLUE, ORANGE] = HUES;
const REPORT = { width: 1000, height: 480 };
const MOST_KNOWN = 12;
const STRIP = 64; // pixels for each known column

/** Writes a value with enough digits to tell the ends of the narrowest interval apart. @param {Forecast} plot */
function writerOf({ lower, upper, measured }) {
  const [low, high] = extremes(measured);
  const narrowest = extremes(upper.map((end, i) => end - lower[i]))[0];
  return (/** @type {number} */ value) => amount(value, narrowest || high - low);
}

/** @param {Forecast} plot */
const intervalName = ({ coverage }) => `${Number((100 * coverage).toFixed(1))}% interval`;

/** @param {Forecast} plot */
function traces(plot) {
  const { ticks, measured, prediction, lower, upper, seasonal, season } = plot;
  const x = plot.is_dated ? ticks : ticks.map(Number);
  const now = ticks.length - prediction.length;
  const [ahead, written] = [x.slice(now), writerOf(plot)];
  const mode = ahead.length > 40 ? "lines" : "lines+markers";
  /** @param {string} name @param {unknown[]} x @param {number[]} y @param {object} more */
  const line = (name, x, y, more) => ({
    ...{ name, x, y, mode: "lines", marker: { size: 5 }, cliponaxis: false },
    ...{ text: y.map(written), hovertemplate: "%{text}" },
    ...more,
  });
  const unnamed = { showlegend: false, hoverinfo: "skip", hovertemplate: undefined };
  const shade = `${ORANGE}38`;
  const ends = { text: lower.map((low, i) => `${written(low)} to ${written(upper[i])}`) };
  const band =
    ahead.length > 1
      ? [
          line("", ahead, upper, { ...unnamed, line: { width: 0, color: shade } }),
          line(intervalName(plot), ahead, lower, {
            ...{ ...ends, fill: "tonexty", fillcolor: shade, legendrank: 3 },
            line: { width: 0, color: shade },
          }),
        ]
      : [
          line(intervalName(plot), [ahead[0], ahead[0]], [lower[0], upper[0]], {
            text: [ends.text[0], ends.text[0]],
            ...{ line: { width: 14, color: shade }, legendrank: 3 },
          }),
        ];
  const baseline = season > 1 ? "Seasonal baseline" : "Last-value baseline";
  return [
    ...band,
    line(baseline, ahead, seasonal, {
      ...{ mode: ahead.length > 1 ? "lines" : "markers", legendrank: 4 },
      line: { color: GREY, dash: "dot", width: 1.5 },
    }),
    line("Measured", x.slice(0, measured.length), measured, {
      ...{ line: { color: BLUE, width: 2 }, legendrank: 1 },
    }),
    line("", x.slice(now - 1, now + 1), [measured[now - 1], prediction[0]], {
      ...{ ...unnamed, line: { color: ORANGE, width: 1, dash: "dot" } },
    }),
    line("Forecast", ahead, prediction, {
      mode,
      line: { color: ORANGE, width: 2.5 },
      legendrank: 2,
    }),
  ];
}

/** How to write these dates, on an axis and in a tip. @param {string[]} ticks */
function dateFormats(ticks) {
  if (ticks[0].length <= 10) {
    const days = (Date.parse(ticks[1]) - Date.parse(ticks[0])) / 864e5;
    if (days > 360) return ["%Y", "%-d %B %Y"];
    return days > 27 ? ["%b<br>%Y", "%B %Y"] : ["%-d %b<br>%Y", "%a %-d %B %Y"];
  }
  const clock = ticks.every((tick) => tick.slice(17, 19) === "00")
    ? "%H:%M"
    : `%H:%M:%S${ticks.some((tick) => tick[19] === ".") ? ".%L" : ""}`;
  return [`${clock}<br>%-d %b %Y`, `%a %-d %B %Y, ${clock}`];
}

/** @param {Forecast} plot @param {number} width */
function layout({ ticks, prediction, column, series, is_dated, season }, width) {
  const now = ticks.length - prediction.length;
  const at = (/** @type {number} */ row) => (is_dated ? ticks[row] : Number(ticks[row]));
  // Ticks are counted back from the forecast's last row, and fall on the same place in each season.
  const least = Math.ceil(ticks.length / Math.max(2, Math.floor((width - 80) / 86)));
  const fits = (/** @type {number} */ rows) => season % rows === 0 || rows % season === 0;
  const apart = span(least, 2 * least).find(fits) ?? least;
  const rows = range(ticks.length).filter((row) => (ticks.length - 1 - row) % apart === 0);
  const [tickformat, hoverformat] = is_dated ? dateFormats(ticks) : [",d", ",d"];
  const title = literal(`Forecast of ${column}${series && ` for ${series}`}`);
  const isNarrow = width < 620;
  return {
    title: { text: title, x: 0.01, y: 0.97, xanchor: "left", yanchor: "top", font: { size: 16 } },
    margin: { l: isNarrow ? 50 : 84, r: 32, t: isNarrow ? 128 : 72, b: 48 },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", traceorder: "normal" },
    hovermode: "x unified",
    dragmode: false,
    x: {
      ...{ type: is_dated ? "date" : "linear", title: is_dated ? "" : "row" },
      ...{ tickvals: rows.map(at), tickformat, hoverformat, tickangle: 0 },
      ticklabeloverflow: "allow",
      range: [at(0), at(ticks.length - 1)], // which the known columns' chart shares
    },
    y: {
      ...{ title: isNarrow ? "" : literal(column), nticks: 9, ticklabelstandoff: 5 },
      ...{ exponentformat: "none", separatethousands: true },
    },
    shapes: [
      {
        ...{ type: "line", x0: at(now - 1), x1: at(now - 1), y0: 0, y1: 1, yref: "paper" },
        line: { color: GREY, width: 1 },
      },
    ],
  };
}

/** The known columns, each in a strip on the forecast's axis of time. @param {Forecast} plot */
function knownChart(plot) {
  const known = plot.known.slice(0, MOST_KNOWN);
  const x = plot.is_dated ? plot.ticks : plot.ticks.map(Number);
  const now = x.length - plot.prediction.length;
  // Each column is scaled into its own unit of one axis. A text is high where it is not the usual.
  const lines = known.map(({ name, usual, values }, strip) => {
    const heights = values.map((value) => (typeof value === "string" ? +(value !== usual) : value));
    const [low, high] = extremes(heights);
    const y = heights.map((height) => (0.55 * (height - low)) / (high - low || 1) - strip);
    const text = values.map((value) => literal(`${value}`) || "blank");
    const line = { color: BLUE, width: 1.5, shape: "hvh" };
    return { name: literal(name), x, y, text, hovertemplate: "%{text}", mode: "lines", line };
  });
  const annotations = known.map(({ name, values }, strip) => {
    const texts = [...new Set(values)].filter((value) => value !== "").map(String);
    const [low, high] = extremes(values.map(Number)).map((end) => number(end));
    const isText = typeof values[0] === "string";
    const span = isText || low === high ? texts.slice(0, 3).join(", ") : `${low} to ${high}`;
    const place = { x: 0, xref: "paper", xanchor: "left", y: 0.55 - strip, yanchor: "bottom" };
    return { text: literal(`${name}: ${span || "blank"}`), ...place, showarrow: false };
  });
  const drawn = chart("Known columns", lines, (width) => {
    const above = layout(plot, width);
    const ahead = { ...above.shapes[0], type: "rect", x1: x.at(-1), line: { width: 0 } };
    return {
      ...{ ...above, title: {}, showlegend: false, annotations },
      margin: { ...above.margin, t: 0 },
      y: { visible: false, range: [0.9 - known.length, 0.95] },
      shapes: [{ ...ahead, x0: x[now - 1], fillcolor: `${ORANGE}20` }],
    };
  });
  drawn.style.height = `${STRIP * known.length + 48}px`;
  return drawn;
}

/** @param {Forecast} plot */
function numbers(plot) {
  const { ticks, prediction, lower, upper, measured, known } = plot;
  const [now, written] = [ticks.length - prediction.length, writerOf(plot)];
  const isMeasured = measured.length > now;
  const rows = prediction.map((value, i) => [
    ticks[now + i],
    ...[value, lower[i], upper[i], ...(isMeasured ? [measured[now + i]] : [])].map((value) =>
      Number.isFinite(value) ? written(value) : "",
    ),
    ...known.map(({ values }) => `${values[now + i]}`),
  ]);
  const heads = [plot.is_dated ? "Date" : "Row", "Forecast", "Lower", "Upper"];
  heads.push(...(isMeasured ? ["Measured"] : []), ...known.map(({ name }) => name));
  const listing = table(heads, rows, "tight amounts");
  return element("details", {}, element("summary", {}, "The numbers"), listing);
}

/** @param {Forecast} plot @param {number} covered the share of validation values that the interval held */
export function forecastCard(plot, covered) {
  const drawn = chart("Forecast", traces(plot), (width) => layout(plot, width));
  drawn.classList.add("tall");
  const name = ["forecast", plot.series, plot.column].filter(Boolean).join(" ");
  const saver = (/** @type {string} */ format) => {
    const image = () => chartImage(traces(plot), layout(plot, REPORT.width), format, REPORT);
    const onclick = async () => download(`${name}.${format}`, await image());
    return element("button", { onclick }, `Download ${format.toUpperCase()}`);
  };
  const last = plot.ticks[plot.ticks.length - plot.prediction.length - 1];
  const lead =
    `The network is given the rows up to ${plot.is_dated ? "" : "row "}${last}, at the vertical ` +
    `line. On the validation part, the ${intervalName(plot)} held ${percent(covered)} of the true values. ` +
    "Trust the forecast where it stays nearer to them than the dotted baseline does, which repeats the last " +
    (plot.season > 1 ? "season." : "value.");
  const known = plot.known.length > 0 && [
    heading("What it knows in advance"),
    note(
      "The network is also given these columns, both before the forecast and in its shaded rows.",
    ),
    knownChart(plot),
  ];
  const savers = box("row", saver("png"), saver("svg"));
  return card("The forecast", lead, drawn, known, savers, numbers(plot));
}
