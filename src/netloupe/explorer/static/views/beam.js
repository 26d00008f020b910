/** The outputs that a beam search considered, as a body. */

import { livePanel } from "netloupe/controls";
import { box, card, element, note, rect, svg, tipped } from "netloupe/dom";
import { fixed, percent, ranking } from "netloupe/numbers";
import { result, table } from "netloupe/widgets";

/** @typedef {{parent: number, token: number, text: string, log_probability: number}} Branch */
/** @typedef {{tokens: number[], text: string, log_probability: number, merit: number, is_cut: boolean}} Hypothesis */

const [PITCH, LINE, WORD] = [116, 36, 88];

/** @param {Context} context */
export async function render({ ask, can }) {
  const usual = await ask("beam");
  const controls = livePanel(async () => {
    const search = width() === usual.width ? usual : await ask("beam", { width: width() });
    const rows = search.hypotheses.map((/** @type {Hypothesis} */ one, /** @type {number} */ i) => [
      [element(i ? "span" : "strong", {}, one.text || "(nothing)"), one.is_cut && " (stopped)"],
      result("total", fixed(one.log_probability)),
      result("each", fixed(one.merit, 3)),
    ]);
    return [
      box("scroll", draw(search.steps, search.hypotheses[0].tokens, search.end)),
      table(["Finished output", "Log-probability", "For each token"], rows, "measures"),
      note("The best for each token wins, as the total alone would favour short outputs."),
    ];
  });
  const width = controls.choice("width", "Beam", {
    values: usual.widths.filter(
      (/** @type {number} */ width) => width === usual.width || can("beam", { width }),
    ),
    initial: usual.width,
  });
  const lead =
    "Each column holds the likeliest beginnings after one more token. Under each token are its own " +
    "probability and the log-probability of the whole beginning, by which the best is at the top. " +
    "The marked path won. Where it runs below the top row, a beam of 1 could have lost it.";
  return [card("Beam search", lead, await controls.start())];
}

/** @param {Branch[][]} steps @param {number[]} best its tokens @param {number} end */
function draw(steps, best, end) {
  const orders = steps.map((branches) => ranking(branches.map((one) => one.log_probability)));
  const heightOf = (/** @type {number} */ step, /** @type {number} */ branch) =>
    LINE * ((orders[step]?.indexOf(branch) ?? 0) + 0.5);
  let winner = 0; // among the branches of the step before
  const columns = steps.map((branches, step) => {
    const wanted = step === best.length ? end : best[step];
    const chosen = branches.findIndex(({ parent, token }) => parent === winner && token === wanted);
    winner = chosen;
    const x = step * PITCH + PITCH - WORD;
    return branches.map(({ parent, token, text, log_probability }, row) => {
      const probability = Math.exp(
        log_probability - (step ? steps[step - 1][parent].log_probability : 0),
      );
      const [from, middle] = [x - PITCH + WORD, x - (PITCH - WORD) / 2];
      const [above, y] = [heightOf(step - 1, parent), heightOf(step, row)];
      const word = text.startsWith(" ") || token === end ? text.trim() || "␣" : `-${text}`;
      const kind = [row === chosen && "won", token === end && "ended"].filter(Boolean).join(" ");
      const [odds, total] = [percent(probability), fixed(log_probability)];
      const short = word.length > 12 ? `${word.slice(0, 11)}…` : word;
      return svg(
        "g",
        { class: kind, ...tipped(() => `${text}: ${odds}\nlog-probability ${total}`) },
        svg("path", { d: `M${from} ${above}C${middle} ${above} ${middle} ${y} ${x} ${y}` }),
        rect(x, y - 15, WORD, 30, { rx: 5 }),
        svg("text", { x: x + WORD / 2, y: y - 1 }, short),
        svg("text", { x: x + WORD / 2, y: y + 11, class: "share" }, `${odds} · ${total}`),
      );
    });
  });
  const height = LINE * Math.max(...steps.map((branches) => branches.length));
  const size = { width: steps.length * PITCH + 2, height };
  const attributes = { class: "search", role: "img", "aria-label": "The search", ...size };
  return svg("svg", attributes, ...columns);
}
