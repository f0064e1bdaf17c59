// What an object holds. Nothing in it is ever run: HTML is shown as text, and SVG only as an image.

import { get } from "../../api/lake.js";
import { linkTo, readText } from "../../api/s3.js";
import { h } from "../../ui/dom.js";
import { bytes, count, number } from "../../ui/format.js";
import { empty, rowsGrid } from "../../ui/widgets.js";

const TEXT_BYTES = 128 << 10;
const IMAGE_BYTES = 32 << 20;
const IMAGE_TYPES = { avif: "avif", gif: "gif", jpeg: "jpeg", jpg: "jpeg", png: "png", svg: "svg+xml", webp: "webp" };

const extension = (key) => key.match(/\.(\w+)$/)?.[1].toLowerCase();
const isImage = (key) => Object.hasOwn(IMAGE_TYPES, extension(key));
const isParquet = (key) => extension(key) === "parquet";
const none = (reason) => empty("No preview", `${reason} Download it to look inside.`);

export const symbolOf = (key) => (isParquet(key) ? "table" : isImage(key) ? "image" : "file");

async function parquet({ bucket, key, version }) {
  const preview = await get(["preview"], { bucket, key, version });
  const { rows, total_rows: total, row_groups: groups } = preview;
  return rowsGrid(preview, `${number(rows.length)} of ${count(total, "row")}, in ${count(groups, "row group")}.`);
}

function image(object, type) {
  const src = linkTo(object, { query: { "response-content-type": type, "response-cache-control": "no-store" } });
  const onerror = () => frame.replaceWith(none("The browser cannot show this image."));
  const frame = h("div.picture", h("img", { src, alt: object.key, onerror }));
  return frame;
}

function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  // Parsing and printing again would round long integers, so only the layout is changed.
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, 40))}`;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\[\s*\]|\{\s*\}|[[\]{},:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    return token === "," ? token + line() : token === ":" ? ": " : token.trim();
  });
}

export async function preview(object, { size, type }) {
  if (size === 0) return empty("This object is empty", "It has a name and no content.");
  if (isParquet(object.key)) return parquet(object);
  if (isImage(object.key) || type.startsWith("image/")) {
    const shownAs = type.startsWith("image/") ? type : `image/${IMAGE_TYPES[extension(object.key)]}`;
    return size > IMAGE_BYTES ? none(`The image is larger than ${bytes(IMAGE_BYTES)}.`) : image(object, shownAs);
  }
  const text = await readText(object, TEXT_BYTES);
  if (text.startsWith("PAR1") && text.includes("\0")) return parquet(object);
  if (text.includes("\0")) return none("The object is not text, an image or Parquet.");
  return [
    h("pre.text", { tabindex: 0, role: "group", "aria-label": "Content" }, extension(object.key) === "json" ? indented(text) : text),
    size > TEXT_BYTES && h("footer", `The first ${bytes(TEXT_BYTES)} of ${bytes(size)}.`),
  ];
}
