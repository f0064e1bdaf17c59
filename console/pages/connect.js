import { get, listTableBuckets } from "../api/lake.js";
import { session } from "../api/session.js";
import { choice } from "../ui/dialogs.js";
import { h } from "../ui/dom.js";
import { go, href } from "../ui/routes.js";
import { card, copyButton, copyable, facts, header, loading, padded, tabs } from "../ui/widgets.js";

const ADVICE = {
  "aws-cli": "Paste this into the same shell. The SDKs read the same variables.",
  pyiceberg: "Run this in a Python that was started from that shell.",
  duckdb: "Run this in DuckDB's command line, started from that shell.",
  spark: "This starts Spark 4.1 with the catalog lake. pyspark and spark-submit take the same options.",
  trino: "Save this as a catalog, and start Trino with the two variables set.",
};

/** Quoted text and comments are coloured, which is enough for all five languages. */
function code(text, label) {
  const token = (piece, at) => (at % 2 ? h(piece.startsWith("#") ? "span.comment" : "span.string", piece) : piece);
  const pieces = text.split(/('[^'\n]*'|"[^"\n]*"|^#.*$|\$\{[^}]*\})/m).map(token);
  return h("div.code", h("pre", { tabindex: 0, role: "group", "aria-label": label }, pieces), copyButton(text, `Copy ${label.toLowerCase()}`));
}

async function content(client, query) {
  const [reply, buckets] = await Promise.all([get(["connect"], { warehouse: query.warehouse }), listTableBuckets().catch(() => [])]);
  const { url, warehouse, clients } = reply;
  const { originKey, region } = session();
  const chosen = clients.find((snippet) => snippet.client === client) ?? clients[0];
  const names = [...new Set([...buckets, warehouse])].map((name) => [name, name]);
  const onchange = (event) => go(href(["connect", chosen.client], { warehouse: event.target.value }));
  const variables = `export NUNATAK_ACCESS_KEY='${originKey.replaceAll("'", "'\\''")}'\nexport NUNATAK_SECRET_KEY='your secret key'\n`;
  return h(
    "div.columns.with-aside",
    h(
      "div.region",
      card({ title: "1. Put your keys in the environment", about: "The settings below read them from there, so they are safe to share." }, padded(code(variables, "Keys"))),
      card(
        { title: "2. Set up your client" },
        tabs("Clients", clients.map((snippet) => [snippet.title, href(["connect", snippet.client], query), snippet === chosen])),
        padded(h("p.about", ADVICE[chosen.client]), code(chosen.text, "Settings")),
        h("footer", h("span", "In a terminal, ", h("code", `nunatak connect ${chosen.client} --warehouse ${warehouse}`), " prints the same.")),
      ),
    ),
    card(
      { title: "Any other client" },
      padded(choice("Table bucket", "warehouse", names, { chosen: warehouse, id: "warehouse", onchange })),
      facts([
        ["S3, S3 Tables and Glue endpoint", copyable(url, "Copy the endpoint")],
        ["Iceberg REST catalog", copyable(`${url}/iceberg`, "Copy the catalog's address")],
        ["Warehouse", copyable(warehouse, "Copy the warehouse")],
        ["Region", copyable(region, "Copy the region")],
        ["Addressing", "Path style"],
      ]),
    ),
  );
}

export const connectPage = ([client], query) => [
  header({ title: "Connect", about: "One address serves objects and tables to every client." }),
  loading(() => content(client, query)),
];
