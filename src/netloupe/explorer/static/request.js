/** The page's one way to get numbers: from the server, or from the answers saved in the file. */

import { byId } from "netloupe/dom";

/** @typedef {{shape: number[], data: Float32Array}} Tensor */
/** @typedef {Record<string, string | number>} Params */

/** @type {[string, Params, unknown][] | null} */
const saved = JSON.parse(byId("answers").textContent || "null", revive);

export const offline = saved !== null;
export const NEEDS_PYTHON = "Your own input needs Python: open the run with netloupe explore.";

/** @param {string} _ @param {any} value */
function revive(_, value) {
  if (typeof value?.float32 !== "string") return value;
  const text = atob(value.float32);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return { shape: value.shape, data: new Float32Array(bytes.buffer) };
}

/** @param {string} view @param {Params} params */
function lookUp(view, params) {
  const key = (/** @type {Params} */ p) => JSON.stringify(Object.entries(p).sort());
  return saved?.find(([name, given]) => name === view && key(given) === key(params))?.[2];
}

/** @param {string} view @param {Params} params */
export const canAnswer = (view, params) => !offline || lookUp(view, params) !== undefined;

/** @param {string} view @param {Params} params @returns {Promise<any>} */
export async function request(view, params = {}) {
  if (!canAnswer(view, params)) throw new Error(NEEDS_PYTHON);
  if (offline) return lookUp(view, params);
  const body = JSON.stringify(params);
  const response = await fetch(`api/${view}`, { method: "POST", body }).catch(() => {
    throw new Error("The server has stopped. Start netloupe explore again.");
  });
  if (response.status >= 500) throw new Error("The server failed. Its terminal says why.");
  const answer = JSON.parse(await response.text(), revive);
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
