// The parts that pages are made of.

import { fill, h } from "./dom.js";
import { CLASSES, capitalised, count, number } from "./format.js";
import { icon, mountain } from "./icons.js";

const TOAST_MS = 5000;

export const sentence = (error) => capitalised(error.message).replace(/[^.]$/, "$&.");

export function toast(message, kind = "good") {
  const note = h(`div.toast.${kind}`, icon(kind === "good" ? "done" : "alert"), h("span", message));
  document.querySelector(".toasts")?.append(note);
  setTimeout(() => note.remove(), kind === "good" ? TOAST_MS : 2 * TOAST_MS);
}

/** While `action` runs the button is busy, and if it fails a toast says why. A `bare` button shows only its icon. */
export function button(label, action, { kind = "", symbol, bare, ...attributes } = {}) {
  const run = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(sentence(error), "bad");
    } finally {
      element.ariaBusy = null;
    }
  };
  const naming = bare ? { "aria-label": label, title: label } : {};
  const selector = `button.button.${kind}.${bare ? "bare" : ""}`;
  const element = h(selector, { type: "button", onclick: run, ...naming, ...attributes }, symbol && icon(symbol), !bare && label);
  return element;
}

async function copy(text, beside) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Pages on plain HTTP have only the old way.
  const holder = h("textarea.unseen", text);
  beside.after(holder);
  holder.select();
  document.execCommand("copy");
  holder.remove();
  beside.focus();
}

export function copyButton(text, label = "Copy", bare = true) {
  const action = async () => {
    await copy(text, element);
    element.firstChild.replaceWith(icon("check"));
    setTimeout(() => element.firstChild.replaceWith(icon("copy")), 1500);
  };
  const element = button(label, action, { symbol: "copy", bare });
  return element;
}

export const copyable = (text, label) => h("span.copyable", h("code", text), copyButton(text, label));
export const badge = (text, kind = "", symbol = null) => h(`span.badge.${kind}`, symbol && icon(symbol), text);
export const tierLabel = (text, tier) => h("span.tier", { "data-tier": tier }, text);
export const classLabel = (name) => tierLabel(...(CLASSES[name] ?? [name, "hot"]));
export const named = (symbol, text, href) => h(href ? "a.named" : "span.named", { href }, icon(symbol), h("span", text));

/** `trail` is the pages above this one, as pairs of a label and an address. */
export function header({ title, about, trail = [], actions }) {
  document.title = `${title} · Nunatak`;
  const steps = trail.map(([label, href]) => [h("a", { href }, label), icon("next")]);
  return h(
    "header.page-header",
    trail.length > 0 && h("nav.trail", { "aria-label": "Breadcrumb" }, steps),
    h("div.titles", h("h1", title), about && h("p.about", about)),
    h("div.actions", actions),
  );
}

export function card({ title, about, actions }, ...content) {
  const titles = h("div.titles", h("h2", title), about && h("p.about", about));
  return h("section.card", title && h("header", titles, h("div.actions", actions)), content);
}

export const padded = (...content) => h("div.padded", content);
export const stat = (label, value, note) => h("div.stat", h("dt", label), h("dd.value", value), h("dd.note", note));
export const stats = (...items) => h("dl.stats", items);

