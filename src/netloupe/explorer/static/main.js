/** The page's shell: the header, the list of views, and the view that the address names. */

import { chosenInput } from "netloupe/chosen";
import { dark } from "netloupe/colour";
import { box, byId, card, element, failure, fill, tip } from "netloupe/dom";
import { takeDrops } from "netloupe/files";
import { findingsList } from "netloupe/findings";
import { inputBar } from "netloupe/inputs";
import { busy, stopWaiting } from "netloupe/live";
import { count } from "netloupe/numbers";
import { refill } from "netloupe/refill";
import {
  abandonRequests,
  canAnswer,
  NEEDS_PYTHON,
  offline,
  onlyViewOf,
  request,
  savedValues,
} from "netloupe/request";
import { connect, get, go, link } from "netloupe/state";

const PATIENCE = 200; // ms, after which a view that has not come is shown as loading

/** @type {Record<string, string>} */
const ENDINGS = {
  training: "still training when this page was made",
  unfinished: "stopped before its end",
  interrupted: "interrupted",
  diverged: "diverged",
};

/** @typedef {import("netloupe/request").Params} Params */
/** @typedef {{name: string, title: string, group: string, of_input: boolean}} View */

/**
 * @typedef {object} Subject a run or a module, as page.py describes it
 * @property {number} index
 * @property {string} name
 * @property {View[]} views
 * @property {number} parameters
 * @property {string | null} kind of data, such as "image" or "text"
 * @property {string} input_type the same for subjects that can take each other's inputs
 * @property {string[] | null} classes
 * @property {string} noun
 * @property {number} examples
 * @property {import("netloupe/inputs").Offer[]} offers
 * @property {string[]} options the keys that refine its input
 * @property {string[]} [columns] that it forecasts
 * @property {number | null} [shares_examples_with] the first run that has the same
 * @property {string} [ending] of its training
 * @property {string} [preprocessing]
 * @property {string[]} recurrent the names of its recurrent layers
 * @property {Record<string, unknown>} [settings]
 * @property {string} [task]
 * @property {string} [network]
 * @property {string} headline
 * @property {string} trivial
 * @property {any} scores
 */

/** @typedef {Awaited<ReturnType<typeof contextOf>>} Context what a view is drawn from */

/** @param {Subject} subject @param {boolean} ofInput */
async function contextOf(subject, ofInput) {
  const model = { subject: subject.index };
  const own = ofInput ? chosenInput(subject) : model;
  return {
    subject,
    input: ofInput ? await request("input", own) : null,
    /** About this input. @param {string} name @param {Params} [params] */
    ask: (name, params) => request(name, { ...own, ...params }),
    /** About the model, whatever its input. @param {string} name @param {Params} [params] */
    askModel: (name, params) => request(name, { ...model, ...params }),
    /** @param {string} name @param {Params} [params] */
    can: (name, params) => canAnswer(name, { ...own, ...params }),
    /** @param {string} name @param {Params} [params] */
    canModel: (name, params) => canAnswer(name, { ...model, ...params }),
    /** @param {string} name @param {Params} params @param {string} free */
    saved: (name, params, free) => savedValues(name, { ...own, ...params }, free),
    /** @param {string} view */
    has: (view) => subject.views.some(({ name }) => name === view),
  };
}

/** @param {Subject} subject */
function summary({ scores, headline, network, parameters, noun, trivial, ending }) {
  const size = parameters ? `${count(parameters)} parameters` : "";
  if (!scores) return size;
  const [ours, theirs] = [scores, scores.baseline].map((found) =>
    found[headline].toFixed(headline === "bleu" ? 1 : 3),
  );
  const score = `${headline} ${ours} on ${count(scores.n)} validation ${noun}`;
  const parts = [`${network}, ${size}`, score, `baseline ${theirs} (${trivial})`];
  return [...parts, ENDINGS[ending ?? ""]].filter(Boolean).join(" · ");
}

/** @param {Subject[]} subjects @param {Subject} subject */
function header(subjects, subject) {
  const names = subjects.map(({ name, index }) =>
    link({ subject: index }, { class: "pill", current: index === subject.index }, name),
  );
  return [
    element("h1", {}, "netloupe"),
    subjects.length > 1 ? names : element("strong", {}, subject.name),
    element("span", { class: "soft" }, summary(subject)),
  ];
}

