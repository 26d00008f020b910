/** The short list of what looks wrong, above the opening view, and of what could not be checked. */

import { wayInto } from "netloupe/chosen";
import { box, element, note } from "netloupe/dom";
import { live } from "netloupe/live";
import { several } from "netloupe/numbers";
import { canAnswer, request } from "netloupe/request";
import { link, NO_INPUT } from "netloupe/state";
import { bold, soft } from "netloupe/widgets";

/** @typedef {{title: string, evidence: string, advice: string, link: Record<string, string | number>}} Finding */

const PATIENCE = 300; // ms, after which the view is drawn without waiting for the checks

/** @param {string[]} names */
const listed = (names) => new Intl.ListFormat("en").format(names);

/** @param {Session} session */
export async function findingsList(session) {
  const params = { session: session.index };
  if (!session.parameters || !canAnswer("findings", params)) return null;
  const list = live(async () => report(session, await request("findings", params)));
  list.node.append(note("The checks for dead units and other faults are running…"));
  await Promise.race([list.refresh(), new Promise((done) => setTimeout(done, PATIENCE))]);
  return list.node;
}

/** @param {Session} session @param {{findings: Finding[], checked: string[], not_run: Record<string, string>}} findings */
function report(session, { findings, checked, not_run }) {
  const byReason = Map.groupBy(Object.keys(not_run), (name) => not_run[name]);
  const gaps = [...byReason].map(([reason, names]) =>
    note(bold(`Not checked for ${listed(names)}. `), reason),
  );
  if (!findings.length) {
    const checks = several(checked.length, "check");
    const summary = `No findings from ${gaps.length ? `the ${checks} that could run` : checks}.`;
    const parts = [element("summary", {}, summary), `It was checked for ${listed(checked)}.`];
    return [
      box("checks", checked.length > 0 && element("details", { class: "soft" }, parts), gaps),
    ];
  }
  const items = findings.map((finding) => item(session, finding));
  const parts = [
    element("summary", {}, several(findings.length, "finding")),
    element("ul", {}, items),
  ];
  return [element("details", { class: "card findings", open: true }, parts, gaps)];
}

/** @param {Session} session @param {Finding} finding */
function item(session, { title, evidence, advice, link: to }) {
  const { views } = session;
  const wanted =
    views.find(({ name }) => name === to.view) ??
    ("view" in to && views.find(({ of_input }) => of_input));
  const changes =
    wanted &&
    ("example" in to
      ? wayInto(session, Number(to.example), wanted.name)
      : { ...NO_INPUT, ...to, view: wanted.name });
  const view = changes && views.find(({ name }) => name === changes.view);
  const way = changes && view && link(changes, {}, `See it in ${view.title}`);
  return element("li", {}, bold(`${title}. `), `${evidence} `, soft(advice), " ", way);
}
