// A table's tabs, and the small ones among them.

import { get } from "../../api/lake.js";
import { h } from "../../ui/dom.js";
import { bytes, count, number } from "../../ui/format.js";
import { pathHref, tableHref } from "../../ui/routes.js";
import { banner, card, copyable, empty, facts, header, loading, rowsGrid, stat, stats, tabs } from "../../ui/widgets.js";
import { tableImports } from "../imports.js";
import { filesTab, sizesCard } from "./files.js";
import { healthBanner, maintenanceTab, runButton } from "./maintenance.js";
import { schemaTab } from "./schema.js";
import { fileCountCard, latestSnapshots, snapshotsTab } from "./snapshots.js";

const COMPANION_TABS = ["rows", "schema", "files"];

function keyingFacts(keying) {
  if (!keying) return [];
  const { partition_by: key, unkeyed_files: unkeyed, companion } = keying;
  return [
    ["Keyed by", [h("code", key), unkeyed > 0 && h("div.muted", `${count(unkeyed, "file")} not keyed yet`)]],
    ["Companion", companion && h("a", { href: tableHref(companion.table) }, companion.table)],
  ];
}

async function overviewTab(name) {
  const path = (last) => ["tables", name, last];
  const [table, history, definition] = await Promise.all([get(["tables", name]), get(path("history")), get(path("definition"))]);
  const refs = Object.values(definition.refs).map((ref) => ref.type);
  const [branches, tags] = ["branch", "tag"].map((type) => refs.filter((found) => found === type).length);
  return [
    healthBanner(name, table),
    stats(
      stat("Rows", number(table.records), table.delete_files ? `before ${count(table.delete_files, "delete file")}` : `in ${count(table.schema.length, "column")}`),
      stat("Size", bytes(table.bytes), count(table.manifests, "manifest")),
      stat("Data files", number(table.data_files), `${number(table.small_files)} below the target size`),
      stat("Snapshots", number(table.snapshots), `${branches} ${branches === 1 ? "branch" : "branches"}, ${count(tags, "tag")}`),
    ),
    h("div.columns", fileCountCard(history), sizesCard(get(path("files")))),
    h(
      "div.columns.with-aside",
      latestSnapshots(name, history, definition.refs),
      card(
        { title: "Details" },
        facts([
          ...keyingFacts(table.keying),
          ["Format", `Iceberg v${table.format_version}`],
          ["Location", h("a", { href: pathHref(table.location.replace(/\/*$/, "/")) }, h("code", table.location))],
          ["Current snapshot", table.current_snapshot_id && copyable(String(table.current_snapshot_id), "Copy the snapshot's id")],
          ["Metadata", h("a", { href: pathHref(table.metadata_location) }, "Open the current file")],
        ]),
      ),
    ),
  ];
}

async function rowsTab(name, { snapshot }) {
  const sample = await get(["tables", name, "sample"], { snapshot_id: snapshot });
  const back = h("a.button", { href: tableHref(name, "rows") }, "Show the current rows");
  return [
    snapshot && banner("info", "history", `As of snapshot ${snapshot}`, "The rows and the columns that the table had then.", back),
    card(
      {},
      sample.rows.length
        ? rowsGrid(sample, `A sample of ${count(sample.rows.length, "row")}, with deletes applied.`)
        : empty("No rows to show", "Write some from any engine, or import existing files."),
    ),
  ];
}

const TABS = [
  ["", "Overview", overviewTab],
  ["rows", "Rows", rowsTab],
  ["schema", "Schema", schemaTab],
  ["snapshots", "Snapshots", snapshotsTab],
  ["files", "Files", filesTab],
  ["maintenance", "Maintenance", maintenanceTab],
  ["imports", "Imports", tableImports],
];

export function tablePage(name, tab = "", query) {
  // A companion is read-only, and has no history or jobs of its own.
  const source = name.match(/^(.+)__keyed$/s)?.[1];
  const offered = TABS.filter(([path]) => !source || COMPANION_TABS.includes(path));
  const [shown, , draw] = offered.find(([path]) => path === tab) ?? offered[0];
  const about = source && ["The read-only companion of ", h("a", { href: tableHref(source) }, source), ", with its key as a column."];
  return [
    header({ title: name, about, trail: [["Tables", "#/tables"]], actions: !source && runButton(name) }),
    tabs("Views of the table", offered.map(([path, label]) => [label, tableHref(name, path), path === shown])),
    loading(() => draw(name, query)),
  ];
}