/** Pairs of a name and a value. Those without a value are left out. */
export function facts(pairs) {
  return h("dl.facts", pairs.filter(([, value]) => value).map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

export function banner(kind, symbol, title, detail, actions) {
  return h(`div.banner.${kind}`, icon(symbol), h("div.titles", h("strong", title), h("div", detail)), h("div.actions", actions));
}

export const empty = (title, advice, action) => h("div.empty", mountain(), h("h3", title), h("p", advice), action);
export const quiet = (text) => h("p.quiet", text);

export function failure(error, retry) {
  const titles = { 403: "You do not have access to this", 404: "Not found" };
  return h(
    "div.empty.failure",
    { role: "alert" },
    icon(error.status === 403 ? "lock" : "alert"),
    h("h3", titles[error.status] ?? "This could not be loaded"),
    h("p", sentence(error)),
    retry && !titles[error.status] && button("Try again", retry),
  );
}

/** Shows a placeholder, and then what `produce` gives or why it failed. `reload` asks again, and the last ask wins. */
export function loading(produce) {
  const lines = h("div.skeleton", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));
  const element = h("div.region", lines);
  let latest;
  element.reload = async () => {
    const ask = (latest = Symbol());
    element.ariaBusy = "true";
    const content = await produce().catch((error) => failure(error, element.reload));
    if (ask !== latest) return;
    const hadFocus = element.contains(document.activeElement);
    fill(element, content).ariaBusy = null;
    if (hadFocus) element.closest("main")?.focus({ preventScroll: true });
  };
  element.reload();
  return element;
}

/** A heading that starts with `>` is of numbers, and one that starts with `!` is only for screen readers. */
export function grid(headings, rows) {
  const kinds = headings.map((text) => ({ ">": "numeric", "!": "tools" })[text[0]] ?? "");
  const heading = (text, at) =>
    h(`th.${kinds[at]}`, { scope: "col" }, h(kinds[at] === "tools" ? "span.unseen" : "span", text.slice(kinds[at] ? 1 : 0)));
  const row = (cells) => h("tr", cells.map((cell, at) => h(`td.${kinds[at]}`, [cell])));
  return h("div.scroller", h("table.grid", h("thead", h("tr", headings.map(heading))), h("tbody", rows.map(row))));
}

/** The reply of a sample or a preview. */
export function rowsGrid({ columns, rows, omitted_columns: omitted }, note) {
  const kinds = columns.map(({ type }) => (/^(u?int|long|float|double|decimal)/.test(type) ? "numeric" : ""));
  const heading = ({ name, type }, at) => h(`th.${kinds[at]}`, { scope: "col" }, name, h("small", type));
  const cell = (value, at) => h(`td.${kinds[at]}`, { title: value }, value ?? h("span.null", "null"));
  const table = h(
    "table.grid.rows",
    h("thead", h("tr", columns.map(heading))),
    h("tbody", rows.map((row) => h("tr", row.map(cell)))),
  );
  return [
    h("div.scroller.tall", { tabindex: 0, role: "group", "aria-label": "Rows" }, table),
    h("footer", note, omitted > 0 && ` ${count(omitted, "more column")} not shown.`),
  ];
}

/** `items` are triples of a label, an address, and whether it is the current one. */
export function tabs(label, items) {
  const tab = ([text, href, isCurrent], at) => h("a", { href, id: `tab-${at}`, "aria-current": isCurrent && "page" }, text);
  return h("nav.tabs", { "aria-label": label }, items.map(tab));
}

export function searchBox(label, onSearch, value = "") {
  const attributes = { type: "search", id: "search", placeholder: label, "aria-label": label, autocomplete: "off", value };
  const input = h("input", { ...attributes, spellcheck: "false", oninput: () => onSearch(input.value) });
  return h("div.search", icon("search"), input, h("kbd", { "aria-hidden": "true" }, "/"));
}

/** Draws the first of `items`, and more on request. */
export function gradually(items, draw, step = 100) {
  const element = h("div.region");
  const show = (shown) => {
    const more = () => {
      show(shown + step);
      element.querySelector(":scope > footer button")?.focus({ preventScroll: true });
    };
    const rest = shown < items.length && h("footer", `${number(shown)} of ${number(items.length)}`, button("Show more", more));
    return fill(element, draw(items.slice(0, shown)), rest);
  };
  return show(step);
}

/** A list under a box that narrows it by name. */
export function filtered(label, items, nameOf, draw, step) {
  const list = h("div.region");
  const show = (text) => {
    const found = items.filter((item) => nameOf(item).toLowerCase().includes(text.toLowerCase()));
    return fill(list, found.length ? gradually(found, draw, step) : quiet(`Nothing matches “${text}”.`));
  };
  return [h("div.toolbar", searchBox(label, show)), show("")];
}
