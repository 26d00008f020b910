/** A Go board to play on, under the network's policy, beside the planes that it is given. */

import { cssColour, gateScale, inkOn, legend } from "netloupe/colour";
import { panel } from "netloupe/controls";
import { box, card, element, failure, figure, fill, note, svg, tip } from "netloupe/dom";
import { grid, readable } from "netloupe/grid";
import { busy, live } from "netloupe/live";
import { clamp, item, percent, range, sum } from "netloupe/numbers";
import { NEEDS_PYTHON, offline } from "netloupe/request";
import { get, go, NO_INPUT, set } from "netloupe/state";

const COLUMNS = "ABCDEFGHJKLMNOPQRST";
const COLOURS = ["", "black", "white"];
const LABELLED = 0.03; // the probability from which a point has its number
const TOO_SOON = 300; // ms after a click, in which nobody has seen the new position

let clickedAt = -Infinity;
/** @type {Map<string, string>} for each position that was played into here, the one before */
const before = new Map();

/** @param {Context} context */
export async function render({ ask, askModel, input }) {
  /** @type {{planes: Tensor, names: [string, string][]}} */
  const { planes, names } = await ask("planes");
  const size = planes.shape[1];
  const nameOf = (/** @type {number} */ point) =>
    `${COLUMNS[point % size]}${size - Math.floor(point / size)}`;
  const planeName = (/** @type {number} */ i) => names[i].filter(Boolean).join(": ");
  const chosen = () => (names[Number(get("plane") ?? -1)] ? Number(get("plane")) : null);
  const problem = box("problem");

  // Once a move is on its way, this drawing of the board is out of date and takes no other.
  let isOutdated = false;
  /** @param {() => string | Promise<string>} moves gives the position to go to */
  async function leaveFor(moves) {
    if (isOutdated) return;
    isOutdated = true;
    try {
      go({ ...NO_INPUT, text: await moves() });
    } catch (error) {
      isOutdated = false;
      fill(problem, failure(error));
    }
  }
  /** The server checks the move. @param {string} move @param {boolean} isAnswered */
  async function played(move, isAnswered) {
    const text = `${input.moves} ${" BW"[input.mover]}:${move}`;
    const after = await askModel("input", { text });
    const reply = `${after.moves} ${" BW"[after.mover]}:${after.answer.prediction}`;
    const moves = isAnswered ? reply : after.moves;
    before.set(moves, get("text") ?? input.moves);
    return moves;
  }
  const attempt = (/** @type {string} */ move, isAnswered = replies() === "yes") =>
    busy(leaveFor(() => played(move, isAnswered)));
  /** @type {string[]} */
  const words = input.moves.split(" ").filter((/** @type {string} */ word) => !/^PL:/.test(word));
  /** @param {string} label @param {() => unknown} onclick */
  const button = (label, onclick, isOn = true) =>
    element("button", { onclick, disabled: offline || !isOn, "aria-label": label }, label);

  const body = live(() => {
    const plane = chosen();
    const shares = range(size * size).map((p) => input.answer.probabilities[nameOf(p)] ?? 0);
    const most = Math.max(...shares) || 1;
    const drawing = board(input, size, {
      layer: plane === null ? heat(shares, most, size) : ones(item(planes, plane).data, size),
      describe: (point) =>
        `${nameOf(point)}: ${input.stones[point] ? COLOURS[input.stones[point]] : percent(shares[point])}`,
      choose: (point) => offline || attempt(nameOf(point)),
    });
    const key =
      plane === null
        ? legend(gateScale(), "probability", ["0", percent(most)])
        : note(`Squares mark the ones of “${planeName(plane)}”. Choose it again for the policy.`);
    const gallery = [...Map.groupBy(range(names.length), (i) => names[i][0])].map(([name, group]) =>
      figure(name, "", box("plane-row", group.map(planeButton))),
    );
    return [box("halves board", figure(input.text, "", drawing, key), box("features", gallery))];
  });

  /** @param {number} i */
  function planeButton(i) {
    const { data, shape } = item(planes, i);
    const picture = grid({ label: "", shape, data, scale: gateScale() }).node;
    picture.inert = true;
    const onclick = () => {
      set({ plane: i === chosen() ? null : i });
      body.refresh();
    };
    const title = `${planeName(i)} (${sum(data)} points)`;
    const state = { "aria-label": planeName(i), "aria-pressed": `${i === chosen()}` };
    const value = names[i][1].replace(" or more", "+");
    return element("button", { onclick, title, ...state }, picture, value);
  }

  const controls = panel(() => {});
  const replies = controls.choice("replies", "The network replies", { values: ["yes", "no"] });
  const undo = () =>
    leaveFor(() => before.get(`${get("text")}`) ?? input.earlier.at(replies() === "yes" ? -1 : 0));
  controls.node.append(
    box(
      "row",
      button("Let it move", () => attempt(input.answer.prediction, false)),
      button("Pass", () => attempt("pass")),
      button("Undo", undo, input.earlier.length > 0),
      button("New game", () => leaveFor(() => "")),
    ),
  );
  await body.refresh();
  const lead =
    "The colours show how likely the network thinks each move, with no search. Choose a point to " +
    "play there. The 48 planes are all that it is told of the position, from the side of the " +
    "player to move: choose one to see it on the board.";
  const passes = words.slice(-2).filter((word) => word.endsWith("pass")).length;
  const news =
    passes === 2 ? "Both sides have passed." : input.last === -1 && "The last move was a pass.";
  const moves = offline ? note(`Playing ${NEEDS_PYTHON}`) : controls.node;
  const status = news && element("p", { role: "status" }, news);
  return [card("The board", lead, moves, status, problem, body.node)];
}

