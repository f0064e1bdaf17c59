import { copyInPlace, describe, download, listPage } from "../../api/s3.js";
import { h } from "../../ui/dom.js";
import { TIERS, ago, bytes, count, moment } from "../../ui/format.js";
import { folderHref, go, objectHref, refresh } from "../../ui/routes.js";
import { badge, banner, button, card, classLabel, copyable, facts, grid, header, loading, quiet, tierLabel, toast } from "../../ui/widgets.js";
import { askForClass, askToDelete, askToRestore, askToShare, split, trailTo } from "./actions.js";
import { preview } from "./preview.js";

const RESTORE_POLL_MS = 1000;
const METADATA = "x-amz-meta-";
// The answer to a HEAD has no message of its own.
const REFUSALS = {
  400: "the object cannot be opened here; it may be encrypted with a customer's key",
  403: "your policies do not allow s3:GetObject on this object",
  404: "there is no such object",
  405: "this version is a delete marker",
};

function restoring(object) {
  const element = banner("info", "snow", "Restoring", "The object is on its way back from the archive.");
  const poll = async () => {
    if (!element.isConnected) return;
    const { isRestoring } = await describe(object).catch(() => ({}));
    if (isRestoring) setTimeout(poll, RESTORE_POLL_MS);
    else if (element.isConnected) refresh();
  };
  setTimeout(poll, RESTORE_POLL_MS / 2);
  return element;
}

function contents(object, found) {
  if (found.isRestoring) return restoring(object);
  if (!found.isArchived) return card({ title: "Preview" }, loading(() => preview(object, found)));
  const action = button("Restore", () => askToRestore(object, found.storageClass), { kind: "primary" });
  return banner("info", "snow", "This object is archived", "It can be read once it is restored.", action);
}

function details(object, found) {
  const { headers, size, type, tier, storageClass, restoredUntil, isArchived } = found;
  const change = !isArchived && button("Change class", () => askForClass(object, found));
  const metadata = Object.entries(headers).filter(([name]) => name.startsWith(METADATA));
  const until = headers["x-amz-object-lock-retain-until-date"];
  return card(
    { title: "Details", actions: change },
    facts([
      ["Size", size < 1024 ? count(size, "byte") : `${bytes(size)} (${count(size, "byte")})`],
      ["Modified", moment(headers["last-modified"])],
      ["Type", type],
      ["Storage class", classLabel(storageClass)],
      ["Tier", tierLabel(TIERS[tier], tier)],
      ["Restored until", restoredUntil && moment(restoredUntil)],
      ["Encryption", headers["x-amz-server-side-encryption"]],
      ["Locked until", until && moment(until)],
      ["ETag", h("code", headers.etag.replaceAll('"', ""))],
      ...metadata.map(([name, value]) => [name.slice(METADATA.length), value]),
    ]),
  );
}

async function makeCurrent(object) {
  const { storageClass, headers } = await describe(object);
  await copyInPlace(object, storageClass, headers);
  toast("A copy of that version is now the current one.");
  go(objectHref({ ...object, version: null }));
}

async function versions({ bucket, key, version: shown }) {
  const { objects, next } = await listPage(bucket, key, { withVersions: true });
  const own = objects.filter((entry) => entry.key === key);
  if (own.every(({ version }) => version === "null")) return quiet("The bucket has kept no other version of this object.");
  const row = ({ version, isLatest, isDeleteMarker, isReadable, size, modified }) => {
    const object = { bucket, key, version };
    const tool = (label, symbol, action) => button(label, () => action(object), { symbol, bare: true });
    const remove = () => askToDelete(object, own.length > 1 ? objectHref({ bucket, key }) : folderHref(bucket, split(key)[0]));
    return [
      h(
        "div.inline",
        isDeleteMarker ? h("code", version) : h("a", { href: objectHref(object) }, h("code", version)),
        isLatest && badge("Current", "good"),
        isDeleteMarker && badge("Delete marker", "warn"),
        version === shown && badge("Shown", "info"),
      ),
      h("span.muted", ago(modified)),
      !isDeleteMarker && bytes(size),
      [
        isReadable && [!isLatest && tool("Make this version current", "history", makeCurrent), tool("Download this version", "download", download)],
        tool("Delete this version", "trash", remove),
      ],
    ];
  };
  const all = h("a", { href: folderHref(bucket, split(key)[0], { search: split(key)[1], versions: 1 }) }, "See all of them");
  return [grid(["Version", "Written", ">Size", "!Actions"], own.map(row)), next?.["key-marker"] === key && h("footer", `The newest ${own.length}.`, all)];
}

export function objectPage(object) {
  const { bucket, key } = object;
  const [folder, name] = split(key);
  const reads = [
    button("Share", () => askToShare(object), { symbol: "link", disabled: true }),
    button("Download", () => download(object), { kind: "primary", symbol: "download", disabled: true }),
  ];
  const remove = button("Delete", () => askToDelete(object, folderHref(bucket, folder)), { symbol: "trash" });
  const aside = h("div.region");
  const body = loading(async () => {
    const found = await describe(object).catch((error) => {
      throw Object.assign(error, { message: REFUSALS[error.status] ?? error.message });
    });
    reads.forEach((read) => (read.disabled = found.isArchived));
    aside.replaceChildren(details(object, found));
    return contents(object, found);
  });
  return [
    header({ title: name, trail: trailTo(bucket, folder), about: copyable(`s3://${bucket}/${key}`, "Copy the path"), actions: [remove, reads] }),
    h("div.columns.with-aside", h("div.region", body, card({ title: "Versions" }, loading(() => versions(object)))), aside),
  ];
}
