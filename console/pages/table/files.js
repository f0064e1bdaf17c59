// How a table's data files are spread over sizes and partitions.

import { get } from "../../api/lake.js";
import { histogram, legend, stackedBar } from "../../ui/charts.js";
import { h } from "../../ui/dom.js";
import { bytes, count, number } from "../../ui/format.js";
import { card, filtered, grid, loading, padded, quiet } from "../../ui/widgets.js";

const HOUR_MS = 3_600_000;
const NO_FILES = "The table has no data files yet.";

function sizesChart({ sizes, target_bytes: target }) {
  if (!sizes.length) return quiet(NO_FILES);
  const powers = [...sizes.map((bin) => Math.log2(bin.from_bytes)), Math.floor(Math.log2(target))];
  const [first, last] = [Math.max(Math.min(...powers) - 1, 0), Math.max(...powers)];
  const bins = Array.from({ length: last - first + 1 }, (_, at) => {
    const from = 2 ** (first + at);
    const { files = 0, small_files: small = 0 } = sizes.find((bin) => Number(bin.from_bytes) === from) ?? {};
    const title = `${count(files, "file")} of ${bytes(from)} to ${bytes(2 * from)}`;
    return { edge: bytes(from), title, parts: [["small", small], ["sound", files - small]] };
  });
  return padded(
    histogram(bins, { position: Math.log2(target) - first, text: `Target ${bytes(target)}` }),
    legend([["small", "Small"], ["sound", "Near the target or above"]]),
  );
}

/** `spread` is a promise of the table's `files`. */
export const sizesCard = (spread) =>
  card({ title: "File sizes", about: "Data files of the current snapshot." }, loading(async () => sizesChart(await spread)));

/** Iceberg counts years, months and hours from 1970. */
function valueText({ transform, value }) {
  if (value === null) return "null";
  if (transform === "year") return 1970 + value;
  const time = { month: Date.UTC(1970, value), hour: value * HOUR_MS }[transform];
  return new Date(time).toJSON()?.slice(0, transform === "month" ? 7 : 13) ?? value;
}

function partitionsGrid({ partitions, partition_count: total }) {
  if (!total) return quiet(NO_FILES);
  const label = ({ fields }) => fields.map((field) => `${field.name}=${valueText(field)}`).join(" / ") || "Unpartitioned";
  const largest = Math.max(...partitions.map((partition) => partition.bytes));
  const row = (partition) => [
    h("code", label(partition)),
    stackedBar([{ tier: "sound", value: partition.bytes, title: bytes(partition.bytes) }], { whole: largest }),
    bytes(partition.bytes),
    ...[partition.records, partition.files, partition.small_files, partition.files_with_deletes].map((value) => number(value)),
  ];
  const headings = ["Partition", "Share", ">Size", ">Rows", ">Files", ">Small", ">With deletes"];
  return [
    filtered("Find a partition", partitions, label, (shown) => grid(headings, shown.map(row))),
    total > partitions.length && h("footer", `Of ${count(total, "partition")}, the ${partitions.length} with the most files.`),
  ];
}

export async function filesTab(name) {
  const spread = await get(["tables", name, "files"]);
  return [sizesCard(spread), card({ title: "Partitions", about: "Those with the most files come first." }, partitionsGrid(spread))];
}
