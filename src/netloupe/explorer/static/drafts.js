/** Text that has been typed but not yet submitted, which a change of view or run must not lose. */

/** @type {Map<string, {input: string, text: string}>} by the field's label */
const drafts = new Map();

/**
 * Puts back what was typed into the field while the page showed this input.
 * @param {HTMLInputElement | HTMLTextAreaElement} field @param {unknown} shown what names the input
 */
export function keepDraft(field, shown) {
  const [label, input] = [`${field.ariaLabel}`, JSON.stringify(shown)];
  const draft = drafts.get(label);
  if (draft?.input === input) field.value = draft.text;
  else drafts.delete(label);
  field.oninput = () => drafts.set(label, { input, text: field.value });
}
