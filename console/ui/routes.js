// Addresses within the console. They live in the fragment, so the server has one page to serve.

import { queryText } from "../api/signing.js";

export function href(segments, query = {}) {
  return [`#/${segments.map(encodeURIComponent).join("/")}`, queryText(query)].filter(Boolean).join("?");
}

export const folderHref = (bucket, prefix, query) => href(["buckets", bucket], { prefix: prefix || null, ...query });
export const objectHref = ({ bucket, key, version }) => href(["buckets", bucket, "object"], { key, version });
export const tableHref = (name, tab, query) => href(["tables", name, tab].filter(Boolean), query);

/** The page of an `s3://` path. */
export function pathHref(path) {
  const [, bucket, key] = path.match(/^\w+:\/\/([^/]*)\/?(.*)$/s) ?? [];
  return key && !key.endsWith("/") ? objectHref({ bucket, key }) : folderHref(bucket, key);
}

export function currentRoute() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const segments = path.split("/").filter(Boolean);
  const decoded = (segment) => new URLSearchParams(`s=${segment}`).get("s");
  return { segments: segments.map(decoded), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Draws the current page again, from fresh data. */
export const refresh = () => dispatchEvent(new Event("refresh"));

export function go(address) {
  if (location.hash === address) refresh();
  else location.hash = address;
}
