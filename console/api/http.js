// Signed requests, and their refusals as errors. XMLHttpRequest reports an upload's progress, which fetch does not.

import { endSession, session } from "./session.js";
import { queryText, signedHeaders } from "./signing.js";

const SESSION_ENDED = "Your session has ended. Sign in again to go on.";

export class ApiError extends Error {
  constructor(status, code, message) {
    super(message);
    Object.assign(this, { status, code });
  }
}

/** Integers too large for a number, such as snapshot ids, become strings. */
export function parseJson(text) {
  const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
  return JSON.parse(text.replace(tokens, (token) => (/^-?\d{16,}$/.test(token) ? `"${token}"` : token)));
}

export const children = (element, name) => [...element.children].filter((child) => child.localName === name);
export const xmlText = (element, name) => element?.getElementsByTagName(name)[0]?.textContent;

function refusal(reply) {
  // The answer to a HEAD is empty, and the browser's report of that parse error would break the page's policy.
  const xml = reply.responseText ? reply.responseXML : null;
  let [code, message] = [xmlText(xml, "Code"), xmlText(xml, "Message")];
  if (reply.getResponseHeader("content-type") === "application/json" && reply.responseText) {
    const body = JSON.parse(reply.responseText);
    [code, message] = [body.error?.type, body.error?.message ?? body.message];
  }
  message ??= `the server answered ${reply.status} ${reply.statusText}`;
  const id = reply.getResponseHeader("x-amz-request-id") ?? reply.getResponseHeader("x-amzn-requestid");
  return new ApiError(reply.status, code, reply.status >= 500 && id ? `${message} (request ${id} in the log)` : message);
}

function exchange(request, keys) {
  const { method, path, query, body, signal, onProgress, mimeType } = request;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const reply = new XMLHttpRequest();
    const abort = () => reply.abort();
    reply.open(method, [path, queryText(query)].filter(Boolean).join("?"));
    Object.entries(signedHeaders(keys, request)).forEach((header) => reply.setRequestHeader(...header));
    // On a write, S3 would store this header with the object.
    if (method === "GET" || method === "HEAD") reply.setRequestHeader("cache-control", "no-cache");
    if (mimeType) reply.overrideMimeType(mimeType);
    if (onProgress) reply.upload.onprogress = (event) => onProgress(event.loaded);
    reply.onload = () => resolve(reply);
    reply.onerror = () => reject(new ApiError(0, "Unreachable", "the server cannot be reached"));
    reply.onabort = () => reject(signal.reason);
    reply.onloadend = () => signal?.removeEventListener("abort", abort);
    signal?.addEventListener("abort", abort);
    reply.send(body === "" ? null : body);
  });
}

/** Signs with the session, unless the request brings its own `keys`. */
export async function send(request) {
  const keys = request.keys ?? session()?.keys;
  const reply = keys && (await exchange({ query: {}, headers: {}, body: "", ...request }, keys));
  if (reply?.status < 300) return reply;
  const error = reply ? refusal(reply) : new ApiError(401, "ExpiredToken", SESSION_ENDED);
  const isOver = error.status === 401 || ["ExpiredToken", "InvalidToken"].includes(error.code);
  if (isOver && !request.keys) endSession(SESSION_ENDED);
  throw error;
}
