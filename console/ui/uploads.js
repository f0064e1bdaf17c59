// The tray of uploads. It outlives the page that began them.

import { upload } from "../api/upload.js";
import { fill, h } from "./dom.js";
import { bytes, count, percent } from "./format.js";
import { button, sentence } from "./widgets.js";

const AT_ONCE = 3;

const [heading, list] = [h("h2", { "aria-live": "polite" }), h("ul")];
const close = button("Close uploads", () => clearUploads(), { symbol: "close", bare: true });
export const tray = h("section.tray", { hidden: true, "aria-label": "Uploads" }, h("header", heading, close), list);

const [waiting, unfinished] = [[], new Set()];
let [running, stored] = [0, 0];

addEventListener("beforeunload", (event) => unfinished.size && event.preventDefault());

function advance() {
  while (running < AT_ONCE && waiting.length) {
    running++;
    waiting.shift()().finally(() => {
      running--;
      advance();
    });
  }
  const left = list.childElementCount - stored;
  const outcome = `${count(stored, "file")} uploaded${left ? `, ${left} not` : ""}`;
  fill(heading, unfinished.size ? `Uploading ${count(unfinished.size, "file")}` : outcome);
  close.hidden = unfinished.size > 0;
  tray.hidden = !list.childElementCount;
  if (!unfinished.size && stored) dispatchEvent(new Event("uploaded"));
}

function enqueue(row, object, file, replaces) {
  const control = new AbortController();
  const [meter, status] = [h("progress", { max: file.size || 1, value: 0, "aria-label": file.name }), h("small", "Waiting")];
  const show = (action, rest) => fill(row, h("span.name", file.name), h("div.actions", action), status, rest);
  const onProgress = (sent) => {
    meter.value = sent;
    fill(status, `${percent(sent / (file.size || 1))} of ${bytes(file.size)}`);
  };
  const again = (label, replaces) =>
    button(label, () => {
      enqueue(row, object, file, replaces);
      advance();
    });
  show(button(`Cancel ${file.name}`, () => control.abort(), { symbol: "close", bare: true }), meter);
  row.className = "";
  unfinished.add(control);
  waiting.push(async () => {
    try {
      await upload(object, file, { replaces, signal: control.signal, onProgress });
      stored += row.parentNode ? 1 : 0;
      fill(status, `Uploaded, ${bytes(file.size)}`);
      show().className = "good";
    } catch (error) {
      const isTaken = error.status === 412;
      fill(status, isTaken ? "An object of this name exists." : control.signal.aborted ? "Cancelled." : sentence(error));
      show(isTaken ? again("Replace", true) : again("Retry", replaces)).className = "bad";
    } finally {
      unfinished.delete(control);
    }
  });
}

/** `files` are pairs of a path below `prefix` and a file. */
export function startUploads(bucket, prefix, files) {
  for (const [path, file] of files) enqueue(list.appendChild(h("li")), { bucket, key: prefix + path }, file, false);
  advance();
}

/** Cancels whatever is still being sent. */
export function clearUploads() {
  unfinished.forEach((control) => control.abort());
  stored = 0;
  fill(list);
  advance();
}
