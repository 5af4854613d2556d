// Calls to the server. Every address is relative, so the page also works under a proxy's prefix.

export const SOURCE = "fieldgate-page";
const KEY = "fieldgate-key";

export class Locked extends Error {}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);

async function call(path, body, type) {
  const headers = type ? { "Content-Type": type } : {};
  if (hasKey()) headers.Authorization = `Bearer ${sessionStorage.getItem(KEY)}`;
  const options = { method: body ? "POST" : "GET", headers, body, cache: "no-store" };
  const response = await fetch(`v1/${path}`, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.status === 401) throw new Locked();
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new Error(answer.error ?? `The server answered ${response.status}.`);
}

const json = async (...request) => (await call(...request)).json();

export const models = async () => (await json("models")).models;
export const stats = async () => (await json("stats")).counts;
export const samples = async ({ name }) => (await json(`models/${name}/samples`)).samples;

export const predict = ({ name }, points) =>
  json(`models/${name}/predict?source=${SOURCE}`, JSON.stringify({ points }), "application/json");

/** Every reading in a file, flat, as the server's own readers see it. */
export async function read({ name }, file) {
  const type = /\.(csv|tsv|txt)$/i.test(file.name) ? "text/csv" : "application/octet-stream";
  return new Float64Array(await (await call(`models/${name}/read`, file, type)).arrayBuffer());
}

/** The field goes as .npy: JSON would turn an infinite reading into a missing one. */
export function explain({ name, grid: { components, rows, cols } }, readings) {
  const shape = components.length > 1 ? [components.length, rows, cols] : [rows, cols];
  const header = `{'descr': '<f8', 'fortran_order': False, 'shape': (${shape})}`.padEnd(117) + "\n";
  const npy = [Uint8Array.of(0x93), "NUMPY", Uint8Array.of(1, 0, header.length, 0), header, readings];
  const path = `models/${name}/classify?explain=true&source=${SOURCE}`;
  return json(path, new Blob(npy), "application/x-npy");
}