/** As links, and on a narrow screen as a menu. @param {View[]} views @param {View} view */
function navigation(views, view) {
  const groups = [...new Set(views.map(({ group }) => group))];
  const within = (/** @type {string} */ name) => views.filter(({ group }) => group === name);
  const links = groups.flatMap((group) => [
    element("h2", {}, group),
    ...within(group).map(({ name, title }) =>
      link({ view: name }, { current: name === view.name }, title),
    ),
  ]);
  const options = groups.map((label) =>
    element(
      "optgroup",
      { label },
      within(label).map(({ name, title }) =>
        element("option", { value: name, selected: name === view.name }, title),
      ),
    ),
  );
  const menu = element("select", { "aria-label": "View" }, options);
  menu.addEventListener("change", () => go({ view: menu.value }));
  return [box("links", links), menu];
}

/** What stands in a view's place if a saved page holds only another. @param {Subject} subject @param {View} view */
function insteadOf(subject, view) {
  const held = view.of_input && onlyViewOf(chosenInput(subject));
  const other = subject.views.find(({ name }) => name === held);
  if (!other || other === view) return null;
  const lead = `This file holds only one view of this input. Any other ${NEEDS_PYTHON}`;
  const way = link({ view: other.name }, { class: "pill" }, `Open ${other.title}`);
  return [card(view.title, lead, box("row", way))];
}

/** A view, under its input and any findings. @param {Subject} subject @param {View} view @param {boolean} isAlone */
async function content(subject, view, isAlone) {
  const hasUploads = view.of_input && !offline && subject.kind && subject.kind !== "text";
  const asked = hasUploads && request("uploads", { subject: subject.index }).catch(() => false);
  let [input, nodes] = /** @type {[unknown, Node[]]} */ ([null, []]);
  try {
    const module = import(`netloupe/views/${view.name}`);
    const context = await contextOf(subject, view.of_input);
    input = context.input;
    nodes = insteadOf(subject, view) ?? (await (await module).render(context));
  } catch (error) {
    nodes = [failure(error)];
  }
  const uploads = (await asked)?.offers ?? [];
  const opens = view === subject.views.find(({ name }) => name !== "compare") && !isAlone;
  const findings = opens && (await findingsList(subject));
  return [findings, view.of_input && inputBar(subject, input, uploads), nodes];
}

/** @param {{view: string, alone: boolean, subjects: Subject[]}} about */
function start(about) {
  const subjects = about.subjects.map((subject, index) => ({ ...subject, index }));
  const page = byId("page");
  let [shown, drawing] = ["", 0];

  /** @param {{get: (key: string) => string | null}} address */
  function placeOf(address) {
    const subject = subjects[Number(address.get("subject"))] ?? subjects[0];
    const named = (/** @type {string | null} */ wanted) =>
      subject.views.find(({ name }) => name === wanted);
    return { subject, view: named(address.get("view")) ?? named(about.view) ?? subject.views[0] };
  }

  /** @param {URLSearchParams} address */
  function scopesOf(address) {
    const { subject, view } = placeOf(address);
    const data = `${subject.shares_examples_with ?? subject.index}`;
    return { view: view.name, run: `${subject.index}`, data, kind: subject.input_type };
  }

  /** A drawing that has not finished gives way to the next. @param {number} [scroll] */
  async function draw(scroll) {
    abandonRequests();
    stopWaiting();
    const [{ subject, view }, own] = [placeOf({ get }), ++drawing];
    const isAlone = about.alone || get("embed") !== null;
    document.title = `${view.title} · ${subject.name} · netloupe`;
    document.body.classList.toggle("alone", isAlone);
    refill(byId("top"), ...header(subjects, subject));
    refill(byId("views"), navigation(subject.views, view));
    fill(byId("problem"));
    takeDrops(subject, view.of_input ? "" : subject.views.find(({ of_input }) => of_input)?.name);
    const place = `${subject.index} ${view.name}`;
    const isElsewhere = place !== shown;
    page.inert = isElsewhere;
    page.classList.add("stale");
    setTimeout(() => {
      if (own !== drawing || !page.inert) return;
      shown = "";
      page.classList.remove("stale");
      fill(page, element("p", { class: "card loading", role: "status" }, `Loading ${view.title}…`));
    }, PATIENCE);
    const nodes = await content(subject, view, isAlone);
    if (own !== drawing) return;
    [shown, page.inert] = [place, false];
    page.classList.remove("stale");
    tip(null);
    (isElsewhere ? fill : refill)(page, ...nodes);
    if (isElsewhere || scroll !== undefined) scrollTo(0, scroll ?? 0);
  }

  /** @param {number} [scroll] */
  function redraw(scroll) {
    busy(draw(scroll));
  }
  connect({ scopesOf, draw: redraw });
  dark.addEventListener("change", () => redraw());
  redraw();
}

request("about").then(start, (error) => fill(byId("page"), failure(error)));
