import { call, get, inTurns, listTables } from "../api/lake.js";
import { ask, checkbox, field, ownKeys, reveal, secretField } from "../ui/dialogs.js";
import { fill, h } from "../ui/dom.js";
import { capitalised, count, number } from "../ui/format.js";
import { go, pathHref, refresh, tableHref } from "../ui/routes.js";
import { badge, button, card, empty, grid, header, loading, named, quiet, toast } from "../ui/widgets.js";

const PAGE = 100;
const TABLES_AT_ONCE = 200;
const WATCHES = { watching: "good", waiting: "info", stopped: "bad" };
const STATES = { imported: "good", safe_to_delete: "info", partly_imported: "warn", rejected: "bad" };

const word = (name) => capitalised(name.replaceAll("_", " "));
const source = (path, symbol = "file") => named(symbol, path, pathHref(path));
const watchBadge = ({ state }) => badge(word(state), WATCHES[state]);

function report({ imported, rewritten, rejected, rows }) {
  const taken = `Imported ${count(imported + rewritten, "file")} with ${count(rows, "row")}`;
  toast(rejected ? `${taken}, and rejected ${rejected}.` : `${taken}.`, rejected ? "bad" : "good");
}

export function askForImport(table) {
  const secret = reveal(secretField("A watch outlasts this session, so it needs your own key."), false);
  ask({
    title: "Import files",
    about: "Parquet, ORC and Avro files join a table where they are, without being copied.",
    fields: [
      field("Source", "source", { placeholder: "s3://bucket/prefix/" }),
      field("Table", "table", { placeholder: "bucket.namespace.table", value: table, hint: "It is created if it is missing." }),
      field("Partition by", "partition", { placeholder: "region, day(created)", required: false, hint: "Optional, and only for a new table." }),
      checkbox("Keep watching for new files", "watch", { onchange: ({ target }) => reveal(secret, target.checked) }),
      secret,
    ],
    verb: "Import",
    async submit({ source, table, partition, watch, secret }) {
      const json = { source, partition_by: partition || null, watch: Boolean(watch) };
      report(await call("POST", ["tables", table, "imports"], { json, keys: watch && (await ownKeys(secret)) }));
      go(tableHref(table, "imports"));
    },
  });
}

function askToRetry(table) {
  ask({
    title: "Retry the rejected files?",
    about: "Each is examined again, against the table as it is now.",
    fields: checkbox("Rewrite those that cannot be read in place", "rewrite"),
    verb: "Retry",
    async submit({ rewrite }) {
      report(await call("POST", ["tables", table, "imports", "retry"], { json: { rewrite_rejected: Boolean(rewrite) } }));
      refresh();
    },
  });
}

function askToUnwatch(table) {
  const submit = async () => {
    await call("DELETE", ["tables", table, "imports", "watches"]);
    refresh();
  };
  ask({ title: "Stop watching?", about: "What was imported stays in the table.", verb: "Stop", isDangerous: true, submit });
}

/** A listing that grows by a page on request. */
function paged(path, page, headings, row) {
  const [element, sources] = [h("div.region"), []];
  const add = ({ sources: more, next_page_token: token }) => {
    sources.push(...more);
    const next = async () => add(await get(path, { page_size: PAGE, page_token: token }));
    return fill(element, grid(headings, sources.map(row)), token && h("footer", count(sources.length, "file"), button("Show more", next)));
  };
  return add(page);
}

/** A table's tab. */
export async function tableImports(table) {
  const paths = [["tables", table, "imports"], ["tables", table, "imports", "rejected"]];
  const [status, rejected] = await Promise.all(paths.map((path) => get(path, { page_size: PAGE })));
  const start = button("Import files", () => askForImport(table), { symbol: "import" });
  if (!status.watches.length && !status.sources.length) {
    return card({}, empty("Nothing was imported into this table", "An import registers existing files where they are.", start));
  }
  const watchRow = (watch) => [source(watch.source, "folder"), watchBadge(watch), watch.error && h("span.prose", capitalised(watch.error))];
  const letterRow = ({ path, kind, reason }) => [source(path), badge(word(kind), "bad"), h("span.prose", capitalised(reason))];
  const sourceRow = ({ path, state }) => [source(path), badge(word(state), STATES[state])];
  const hasLetters = rejected.sources.length > 0;
  return [
    status.watches.length > 0 &&
      card({ title: "Watches", actions: button("Stop watching", () => askToUnwatch(table)) }, grid(["Folder", "State", "Notes"], status.watches.map(watchRow))),
    card(
      { title: "Dead letters", about: "Files that did not go in, and why.", actions: hasLetters && button("Retry", () => askToRetry(table), { symbol: "history" }) },
      hasLetters ? paged(paths[1], rejected, ["File", "Kind", "Reason"], letterRow) : quiet("No file was rejected."),
    ),
    card({ title: "Sources", actions: start }, paged(paths[0], status, ["File", "State"], sourceRow)),
  ];
}

async function summaryRow(table) {
  const name = named("table", table, tableHref(table, "imports"));
  try {
    const { watches, sources } = await get(["tables", table, "imports"], { page_size: 2 });
    if (!watches.length && !sources.length) return null;
    const { sources: letters, next_page_token: more } = await get(["tables", table, "imports", "rejected"], { page_size: PAGE });
    return [
      name,
      watches.length ? watches.map((watch) => h("div.inline", source(watch.source, "folder"), watchBadge(watch))) : h("span.muted", "Not watched"),
      letters.length ? badge(`${letters.length}${more ? "+" : ""} rejected`, "bad") : h("span.muted", "None"),
    ];
  } catch (error) {
    return error.status === 403 ? null : [name, h("span.problem", capitalised(error.message)), null];
  }
}

function survey() {
  const rows = new Map();
  let [tables, wanted] = [null, TABLES_AT_ONCE];
  const further = () => {
    wanted += TABLES_AT_ONCE;
    return element.reload();
  };
  const element = loading(async () => {
    tables ??= await listTables();
    const chosen = tables.slice(0, wanted);
    const ask = async (table) => rows.set(table, await summaryRow(table));
    await inTurns(chosen.filter((table) => !rows.has(table)), ask, { isWanted: () => element.isConnected });
    const found = chosen.map((table) => rows.get(table)).filter(Boolean);
    return [
      found.length
        ? grid(["Table", "Watches", "Dead letters"], found)
        : empty("No imports yet", "Point a table at a folder of Parquet files, and it takes each new one as it lands."),
      wanted < tables.length && h("footer", `Among the first ${number(wanted)} of ${count(tables.length, "table")}`, button("Look further", further)),
    ];
  });
  return element;
}

export function importsPage() {
  const actions = button("Import files", () => askForImport(), { kind: "primary", symbol: "import" });
  return [header({ title: "Imports", about: "Tables that take existing files, and the files that they turned away.", actions }), card({}, survey())];
}
