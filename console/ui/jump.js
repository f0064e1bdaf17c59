// Going to any page, bucket or table by typing part of its name.

import { listTables } from "../api/lake.js";
import { listBuckets } from "../api/s3.js";
import { open } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { folderHref, go, tableHref } from "./routes.js";

const SHOWN = 9;

/** `pages` are the first places, each with a `symbol`, a `label` and an `href`. */
export function jump(pages) {
  const places = [...pages];
  let [found, chosen] = [[], 0];
  const visit = (place) => {
    dialog.close();
    go(place.href);
  };
  const option = (place, at) =>
    h(
      "li",
      { role: "option", id: `place-${at}`, "aria-selected": String(at === chosen), onclick: () => visit(place) },
      icon(place.symbol),
      h("span", place.label),
    );
  const show = (wanted) => {
    found = places.filter(({ label }) => label.toLowerCase().includes(input.value.toLowerCase())).slice(0, SHOWN);
    chosen = found.length ? (wanted + found.length) % found.length : 0;
    input.setAttribute("aria-activedescendant", `place-${chosen}`);
    fill(list, found.length ? found.map(option) : h("li", { role: "presentation" }, "Nothing has that name."));
  };
  const onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) show(chosen + step);
    else if (event.key === "Enter" && found.length) visit(found[chosen]);
    else return;
    event.preventDefault();
  };
  const roles = { role: "combobox", "aria-controls": "places", "aria-expanded": "true", "aria-label": "Name" };
  const input = h("input", { ...roles, placeholder: "A page, a bucket or a table", oninput: () => show(0), onkeydown });
  const list = h("ul.places", { role: "listbox", id: "places", "aria-label": "Places" });
  const dialog = open("Go to", input, list);
  dialog.classList.add("jump");
  show(0);

  // What the user may not list is simply not offered.
  const offer = (listing, place) => listing.then((items) => (items.forEach((item) => places.push(place(item))), show(chosen)), () => {});
  offer(listBuckets(), ({ name }) => ({ symbol: "bucket", label: name, href: folderHref(name) }));
  offer(listTables(), (name) => ({ symbol: "table", label: name, href: tableHref(name) }));
}
