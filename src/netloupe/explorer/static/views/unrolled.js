/** A recurrent network drawn once for each step, in any of its usual shapes. */

import { tagLabel } from "netloupe/answers";
import { cssColour, fittedScale, HUES } from "netloupe/colour";
import { livePanel, panel } from "netloupe/controls";
import { box, card, note, rect, svg } from "netloupe/dom";
import { clamp, count, item, range, span } from "netloupe/numbers";
import { player } from "netloupe/player";
import { layerChooser } from "netloupe/recurrent";
import { inline, keyed } from "netloupe/widgets";

/** @typedef {{shape: string, coding: string, feedback: string, layers: number, directions: number}} Design */
/** @typedef {{x: number, y: number, column: number, draw: SVGElement[], sources: Node[]}} Node */

/** @type {Record<string, {tokens: string[], answers: string[], about: string}>} */
const SHAPES = {
  tagging: {
    tokens: ["leave", "Taipei", "for", "Shanghai", "on", "Monday"],
    answers: ["O", "origin", "O", "destination", "O", "date"],
    about: "Tagging gives one answer for each step.",
  },
  "many to one": {
    tokens: ["the", "film", "was", "not", "bad", "at all"],
    answers: ["positive"],
    about:
      "Many to one gives one answer, from the last state of each direction or from a pool of them all.",
  },
  CTC: {
    tokens: span(1, 8).map((frame) => `frame ${frame}`),
    answers: ["t", "t", "blank", "o", "o", "blank", "o", "blank"],
    about:
      "CTC gives a symbol or a blank at each step. Merging repeats and then dropping the blanks leaves a shorter answer, here “too”.",
  },
  "encoder and decoder": {
    tokens: ["ich", "bin", "hier", "start", "I", "am", "here"],
    answers: ["I", "am", "here", "end"],
    about:
      "The encoder's last state starts a decoder, which has its own weights and reads its own last answer, so the two lengths are unrelated.",
  },
};
const WEIGHTS = {
  input: HUES[2],
  forward: HUES[0],
  backward: HUES[3],
  output: HUES[1],
  decoder: HUES[4],
};
const [MOST_STEPS, MOST_LAYERS, PITCH, SHOWN_UNITS] = [9, 4, 116, 8];

/** @param {Context} context */
export async function render(context) {
  const { session, ask, can } = context;
  /** @param {string} answer */
  const spelled = (answer) =>
    session.has_tags ? tagLabel(answer) : answer.trim() || (answer ? "␣" : "blank");
  const controls = livePanel(async () => {
    const layer = session.parameters ? await chooser.refresh() : chooser.layer();
    const design = {
      shape: shape(),
      coding: coding(),
      feedback: feedback(),
      layers: layers(),
      directions: directions(),
    };
    if (!session.parameters || JSON.stringify(design) !== JSON.stringify(actual())) {
      return [
        ...unrolled(design, SHAPES[design.shape]),
        note(`${SHAPES[design.shape].about} This is a drawing: no model gave these answers.`),
      ];
    }
    const passes = range(layer.layers * layer.directions).map((pass) => ({
      layer: layer.name,
      pass,
      gate: layer.states[0],
    }));
    const states = await Promise.all(
      passes.map(async (params) =>
        can("gate", params) ? (await ask("gate", params)).values : null,
      ),
    );
    const spoken = layer.shape === "CTC" ? (layer.answers?.findIndex(Boolean) ?? 0) - 1 : 0;
    const latest = Math.max(0, layer.steps - MOST_STEPS);
    const first = layer.shape === "many to one" ? latest : clamp(spoken, 0, latest);
    const tokens = span(first, Math.min(first + MOST_STEPS, layer.steps) - 1).map(
      (t) =>
        layer.tokens?.[t] ??
        layer.times?.[1][t].replace(/^\d+-(.* \d+:\d+):00.*/, "$1") ??
        `step ${t}`,
    );
    const sampled =
      layer.steps > MOST_STEPS
        ? ` These are steps ${count(first + 1)} to ${count(first + MOST_STEPS)} of ${count(layer.steps)}.`
        : "";
    const about = `This is your ${layer.cell}: ${count(layer.parameters)} weights serve any number of steps. Each state shows its first ${Math.min(SHOWN_UNITS, layer.hidden_size)} of ${layer.hidden_size} units, on a scale that its row shares, and the input vectors are only sketched.${layer.each_step && session.predicts_next ? " Each answer is the likeliest next token." : ""}`;
    const answers = (layer.answers ?? []).slice(layer.each_step ? first : 0).map(spelled);
    const text = { tokens, answers, pools: layer.is_pooled };
    return [...unrolled(design, text, states, first), note(about + sampled)];
  });
  const layerControls = session.parameters ? controls : panel(() => {});
  const chooser = await layerChooser(context, layerControls, false);
  /** @returns {Design} */
  function actual() {
    const { shape, cell, layers, directions, is_embedded } = chooser.layer();
    const words = session.settings?.one_hot ? "one-hot" : "embedded";
    const coding = is_embedded || !session.parameters ? words : "features";
    const feedback = cell === "jordan" ? "output" : "state";
    return { shape, coding, feedback, layers, directions };
  }
  const shape = controls.choice("shape", "Shape", {
    values: Object.keys(SHAPES),
    initial: () => actual().shape,
  });
  const coding = controls.choice("coding", "Input", {
    values: () => (shape() === "CTC" ? ["features"] : ["one-hot", "embedded", "features"]),
    initial: () => actual().coding,
  });
  const feedback = controls.choice("feedback", "Fed back", {
    values: ["state", "output"],
    initial: () => actual().feedback,
    name: (name) => (name === "state" ? "the state (Elman)" : "the output (Jordan)"),
  });
  const layers = controls.slider("layers", "Layers", {
    values: () => span(1, Math.max(MOST_LAYERS, actual().layers)),
    initial: () => actual().layers,
  });
  const directions = controls.choice("directions", "Direction", {
    values: [1, 2],
    initial: () => actual().directions,
    name: (ways) => (ways > 1 ? "both" : "forward"),
  });
  const lead =
    "There is only one cell in each row, drawn again for each step: arrows of one colour in a row " +
    "share their weights. Point at any part to light all that it depends on, and all that depends " +
    "on it. An LSTM or GRU is wired as Elman's network is.";
  return [card("The unrolled network", lead, await controls.start())];
}

