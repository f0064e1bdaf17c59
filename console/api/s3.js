// The S3 calls that the pages use. An object is addressed as `{ bucket, key, version }`.

import { children, send, xmlText } from "./http.js";
import { session } from "./session.js";
import { escape, presignedUrl } from "./signing.js";

const PAGE_KEYS = 100;
const OWN_LINK_SECONDS = 300;
const ARCHIVES = ["GLACIER", "DEEP_ARCHIVE"];
const WITH_RESTORES = { "x-amz-optional-object-attributes": "RestoreStatus" };

function pathOf({ bucket, key }) {
  if (!key) return `/${escape(bucket)}`;
  const segments = [bucket, ...key.split("/")];
  // A browser resolves `.` and `..` in a path, and would ask for another object.
  const hasDots = segments.some((segment) => segment === "." || segment === "..");
  return `/${segments.map(escape).join(hasDots ? "%2F" : "/")}`;
}

export function s3(method, object, { query, ...options } = {}) {
  return send({ service: "s3", method, path: pathOf(object), query: { versionId: object.version, ...query }, ...options });
}

const xml = async (...request) => (await s3(...request)).responseXML.documentElement;
const decoded = (text) => text && decodeURIComponent(text.replaceAll("+", " "));

export async function listBuckets() {
  const buckets = (await xml("GET", { bucket: "" })).getElementsByTagName("Bucket");
  return [...buckets].map((bucket) => ({ name: xmlText(bucket, "Name"), created: xmlText(bucket, "CreationDate") }));
}

function entry(element) {
  const [storageClass, restoring] = [xmlText(element, "StorageClass"), xmlText(element, "IsRestoreInProgress")];
  const isDeleteMarker = element.localName === "DeleteMarker";
  return {
    key: decoded(xmlText(element, "Key")),
    version: xmlText(element, "VersionId"),
    isLatest: xmlText(element, "IsLatest") === "true",
    isDeleteMarker,
    isReadable: !isDeleteMarker && (restoring === "false" || !ARCHIVES.includes(storageClass)),
    size: Number(xmlText(element, "Size") ?? 0),
    modified: xmlText(element, "LastModified"),
    storageClass,
    restoring,
  };
}

/** One page. `next`, if there is one, is the `from` of the page after it. */
export async function listPage(bucket, prefix, { withVersions = false, from = {} } = {}) {
  const kind = withVersions ? { versions: "" } : { "list-type": 2 };
  const query = { ...kind, ...from, prefix, delimiter: "/", "max-keys": PAGE_KEYS, "encoding-type": "url" };
  const page = await xml("GET", { bucket }, { query, headers: WITH_RESTORES });
  const field = (name) => children(page, name)[0]?.textContent || undefined;
  const next = withVersions
    ? { "key-marker": decoded(field("NextKeyMarker")), "version-id-marker": field("NextVersionIdMarker") }
    : { "continuation-token": field("NextContinuationToken") };
  return {
    folders: children(page, "CommonPrefixes").map((folder) => decoded(xmlText(folder, "Prefix"))),
    objects: [...page.children].filter((child) => /^(Contents|Version|DeleteMarker)$/.test(child.localName)).map(entry),
    next: field("IsTruncated") === "true" ? next : null,
  };
}

/** `Enabled`, `Suspended`, or undefined for a bucket that never had versions. */
export const versioning = async (bucket) => xmlText(await xml("GET", { bucket }, { query: { versioning: "" } }), "Status");

export function setVersioning(bucket, status) {
  const body = `<VersioningConfiguration><Status>${status}</Status></VersioningConfiguration>`;
  return s3("PUT", { bucket }, { query: { versioning: "" }, body });
}

export async function describe(object) {
  const reply = await s3("HEAD", object);
  const lines = reply.getAllResponseHeaders().trim().split("\r\n");
  const headers = Object.fromEntries(lines.map((line) => line.match(/^([^:]+): ?(.*)$/).slice(1)));
  const [tier, restore] = [headers["x-nunatak-tier"] ?? "hot", headers["x-amz-restore"] ?? ""];
  const storageClass = headers["x-amz-storage-class"] ?? "STANDARD";
  const restoredUntil = restore.match(/expiry-date="([^"]+)"/)?.[1];
  const needsRestore = ARCHIVES.includes(storageClass) || "x-amz-archive-status" in headers;
  return {
    headers,
    tier,
    storageClass,
    restoredUntil,
    size: Number(headers["content-length"]),
    type: headers["content-type"],
    isRestoring: restore.includes('ongoing-request="true"'),
    isArchived: needsRestore && !restoredUntil,
  };
}

export async function readText(object, bytes) {
  const query = { "response-cache-control": "no-store" };
  const options = { query, headers: { range: `bytes=0-${bytes - 1}` }, mimeType: "text/plain; charset=utf-8" };
  return (await s3("GET", object, options)).responseText;
}

/** An object of Intelligent-Tiering takes no `days`. */
export function restore(object, days) {
  const body = `<RestoreRequest>${days ? `<Days>${Number(days)}</Days>` : ""}</RestoreRequest>`;
  return s3("POST", object, { query: { restore: "" }, body });
}

/** Copies a version of an object onto its own key. `described` are its headers. */
export function copyInPlace({ bucket, key, version }, storageClass, described) {
  const headers = {
    // A copy does not inherit its source's encryption.
    ...Object.fromEntries(Object.entries(described).filter(([name]) => name.startsWith("x-amz-server-side-encryption"))),
    "x-amz-copy-source": `${escape(bucket)}/${escape(key)}${version ? `?versionId=${escape(version)}` : ""}`,
    "x-amz-copy-source-if-match": described.etag,
    "x-amz-storage-class": storageClass,
  };
  return s3("PUT", { bucket, key }, { headers });
}

export function linkTo(object, { keys = session().keys, seconds = OWN_LINK_SECONDS, query } = {}) {
  return presignedUrl(keys, pathOf(object), { versionId: object.version, ...query }, seconds);
}

export function download(object) {
  const disposition = `attachment; filename*=UTF-8''${escape(object.key.split("/").pop())}`;
  const href = linkTo(object, { query: { "response-content-disposition": disposition } });
  Object.assign(document.createElement("a"), { href, download: "" }).click();
}
