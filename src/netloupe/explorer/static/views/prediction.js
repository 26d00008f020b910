/** What a run predicts for an input, where no other view takes one. */

import { written } from "netloupe/answers";
import { card } from "netloupe/dom";
import { table } from "netloupe/widgets";

/** @param {Context} context */
export async function render({ input }) {
  const rows = Object.entries(input.answer).map(([field, value]) => [field, written(value)]);
  const lead = "This is what predict gives for the input.";
  return [card("The prediction", lead, table(["Field", "Value"], rows))];
}
