/** The page's one way to get numbers: from the server, or from the answers saved in the file. */

import { byId } from "netloupe/dom";

/** @typedef {{shape: number[], data: Float32Array, rounded?: boolean}} Tensor */
/** @typedef {Record<string, unknown>} Params */

/** @type {{index: [[string, Params], number][], contents: string[]} | null} */
const saved = JSON.parse(byId("answers").textContent || "null");

export const offline = saved !== null;
export const NEEDS_PYTHON = "needs Python: open the model with netloupe explore.";

/** @param {string} name @param {Params} params */
const key = (name, params) => JSON.stringify([name, Object.entries(params).sort()]);
const places = new Map(saved?.index.map(([[name, params], place]) => [key(name, params), place]));

/** @param {string} name @param {Params} params */
export const canAnswer = (name, params) => !offline || places.has(key(name, params));

/** The values of `free` with which a saved page can answer. @param {string} name @param {Params} params @param {string} free */
export function savedValues(name, params, free) {
  const others = (saved?.index ?? []).filter(([[request]]) => request === name);
  const values = others.map(([[, given]]) => JSON.stringify(given[free])).filter(Boolean);
  return [...new Set(values)]
    .map((text) => JSON.parse(text))
    .filter((value) => canAnswer(name, { ...params, [free]: value }));
}

/** @param {string} text gzip, in base64 */
export async function unsqueeze(text) {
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

/** @param {string} name @param {Params} params */
async function fromServer(name, params) {
  const body = JSON.stringify(params);
  const response = await fetch(`api/${name}`, { method: "POST", body }).catch(() => {
    throw new Error("The server has stopped. Start netloupe explore again.");
  });
  if (response.status >= 500) throw new Error("The server failed. Its terminal says why.");
  if (!response.ok) throw new Error((await response.json()).error);
  return response.arrayBuffer();
}

/** @param {string} name @param {Params} params @returns {Promise<any>} */
export async function request(name, params = {}) {
  if (!saved) return unpack(await fromServer(name, params));
  const place = places.get(key(name, params));
  if (place === undefined) throw new Error(`This file does not hold that. It ${NEEDS_PYTHON}`);
  const answer = unpack(await unsqueeze(saved.contents[place]));
  if (answer.error) throw new Error(answer.error);
  return answer;
}
