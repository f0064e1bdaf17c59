import { call, get, inTurns, listTables } from "../../api/lake.js";
import { fill, h } from "../../ui/dom.js";
import { ago, bytes, number } from "../../ui/format.js";
import { go, tableHref } from "../../ui/routes.js";
import { button, card, empty, filtered, gradually, grid, header, loading, named, toast } from "../../ui/widgets.js";
import { healthBadge } from "./maintenance.js";
import { tablePage } from "./page.js";

const STEP = 25;

/** A summary reads the table's manifests, so each is fetched only once its row is shown. */
export function tablesGrid(names, summaries = new Map()) {
  const pending = () => h("span.pending");
  const cells = new Map(names.map((name) => [name, Array.from({ length: 5 }, () => h("span", pending()))]));
  const label = (name) => {
    const end = name.lastIndexOf(".") + 1;
    return named("table", [h("span.muted", name.slice(0, end)), name.slice(end)], tableHref(name));
  };
  const element = grid(["Table", "Health", ">Rows", ">Data files", ">Snapshots", ">Size"], names.map((name) => [label(name), ...cells.get(name)]));
  const describe = async (name) => {
    if (!summaries.has(name)) summaries.set(name, get(["tables", name]));
    const values = await summaries.get(name).then(
      (table) => [healthBadge(table.health), number(table.records), number(table.data_files), number(table.snapshots), bytes(table.bytes)],
      (error) => [h("span.muted", { title: error.message }, error.status === 403 ? "No access" : "Unknown")],
    );
    cells.get(name).forEach((cell, at) => fill(cell, values[at]));
  };
  setTimeout(() => inTurns(names, describe, { width: 2, isWanted: () => element.isConnected }));
  return element;
}

async function undrop(name) {
  await call("POST", ["tables", name, "undrop"]);
  toast(`${name} is back.`);
  go(tableHref(name));
}

async function dropped() {
  const tables = await get(["tables", "dropped"]).catch(() => []);
  const row = ({ table, dropped, restorable_until: until }) => [
    named("table", table),
    h("span.muted", ago(dropped)),
    until && h("span.muted", ago(until)),
    button("Bring back", () => undrop(table), { symbol: "history" }),
  ];
  const draw = (shown) => grid(["Table", "Dropped", "Gone for good", "!Actions"], shown.map(row));
  return tables.length > 0 && card({ title: "Recently dropped" }, gradually(tables, draw, STEP));
}

async function list() {
  const [names, summaries] = [await listTables(), new Map()];
  if (names.length) return filtered("Find a table", names, (name) => name, (shown) => tablesGrid(shown, summaries), STEP);
  const advice = ["Create one from any engine, or load a file with ", h("code", "nunatak ingest"), "."];
  return empty("No tables yet", advice, h("a.button.primary", { href: "#/connect" }, "Connect an engine"));
}

export function tablesPage([name, tab], query) {
  if (name) return tablePage(name, tab, query);
  return [header({ title: "Tables", about: "Iceberg tables, which the server keeps compact by itself." }), card({}, loading(list)), loading(dropped)];
}
