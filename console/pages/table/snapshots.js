// A table's history as a graph of snapshots, with its branches and tags.

import { call, get, postSnapshot } from "../../api/lake.js";
import { legend, steps } from "../../ui/charts.js";
import { ask, field } from "../../ui/dialogs.js";
import { h, svg } from "../../ui/dom.js";
import { ago, capitalised, count, moment, number } from "../../ui/format.js";
import { icon } from "../../ui/icons.js";
import { refresh, tableHref } from "../../ui/routes.js";
import { badge, button, card, empty, gradually, grid, padded, quiet, toast } from "../../ui/widgets.js";

const [LANE_WIDTH, ROW_HEIGHT, MAX_LANES] = [16, 56, 8];
const CHARTED = 200;

/** Newest first, each with its `lane`, the lanes that `arrive` at it or `pass` it, and whether its line goes on. */
function laidOut(history) {
  const known = new Set(history.map((snapshot) => snapshot.snapshot_id));
  // The snapshot that each lane is heading for. The first lane is main's.
  const heading = [null];
  const lanesWhere = (test) => [...heading.keys()].filter((lane) => test(heading[lane], lane));
  return history.toReversed().map((snapshot) => {
    const arrive = lanesWhere((id) => id === snapshot.snapshot_id);
    const pass = lanesWhere((id) => id !== null && id !== snapshot.snapshot_id);
    const lane = snapshot.on_main ? 0 : (arrive[0] ?? lanesWhere((id, lane) => lane > 0 && id === null)[0] ?? heading.length);
    const goesOn = known.has(snapshot.parent_id);
    arrive.forEach((lane) => (heading[lane] = null));
    heading[lane] = goesOn ? snapshot.parent_id : null;
    return { ...snapshot, lane, arrive, pass, goesOn };
  });
}

function graph({ lane, arrive, pass, goesOn, operation, current }, lanes) {
  const [x, middle] = [(lane) => (Math.min(lane, MAX_LANES - 1) + 0.5) * LANE_WIDTH, ROW_HEIGHT / 2];
  const line = (lane, d) => svg(lane ? "path.side" : "path", { d });
  return svg(
    "svg.graph",
    { width: lanes * LANE_WIDTH, height: ROW_HEIGHT, "aria-hidden": "true" },
    pass.map((other) => line(other, `M${x(other)} 0V${ROW_HEIGHT}`)),
    arrive.map((other) => line(other, `M${x(other)} 0Q${x(other)} ${middle} ${x(lane)} ${middle}`)),
    goesOn && line(lane, `M${x(lane)} ${middle}V${ROW_HEIGHT}`),
    svg(`circle.${operation === "replace" ? "rewrite" : lane ? "side" : ""}.${current ? "current" : ""}`, { cx: x(lane), cy: middle, r: 4.5 }),
  );
}

function changes({ operation, summary }) {
  const amount = (name) => Number(summary[name] ?? 0);
  const [filesIn, filesOut] = [amount("deleted-data-files"), amount("added-data-files")];
  if (operation === "replace") return filesIn ? `${count(filesIn, "file")} into ${number(filesOut)}` : "Manifests or delete files only";
  const [added, removed] = [amount("added-records"), amount("deleted-records") + amount("added-position-deletes") + amount("added-equality-deletes")];
  const parts = [added && `+${count(added, "row")} in ${count(filesOut, "file")}`, removed && `−${count(removed, "row")}`];
  return parts.filter(Boolean).join(", ") || "No rows changed";
}

function askToRollBack(name, { snapshot_id: id, time }) {
  ask({
    title: "Roll back to this snapshot?",
    about: `Readers of main will see the table as it was at ${moment(time)}. Later snapshots stay until they expire, so you can return to one.`,
    verb: "Roll back",
    isDangerous: true,
    async submit() {
      await postSnapshot(["tables", name, "rollback"], id);
      toast(`Main is now at snapshot ${id}.`);
      refresh();
    },
  });
}

function askForTag(name, { snapshot_id: id }) {
  ask({
    title: "Tag this snapshot",
    about: "A tagged snapshot does not expire.",
    fields: field("Name", "tag"),
    verb: "Tag",
    submit: ({ tag }) => postSnapshot(["tables", name, "tags"], id, { name: tag }).then(refresh),
  });
}