/** @param {number} x @param {number} y @param {string} text */
const label = (x, y, text, classes = "") =>
  svg("text", { x, y: y + 4, class: classes }, text.length > 14 ? `${text.slice(0, 13)}…` : text);

/** A row of small squares. @param {number} x @param {number} y @param {string[]} colours */
const vector = (x, y, colours, side = 9) =>
  colours.map((fill, i) =>
    rect(x + side * (i - colours.length / 2), y - 5, side, 10, { class: "entry", fill }),
  );

/** @param {Design} design @param {{tokens: string[], answers: string[], pools?: boolean}} text @param {(Tensor | null)[]} [states] */
function unrolled(
  { shape, coding, feedback, layers, directions },
  { tokens, answers, pools },
  states = [],
  first = 0,
) {
  const encoded = shape === "encoder and decoder" ? tokens.length - answers.length : tokens.length;
  const rise = feedback === "output" ? 100 : 62;
  const height = 150 + (coding === "embedded" ? 42 : 0) + layers * directions * rise;
  /** @type {Node[]} */
  const nodes = [];
  /** @type {{from: Node, to: Node, path: SVGElement}[]} */
  const edges = [];
  /** @param {number} column @param {number} y @param {number} shift @param {(x: number) => SVGElement[]} draw */
  function add(column, y, shift, draw) {
    const x = PITCH * (column + 0.5) + shift;
    nodes.push({ x, y, column, draw: draw(x), sources: [] });
    return nodes[nodes.length - 1];
  }
  /** @param {Node} from @param {Node} to @param {keyof typeof WEIGHTS} [weights] */
  function join(from, to, weights) {
    const side = Math.sign(to.column - from.column);
    const isAcross = side && to.y >= from.y - 1;
    const [x0, y0, x1, y1] = isAcross
      ? [from.x + 24 * side, from.y, to.x - 27 * side, to.y]
      : [from.x, from.y - 13, to.x, to.y + 16];
    const [x, y] = [(x0 + x1) / 2, (y0 + y1) / 2];
    const bend = isAcross ? `${x} ${y0} ${x} ${y1}` : `${x0} ${y} ${x1} ${y}`;
    to.sources.push(from);
    const stroke = weights ? WEIGHTS[weights] : "var(--soft)";
    const style = { class: weights ? "edge" : "edge copy", stroke };
    edges.push({
      from,
      to,
      path: svg("path", { d: `M${x0} ${y0}C${bend} ${x1} ${y1}`, ...style }),
    });
  }

  const words = [...new Set(tokens)].sort();
  let y = height - 16;
  const inputs = tokens.map((token, t) => add(t, y, 0, (x) => [label(x, y, token)]));
  /** @param {Node[]} row @param {(t: number) => string[]} colours @param {keyof typeof WEIGHTS} [weights] */
  function code(row, colours, weights) {
    y -= 42;
    return row.map((below, t) => {
      const node = add(t, y, 0, (x) => vector(x, y, colours(t)));
      join(below, node, weights);
      return node;
    });
  }
  const plain = (/** @type {number} */ width) => () => range(width).map(() => "var(--wash)");
  const oneHot = (/** @type {number} */ t) =>
    words.map((word) => (word === tokens[t] ? "var(--ink)" : "var(--card)"));
  let coded = code(inputs, coding === "features" ? plain(5) : oneHot);
  if (coding === "embedded") coded = code(coded, plain(4), "input");

  let below = coded.map((node) => [node]);
  for (const depth of range(layers)) {
    const passes = range(directions).map((way) => {
      y -= rise;
      const values = states[depth * directions + way];
      const scale = values && fittedScale(values.data);
      const cells = range(way ? encoded : tokens.length).map((t) => {
        const shift = t < encoded ? (directions - 1) * (way ? 26 : -26) : 0;
        const row = y + (feedback === "output" ? 38 : 0);
        const units =
          values &&
          scale &&
          range(Math.min(SHOWN_UNITS, values.shape[0])).map((unit) =>
            cssColour(scale, item(values, unit).data[first + t]),
          );
        const state = add(t, row, shift, (x) => [
          rect(x - 24, row - 13, 48, 26, { class: "state", rx: 7 }),
          ...(units ? vector(x, row, units, 5) : [label(x, row, "h")]),
        ]);
        for (const source of below[t]) join(source, state, t < encoded ? "input" : "decoder");
        if (feedback === "state") return { state, fed: state };
        const fed = add(t, y - 10, shift, (x) => [
          rect(x - 24, y - 21, 48, 22, { class: "state", rx: 11 }),
          label(x, y - 10, "y"),
        ]);
        join(state, fed, "output");
        return { state, fed };
      });
      cells.forEach(({ state }, t) => {
        const before = cells[way ? t + 1 : t - 1];
        const weights = t > encoded ? "decoder" : way ? "backward" : "forward";
        if (before) join(before.fed, state, t === encoded ? undefined : weights);
      });
      return cells;
    });
    if (passes[1] && passes[0][encoded]) join(passes[1][0].fed, passes[0][encoded].state);
    below = tokens.map((_, t) => passes.flatMap((cells) => cells[t]?.fed ?? []));
  }
  y -= 58;
  const last = tokens.length - 1;
  const answered = shape === "many to one" ? [last] : span(encoded % tokens.length, last);
  answered.forEach((t, i) => {
    const node = add(t, y, 0, (x) => [label(x, y, answers[i] ?? "output", "answer")]);
    const ends = pools ? below.flat() : [below[last][0], ...below[0].slice(1)];
    const sources = shape === "many to one" ? ends : below[t];
    for (const source of sources) join(source, node, "output");
    if (encoded <= t && t < last) join(node, inputs[t + 1]);
  });

  /** @param {Node} node @param {(node: Node) => Node[]} next @param {Set<Node>} reached */
  const reach = (node, next, reached = new Set()) => {
    if (reached.has(node)) return reached;
    for (const other of next(reached.add(node) && node)) reach(other, next, reached);
    return reached;
  };
  /** @param {(node: Node) => boolean} isLit */
  function light(isLit) {
    for (const [i, group] of groups.entries()) group.classList.toggle("faint", !isLit(nodes[i]));
    for (const { from, to, path } of edges)
      path.classList.toggle("faint", !(isLit(from) && isLit(to)));
  }
  const groups = nodes.map((node) => {
    const onpointerenter = () => {
      time.hold(true);
      const before = reach(node, ({ sources }) => sources);
      const after = reach(node, (one) => nodes.filter(({ sources }) => sources.includes(one)));
      light((other) => before.has(other) || after.has(other));
    };
    const target = rect(node.x - 30, node.y - 14, 60, 28, { fill: "transparent" });
    return svg("g", { onpointerenter, onpointerleave: () => time.hold(false) }, target, node.draw);
  });
  const time = player({
    key: "t",
    label: "Step",
    steps: tokens.length,
    rate: 1.2,
    plays: false,
    show: (step) => light(({ column }) => column <= step),
  });
  const head = svg("path", { d: "M0 0L8 4L0 8Z", fill: "context-stroke" });
  const size = { viewBox: "0 0 8 8", markerWidth: 5, markerHeight: 5 };
  const marker = svg("marker", { id: "head", refX: 6, refY: 4, orient: "auto", ...size }, head);
  const width = PITCH * tokens.length;
  const picture = svg(
    "svg",
    {
      class: "unrolled",
      viewBox: `0 ${y - 18} ${width} ${height - y + 18}`,
      role: "img",
      style: `max-width: ${1.15 * width}px; min-width: ${0.7 * width}px`,
    },
    marker,
    edges.map(({ path }) => path),
    groups,
  );
  picture.ariaLabel = "The unrolled network";
  const keys = Object.entries(WEIGHTS)
    .filter(([, hue]) => edges.some(({ path }) => path.getAttribute("stroke") === hue))
    .map(([name, hue]) => keyed(hue, `${name} weights`));
  return [
    box("scroll", picture),
    box("keys", keys, inline("A dashed arrow only copies.")),
    time.node,
  ];
}
