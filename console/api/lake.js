// Nunatak's own API, STS and S3 Tables.

import { parseJson, send, xmlText } from "./http.js";
import { beginSession } from "./session.js";
import { escape } from "./signing.js";

/** `path` is the segments after `/_nunatak/v1/`. `json` is encoded, and `body` is sent as it is. */
export async function call(method, path, { json, ...options } = {}) {
  const body = json ? JSON.stringify(json) : "";
  const address = `/_nunatak/v1/${path.map(escape).join("/")}`;
  return parseJson((await send({ service: "nunatak", method, path: address, body, ...options })).responseText);
}

export const get = (path, query = {}) => call("GET", path, { query });

/** Posts `fields` with a snapshot id, which is a JSON number that JavaScript's own cannot hold. */
export function postSnapshot(path, id, fields = {}) {
  const body = JSON.stringify({ snapshot_id: 0, ...fields }).replace("0", BigInt(id));
  return call("POST", path, { body });
}

/** Trades a key pair for temporary keys with the same rights. The secret is neither sent nor kept. */
export async function signIn(accessKey, secretKey) {
  const query = { Action: "GetSessionToken", Version: "2011-06-15" };
  const reply = await send({ service: "sts", method: "POST", path: "/", query, keys: { accessKey, secretKey } });
  const field = (name) => xmlText(reply.responseXML, name);
  const keys = { accessKey: field("AccessKeyId"), secretKey: field("SecretAccessKey"), token: field("SessionToken") };
  const identity = await call("GET", ["session"], { keys });
  beginSession({ ...identity, keys, originKey: accessKey, expires: Date.parse(field("Expiration")) });
}

export async function listTableBuckets() {
  const names = [];
  let continuationToken;
  do {
    const reply = await send({ service: "s3tables", method: "GET", path: "/buckets", query: { continuationToken } });
    const page = parseJson(reply.responseText);
    names.push(...page.tableBuckets.map((bucket) => bucket.name));
    continuationToken = page.continuationToken;
  } while (continuationToken);
  return names;
}

export const createTableBucket = (name) =>
  send({ service: "s3tables", method: "PUT", path: "/buckets", body: JSON.stringify({ name }) });

export const listTables = async () => (await get(["tables"])).map(({ table }) => table);

/** Runs `work` on each item, a few at a time, and starts no more once `isWanted` is false. */
export async function inTurns(items, work, { width = 3, isWanted = () => true } = {}) {
  const waiting = items[Symbol.iterator]();
  const worker = async () => {
    for (let next = waiting.next(); !next.done && isWanted(); next = waiting.next()) await work(next.value);
  };
  await Promise.all(Array.from({ length: width }, worker));
}