function askToUntag(name, tag) {
  const submit = () => call("DELETE", ["tables", name, "tags", tag]).then(refresh);
  ask({ title: `Remove the tag ${tag}?`, about: "Its snapshot may then expire.", verb: "Remove", isDangerous: true, submit });
}

const refBadge = (name, type) => (type === "tag" ? badge(name, "warn", "tag") : badge(name, name === "main" ? "info" : "side", "branch"));

function timeline(name, snapshots, refs) {
  const lanes = Math.min(Math.max(...snapshots.flatMap(({ lane, pass, arrive }) => [lane, ...pass, ...arrive])) + 1, MAX_LANES);
  const item = (snapshot) => {
    const { snapshot_id: id, operation, time, current } = snapshot;
    const look = { href: tableHref(name, "rows", { snapshot: id }), "aria-label": `Rows at ${id}`, title: "Rows at this snapshot" };
    return h(
      "li",
      graph(snapshot, lanes),
      h(
        "div.titles",
        h("div.inline", h("strong", operation === "replace" ? "Compaction" : capitalised(operation ?? "commit")), snapshot.refs.map((ref) => refBadge(ref, refs[ref]?.type))),
        h("small", changes(snapshot)),
      ),
      h("div.when", ago(time), h("code", id)),
      h(
        "div.tools",
        h("a.button.bare", look, icon("table")),
        button(`Tag ${id}`, () => askForTag(name, snapshot), { symbol: "tag", bare: true }),
        button(`Roll back to ${id}`, () => askToRollBack(name, snapshot), { symbol: "history", bare: true, disabled: current }),
      ),
    );
  };
  return h("ol.timeline", snapshots.map(item));
}

export function latestSnapshots(name, history, refs) {
  const actions = h("a.more", { href: tableHref(name, "snapshots") }, "All snapshots");
  return card({ title: "Latest snapshots", actions }, history.length ? timeline(name, laidOut(history).slice(0, 5), refs) : quiet("Nothing has been committed yet."));
}

export function fileCountCard(history) {
  const counted = history.filter(({ on_main: isOnMain, summary }) => isOnMain && summary["total-data-files"]).slice(-CHARTED);
  const points = counted.map(({ operation, summary, time }) => {
    const value = Number(summary["total-data-files"]);
    return { value, isMarked: operation === "replace", title: `${count(value, "data file")} after the ${operation ?? "commit"} of ${moment(time)}` };
  });
  const chart = () => {
    const description = `From ${points[0].title} to ${points.at(-1).title}`;
    const ends = [moment(counted[0].time), moment(counted.at(-1).time)];
    return padded(steps(description, points, ends), legend([["sound", "Data files"], ["small", "Compaction"]]));
  };
  const titles = { title: "Files, commit by commit", about: "Writers add them, and compaction folds them together." };
  return card(titles, points.length ? chart() : quiet("No snapshot states how many files it has."));
}

export async function snapshotsTab(name) {
  const [history, { refs }] = await Promise.all([get(["tables", name, "history"]), get(["tables", name, "definition"])]);
  if (!history.length) return card({}, empty("No snapshots yet", "Each commit will appear here, and can be tagged or rolled back to."));
  const times = new Map(history.map((snapshot) => [snapshot.snapshot_id, snapshot.time]));
  const refRow = ([ref, { type, "snapshot-id": id }]) => [
    h("a", { href: tableHref(name, "rows", { snapshot: id }) }, refBadge(ref, type)),
    times.has(id) && h("span.muted", ago(times.get(id))),
    type === "tag" && button(`Remove the tag ${ref}`, () => askToUntag(name, ref), { symbol: "trash", bare: true }),
  ];
  return h(
    "div.columns.with-aside",
    card({ title: "Timeline", about: `${count(history.length, "snapshot")}, newest first.` }, gradually(laidOut(history), (shown) => timeline(name, shown, refs), 50)),
    card({ title: "Branches and tags" }, gradually(Object.entries(refs), (shown) => grid(["Name", "As of", "!Actions"], shown.map(refRow)))),
  );
}
