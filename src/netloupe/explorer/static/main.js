/** The page's shell: the header, the list of views, and the view that the address names. */

import { dark } from "netloupe/colour";
import { box, byId, element, failure, fill, tip } from "netloupe/dom";
import { findingsList } from "netloupe/findings";
import { chosenInput, inputBar } from "netloupe/inputs";
import { live } from "netloupe/live";
import { count } from "netloupe/numbers";
import { canAnswer, request, savedValues } from "netloupe/request";
import { get, go, link, onChange } from "netloupe/state";

/** @typedef {import("netloupe/request").Params} Params */
/** @typedef {{name: string, title: string, group: string, of_input: boolean}} View */

/**
 * @typedef {object} Subject a run or a module, as page.py describes it
 * @property {number} index
 * @property {string} name
 * @property {View[]} views
 * @property {number} parameters
 * @property {string | null} kind of data, such as "image" or "text"
 * @property {string[] | null} classes
 * @property {string} noun
 * @property {number} examples
 * @property {{params: Record<string, number>, image?: string, text?: string, strokes?: number[][][]}[]} offers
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
  const own = { ...model, ...(ofInput && chosenInput()) };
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
function summary({ scores, headline, network, parameters, noun, trivial }) {
  const size = parameters ? `${count(parameters)} parameters` : "";
  if (!scores) return size;
  const [ours, theirs] = [scores, scores.baseline].map((found) =>
    found[headline].toFixed(headline === "bleu" ? 1 : 3),
  );
  const score = `${headline} ${ours} on ${count(scores.n)} validation ${noun}`;
  return `${network}, ${size} · ${score} · baseline ${theirs} (${trivial})`;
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

/** @param {{view: string, alone: boolean, subjects: Subject[]}} about */
function start(about) {
  const subjects = about.subjects.map((subject, index) => ({ ...subject, index }));
  const page = live(async () => {
    const subject = subjects[Number(get("subject"))] ?? subjects[0];
    const named = (/** @type {string | null} */ wanted) =>
      subject.views.find(({ name }) => name === wanted);
    const view = named(get("view")) ?? named(about.view) ?? subject.views[0];
    document.title = `${view.title} · ${subject.name} · netloupe`;
    const isAlone = about.alone || get("embed") !== null;
    document.body.classList.toggle("alone", isAlone);
    document.ondrop = document.onpaste = null;
    fill(byId("top"), ...header(subjects, subject));
    fill(byId("views"), navigation(subject.views, view));
    let [context, content] = /** @type {[Context | null, Node[]]} */ ([null, []]);
    try {
      const module = import(`netloupe/views/${view.name}`);
      context = await contextOf(subject, view.of_input);
      content = await (await module).render(context);
    } catch (error) {
      content = [failure(error)];
    }
    tip(null);
    const opens = view === subject.views.find(({ name }) => name !== "compare") && !isAlone;
    const findings = opens && (await findingsList(subject).catch(failure));
    return [findings, view.of_input && inputBar(subject, context?.input), content];
  }, "stack page");
  fill(byId("view"), page.node);
  onChange(page.refresh);
  dark.addEventListener("change", page.refresh);
  page.refresh();
}

request("about").then(start, (error) => fill(byId("view"), failure(error)));
