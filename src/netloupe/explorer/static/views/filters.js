/** A layer's learned filters, and the patches in the data that excite each the most. */

import { exampleLink } from "netloupe/chosen";
import { colourOf, fittedScale, legend, signedScale } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { bitmap, box, card, element, failure, figure, fill, note, tipped } from "netloupe/dom";
import { grid } from "netloupe/grid";
import { busy } from "netloupe/live";
import { areaUnder, describeField, layerName, layerPicker } from "netloupe/network";
import { count, extremes, item, number, range, ranking, shape } from "netloupe/numbers";
import { sheet } from "netloupe/sheet";
import { get, set } from "netloupe/state";
import { heading, result, smallFormula, soft } from "netloupe/widgets";
import { pairs } from "netloupe/windows";

/** @typedef {{example: number, image: string, truth: string | null, source: string, drawable: HTMLImageElement}} Picture */

/** @param {Context} context @returns {Promise<Picture[]>} */
async function loadGallery({ askModel }) {
  const { pictures } = await askModel("gallery");
  for (const picture of pictures) picture.drawable = element("img", { src: picture.image });
  await Promise.all(
    pictures.map(
      (/** @type {Picture} */ { drawable }) =>
        new Promise((done) => drawable.addEventListener("load", done)),
    ),
  );
  return pictures;
}

/** @param {Context} context */
export async function render(context) {
  const network = await context.ask("network");
  /** The search of the data takes seconds, so the first drawing does not wait for it. @type {Picture[] | null} */
  let gallery = null;
  const controls = livePanel(async () => {
    const layer = picker.current();
    const params = { layer: layer.name };
    const { examples } = context.session;
    const searching = new Error(
      examples
        ? `Searching ${count(examples)} examples…`
        : "Name some pictures with --data to see the patches that excite it most.",
    );
    const [filters, maps, patches] = await Promise.all([
      context.askModel("filters", params),
      context.can("maps", params) ? context.ask("maps", params) : null,
      gallery?.length
        ? context.askModel("patches", params).catch((error) => ({ error }))
        : { error: searching },
    ]);
    const loaded = { layer, filters, maps: maps?.values, patches, gallery: gallery ?? [] };
    return layerFilters(context, loaded, order(), shown());
  });
  const isHeld = (/** @type {Layer} */ { name }) => context.canModel("filters", { layer: name });
  const picker = layerPicker(controls, network.layers, (layer) => layer.convolution, isHeld);
  const responds = () => context.can("maps", { layer: picker.current().name });
  const order = controls.choice("order", "Sort by", {
    values: () => ["norm", ...(responds() ? ["response"] : []), "similarity", "channel"],
  });
  const shown = controls.choice("show", "Show", {
    values: context.session.examples ? ["weights", "best patch"] : ["weights"],
  });

  const [row, body] = await controls.start();
  busy(
    loadGallery(context).then(
      (pictures) => {
        gallery = pictures;
        return controls.refresh();
      },
      (error) => body.append(failure(error)),
    ),
  );
  const lead =
    "A first layer's filters can be read as pictures: edges, stripes and spots of colour. Deeper " +
    "ones weigh other filters' maps, and are better known by the patches that excite them. Look " +
    "for filters with no norm, and for near twins.";
  return [card("Learned filters", lead, picker.node, row), box("card", body)];
}

/** A filter as one small picture: in colour, or its input channels side by side. @param {any} filters */
function mosaic({ kernels, colour }) {
  const [, slices, height, width] = kernels.shape;
  const across = colour ? 1 : height === 1 && width > 1 ? 1 : Math.ceil(Math.sqrt(slices));
  const gap = Number(height * width > 1 && height > 1);
  const [rows, columns] = colour
    ? [height, width]
    : [Math.ceil(slices / across) * (height + gap) - gap, across * (width + gap) - gap];
  /** Each cell's place among the filter's weights, or -1 between slices. */
  const cells = pairs(range(rows), range(columns)).map(([row, column]) => {
    const slice = Math.floor(row / (height + gap)) * across + Math.floor(column / (width + gap));
    const [y, x] = [row % (height + gap), column % (width + gap)];
    return slice < slices && y < height && x < width ? (slice * height + y) * width + x : -1;
  });
  /** @param {number} filter */
  function colours(filter) {
    const { data } = item(kernels, filter);
    const reach = Math.max(...extremes(data).map(Math.abs)) || 1;
    const scale = signedScale(reach);
    const byte = (/** @type {number} */ i) => Math.round(127.5 + (127.5 * data[i]) / reach);
    const each = height * width;
    if (colour)
      return (/** @type {number} */ i) =>
        (0xff000000 | (byte(i + 2 * each) << 16) | (byte(i + each) << 8) | byte(i)) >>> 0;
    return (/** @type {number} */ i) =>
      cells[i] < 0 ? 0x01000000 : colourOf(scale, data[cells[i]]);
  }
  return { shape: [rows, columns], colours };
}

/**
 * @param {Context} context
 * @param {{layer: Layer, filters: any, maps?: Tensor, patches: any, gallery: Picture[]}} loaded
 * @param {string} sorting @param {string} shown
 */
