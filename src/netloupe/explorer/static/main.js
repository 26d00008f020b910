/** The page's shell: the header, and the view that the address names. */

import { dark } from "netloupe/colour";
import { byId, count, dropDrawings, element, failure, tip } from "netloupe/dom";
import { request } from "netloupe/request";
import { get, link, onChange } from "netloupe/state";
import * as curves from "netloupe/views/curves";
import * as inside from "netloupe/views/inside";
import * as mistakes from "netloupe/views/mistakes";

/**
 * @typedef {object} Subject a run or a module, as subjects.py describes it
 * @property {number} index
 * @property {string} name
 * @property {string[]} views
 * @property {number} parameters
 * @property {"image" | "text" | null} kind
 * @property {string} noun
 * @property {string | null} cell
 * @property {string} headline
 * @property {string} trivial
 * @property {any} scores
 * @property {{example: number, image?: string, text?: string}[]} examples
 */

/** @type {Record<string, {title: string, render: (subject: Subject) => Promise<Node[]>}>} */
const VIEWS = { inside, curves, mistakes };

/** @param {Subject} subject */
function summary({ scores, headline, cell, parameters, noun, trivial }) {
  const size = `${count(parameters)} parameters`;
  if (!scores) return size;
  const [ours, theirs] = [scores, scores.baseline].map((found) => found[headline].toFixed(3));
  const score = `${headline} ${ours} on ${count(scores.n)} validation ${noun}`;
  return `${cell ?? "convolutional"} network, ${size} · ${score} · baseline ${theirs} (${trivial})`;
}

/** @param {Subject[]} subjects @param {Subject} subject @param {string} view */
function header(subjects, subject, view) {
  const names = subjects.map(({ name, index }) =>
    link(
      { subject: index, view },
      { class: "pill", current: index === subject.index, afresh: true },
      name,
    ),
  );
  const tabs = subject.views.map((name) =>
    link({ view: name }, { current: name === view }, VIEWS[name].title),
  );
  return [
    element(
      "div",
      { class: "row" },
      element("h1", {}, "netloupe"),
      subjects.length > 1 ? names : element("strong", {}, subject.name),
      element("span", { class: "soft" }, summary(subject)),
    ),
    element("nav", { class: "tabs", "aria-label": "Views" }, tabs),
  ];
}

/** @param {{view: string, subjects: Subject[]}} about */
function start(about) {
  const subjects = about.subjects.map((subject, index) => ({ ...subject, index }));
  const main = byId("view");
  let latest = 0;
  const draw = async () => {
    const turn = ++latest;
    const subject = subjects[Number(get("subject"))] ?? subjects[0];
    const view = subject.views.find((name) => name === get("view")) ?? about.view;
    document.title = `${subject.name} · netloupe`;
    byId("top").replaceChildren(...header(subjects, subject, view));
    byId("top").hidden = get("embed") !== null;
    main.ariaBusy = "true";
    dropDrawings();
    const nodes = await VIEWS[view].render(subject).catch((error) => [failure(error)]);
    if (turn !== latest) return;
    const focused = document.activeElement?.id;
    tip(null);
    main.replaceChildren(...nodes);
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
    main.ariaBusy = "false";
  };
  onChange(draw);
  dark.addEventListener("change", draw);
  let width = innerWidth;
  addEventListener("resize", () => {
    if (Math.abs(innerWidth - width) < 30) return;
    width = innerWidth;
    draw();
  });
  draw();
}

request("about").then(start, (error) => byId("view").replaceChildren(failure(error)));
