/** A text classifier's verdict as it reads, and the words that weigh most in it. */

import { fittedScale, HUES, legend, shaded } from "netloupe/colour";
import { livePanel } from "netloupe/controls";
import { box, card, element, figure, note, svg, tipped } from "netloupe/dom";
import { count, item, number, percent, range, ranking, span } from "netloupe/numbers";
import { pitchFor, tickAt, timeline, tokenRow } from "netloupe/timeline";
import { bar, keyed, result, table } from "netloupe/widgets";

const [HEIGHT, LISTED] = [150, 8];

/** @param {Context} context */
export async function render({ ask }) {
  /** @type {{pieces: string[], steps: number, labels: string[], so_far: Tensor, weights: Tensor}} */
  const { pieces, steps, labels, so_far, weights } = await ask("reading");
  if (!pieces.length) throw new Error("There are no words to read.");
  const controls = livePanel(() => {
    const chosen = labels.indexOf(label());
    const votes = range(pieces.length).map((i) => item(weights, i).data[chosen]);
    const scale = fittedScale([...votes, -1e-9]);
    const words = pieces.map((piece, i) => {
      const about = tipped(() => `weight: ${number(votes[i])}`);
      return element("span", { style: shaded(scale, votes[i]), ...about }, piece);
    });
    const heaviest = ranking(votes.map(Math.abs)).slice(0, LISTED);
    const rows = heaviest.map((i) => {
      const drawn = bar(Math.abs(votes[i]) / scale.high, HUES[Number(votes[i] > 0)]);
      return [pieces[i].slice(0, 40), [result("weight", number(votes[i])), drawn]];
    });
    const shown = [box("passage", words), legend(scale, "its own scale")];
    const text = figure(`What speaks for ${label()}`, "and against it", shown);
    const listing = table(["Heaviest", "Change in log-odds"], rows, "measures tight");
    return [box("halves wide", text, listing)];
  });
  const label = controls.menu("class", "Class", { values: labels });

  const pitch = pitchFor(pieces, pieces.length);
  const rows = [tokenRow("Read so far", pieces, pitch), curves(labels, so_far, pitch)];
  const axis = timeline(pieces.length, pitch, rows);
  axis.node.classList.add("medium");
  const forming =
    "At each word, this is what the network would answer if the text ended there. Look for the " +
    "word that turns the verdict, such as a “but” or a “not”.";
  const weighing =
    "A word's weight is how far the log-odds of the class fall when that word alone is left out. " +
    "Two words that say the same thing each seem to weigh little.";
  const stretches =
    pieces.length < steps &&
    note(`The ${count(steps)} steps are taken in ${pieces.length} stretches.`);
  return [
    card("The verdict, word by word", forming, axis.node, stretches),
    card("Which words weigh most", weighing, await controls.start()),
  ];
}

/** @param {string[]} labels @param {Tensor} shares before the first piece, and after each @param {number} pitch @returns {Row} */
function curves(labels, shares, pitch) {
  const after = (/** @type {number} */ piece) => item(shares, piece + 1).data;
  const y = (/** @type {number} */ share) => 5 + (HEIGHT - 10) * (1 - share);
  const keys = labels.map((name, i) => keyed(HUES[i], name));
  const ticks = [0, 0.5, 1].map((share) => tickAt(y(share), `${100 * share}%`));
  return {
    label: "Probabilities",
    about: [...keys, ...ticks],
    height: HEIGHT,
    describe: (piece) => labels.map((name, i) => `${name}: ${percent(after(piece)[i])}`).join("\n"),
    draw(start, stop) {
      const lines = labels.map((_, i) => {
        const points = span(start - 1, Math.min(stop, shares.shape[0] - 2)).map((piece) => [
          (piece - start + 0.5) * pitch,
          y(after(piece)[i]),
        ]);
        return svg("polyline", { class: "curve", stroke: HUES[i], points: points.join(" ") });
      });
      const rules = [0, 0.5, 1].map((share) => `M0 ${y(share)}H${(stop - start) * pitch}`).join("");
      return svg("svg", {}, svg("path", { d: rules, stroke: "var(--line)" }), lines);
    },
  };
}
