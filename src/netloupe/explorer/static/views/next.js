/** A language model's surprise along a text, and what it expects at each place. */

import { fittedScale, legend, shaded } from "netloupe/colour";
import { panel } from "netloupe/controls";
import { box, card, element, figure, note, tipped } from "netloupe/dom";
import { live } from "netloupe/live";
import { fixed, item, percent, range, runningSums, sum } from "netloupe/numbers";
import { NEEDS_PYTHON } from "netloupe/request";
import { bar, result, soft, table } from "netloupe/widgets";

const MOST_SURPRISE = 7; // nats, at the end of the scale: about one chance in a thousand

/** @param {string} piece */
const visible = (piece) => piece.replaceAll(" ", "␣").replaceAll("\n", "↵");

/** @param {Context} context */
export async function render({ ask, can, session, input }) {
  const scored = await ask("surprise");
  /** @type {string[]} */
  const pieces = scored.pieces;
  const scale = fittedScale([0, MOST_SURPRISE]);
  const words = pieces.map((piece, i) => {
    const nats = scored.surprises.data[i];
    const about = tipped(
      () => `${visible(piece)}: ${fixed(nats)} nats, ${percent(Math.exp(-nats))}`,
    );
    const attributes = { style: shaded(scale, nats), onclick: () => place.choose(i), ...about };
    return element("span", attributes, piece.replaceAll("\n", "↵\n"));
  });

  const expected = live(() => {
    words.forEach((word, i) => {
      word.classList.toggle("chosen", i === place());
    });
    const total = item(scored.totals, scored.temperatures.indexOf(temperature())).data[place()];
    const scores = [...item(scored.scores, place()).data];
    const shares = scores.map((score) => Math.exp(score / temperature() - total));
    const reached = runningSums(shares);
    const rows = shares.map((share, rank) => {
      const token = scored.likeliest[place()][rank];
      const isCut = rank > 0 && reached[rank - 1] >= topP() && topP() < 1;
      const name = element("code", {}, visible(scored.names[token]));
      const drawn = bar(share, isCut ? "var(--line)" : undefined);
      return [
        [name, token === scored.tokens[place()] && " ← came next"],
        [result("share", percent(share)), isCut && soft(" never drawn"), drawn],
      ];
    });
    const before = pieces.slice(0, place()).join("").slice(-24);
    const listed = figure(
      before ? `After “${before.replaceAll("\n", "↵")}”` : "At the start",
      `all other tokens have ${percent(Math.max(0, 1 - sum(shares)))}`,
      table(["Next", "Probability"], rows, "measures tight"),
    );
    return [listed];
  });

  const carried = live(async () => {
    const params = { temperature: temperature(), top_p: topP(), seed: seed() };
    if (!can("continuation", params)) return [note(`Text with these settings ${NEEDS_PYTHON}`)];
    const ending = input.text.length > 60 ? `…${input.text.slice(-60)}` : input.text;
    const { prediction } = await ask("continuation", params);
    return [box("running", soft(ending), prediction)];
  });

  const refresh = () => Promise.all([expected.refresh(), carried.refresh()]);
  const controls = panel(refresh);
  const places = panel(expected.refresh);
  const place = places.slider("t", "Tokens read", {
    values: range(pieces.length + 1),
    initial: pieces.length,
  });
  const temperature = controls.slider("temperature", "Temperature", {
    values: /** @type {number[]} */ (scored.temperatures),
    initial: Number(session.settings?.temperature),
  });
  const topP = controls.slider("top_p", "Top-p", {
    values: /** @type {number[]} */ (scored.top_ps),
    initial: Number(session.settings?.top_p),
  });
  const seeds = panel(carried.refresh);
  const seed = seeds.slider("seed", "Seed", { values: range(20) });
  await refresh();

  const mean = sum(scored.surprises.data) / Math.max(1, [...input.text].length);
  const surprise = figure(
    "Surprise",
    pieces.length ? `${fixed(mean)} nats a character` : "there is no text yet",
    box("running choosable", words),
    legend(scale, "nats, at a temperature of 1"),
  );
  const lead =
    "Each token is shaded by how unlikely the model found it: the starts of words are hard, and " +
    "their ends easy. Choose one to see what was expected there. A lower temperature " +
    "sharpens those odds, and top-p cuts off their tail.";
  const drawn = "Each token is drawn from those odds, and then read like any other.";
  const halves = box("halves wide", surprise, expected.node);
  return [
    card("Surprise, and what comes next", lead, box("row", places.node, controls.node), halves),
    card("Carried on", drawn, seeds.node, carried.node),
  ];
}