function layerFilters(context, { layer, filters, maps, patches, gallery }, sorting, shown) {
  const all = range(filters.shape[0]);
  const peaks = maps && all.map((filter) => extremes(item(maps, filter).data)[1]);
  const order =
    {
      norm: ranking(filters.norms.data),
      response: peaks && ranking(peaks),
      similarity: [...filters.order.data],
    }[sorting] ?? all;
  const chosen = () =>
    all.includes(Number(get("channel") ?? -1)) ? Number(get("channel")) : order[0];
  const tiles = mosaic(filters);
  const hasPatches = !patches.error && gallery.length > 0 && layer.shape.length === 3;

  /** Draws the patch of that rank, and returns its picture. @param {CanvasRenderingContext2D} pen @param {number} filter @param {number} rank @param {number[]} to */
  function drawPatch(pen, filter, rank, [x, y, width, height]) {
    const picture = gallery[item(patches.examples, filter).data[rank]];
    const { drawable } = picture;
    const place = [...item(item(patches.positions, filter), rank).data];
    const [top, left, bottom, right] = layer.field
      ? areaUnder(layer.field, place, 0)
      : [0, 0, drawable.height, drawable.width];
    pen.imageSmoothingEnabled = right - left > 24;
    pen.drawImage(drawable, left, top, right - left, bottom - top, x, y, width, height);
    if (right - left > 0.6 * drawable.width) {
      // So wide a field shows little, so a ring marks where the unit lies in it.
      const centre = [1, 0].map((axis) => (place[axis] + 0.5) / layer.shape[axis + 1]);
      const u = (centre[0] * drawable.width - left) / (right - left);
      const v = (centre[1] * drawable.height - top) / (bottom - top);
      pen.beginPath();
      pen.arc(x + u * width, y + v * height, width / 9, 0, 7);
      Object.assign(pen, { strokeStyle: "#fff", lineWidth: width / 48 }).stroke();
    }
    return picture;
  }

  const detail = box("stack");
  function showDetail() {
    const filter = chosen();
    const [rows, columns] = tiles.shape;
    const colours = range(rows * columns).map(tiles.colours(filter));
    const canvas = bitmap(columns, rows, (pixels) => pixels.set(colours));
    canvas.className = "kernel";
    const map = maps && item(maps, filter);
    const twin = filters.nearest.data[filter];
    const best = range(hasPatches ? patches.values.shape[1] : 0).map((rank) => {
      const patch = element("canvas", { width: 96, height: 96, role: "img" });
      const pen = /** @type {CanvasRenderingContext2D} */ (patch.getContext("2d"));
      const { example, source, truth } = drawPatch(pen, filter, rank, [0, 0, 96, 96]);
      patch.ariaLabel = `${source}${truth ? ` (${truth})` : ""}: ${number(item(patches.values, filter).data[rank])}`;
      const about = tipped(() => patch.ariaLabel);
      return exampleLink(context.session, example, "filters", element("span", about, patch));
    });
    const response = map && grid({ label: "Its map", ...map, scale: fittedScale(map.data) });
    const onInput = response && figure("On this input", "", response.node);
    const searched = `in ${count(gallery.length)} of the ${count(context.session.examples)} examples`;
    fill(
      detail,
      box("planes two", figure(`Filter ${filter}`, "", canvas), onInput),
      smallFormula(
        "Norm ",
        result("norm", number(filters.norms.data[filter])),
        peaks && [", peak response ", result("response", number(peaks[filter], 3))],
        all.length > 1 && [
          `. Most like filter ${twin}, with a cosine of `,
          result("cosine", number(filters.similarity.data[filter], 3)),
        ],
        ".",
      ),
      hasPatches
        ? figure("What excites it most", searched, box("patches", best))
        : note(patches.error?.message ?? "Patches are shown for pictures only."),
    );
  }
  showDetail();

  const showsPatches = shown === "best patch" && hasPatches;
  const tilesSheet = sheet({
    label: `Filters of ${layerName(layer.name)}`,
    order,
    ...tiles,
    ...(showsPatches && {
      shape: [1, 1],
      colours: () => () => 0xff808080,
      over: (pen, filter, to) => drawPatch(pen, filter, 0, to),
    }),
    describe: (filter) => `filter ${filter}, norm: ${number(filters.norms.data[filter])}`,
    chosen,
    choose(channel) {
      set({ channel });
      showDetail();
      tilesSheet.showChosen();
    },
  });
  const [slices, inputs] = [filters.kernels.shape[1], filters.shape[1]];
  const key = filters.colour
    ? note("Grey is zero. Each filter has its own scale.")
    : legend(signedScale(1), "each filter has its own scale", ["−", "+"]);
  const about = `${count(all.length)} filters of ${shape(filters.shape.slice(1))}. ${describeField(layer)}`;
  const heaviest = `Each filter is shown by the ${slices} of its ${count(inputs)} input channels that it weighs most.`;
  return [
    box("row spread", heading(layerName(layer.name), " ", soft(about)), !showsPatches && key),
    box("beside wide", detail, tilesSheet.node),
    slices < inputs && note(heaviest),
  ];
}
