/** The feature maps of every layer, each layer as one sheet of small pictures. */

import { fittedScale, legend } from "netloupe/colour";
import { byId, card, element, number } from "netloupe/dom";
import { heatmap } from "netloupe/heatmap";

/** @typedef {{name: string, type: string, values: import("netloupe/request").Tensor}} Layer */

/** @param {Layer[]} layers @param {boolean} besideInput */
export function featureMaps(layers, besideInput) {
  const page = byId("view");
  const inner = page.clientWidth - 2 * Number.parseFloat(getComputedStyle(page).paddingLeft);
  const room = inner - 50 - (besideInput && innerWidth >= 736 ? 270 : 0);
  return card(
    "Feature maps",
    "Each small picture is one channel of a layer's output: orange where it is positive, blue " +
      "where negative. Early layers answer to edges, and later ones to larger parts at a coarser " +
      "scale. Point at a map to read its values.",
    layers.map((layer) => sheet(layer, room)),
  );
}

/** @param {Layer} layer @param {number} room pixels across */
function sheet({ name, type, values: { shape, data } }, room) {
  const [channels, height, width] = shape;
  const side = channels <= 8 ? 96 : channels <= 32 ? 48 : 22; // pixels that a map aims for
  const zoom = Math.max(1, Math.round(side / Math.max(height, width)));
  const gap = zoom > 3 ? 2 : 3; // in pixels of the page, so that coarse maps are not far apart
  const [stepX, stepY] = [width * zoom + gap, height * zoom + gap];
  const fitting = Math.max(1, Math.floor(room / stepX));
  const down = Math.ceil(channels / fitting);
  const across = Math.ceil(channels / down);

  /** The channel, row and column under a pixel, or nothing in a gap. */
  const locate = (/** @type {number} */ left, /** @type {number} */ top) => {
    const channel = Math.floor(top / stepY) * across + Math.floor(left / stepX);
    const [y, x] = [Math.floor((top % stepY) / zoom), Math.floor((left % stepX) / zoom)];
    return channel < channels && y < height && x < width ? [channel, y, x] : null;
  };
  const value = (/** @type {number} */ left, /** @type {number} */ top) => {
    const at = locate(left, top);
    return at ? data[(at[0] * height + at[1]) * width + at[2]] : undefined;
  };
  const scale = fittedScale(data);
  const [columns, rows] = [across * stepX, down * stepY];
  const map = heatmap({
    label: `Feature maps of ${name}`,
    columns,
    rows,
    width: columns,
    height: rows,
    scale,
    value,
    keyStep: zoom,
    describe: (left, top) => {
      const [channel, y, x] = locate(left, top) ?? [];
      return `${name}, channel ${channel}, row ${y}, column ${x}: ${number(value(left, top) ?? 0)}`;
    },
  });
  const about = element("span", { class: "soft" }, ` ${type}, ${channels} × ${height} × ${width}`);
  return element(
    "figure",
    { class: "maps" },
    element(
      "figcaption",
      { class: "row spread" },
      element("h3", {}, name, about),
      legend(scale, "shared in this layer"),
    ),
    element("div", { class: "scroll" }, map),
  );
}
