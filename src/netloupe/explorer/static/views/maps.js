/** One layer's feature maps, under a map of the network. */

import { colourOf, fittedScale, legend } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, element, figure, fill, note } from "netloupe/dom";
import { cellAt, grid, reading } from "netloupe/grid";
import { areaOver, describeField, inputPicture, layerName, layerPicker } from "netloupe/network";
import { countBroken, extremes, item, mostVaried, range, ranking, shape } from "netloupe/numbers";
import { offline } from "netloupe/request";
import { sheet } from "netloupe/sheet";
import { get, go, set } from "netloupe/state";
import { heading, inline, soft, warning } from "netloupe/widgets";

/** @param {Context} context */
export async function render(context) {
  const network = await context.ask("network");
  const controls = livePanel(async () => {
    const layer = picker.current();
    for (const glimpse of glimpses) glimpse.ariaPressed = `${glimpse.value === layer.name}`;
    const { values } = await context.ask("maps", { layer: layer.name });
    return layerMaps(context, network, layer, values, order(), scale());
  });
  const isHeld = (/** @type {Layer} */ { name }) => context.can("maps", { layer: name });
  const picker = layerPicker(controls, network.layers, (layer) => layer.maps, isHeld);
  const order = controls.choice("order", "Order", { values: ["channel", "response"] });
  const scale = controls.choice("scale", "Scale", { values: ["each its own", "shared"] });

  /** @type {{layer: string, channel: number, values: Tensor}[]} */
  const landmarks = network.glimpses;
  const glimpses = landmarks
    .filter(({ layer }) => context.can("maps", { layer }))
    .map(({ layer, channel, values }) => {
      const map = grid({ label: "", ...item(values, 0), scale: fittedScale(values.data) });
      map.node.inert = true;
      const onclick = () => {
        set({ channel });
        picker.choose(layer);
      };
      const title = `${layerName(layer)}, its most varied channel`;
      return element(
        "button",
        { value: layer, title, onclick },
        map.node,
        inline(layerName(layer)),
      );
    });

  const [row, body] = await controls.start();
  const lead =
    "Each layer turns its input into maps, one for each channel. Early maps are fine and answer to " +
    "edges and colours; later ones are coarse and answer to parts and whole objects. Point at a " +
    "unit to outline what it sees, or at the input to find the units that see it.";
  const choices = box("halves narrow", row, glimpses.length > 1 && box("glimpses", glimpses));
  return [card("Feature maps by depth", lead, picker.node, choices), box("card", body)];
}

/**
 * @param {Context} context @param {import("netloupe/network").Network} network
 * @param {Layer} layer @param {Tensor} values @param {string} order @param {string} scaling
 */
function layerMaps(context, network, layer, values, order, scaling) {
  const [channels, rows, columns] = values.shape;
  const maps = range(channels).map((channel) => item(values, channel).data);
  const ends = maps.map(extremes);
  const shared = fittedScale(ends.flat());
  const scaleOf = (/** @type {number} */ c) =>
    scaling === "shared" ? shared : fittedScale([...ends[c], shared.low < 0 ? -1e-30 : 0]);
  const [strongest, first] = [ranking(ends.map(([, peak]) => peak)), mostVaried(values)];
  const chosen = () => (maps[Number(get("channel") ?? -1)] ? Number(get("channel")) : first);
  const canExplain =
    layer.convolution && layer.shape.length <= 3 && context.has("arithmetic") && !offline;

  const picture = inputPicture(context.input, network, (place) =>
    large.mark([], place && layer.field ? [areaOver(layer.field, place)] : []),
  );
  const detail = box("");
  let large = enlarged();
  function enlarged() {
    const channel = chosen();
    const map = grid({
      label: "The chosen map",
      ...item(values, channel),
      scale: scaleOf(channel),
      numbered: 7,
      point(place) {
        picture.show(layer, place);
        map.mark(place ? [cellAt(place)] : []);
      },
      choose: canExplain
        ? (place) => go({ view: "arithmetic", layer: layer.name, channel, at: place.join("_") })
        : undefined,
    });
    const scale = legend(scaleOf(channel), scaling === "shared" ? "shared" : "its own scale");
    fill(detail, figure(`Channel ${channel}`, canExplain && "click a unit", map.node, scale));
    return map;
  }

  const all = sheet({
    label: `Feature maps of ${layerName(layer.name)}`,
    order: order === "response" ? strongest : range(channels),
    shape: [rows, columns],
    colours(channel) {
      const [scale, data] = [scaleOf(channel), maps[channel]];
      return (i) => colourOf(scale, data[i]);
    },
    describe: (channel, row, column) =>
      `channel ${channel}, row ${row}, column ${column}: ${reading(maps[channel][row * columns + column], values.rounded)}`,
    point: (at) => picture.show(layer, at?.slice(1) ?? null),
    chosen,
    choose(channel) {
      set({ channel });
      large = enlarged();
      all.showChosen();
    },
  });

  const key =
    scaling === "shared"
      ? legend(shared, "shared in this layer")
      : legend(shared, "each map has its own scale", [shared.low < 0 ? "−" : "0", "+"]);
  const broken = countBroken(values.data);
  const about = `${layer.type}, ${shape(layer.shape)}. ${describeField(layer)}`;
  const input = figure("Input", shape(network.size), picture.node);
  return [
    box("row spread", heading(layerName(layer.name), " ", soft(about)), key),
    broken > 0 && warning(`${broken} values are NaN or infinite. They are striped or crossed.`),
    box("beside", box("pair", input, detail), all.node),
    layer.shape.length > 3 && note("These are the middle slices of 3-D maps."),
    values.rounded && note("In this file each map is rounded to 255 levels."),
  ];
}
