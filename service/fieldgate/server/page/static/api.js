// Calls to the server. Every address is relative, so the page also works under a proxy's prefix.

const KEY = "fieldgate-key";
const MOST_MEBIBYTES = 64; // of a request's body
const [BRIEF, LONG] = [4, 90]; // seconds of patience: with figures that must be live, and with work

export class Locked extends Error {}
export class Unanswered extends Error {}

export const key = () => sessionStorage.getItem(KEY);
export const setKey = (given) => (given === null ? sessionStorage.removeItem(KEY) : sessionStorage.setItem(KEY, given));
export const authorization = () => (key() === null ? {} : { Authorization: `Bearer ${key()}` });

/** The whole body of an answer. */
async function call(path, { query = {}, body, type = "application/octet-stream", seconds = LONG, id } = {}) {
  const headers = { ...(body && { "Content-Type": type }), ...(id && { "X-Request-Id": id }), ...authorization() };
  const signal = AbortSignal.timeout(1000 * seconds);
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== ""));
  let response, content;
  try {
    const options = { method: body ? "POST" : "GET", headers, body, cache: "no-store", signal };
    response = await fetch(`v1/${path}${given.size ? `?${given}` : ""}`, options);
    content = await response.arrayBuffer();
  } catch {
    throw new Unanswered("The server does not answer.");
  }
  if (response.status === 401) throw new Locked();
  if (response.ok) return content;
  const answer = await new Response(content).json().catch(() => ({}));
  const Failure = response.status === 429 || response.status > 500 ? Unanswered : Error;
  throw new Failure(answer.error ?? `The server answered ${response.status}.`);
}

const parse = (bytes) => JSON.parse(new TextDecoder().decode(bytes));
const json = async (...request) => parse(await call(...request));

/** A line of JSON, and then readings as float64: JSON would turn an infinite one into a missing one. */
async function packed(...request) {
  const content = await call(...request);
  const end = new Uint8Array(content).indexOf(10);
  return { ...parse(content.slice(0, end)), readings: new Float64Array(content.slice(end + 1)) };
}

export const models = async () => (await json("models", { seconds: BRIEF })).models;
export const rates = () => json("rates", { seconds: BRIEF });
export const episodes = (query) => json("rejections", { query, seconds: 2 * BRIEF });
export const rejection = (id, sensor) => packed(`rejections/${encodeURIComponent(id)}`, { query: { sensor } });
export const samples = async ({ name }) => (await json(`models/${name}/samples`)).samples;
export const readings = ({ name }) => json(`models/${name}/readings`);
export const report = async ({ name }) => new TextDecoder().decode(await call(`models/${name}/report`));

const streamOf = ({ name }, source) => `models/${name}/streams/${encodeURIComponent(source)}`;
export const source = (model, name) => json(streamOf(model, name), { seconds: BRIEF });
export const act = (model, name, action, id) =>
  json(`${streamOf(model, name)}/actions`, { body: JSON.stringify(action), type: "application/json", seconds: 3 * BRIEF, id });

/** A model's sources, with the troubled ones first. */
export async function sources({ name }, contains, limit) {
  const listing = await json(`models/${name}/streams`, { query: { order: "trouble", contains, limit }, seconds: BRIEF });
  return { ...listing, streams: listing.streams.map((each) => ({ ...each, model: name })) };
}

/** The frames of a file, as the command line reads them. */
export function read({ name }, file, options) {
  if (file.size > MOST_MEBIBYTES * 2 ** 20) throw new Error(`${file.name} is larger than the ${MOST_MEBIBYTES} MiB that the page takes; use the command line.`);
  return packed(`models/${name}/read`, { query: { ...options, file: file.name }, body: file });
}

export const predict = ({ name }, points) =>
  json(`models/${name}/predict`, { query: { record: false }, body: JSON.stringify({ points }), type: "application/json" });

/** Verdicts of frames that are each judged alone. */
export function classify({ name }, shape, readings, explain) {
  const header = `{'descr': '<f8', 'fortran_order': False, 'shape': (${shape})}`.padEnd(117) + "\n";
  const npy = [Uint8Array.of(0x93), "NUMPY", Uint8Array.of(1, 0, header.length, 0), header, readings];
  const query = { record: false, explain, repair: explain };
  return json(`models/${name}/classify`, { query, body: new Blob(npy), type: "application/x-npy" });
}

/** Verdicts of frames in order, and the history from which later frames go on. */
export function replay({ name }, times, readings, history, explain) {
  const body = new Blob([Float64Array.from(times), readings, history ?? ""]);
  return json(`models/${name}/replay`, { query: { frames: times.length, explain }, body });
}
