import { call, get } from "../api/lake.js";
import { ask, field, form } from "../ui/dialogs.js";
import { fill, h } from "../ui/dom.js";
import { ago, bytes } from "../ui/format.js";
import { go, href, tableHref } from "../ui/routes.js";
import { badge, button, card, copyable, facts, grid, header, loading, named, padded, quiet, toast } from "../ui/widgets.js";

// The arrow stays whole, and with the result's type.
const signatureCode = (signature) => h("code", signature.replace(" -> ", " →\u00a0"));
const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function askForModule() {
  ask({
    title: "Add a plugin",
    about: "The server checks the module and runs its test vectors before it keeps it.",
    fields: field("WebAssembly module", "module", { type: "file", accept: ".wasm" }),
    verb: "Add",
    async submit({ module }) {
      const { name, sha256 } = await call("POST", ["plugins"], { body: module });
      toast(`Added ${name}.`);
      go(href(["plugins", sha256]));
    },
  });
}

function askToRemove({ name, sha256 }) {
  ask({
    title: `Remove ${name}?`,
    about: "A module that a table pins cannot be removed.",
    verb: "Remove",
    isDangerous: true,
    async submit() {
      await call("DELETE", ["plugins", sha256]);
      toast(`Removed ${name}.`);
      go("#/plugins");
    },
  });
}

function tile({ name, sha256, signature, description, size, bundled, newest, added_ms: added }) {
  return h(
    "a.card.tile",
    { href: href(["plugins", sha256]) },
    h("div.tile-head", h("h2", named("plugin", name)), !newest && badge("Older"), bundled && badge("Built in", "info")),
    h("p", description),
    signatureCode(signature),
    h("small", `${bytes(size)} · ${sha256.slice(0, 12)}`, added && [" · added ", ago(added)]),
  );
}

/** Text goes as text. Anything else goes as it was typed, so that a long integer keeps its digits. */
function argumentJson(text, type) {
  const isLiteral = !["string", "binary"].includes(type) && /^(-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|true|false|null)$/.test(text.trim());
  return isLiteral ? text : JSON.stringify(text);
}

function trial({ sha256, parameters, vectors }) {
  const result = h("output.result", { "aria-label": "Result" });
  const input = ({ name, type }, at) => field(`${name} (${type})`, `argument-${at}`, { value: shown(vectors[0]?.arguments[at] ?? ""), required: false });
  const submit = async (values) => {
    fill(result);
    const body = `{"arguments":[${parameters.map(({ type }, at) => argumentJson(values[`argument-${at}`], type))}]}`;
    fill(result, (await call("POST", ["plugins", sha256, "eval"], { body })).values.map(shown).join(", "));
  };
  return padded(form(submit, h("div.field-row", parameters.map(input)), [result, h("button.button.primary", { type: "submit" }, "Run")]));
}

async function details(sha256) {
  const [plugin, all] = await Promise.all([get(["plugins", sha256]), get(["plugins"])]);
  const { name, description, signature, size, vectors, pinned_by: tables } = plugin;
  const example = (vector) => [h("code", `${name}(${vector.arguments.map((value) => JSON.stringify(value)).join(", ")})`), h("code", shown(vector.result))];
  const isBuiltIn = all.some((listed) => listed.sha256 === plugin.sha256 && listed.bundled);
  const remove = isBuiltIn ? badge("Built in", "info") : button("Remove", () => askToRemove(plugin), { symbol: "trash" });
  return [
    header({ title: name, about: description, trail: [["Plugins", "#/plugins"]], actions: remove }),
    h(
      "div.columns.with-aside",
      h(
        "div.region",
        card({ title: "Try it", about: signatureCode(signature) }, trial(plugin)),
        card({ title: "Test vectors" }, grid(["Call", "Result"], vectors.map(example))),
      ),
      card(
        { title: "Module" },
        facts([
          ["Size", bytes(size)],
          ["SHA-256", copyable(plugin.sha256, "Copy the hash")],
          ["Tables partitioned by it", tables.length ? tables.map((table) => h("div", named("table", table, tableHref(table)))) : "None"],
        ]),
      ),
    ),
  ];
}

export function pluginsPage([sha256]) {
  if (sha256) return loading(() => details(sha256));
  const actions = button("Add a plugin", askForModule, { kind: "primary", symbol: "plus" });
  const tiles = (plugins) => (plugins.length ? h("div.tiles", plugins.map(tile)) : quiet("There are no plugins."));
  return [
    header({ title: "Plugins", about: "WebAssembly transforms that tables can be partitioned by.", actions }),
    loading(async () => tiles(await get(["plugins"]))),
  ];
}
