/** The short list of what looks wrong, above the opening view. */

import { element, note } from "netloupe/dom";
import { several } from "netloupe/numbers";
import { canAnswer, request } from "netloupe/request";
import { link, NO_INPUT } from "netloupe/state";

/** @typedef {{title: string, evidence: string, advice: string, link: Record<string, string | number>}} Finding */

/** @param {import("netloupe/main").Subject} subject */
export async function findingsList({ index, views, parameters }) {
  if (!parameters || !canAnswer("findings", { subject: index })) return null;
  /** @type {{findings: Finding[]}} */
  const { findings } = await request("findings", { subject: index });
  if (!findings.length)
    return note("No findings: the checks for dead units, saturation and other faults are quiet.");
  const items = findings.map(({ title, evidence, advice, link: to }) => {
    const view =
      views.find(({ name }) => name === to.view) ??
      ("view" in to && views.find(({ of_input }) => of_input));
    const isHeld =
      !("example" in to) || canAnswer("input", { subject: index, example: to.example });
    const way =
      view &&
      isHeld &&
      link({ ...NO_INPUT, ...to, view: view.name }, {}, `See it in ${view.title}`);
    return element(
      "li",
      {},
      element("b", {}, `${title}. `),
      `${evidence} `,
      element("span", { class: "soft" }, advice),
      " ",
      way,
    );
  });
  return element(
    "details",
    { class: "card findings", open: true },
    element("summary", {}, several(findings.length, "finding")),
    element("ul", {}, items),
  );
}
