// The frame around the pages, and which page an address stands for.

import { endSession, session } from "./api/session.js";
import { bucketsPage } from "./pages/bucket/list.js";
import { connectPage } from "./pages/connect.js";
import { importsPage } from "./pages/imports.js";
import { overviewPage } from "./pages/overview.js";
import { pluginsPage } from "./pages/plugins.js";
import { safetyPage } from "./pages/safety.js";
import { signInPage } from "./pages/sign-in.js";
import { tablesPage } from "./pages/table/list.js";
import { tiersPage } from "./pages/tiers.js";
import { usersPage } from "./pages/users.js";
import { fill, h } from "./ui/dom.js";
import { icon, mountain } from "./ui/icons.js";
import { jump } from "./ui/jump.js";
import { currentRoute } from "./ui/routes.js";
import { clearUploads, tray } from "./ui/uploads.js";
import { button, empty, header } from "./ui/widgets.js";

const THEME_ITEM = "nunatak.theme";

const SECTIONS = [
  { path: "", label: "Overview", symbol: "overview", page: overviewPage },
  { path: "buckets", label: "Buckets", symbol: "bucket", page: bucketsPage },
  { path: "tables", label: "Tables", symbol: "table", page: tablesPage },
  { path: "imports", label: "Imports", symbol: "import", page: importsPage },
  { path: "tiers", label: "Tiers", symbol: "tiers", page: tiersPage, isForAdministrators: true },
  { path: "safety", label: "Safety", symbol: "shield", page: safetyPage, isForAdministrators: true },
  { path: "plugins", label: "Plugins", symbol: "plugin", page: pluginsPage, isForAdministrators: true },
  { path: "users", label: "Users", symbol: "users", page: usersPage, isForAdministrators: true },
  { path: "connect", label: "Connect", symbol: "connect", page: connectPage },
].map((section) => ({ ...section, href: `#/${section.path}` }));

const main = h("main", { tabindex: -1 });
const menu = h("nav.menu", { "aria-label": "Sections" });

const offered = () => SECTIONS.filter((section) => session()?.is_administrator || !section.isForAdministrators);

const missingPage = () => [
  header({ title: "Not found" }),
  empty("There is no such page", "The address may be mistyped.", h("a.button", { href: "#/" }, "Go to the overview")),
];

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(THEME_ITEM, (dataset.theme = isDark ? "light" : "dark"));
}

function sidebar() {
  const { user, arn, version } = session();
  return h(
    "aside.sidebar",
    h("a.brand", { href: "#/" }, h("img", { src: "icon.svg", alt: "" }), "Nunatak", h("small", version)),
    h("button.go-to", { type: "button", onclick: () => jump(offered()) }, icon("search"), h("span", "Go to…"), h("kbd", "Ctrl K")),
    menu,
    mountain(),
    h(
      "div.account",
      h("span.user", { title: arn }, user),
      button("Switch between light and dark", switchTheme, { symbol: "theme", bare: true }),
      button("Sign out", () => endSession(), { symbol: "signOut", bare: true }),
    ),
  );
}

function showPage({ keepsPlace }) {
  if (!main.isConnected) return;
  const { segments: [path = "", ...rest], query } = currentRoute();
  const [focused, top] = [document.activeElement?.id, scrollY];
  const link = (section) =>
    h("a", { href: section.href, "aria-current": section.path === path && "page" }, icon(section.symbol), section.label);
  fill(menu, offered().map(link));
  // The page is short while it loads, and would otherwise lose its scroll position.
  main.style.minHeight = keepsPlace ? `${top + innerHeight}px` : "";
  fill(main, (SECTIONS.find((section) => section.path === path)?.page ?? missingPage)(rest, query));
  if (!keepsPlace) scrollTo(0, 0);
  (document.getElementById(focused) ?? main).focus({ preventScroll: true });
}

function showFrame(notice) {
  clearUploads();
  if (!session()) {
    fill(main);
    fill(document.body, signInPage(notice)).querySelector("input").focus();
    return;
  }
  const skip = h("button.skip", { type: "button", onclick: () => main.focus() }, "Skip to the content");
  fill(document.body, skip, sidebar(), main, h("div.corner", h("div.toasts", { role: "status" }), tray));
  showPage({ keepsPlace: false });
}

function onShortcut(event) {
  if (!main.isConnected || document.querySelector("dialog")) return;
  if (event.key === "k" && (event.ctrlKey || event.metaKey)) jump(offered());
  else if (event.key === "/" && !event.target.matches("input, textarea, select")) document.getElementById("search")?.focus();
  else return;
  event.preventDefault();
}

if (localStorage.getItem(THEME_ITEM)) document.documentElement.dataset.theme = localStorage.getItem(THEME_ITEM);
addEventListener("session", (event) => showFrame(event.detail));
addEventListener("hashchange", () => showPage({ keepsPlace: false }));
addEventListener("refresh", () => showPage({ keepsPlace: true }));
addEventListener("keydown", onShortcut);
showFrame();
