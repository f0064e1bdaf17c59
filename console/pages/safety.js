// Whether the stored bytes are sound, how far their copies are behind, and which nodes serve them.

import { call, get } from "../api/lake.js";
import { ask } from "../ui/dialogs.js";
import { h } from "../ui/dom.js";
import { ago, bytes, capitalised, count, number } from "../ui/format.js";
import { folderHref, objectHref, refresh, tableHref } from "../ui/routes.js";
import { badge, banner, button, card, gradually, grid, header, loading, named, quiet, stat, stats, toast } from "../ui/widgets.js";

const POLL_MS = 500;
const STATES = { completed: ["Up to date", "good"], pending: ["Catching up", "info"], failed: ["Failing", "bad"] };

function verdict({ running, last }) {
  if (running?.is_requested) return banner("info", "search", "Checking", `${count(running.objects, "object")} and ${bytes(running.bytes)} so far.`);
  if (!last) return banner("info", "shield", "Not checked yet", "Every read verifies its bytes. A check also verifies those that nobody reads.");
  const which = [last.is_requested ? "The last check ended " : "The last background scrub ended ", ago(last.finished), "."];
  if (last.damaged) return banner("bad", "alert", "Damage was found", [which, " Write the objects again, or take them from a backup."]);
  if (last.unreadable) return banner("warn", "alert", "Not everything could be read", which);
  return banner("good", "shield", "No damage was found", which);
}

function findingRow({ is_damage: isDamage, bucket, key, version_id: version, is_latest: isLatest, upload_id: upload, table, file, cause }) {
  const address = upload ? null : objectHref({ bucket, key, version: isLatest ? null : version });
  return [
    table ? named("table", table, tableHref(table)) : key && named("file", `${bucket}/${key}`, address),
    isDamage ? badge("Damaged", "bad") : badge("Unreadable", "warn"),
    [h("span.prose", capitalised(cause)), file && h("small", file)],
  ];
}

function findings({ objects, bytes: size, tables, damaged, unreadable, skipped_bodies: skipped, findings: found }) {
  const draw = (shown) => grid(["Where", "Finding", "Cause"], shown.map(findingRow));
  return [
    stats(
      stat("Verified", bytes(size), skipped ? `without ${number(skipped)} on cold tiers` : count(objects, "object")),
      stat("Tables", number(tables), "with every snapshot"),
      stat("Damaged", number(damaged), "wrong or missing"),
      stat("Unreadable", number(unreadable), "out of reach"),
    ),
    found.length > 0 && card({ title: "Findings" }, gradually(found, draw, 25)),
  ];
}

function checks() {
  let poll;
  const region = loading(async () => {
    const passes = await get(["check"]);
    clearTimeout(poll);
    if (passes.running?.is_requested) poll = setTimeout(() => region.isConnected && region.reload(), POLL_MS);
    return [verdict(passes), passes.last && findings(passes.last)];
  });
  return region;
}

async function retry() {
  const { retried } = await call("POST", ["replication", "retry"]);
  toast(`Queued ${count(retried, "version")} again.`);
  refresh();
}

function replication({ buckets, tables }) {
  const row = (source, { remote, destination, lag_seconds: lag }, state, note) => [
    source,
    h("code", `${remote}: ${destination.split("/").pop()}`),
    badge(...STATES[state]),
    note && h("span.prose", capitalised(note)),
    lag ? `${number(Math.ceil(lag))} s` : h("span.muted", "None"),
  ];
  const bucketRow = (route) => {
    const { bucket, failed, pending, backfilling, failures, last_error: error } = route;
    const source = named("bucket", bucket, folderHref(bucket));
    if (failed) return row(source, route, "failed", `${count(failed, "version")} failed. ${capitalised(failures[0]?.reason ?? "")}`);
    if (!pending && !backfilling) return row(source, route, "completed");
    return row(source, route, "pending", `${count(pending, "version")} to send. ${error ? `Last error: ${error.message}` : ""}`);
  };
  const tableRow = (route) => row(named("table", route.table, tableHref(route.table)), route, route.state, route.last_error);
  const rows = [...buckets.map(bucketRow), ...tables.map(tableRow)];
  const actions = buckets.some((route) => route.failed) && button("Retry the failed", retry, { symbol: "history" });
  return card(
    { title: "Replication", about: "Copies on other sites.", actions },
    rows.length ? gradually(rows, (shown) => grid(["Source", "Destination", "State", "Notes", ">Lag"], shown)) : quiet("No bucket or table is replicated."),
  );
}

async function nodes() {
  const cluster = await get(["cluster"]).catch((error) => {
    // That is a single node's answer.
    if (error.status !== 400) throw error;
  });
  const row = ({ id, address, leases }) => [
    h("div.inline", h("strong", address), id === cluster.node && badge("This node", "info")),
    h("code", id),
    h("span.prose", leases.join(", ")),
  ];
  return cluster && card({ title: "Nodes" }, grid(["Address", "Id", "Leases"], cluster.nodes.map(row)));
}

export function safetyPage() {
  const passes = checks();
  const about = "The server reads every stored byte at full speed. That includes the cold tiers, for which a cloud may charge.";
  const submit = () => call("POST", ["check"]).then(passes.reload);
  const actions = button("Check now", () => ask({ title: "Check everything?", about, verb: "Check", submit }), { kind: "primary", symbol: "play" });
  return [
    header({ title: "Safety", about: "Whether every stored byte is sound, and has reached its copies.", actions }),
    passes,
    loading(async () => replication(await get(["replication"]))),
    loading(nodes),
  ];
}
