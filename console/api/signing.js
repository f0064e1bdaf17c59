// AWS Signature Version 4, in headers and in links.

import { hex, hmac, sha256 } from "./digests.js";

const ALGORITHM = "AWS4-HMAC-SHA256";
// The server accepts any region.
const REGION = "us-east-1";
const UNSIGNED = "UNSIGNED-PAYLOAD";

export const escape = (text) =>
  encodeURIComponent(text).replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);

/** Leaves out parameters without a value. */
export function queryText(query) {
  const names = Object.keys(query).filter((name) => query[name] != null);
  return names.sort().map((name) => `${name}=${escape(query[name])}`).join("&");
}

function scopeNow(service) {
  const time = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
  return { time, scope: `${time.slice(0, 8)}/${REGION}/${service}/aws4_request` };
}

function signature(keys, { time, scope }, { method, path, query, headers, hash }) {
  const names = Object.keys(headers).sort();
  const lines = names.map((name) => `${name}:${String(headers[name]).trim().replace(/\s+/g, " ")}\n`).join("");
  const canonical = [method, path, queryText(query), lines, names.join(";"), hash].join("\n");
  const key = scope.split("/").reduce((key, part) => hmac(key, part), `AWS4${keys.secretKey}`);
  return hex(hmac(key, [ALGORITHM, time, scope, hex(sha256(canonical))].join("\n")));
}

/** The request's headers with a signature. A body that is not text is not hashed. */
export function signedHeaders(keys, { service, method, path, query, headers, body }) {
  const when = scopeNow(service);
  const hash = typeof body === "string" ? hex(sha256(body)) : UNSIGNED;
  const sent = { ...headers, "x-amz-date": when.time, "x-amz-content-sha256": hash };
  if (keys.token) sent["x-amz-security-token"] = keys.token;
  const signed = { ...sent, host: location.host };
  const fields = [
    `Credential=${keys.accessKey}/${when.scope}`,
    `SignedHeaders=${Object.keys(signed).sort().join(";")}`,
    `Signature=${signature(keys, when, { method, path, query, headers: signed, hash })}`,
  ];
  return { ...sent, authorization: `${ALGORITHM} ${fields.join(", ")}` };
}

export function presignedUrl(keys, path, parameters, seconds) {
  const when = scopeNow("s3");
  const query = {
    ...parameters,
    "X-Amz-Algorithm": ALGORITHM,
    "X-Amz-Credential": `${keys.accessKey}/${when.scope}`,
    "X-Amz-Date": when.time,
    "X-Amz-Expires": seconds,
    "X-Amz-Security-Token": keys.token,
    "X-Amz-SignedHeaders": "host",
  };
  const request = { method: "GET", path, query, headers: { host: location.host }, hash: UNSIGNED };
  return `${location.origin}${path}?${queryText(query)}&X-Amz-Signature=${signature(keys, when, request)}`;
}
