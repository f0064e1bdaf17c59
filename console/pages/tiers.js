import { get } from "../api/lake.js";
import { legend, stackedBar } from "../ui/charts.js";
import { h } from "../ui/dom.js";
import { TIERS, bytes, count, dollars, number, percent, sum } from "../ui/format.js";
import { folderHref } from "../ui/routes.js";
import { badge, card, gradually, grid, header, loading, named, padded, quiet, stat, stats, tierLabel } from "../ui/widgets.js";

const sizePart = (tier, size) => ({ tier, value: size, title: `${TIERS[tier]}: ${bytes(size)}` });

export function savingNote({ saving, all_hot: allHot }) {
  if (!allHot || Math.abs(saving) < allHot / 200) return "as if all were hot";
  return `${percent(Math.abs(saving) / allHot)} ${saving > 0 ? "less" : "more"} than all hot`;
}

export function tierShares({ tiers }) {
  const whole = sum(tiers, (tier) => tier.bytes);
  const line = (tier) =>
    h("li", tierLabel(TIERS[tier.name], tier.name), h("span", bytes(tier.bytes)), h("span.muted", percent(tier.bytes / (whole || 1))));
  return padded(stackedBar(tiers.map((tier) => sizePart(tier.name, tier.bytes)), { height: 22 }), h("ul.shares", tiers.map(line)));
}

export function bucketsByTier(report, most = Infinity) {
  const sized = report.buckets.map((bucket) => ({ ...bucket, size: sum(Object.values(bucket.tiers), (tier) => tier.bytes) }));
  const buckets = sized.sort((one, other) => other.size - one.size).slice(0, most);
  const row = ({ name, tiers, size }) => [
    named("bucket", name, folderHref(name)),
    stackedBar(Object.keys(TIERS).map((tier) => sizePart(tier, tiers[tier]?.bytes ?? 0)), { whole: buckets[0].size }),
    number(sum(Object.values(tiers), (tier) => tier.objects)),
    bytes(size),
  ];
  const draw = (shown) => grid(["Bucket", "By tier", ">Objects", ">Size"], shown.map(row));
  return buckets.length ? gradually(buckets, draw) : quiet("No bucket holds anything yet.");
}

function savings({ tiers, cost }) {
  const part = (tier, name, value) => ({ tier, value, title: `${name}: ${dollars(value)}` });
  const actual = [
    ...tiers.map((tier) => part(tier.name, TIERS[tier.name], tier.monthly_cost)),
    part("traffic", "Moves and retrievals", cost.moves + cost.retrievals),
  ];
  const bar = (label, amount, parts) =>
    h("div.comparison", h("span", label), h("strong", dollars(amount)), stackedBar(parts, { whole: Math.max(cost.total, cost.all_hot), height: 22 }));
  return padded(
    bar("If everything were hot", cost.all_hot, [part("hot", "Hot", cost.all_hot)]),
    bar("With tiers", cost.total, actual),
    legend([...Object.entries(TIERS), ["traffic", "Moves and retrievals"]]),
  );
}

function tiersGrid({ tiers }) {
  const row = (tier) => [
    tierLabel(TIERS[tier.name], tier.name),
    [tier.url ? h("code", tier.url) : h("span.muted", "The data folder"), !tier.available && badge("Unavailable", "bad")],
    number(tier.objects),
    bytes(tier.bytes),
    bytes(tier.stored_bytes),
    number(tier.moves),
    bytes(tier.retrieved_bytes),
    dollars(tier.monthly_cost),
  ];
  return grid(["Tier", "Place", ">Objects", ">Size", ">Stored as", ">Moves in", ">Retrieved", ">A month"], tiers.map(row));
}

async function content() {
  const report = await get(["tiers"]);
  const { tiers, cost, hot_capacity: capacity } = report;
  const [whole, hot] = [sum(tiers, (tier) => tier.bytes), tiers[0].bytes];
  return [
    stats(
      stat("Stored", bytes(whole), count(sum(tiers, (tier) => tier.objects), "object")),
      stat("On the hot tier", bytes(hot), capacity ? `of ${bytes(capacity)} allowed` : `${count(report.pending_moves, "move")} pending`),
      stat("Cost a month", dollars(cost.total), "at the configured prices"),
      cost.saving < 0
        ? stat("Extra a month", dollars(-cost.saving), savingNote(cost))
        : stat("Saved a month", dollars(cost.saving), savingNote(cost)),
    ),
    h(
      "div.columns",
      card({ title: "Where the bytes are", about: "Every version, before compression." }, tierShares(report)),
      card({ title: "What tiering saves", about: "A month's storage, with the last 30 days' traffic." }, savings(report)),
    ),
    card({ title: "Tiers" }, tiersGrid(report)),
    card({ title: "Buckets" }, bucketsByTier(report)),
  ];
}

export const tiersPage = () => [
  header({ title: "Tiers", about: "Bytes that nobody reads move to colder and cheaper places." }),
  loading(content),
];
