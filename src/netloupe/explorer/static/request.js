/** The page's one way to get numbers: from the server, or from the answers saved in the file. */

import { byId } from "netloupe/dom";

/** @typedef {{shape: number[], data: Float32Array, rounded?: boolean}} Tensor */
/** @typedef {Record<string, unknown>} Params */

/** @type {{index: [[string, Params], number][], only_views: [[string, Params], string][], contents: string[]} | null} */
const saved = JSON.parse(byId("answers").textContent || "null");

export const offline = saved !== null;
export const NEEDS_PYTHON = "needs Python: open the model with netloupe explore.";

/** @param {string} name @param {Params} params */
const key = (name, params) => JSON.stringify([name, Object.entries(params).sort()]);
const places = new Map(saved?.index.map(([[name, params], place]) => [key(name, params), place]));

/** @param {string} name @param {Params} params */
export const canAnswer = (name, params) => !offline || places.has(key(name, params));

const onlyViews = new Map(saved?.only_views.map(([asked, view]) => [key(...asked), view]));

/** The one view that a saved page holds of an input, if it does not hold all. @param {Params} params */
export const onlyViewOf = (params) => onlyViews.get(key("input", params));

let wanted = new AbortController();

/** The requests that are under way are never answered, and the server may stop working on them. */
export function abandonRequests() {
  wanted.abort();
  wanted = new AbortController();
}

/** The values of `free` with which a saved page can answer. @param {string} name @param {Params} params @param {string} free */
export function savedValues(name, params, free) {
  const others = (saved?.index ?? []).filter(([[request]]) => request === name);
  const values = others.map(([[, asked]]) => JSON.stringify(asked[free])).filter(Boolean);
  return [...new Set(values)]
    .map((text) => JSON.parse(text))
    .filter((value) => canAnswer(name, { ...params, [free]: value }));
}

/** @param {string} text gzip, in base64 */
export async function decompress(text) {
  const { body } = await fetch(`data:;base64,${text}`);
  return new Response(body?.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
}

/** The inverse of `pack` in wire.py. @param {ArrayBuffer} bytes */
function unpack(bytes) {
  const start = 4 + new DataView(bytes).getUint32(0, true);
  const floats = (/** @type {number} */ at, /** @type {number} */ length) =>
    new Float32Array(bytes, start + at, length);
  return JSON.parse(new TextDecoder().decode(bytes.slice(4, start)), (_, value) => {
    if (typeof value?.$number === "string") return Number(value.$number);
    if (!Array.isArray(value?.$tensor)) return value;
    /** @type {number[]} */
    const shape = value.$tensor;
    const length = shape.reduce((a, b) => a * b, 1);
    if (value.low === undefined) return { shape, data: floats(value.at, length) };
    const levels = new Uint8Array(bytes, start + value.at, length);
    const [low, step] = [floats(value.low, shape[0]), floats(value.step, shape[0])];
    const [data, each] = [new Float32Array(length), length / shape[0]];
    for (let i = 0; i < length; i++) {
      const row = Math.floor(i / each);
      data[i] = levels[i] === 255 ? NaN : low[row] + step[row] * levels[i];
    }
    return { shape, data, rounded: true };
  });
}

/** @param {string} name @param {Params} params @param {AbortSignal} signal */
async function fromServer(name, params, signal) {
  const body = JSON.stringify(params);
  const response = await fetch(`api/${name}`, { method: "POST", body, signal }).catch(() => {
    throw new Error("The server has stopped. Start netloupe explore again.");
  });
  if (response.status >= 500) throw new Error("The server failed. Its terminal says why.");
  if (!response.ok) throw new Error((await response.json()).error);
  return unpack(await response.arrayBuffer());
}

/** @param {string} name @param {Params} params @param {string[]} contents */
async function fromFile(name, params, contents) {
  const place = places.get(key(name, params));
  if (place === undefined) throw new Error(`This file does not hold that. It ${NEEDS_PYTHON}`);
  const answer = unpack(await decompress(contents[place]));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

/** @param {string} name @param {Params} params @returns {Promise<any>} */
export function request(name, params = {}) {
  const { signal } = wanted;
  const answer = saved ? fromFile(name, params, saved.contents) : fromServer(name, params, signal);
  return new Promise((resolve, reject) =>
    answer.then(
      (value) => signal.aborted || resolve(value),
      (error) => signal.aborted || reject(error),
    ),
  );
}
