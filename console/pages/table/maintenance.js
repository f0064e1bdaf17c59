// A table's health, what maintenance did and will do, and running it now.

import { call, get } from "../../api/lake.js";
import { fill, h } from "../../ui/dom.js";
import { ago, capitalised, percent } from "../../ui/format.js";
import { refresh, tableHref } from "../../ui/routes.js";
import { badge, banner, button, card, gradually, grid, loading, quiet, toast } from "../../ui/widgets.js";

const POLL_MS = 700;

const JOBS = {
  compaction: "Compaction",
  expiry: "Snapshot expiry",
  orphans: "Orphan removal",
  record_expiry: "Record expiry",
  erase: "Erasure",
};
const VERDICTS = {
  healthy: ["good", "done"],
  "needs maintenance": ["warn", "alert"],
  paused: ["info", "pause"],
  failing: ["bad", "alert"],
};
const STATUSES = { Successful: "good", Failed: "bad", Paused: "info" };

const prose = (text) => text && h("span.prose", capitalised(text));
const statusBadge = (status) => badge(capitalised(status.replaceAll("_", " ").toLowerCase()), STATUSES[status]);
const inOrder = (jobs) => Object.keys(JOBS).filter((job) => job in jobs).map((job) => [JOBS[job], jobs[job]]);
const activity = ({ job, done, total }) => `${JOBS[job]} is running${total ? `, ${percent(done / total)} done` : ""}`;

export const healthBadge = ({ verdict }) => badge(capitalised(verdict), ...VERDICTS[verdict]);

export function healthBanner(name, { health: { verdict, reasons }, running }, actions) {
  const lines = [...reasons, running && activity(running)].filter(Boolean).map((line) => h("p", `${capitalised(line)}.`));
  const plan = h("a.more", { href: tableHref(name, "maintenance") }, "See the plan");
  return banner(...VERDICTS[verdict], capitalised(verdict), lines.length ? lines : "Nothing needs compacting, and no job has failed.", actions ?? plan);
}

export function runButton(name) {
  const progress = h("span.muted", { role: "status" });
  const watch = async () => {
    const { running } = await get(["tables", name, "jobs"]).catch(() => ({}));
    fill(progress, running && activity(running));
  };
  const run = async () => {
    const timer = setInterval(watch, POLL_MS);
    const jobs = await call("POST", ["tables", name, "maintain"]).finally(() => clearInterval(timer));
    const [job, failed] = inOrder(jobs).find(([, { status }]) => status === "Failed") ?? [];
    if (failed) toast(`${job} failed: ${failed.message}`, "bad");
    else toast(`${capitalised(jobs.compaction.message ?? "compaction is off")}.`);
    if (progress.isConnected) refresh();
  };
  return [progress, button("Run maintenance", run, { kind: "primary", symbol: "play", id: "maintain" })];
}

async function plan(name) {
  const jobs = await call("POST", ["tables", name, "maintain"], { json: { dry_run: true } });
  const row = ([job, { status, message }]) => [h("strong", job), status === "Disabled" ? h("span.muted", "Turned off") : prose(message)];
  return grid(["Job", "Plan"], inOrder(jobs).map(row));
}

function past(history) {
  const row = ({ job, time, seconds, trigger, status, reason, summary, problems }) => [
    h("strong", JOBS[job]),
    [prose(summary), reason && h("small", `Reason: ${reason}`), problems.map((problem) => h("small.problem", capitalised(problem)))],
    statusBadge(status),
    h("span.muted", ago(time), trigger === "request" && ", on request"),
    `${seconds.toFixed(2)} s`,
  ];
  const newestFirst = history.toSorted((one, other) => other.time.localeCompare(one.time));
  const draw = (shown) => grid(["Job", "What it did", "Outcome", "When", ">Took"], shown.map(row));
  return history.length ? gradually(newestFirst, draw, 25) : quiet("No job has had anything to do yet.");
}

export async function maintenanceTab(name) {
  const table = await get(["tables", name]);
  const isPaused = Object.values(table.jobs).some(({ status }) => status === "Paused");
  const [label, verb, symbol] = isPaused ? ["Resume", "resume", "play"] : ["Pause", "pause", "pause"];
  const jobRow = ([job, { status, last_run: time }]) => [h("strong", job), statusBadge(status), time && h("span.muted", ago(time))];
  return [
    healthBanner(name, table, button(label, () => call("POST", ["tables", name, verb]).then(refresh), { symbol })),
    h(
      "div.columns",
      card({ title: "What it will do", about: "A dry run of each job, as if you ran maintenance now." }, loading(() => plan(name))),
      card({ title: "Jobs", about: "They run by themselves once the table is quiet." }, grid(["Job", "Status", "Last run"], inOrder(table.jobs).map(jobRow))),
    ),
    card({ title: "What it did" }, loading(async () => past((await get(["tables", name, "jobs"])).history))),
  ];
}
