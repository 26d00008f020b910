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
import { soft } from "netloupe/widgets";

const PATIENCE = 200; // ms, after which a view that has not come is shown as loading

/** @type {Record<string, string>} */
const ENDINGS = {
  training: "still training when this page was made",
  unfinished: "stopped before its end",
  interrupted: "interrupted",
  diverged: "diverged",
};

/** @typedef {{name: string, title: string, group: string, of_input: boolean}} View */

/**
 * @typedef {object} Session a run or a module, as page.py describes it
 * @property {number} index
 * @property {string} name
 * @property {View[]} views
 * @property {number} parameters
 * @property {import("netloupe/files").InputForm | null} form
 * @property {string} input_type the same for sessions that can take each other's inputs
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
 * @property {{verb: string, truth: string, mistakes: string}} [wording] of its task
 * @property {boolean} [takes_blank]
 * @property {boolean} has_run
 * @property {boolean} has_tokens
 * @property {boolean} has_tags
 * @property {boolean} takes_typing
 * @property {boolean} predicts_next
 * @property {string} [network]
 * @property {string} main_metric
 * @property {string} baseline_name
 * @property {any} scores
 */

/** @typedef {Awaited<ReturnType<typeof contextOf>>} Context what a view is drawn from */

/** @param {Session} session @param {boolean} ofInput */
async function contextOf(session, ofInput) {
  const model = { session: session.index };
  const ofThis = ofInput ? chosenInput(session) : model;
  return {
    session,
    input: ofInput ? await request("input", ofThis) : null,
    /** About this input. @param {string} name @param {Params} [params] */
    ask: (name, params) => request(name, { ...ofThis, ...params }),
    /** About the model, whatever its input. @param {string} name @param {Params} [params] */
    askModel: (name, params) => request(name, { ...model, ...params }),
    /** @param {string} name @param {Params} [params] */
    can: (name, params) => canAnswer(name, { ...ofThis, ...params }),
    /** @param {string} name @param {Params} [params] */
    canModel: (name, params) => canAnswer(name, { ...model, ...params }),
    /** @param {string} name @param {Params} params @param {string} free */
    saved: (name, params, free) => savedValues(name, { ...ofThis, ...params }, free),
    /** @param {string} view */
    has: (view) => session.views.some(({ name }) => name === view),
  };
}

/** @param {Session} session */
function summary({ scores, main_metric, network, parameters, noun, baseline_name, ending }) {
  const size = parameters ? `${count(parameters)} parameters` : "";
  if (!scores) return size;
  const digits = Math.abs(scores[main_metric]) >= 100 || main_metric === "bleu" ? 1 : 3;
  const [ours, theirs] = [scores, scores.baseline].map((all) => all[main_metric].toFixed(digits));
  const score = `${main_metric} ${ours} on ${count(scores.n)} validation ${noun}`;
  const parts = [`${network}, ${size}`, score, `baseline ${theirs} (${baseline_name})`];
  return [...parts, ENDINGS[ending ?? ""]].filter(Boolean).join(" · ");
}

/** @param {Session[]} sessions @param {Session} session */
function header(sessions, session) {
  const names = sessions.map(({ name, index }) =>
    link({ subject: index }, { class: "pill", current: index === session.index }, name),
  );
  return [
    element("h1", {}, "netloupe"),
    sessions.length > 1 ? names : element("strong", {}, session.name),
    soft(summary(session)),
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
  const option = (/** @type {View} */ { name, title }) =>
    element("option", { value: name, selected: name === view.name }, title);
  const options = groups.map((label) => element("optgroup", { label }, within(label).map(option)));
  const menu = element("select", { "aria-label": "View" }, options);
  menu.addEventListener("change", () => go({ view: menu.value }));
  return [box("links", links), menu];
}

/** What stands in a view's place if a saved page holds only another. @param {Session} session @param {View} view */
function insteadOf(session, view) {
  const held = view.of_input && onlyViewOf(chosenInput(session));
  const other = session.views.find(({ name }) => name === held);
  if (!other || other === view) return null;
  const lead = `This file holds only one view of this input. Any other ${NEEDS_PYTHON}`;
  const way = link({ view: other.name }, { class: "pill" }, `Open ${other.title}`);
  return [card(view.title, lead, box("row", way))];
}

/** A view, under its input and any findings. @param {Session} session @param {View} view @param {boolean} isAlone */
async function content(session, view, isAlone) {
  const hasUploads = view.of_input && !offline && session.form?.files;
  const asked = hasUploads && request("uploads", { session: session.index }).catch(() => false);
  let [input, nodes] = /** @type {[unknown, Node[]]} */ ([null, []]);
  try {
    const module = import(`netloupe/views/${view.name.replaceAll("-", "_")}`);
    const context = await contextOf(session, view.of_input);
    input = context.input;
    nodes = insteadOf(session, view) ?? (await (await module).render(context));
  } catch (error) {
    nodes = [failure(error)];
  }
  const uploads = (await asked)?.offers ?? [];
  const opens = view === session.views.find(({ name }) => name !== "compare") && !isAlone;
  const findings = opens && (await findingsList(session));
  return [findings, view.of_input && inputBar(session, input, uploads), nodes];
}

/** @param {{view: string, alone: boolean, sessions: Session[]}} about */
function start(about) {
  const sessions = about.sessions.map((session, index) => ({ ...session, index }));
  const page = byId("page");
  let [shown, drawing] = ["", 0];

  /** @param {{get: (key: string) => string | null}} address */
  function placeOf(address) {
    const session = sessions[Number(address.get("subject"))] ?? sessions[0];
    const named = (/** @type {string | null} */ wanted) =>
      session.views.find(({ name }) => name === wanted);
    return { session, view: named(address.get("view")) ?? named(about.view) ?? session.views[0] };
  }

  /** @param {URLSearchParams} address */
  function scopesOf(address) {
    const { session, view } = placeOf(address);
    const data = `${session.shares_examples_with ?? session.index}`;
    return { view: view.name, run: `${session.index}`, data, modality: session.input_type };
  }

  /** A drawing that has not finished gives way to the next. @param {number} [scroll] */
  async function draw(scroll) {
    abandonRequests();
    stopWaiting();
    const [{ session, view }, turn] = [placeOf({ get }), ++drawing];
    const isAlone = about.alone || get("embed") !== null;
    document.title = `${view.title} · ${session.name} · netloupe`;
    document.body.classList.toggle("alone", isAlone);
    refill(byId("top"), ...header(sessions, session));
    refill(byId("views"), navigation(session.views, view));
    fill(byId("problem"));
    takeDrops(session, view.of_input ? "" : session.views.find(({ of_input }) => of_input)?.name);
    const place = `${session.index} ${view.name}`;
    const isElsewhere = place !== shown;
    page.inert = isElsewhere;
    page.classList.add("stale");
    setTimeout(() => {
      if (turn !== drawing || !page.inert) return;
      shown = "";
      page.classList.remove("stale");
      fill(page, element("p", { class: "card loading", role: "status" }, `Loading ${view.title}…`));
    }, PATIENCE);
    const nodes = await content(session, view, isAlone);
    if (turn !== drawing) return;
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
