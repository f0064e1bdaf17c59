// Numbers, sizes and times for people.

import { h } from "./dom.js";

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const SPANS = [["year", 31_536_000], ["month", 2_592_000], ["day", 86_400], ["hour", 3600], ["minute", 60]];

export const TIERS = {
  hot: "Hot",
  infrequent: "Infrequent",
  archive_instant: "Archive instant",
  archive: "Archive",
  deep_archive: "Deep archive",
};

/** Each storage class, with its name and the tier that gives it its colour. */
export const CLASSES = {
  STANDARD: ["Standard", "hot"],
  INTELLIGENT_TIERING: ["Intelligent-Tiering", "automatic"],
  STANDARD_IA: ["Standard-IA", "infrequent"],
  ONEZONE_IA: ["One Zone-IA", "infrequent"],
  GLACIER_IR: ["Glacier Instant", "archive_instant"],
  GLACIER: ["Glacier", "archive"],
  DEEP_ARCHIVE: ["Deep Archive", "deep_archive"],
};

export const number = (value) => Number(value).toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;
export const sum = (items, of) => items.reduce((total, item) => total + Number(of(item)), 0);
export const percent = (share) => `${Math.round(100 * share)}%`;
/** A text that starts with a path or an ARN is left as it is. */
export const capitalised = (text) => text.replace(/^[a-z](?=[a-z]*( |$))/, (first) => first.toUpperCase());

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), UNITS.length - 1);
  const value = size / 1024 ** power;
  return `${Number(value.toFixed(value < 100 ? 1 : 0))} ${UNITS[power]}`;
}

/** A small lake costs fractions of a cent, which must not all read as zero. */
export function dollars(amount) {
  const digits = amount && Math.abs(amount) < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return amount.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

export const moment = (when) => new Date(when).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/** `3 hours ago`, with the exact time as its tooltip. */
export function ago(when) {
  const date = new Date(when);
  const seconds = (date - Date.now()) / 1000;
  const [unit, length] = SPANS.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  const text = unit ? new Intl.RelativeTimeFormat("en").format(Math.trunc(seconds / length), unit) : "just now";
  return h("time", { datetime: date.toISOString(), title: moment(date) }, text);
}
