import { get } from "../../api/lake.js";
import { h } from "../../ui/dom.js";
import { badge, card, facts, gradually, grid, quiet } from "../../ui/widgets.js";

function membersOf(type) {
  if (type.type === "list") return [{ id: type["element-id"], name: "element", type: type.element, required: type["element-required"] }];
  if (type.type !== "map") return type.fields ?? [];
  return [
    { id: type["key-id"], name: "key", type: type.key, required: true },
    { id: type["value-id"], name: "value", type: type.value, required: type["value-required"] },
  ];
}

/** Every field, each followed by those inside it. */
function flattened(fields, parents = []) {
  return fields.flatMap((field) => {
    const path = [...parents, field.name];
    return [{ ...field, path }, ...flattened(membersOf(field.type), path)];
  });
}

export async function schemaTab(name) {
  const { schema, partition_spec: spec, sort_order: order, properties } = await get(["tables", name, "definition"]);
  const fields = flattened(schema.fields);
  const [partitioning, sorting] = [(spec?.fields ?? []).filter((field) => field.transform !== "void"), order?.fields ?? []];
  const term = ({ transform, "source-id": id }) => {
    const column = fields.find((field) => field.id === id)?.path.join(".") ?? `field ${id}`;
    return transform === "identity" ? column : `${transform}(${column})`;
  };
  const uses = (terms, id) => terms.some((term) => term["source-id"] === id);
  const row = ({ id, name, path, type, required, doc }) => [
    h("span.column", { style: { "--depth": path.length - 1 } }, name, doc && h("small", doc)),
    h("code.type", type.type ?? type),
    h(
      "div.inline",
      required && badge("Required"),
      schema["identifier-field-ids"]?.includes(id) && badge("Identifier", "warn", "key"),
      uses(partitioning, id) && badge("Partition", "info"),
      uses(sorting, id) && badge("Sort", "info"),
    ),
    h("span.muted", id),
  ];
  const lines = (texts, otherwise) => (texts.length ? texts.map((text) => h("div", h("code", text))) : otherwise);
  const settings = Object.entries(properties).map(([key, value]) => [key, h("code", value)]);
  return h(
    "div.columns.with-aside",
    card({ title: "Columns" }, gradually(fields, (shown) => grid(["Name", "Type", "Notes", ">Field id"], shown.map(row)), 500)),
    h(
      "div.region",
      card(
        { title: "Layout" },
        facts([
          ["Partitioned by", lines(partitioning.map(term), "Nothing")],
          ["Sorted by", lines(sorting.map((field) => `${term(field)} ${field.direction}`), "Nothing")],
        ]),
      ),
      card({ title: "Properties" }, settings.length ? facts(settings) : quiet("None is set.")),
    ),
  );
}
