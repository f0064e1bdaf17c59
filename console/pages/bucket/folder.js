// One folder of a bucket, a page at a time, so that its size does not matter.

import { download, listPage, s3, setVersioning, versioning } from "../../api/s3.js";
import { ask, field } from "../../ui/dialogs.js";
import { h } from "../../ui/dom.js";
import { ago, bytes, count } from "../../ui/format.js";
import { folderHref, go, objectHref, refresh } from "../../ui/routes.js";
import { startUploads } from "../../ui/uploads.js";
import { badge, button, card, classLabel, copyable, empty, grid, header, loading, named, quiet, searchBox, sentence, toast } from "../../ui/widgets.js";
import { askToDelete, askToShare, split, trailTo } from "./actions.js";
import { symbolOf } from "./preview.js";

const TYPING_PAUSE_MS = 150;

let shownListing;
addEventListener("uploaded", () => shownListing?.isConnected && shownListing.reload());

function askForFolder(bucket, prefix) {
  const submit = async ({ name }) => {
    const key = `${prefix}${name.replace(/\/+$/, "")}/`;
    await s3("PUT", { bucket, key });
    go(folderHref(bucket, key));
  };
  ask({ title: "New folder", fields: field("Name", "name"), verb: "Create", submit });
}

async function askForVersioning(bucket) {
  const isOn = (await versioning(bucket)) === "Enabled";
  ask({
    title: isOn ? "Suspend versioning?" : "Turn on versioning?",
    about: isOn
      ? `${bucket} keeps every version of its objects. Those that it has will stay.`
      : `${bucket} will keep each object that is overwritten or deleted, as an older version.`,
    verb: isOn ? "Suspend" : "Turn on",
    submit: () => setVersioning(bucket, isOn ? "Suspended" : "Enabled").then(refresh),
  });
}

function objectRow(bucket, prefix, entry) {
  const { key, version, isLatest, isDeleteMarker, isReadable, size, modified, storageClass, restoring } = entry;
  const [object, name] = [{ bucket, key, version }, key.slice(prefix.length) || "(this folder's marker)"];
  const tool = (verb, symbol, action) => button(`${verb} ${name}`, () => action(object), { symbol, bare: true });
  return [
    h(
      "div.inline",
      named(symbolOf(key), name, !isDeleteMarker && objectHref(object)),
      isDeleteMarker ? badge("Delete marker", "warn") : version && !isLatest && badge("Older"),
      restoring && badge(restoring === "true" ? "Restoring" : "Restored", "info"),
    ),
    !isDeleteMarker && classLabel(storageClass),
    h("span.muted", ago(modified)),
    !isDeleteMarker && bytes(size),
    [isReadable && [tool("Download", "download", download), tool("Share", "link", askToShare)], tool("Delete", "trash", askToDelete)],
  ];
}

/** The files in a dropped file or folder, each with its path from there. */
async function filesIn(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...settle) => entry.file(...settle))]];
  const [reader, files] = [entry.createReader(), []];
  const next = () => new Promise((...settle) => reader.readEntries(...settle));
  for (let batch = await next(); batch.length; batch = await next()) files.push(await Promise.all(batch.map(filesIn)));
  return files.flat(2);
}

function withDrops(target, onFiles) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  target.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    target.classList.add("dropping");
  });
  target.addEventListener("dragleave", () => target.classList.remove("dropping"));
  target.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    target.classList.remove("dropping");
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    // An image that is dragged from a page has no entry.
    const read = (item, entry) => (entry ? filesIn(entry) : [[item.getAsFile().name, item.getAsFile()]]);
    Promise.all(items.map((item) => read(item, item.webkitGetAsEntry()))).then(
      (found) => onFiles(found.flat()),
      (error) => toast(sentence(error), "bad"),
    );
  });
  return target;
}

export function folderPage(bucket, { prefix = "", search = "", versions }) {
  const withVersions = Boolean(versions);
  const here = (changes) => folderHref(bucket, prefix, { search: search || null, versions, ...changes });
  // Where each page up to the shown one begins.
  let starts = [undefined];
  let typing;

  const turn = async (id, changed) => {
    starts = changed;
    await listing.reload();
    document.getElementById(id)?.focus();
  };
  const listing = loading(async () => {
    const { folders, objects, next } = await listPage(bucket, prefix + search, { withVersions, from: starts.at(-1) });
    const rows = [
      ...folders.map((folder) => [named("folder", folder.slice(prefix.length), folderHref(bucket, folder, { versions })), null, null, null, null]),
      ...objects.map((entry) => objectRow(bucket, prefix, entry)),
    ];
    if (!rows.length && !next && starts.length === 1) {
      return search ? quiet(`No name here starts with “${search}”.`) : empty("Nothing here yet", "Drop files or folders here, or choose files with Upload.");
    }
    const pager = (next || starts.length > 1) && h(
      "div.actions",
      `Page ${starts.length}`,
      button("Previous page", () => turn("previous", starts.slice(0, -1)), { symbol: "previous", bare: true, id: "previous", disabled: starts.length === 1 }),
      button("Next page", () => turn("next", [...starts, next]), { symbol: "next", bare: true, id: "next", disabled: !next }),
    );
    const counts = [folders.length && count(folders.length, "folder"), objects.length && count(objects.length, withVersions ? "version" : "object")];
    return [grid(["Name", "Storage class", "Modified", ">Size", "!Actions"], rows), h("footer", counts.filter(Boolean).join(", "), pager)];
  });
  shownListing = listing;

  const onSearch = (text) => {
    [search, starts] = [text, [undefined]];
    history.replaceState(null, "", here());
    clearTimeout(typing);
    typing = setTimeout(listing.reload, TYPING_PAUSE_MS);
  };
  const send = (files) => startUploads(bucket, prefix, files);
  const onchange = () => {
    send([...picker.files].map((file) => [file.name, file]));
    picker.value = "";
  };
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange });
  const toggle = { type: "checkbox", id: "versions", checked: withVersions, onchange: () => go(here({ versions: withVersions ? null : 1 })) };
  return [
    header({
      title: prefix ? split(prefix)[1] : bucket,
      trail: trailTo(bucket, prefix).slice(0, -1),
      about: copyable(`s3://${bucket}/${prefix}`, "Copy the path"),
      actions: [
        !prefix && button("Versioning", () => askForVersioning(bucket), { symbol: "history" }),
        button("New folder", () => askForFolder(bucket, prefix), { symbol: "folder" }),
        button("Upload", () => picker.click(), { kind: "primary", symbol: "upload" }),
        picker,
      ],
    }),
    withDrops(card({}, h("div.toolbar", searchBox("Search by prefix", onSearch, search), h("label.check", h("input", toggle), "Show versions")), listing), send),
  ];
}