/** @param {number} point @param {number} size */
const centre = (point, size) => ({ cx: point % size, cy: Math.floor(point / size) });

/** @param {number} point @param {number} size @param {number} side @param {Record<string, unknown>} more */
function square(point, size, side, more) {
  const { cx, cy } = centre(point, size);
  return svg("rect", { x: cx - side / 2, y: cy - side / 2, width: side, height: side, ...more });
}

/** @param {number[]} shares @param {number} most @param {number} size */
const heat = (shares, most, size) =>
  shares.flatMap((share, point) => {
    if (share < 0.004 * most) return [];
    const { cx, cy } = centre(point, size);
    const fill = cssColour(gateScale(), share / most);
    const opacity = Math.min(1, 0.2 + 4 * Math.sqrt(share / most) ** 1.5);
    const style = `fill: ${inkOn(gateScale(), share / most)}`;
    const text = { x: cx, y: cy + 0.16, class: "share", style };
    return [
      square(point, size, 0.96, { fill, opacity, rx: 0.15, class: "heat" }),
      ...(share >= LABELLED ? [svg("text", text, Math.round(100 * share))] : []),
    ];
  });

/** @param {Float32Array} plane @param {number} size */
const ones = (plane, size) =>
  [...plane].flatMap((value, point) =>
    value ? [square(point, size, 0.42, { class: "one" })] : [],
  );

/**
 * The pointer and the arrow keys both read and choose points.
 * @param {{stones: number[], last: number | null, mover: number}} position @param {number} size
 * @param {{layer: SVGElement[], describe: (point: number) => string, choose: (point: number) => unknown}} options
 */
function board({ stones, last, mover }, size, { layer, describe, choose }) {
  const [end, edge] = [size - 1, size > 11 ? 3 : 2];
  const marked = [edge, end - edge, ...(size % 2 && size > 13 ? [end / 2] : [])];
  const stars = marked.flatMap((cx) => marked.map((cy) => svg("circle", { cx, cy, r: 0.1 })));
  const lines = range(size).map((i) => `M0 ${i}H${end}M${i} 0V${end}`);
  const cursor = svg("circle", { r: 0.47, class: `${COLOURS[mover]} ghost`, display: "none" });
  const node = svg(
    "svg",
    {
      class: "goban",
      viewBox: `-1.4 -1.4 ${size + 1.2} ${size + 1.2}`,
      role: "application",
      "aria-label": "The board",
      tabindex: 0,
    },
    svg("path", { d: lines.join("") }),
    stars,
    range(size).map((i) => svg("text", { x: i, y: -0.75 }, COLUMNS[i])),
    range(size).map((i) => svg("text", { x: -0.9, y: i + 0.15 }, size - i)),
    stones.flatMap((colour, point) =>
      colour ? [svg("circle", { ...centre(point, size), r: 0.47, class: COLOURS[colour] })] : [],
    ),
    last !== null && last >= 0 && svg("circle", { ...centre(last, size), r: 0.26, class: "last" }),
    layer,
    cursor,
  );
  let point = last !== null && last >= 0 ? last : 0;
  /** @param {number} row @param {number} column */
  function read(row, column) {
    point = clamp(Math.round(row), 0, end) * size + clamp(Math.round(column), 0, end);
    const { cx, cy } = centre(point, size);
    for (const [name, value] of Object.entries({ cx, cy, display: "inline" })) {
      cursor.setAttribute(name, `${value}`);
    }
    const { x, y } = new DOMPoint(cx, cy - 0.5).matrixTransform(node.getScreenCTM() ?? undefined);
    tip(describe(point), x, y);
  }
  /** Reads the point under the pointer. There is none in the margin. @param {MouseEvent} event */
  function follow(event) {
    const { x, y } = new DOMPoint(event.x, event.y).matrixTransform(node.getScreenCTM()?.inverse());
    if ([x, y].every((at) => at >= -0.5 && at < end + 0.5)) read(y, x);
    else leave();
  }
  const isPointing = () => cursor.getAttribute("display") !== "none";
  function leave() {
    cursor.setAttribute("display", "none");
    tip(null);
  }
  /** @param {MouseEvent | KeyboardEvent} event */
  function pick(event) {
    const isKey = event instanceof KeyboardEvent;
    const isSecond = isKey
      ? event.repeat
      : event.detail > 1 || event.timeStamp - clickedAt < TOO_SOON;
    if (!isPointing() || isSecond) return;
    if (!isKey) clickedAt = event.timeStamp;
    choose(point);
  }
  /** @param {number[]} move */
  const step = ([down, right]) => read(Math.floor(point / size) + down, (point % size) + right);
  readable(node, { follow, step, pick, leave });
  return node;
}
