import { get, listTables } from "../api/lake.js";
import { listBuckets } from "../api/s3.js";
import { session } from "../api/session.js";
import { h } from "../ui/dom.js";
import { bytes, count, dollars, number, sum } from "../ui/format.js";
import { folderHref } from "../ui/routes.js";
import { banner, button, card, empty, failure, grid, header, loading, named, quiet, stat, stats } from "../ui/widgets.js";
import { askForBucket } from "./bucket/list.js";
import { tablesGrid } from "./table/list.js";
import { bucketsByTier, savingNote, tierShares } from "./tiers.js";

const SHOWN = 6;

const seeAll = (text, href) => h("a.more", { href }, text);

function welcome() {
  const actions = h(
    "div.actions",
    button("Create a bucket", askForBucket, { kind: "primary", symbol: "plus" }),
    h("a.button", { href: "#/connect" }, "Connect a client"),
  );
  const advice = ["Create a bucket and drop files into it, or run ", h("code", "nunatak demo"), " for a sample lake."];
  return card({}, empty("The lake is empty", advice, actions));
}

function listed({ value, reason }, draw, ifNone) {
  if (reason) return failure(reason);
  return value.length ? draw(value.slice(0, SHOWN)) : quiet(ifNone);
}

function storageStats(report) {
  return [
    stat("Stored", bytes(sum(report.tiers, (tier) => tier.bytes)), count(sum(report.tiers, (tier) => tier.objects), "object")),
    stat("Cost a month", dollars(report.cost.total), savingNote(report.cost)),
  ];
}

async function summary() {
  const [buckets, tables] = await Promise.allSettled([listBuckets(), listTables()]);
  if (buckets.value?.length === 0 && !tables.value?.length) return welcome();
  const namespaces = new Set(tables.value?.map((name) => name.slice(0, name.lastIndexOf("."))));
  const total = ({ value }) => (value ? number(value.length) : "–");
  // The report walks every object, so the rest of the page does not wait for it.
  const report = session()?.is_administrator && get(["tiers"]);
  const counts = stats(
    stat("Buckets", total(buckets), session()?.region),
    stat("Tables", total(tables), tables.value && `in ${count(namespaces.size, "namespace")}`),
  );
  if (report) report.then((found) => counts.append(...storageStats(found)), () => {});
  const plainBuckets = (shown) => grid(["Name"], shown.map(({ name }) => [named("bucket", name, folderHref(name))]));
  return [
    counts,
    card({ title: "Tables", actions: seeAll("All tables", "#/tables") }, listed(tables, tablesGrid, "There are no tables yet.")),
    h(
      "div.columns",
      card(
        { title: report ? "Largest buckets" : "Buckets", actions: seeAll("All buckets", "#/buckets") },
        report ? loading(async () => bucketsByTier(await report, SHOWN)) : listed(buckets, plainBuckets, "There are no buckets yet."),
      ),
      report && card({ title: "Where the bytes are", actions: seeAll("Tiers", "#/tiers") }, loading(async () => tierShares(await report))),
    ),
  ];
}

function damageNotice() {
  const region = h("div.region");
  const show = ({ last }) =>
    last?.damaged && region.append(banner("bad", "alert", "Damage was found", `The last check has ${count(last.damaged, "finding")}.`, seeAll("See them", "#/safety")));
  if (session()?.is_administrator) get(["check"]).then(show, () => {});
  return region;
}

export const overviewPage = () => [header({ title: "Overview", about: location.host }), damageNotice(), loading(summary)];
