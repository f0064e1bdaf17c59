import { createTableBucket, listTableBuckets } from "../../api/lake.js";
import { listBuckets, s3, setVersioning } from "../../api/s3.js";
import { ask, checkbox, choice, field, reveal } from "../../ui/dialogs.js";
import { h } from "../../ui/dom.js";
import { ago } from "../../ui/format.js";
import { folderHref, go, refresh } from "../../ui/routes.js";
import { badge, button, card, empty, filtered, grid, header, loading, named, toast } from "../../ui/widgets.js";
import { folderPage } from "./folder.js";
import { objectPage } from "./object.js";

export function askForBucket() {
  const versions = checkbox("Keep every version of an object", "versions");
  const kinds = [["objects", "Objects"], ["tables", "Iceberg tables"]];
  ask({
    title: "Create a bucket",
    fields: [
      field("Name", "name", { hint: "3 to 63 lower-case letters, digits and hyphens." }),
      choice("It will hold", "kind", kinds, { onchange: ({ target }) => reveal(versions, target.value === "objects") }),
      versions,
    ],
    verb: "Create",
    async submit({ name, kind, versions }) {
      await (kind === "tables" ? createTableBucket(name) : s3("PUT", { bucket: name }));
      if (versions) await setVersioning(name, "Enabled");
      go(folderHref(name));
    },
  });
}

// A policy may allow a bucket and not the list of them.
function askToOpen() {
  ask({ title: "Open a bucket", fields: field("Name", "name"), verb: "Open", submit: ({ name }) => go(folderHref(name)) });
}

function askToDelete(bucket) {
  const submit = async () => {
    await s3("DELETE", { bucket });
    toast(`Deleted ${bucket}.`);
    refresh();
  };
  ask({ title: `Delete ${bucket}?`, about: "Only an empty bucket can be deleted.", verb: "Delete", isDangerous: true, submit });
}

async function list() {
  const [buckets, forTables] = await Promise.all([listBuckets(), listTableBuckets().catch(() => [])]);
  if (!buckets.length) return empty("No buckets yet", "A bucket holds objects, or Iceberg tables and their files.");
  const row = ({ name, created }) => [
    named("bucket", name, folderHref(name)),
    forTables.includes(name) ? badge("Tables", "info") : badge("Objects"),
    h("span.muted", ago(created)),
    !forTables.includes(name) && button(`Delete ${name}`, () => askToDelete(name), { symbol: "trash", bare: true }),
  ];
  return filtered("Find a bucket", buckets, (bucket) => bucket.name, (shown) => grid(["Name", "Holds", "Created", "!Actions"], shown.map(row)));
}

export function bucketsPage([bucket], query) {
  if (bucket) return query.key ? objectPage({ bucket, key: query.key, version: query.version }) : folderPage(bucket, query);
  const actions = [button("Open by name", askToOpen), button("Create a bucket", askForBucket, { kind: "primary", symbol: "plus" })];
  return [header({ title: "Buckets", about: "Objects, through the same S3 API that every client uses.", actions }), card({}, loading(list))];
}
