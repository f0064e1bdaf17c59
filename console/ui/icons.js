// Line icons on a grid of 24, and the mountain.

import { svg } from "./dom.js";

const RING = "M3 12a9 9 0 1 0 18 0 9 9 0 0 0-18 0";
const SHEET = "M6 3h8l5 5v12a1 1 0 0 1-1 1H6a1 1 0 0 1-1-1V4a1 1 0 0 1 1-1zM14 3v5h5";
const FRAME = "M5 4h14a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2z";

const PATHS = {
  alert: "M12 4l9.5 16h-19zM12 10v4.5M12 17.2v.1",
  branch: "M7 8v8M5 6a2 2 0 1 0 4 0 2 2 0 0 0-4 0M5 18a2 2 0 1 0 4 0 2 2 0 0 0-4 0M15 8a2 2 0 1 0 4 0 2 2 0 0 0-4 0M17 10c0 4-10 2-10 6",
  bucket: "M4 6.5C4 5 7.6 4 12 4s8 1 8 2.5S16.4 9 12 9 4 8 4 6.5zM4 6.5l2 12c.2 1.3 3 2 6 2s5.8-.7 6-2l2-12",
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  connect: `${FRAME}M7 9.5l3 2.5-3 2.5M12.5 15H17`,
  copy: "M10 9h9a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1h-9a1 1 0 0 1-1-1v-9a1 1 0 0 1 1-1zM15 6V5a1 1 0 0 0-1-1H5a1 1 0 0 0-1 1v9a1 1 0 0 0 1 1h1",
  done: `${RING}M8 12.3l2.8 2.8L16 9.6`,
  download: "M12 4v11M7.5 10.5L12 15l4.5-4.5M5 20h14",
  file: SHEET,
  folder: "M3 7a2 2 0 0 1 2-2h4l2 2.5h8a2 2 0 0 1 2 2V17a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z",
  history: "M4 12a8 8 0 1 0 2.5-5.8L4 8.5M4 4v4.5h4.5M12 8v4.3l2.8 1.7",
  image: `${FRAME}M3 17l5.5-5.5 4 4 2.5-2.5 6 5.5M16 8.5v.1`,
  import: "M3 12h11M10 8l4 4-4 4M8 7V6a2 2 0 0 1 2-2h9a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2h-9a2 2 0 0 1-2-2v-1",
  key: "M4 15.5a4 4 0 1 0 8 0 4 4 0 0 0-8 0M11 12.5L19.5 4M16 7.5l3 3",
  link: "M10 14a4 4 0 0 0 5.7 0l3.3-3.3A4 4 0 0 0 13.3 5l-1 1M14 10a4 4 0 0 0-5.7 0L5 13.3A4 4 0 0 0 10.7 19l1-1",
  lock: "M6 11h12a1 1 0 0 1 1 1v7a1 1 0 0 1-1 1H6a1 1 0 0 1-1-1v-7a1 1 0 0 1 1-1zM8 11V8a4 4 0 0 1 8 0v3",
  next: "M9.5 6l6 6-6 6",
  overview: "M2.5 19L10 5.5l4 7 2.2-3L21.5 19zM7.2 10.8l2.6 1.7 2.2-3",
  pause: "M9 5v14M15 5v14",
  play: "M7 5l12 7-12 7z",
  plugin: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  plus: "M12 5v14M5 12h14",
  previous: "M14.5 6l-6 6 6 6",
  search: "M4 10.5a6.5 6.5 0 1 0 13 0 6.5 6.5 0 0 0-13 0M15.3 15.3L20 20",
  shield: "M12 3l7.5 3v5.5c0 4.5-3 8-7.5 9.5-4.5-1.5-7.5-5-7.5-9.5V6zM8.8 12l2.3 2.3 4.2-4.4",
  signOut: "M10 4H6a2 2 0 0 0-2 2v12a2 2 0 0 0 2 2h4M10 12h11M17 8l4 4-4 4",
  snow: "M12 3v18M4.2 7.5l15.6 9M4.2 16.5l15.6-9M9.5 4.5L12 7l2.5-2.5M9.5 19.5L12 17l2.5 2.5",
  table: `${FRAME}M3 9.5h18M3 14.7h18M9.5 9.5V20`,
  tag: "M4 4h7.5l9 9-7.5 7.5-9-9zM8.5 8.5v.1",
  theme: `${RING}M12 3v18M12 7h7M12 12h9M12 17h7`,
  tiers: "M12 3.5l9 4.5-9 4.5L3 8zM3 12.2l9 4.5 9-4.5M3 16.4l9 4.5 9-4.5",
  trash: "M4 7h16M9.5 7V4h5v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  upload: "M12 15V4M7.5 8.5L12 4l4.5 4.5M5 20h14",
  users: "M5.5 8a3.5 3.5 0 1 0 7 0 3.5 3.5 0 0 0-7 0M2.5 20c0-7 13-7 13 0M16 4.8a3.5 3.5 0 0 1 0 6.4M18 14.8c2.2.8 3.5 2.5 3.5 5.2",
};

export const icon = (name) => svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));

const LAYERS = [
  ["far", "M0 250l70-48 46 26 64-62 58 58 150 10 92-70 48 44 36-22 76 58v160H0z"],
  ["shade", "M120 300l92-112 26 16 84-138 52 86 28-22 56 92 24-10 62 88z"],
  ["lit", "M120 300l92-112 26 16 84-138-12 76 22 42-34 48 14 68z"],
  ["lit", "M402 130l-4 44 16 40-40-62z"],
  ["snow", "M322 66l-38 62 20-8 10 20 12-24 16 12 8-16z"],
  ["ice-1", "M0 266l96 4 62 12 70-8 84 14 92-12 88 6 70-18 78-8v150H0z"],
  ["ice-2", "M0 322l74-14 48 14 96-10 40 16 118-14 52 14 104-22 108 6v96H0z"],
  ["facet", "M74 308l48 14-26 50zM218 312l40 16-14 46zM376 314l52 14-34 46zM532 306l44 2-30 60z"],
  ["ice-3", "M0 366l128-12 110 14 136-10 120 10 146-18v56H0z"],
];

/** A peak that stands out of a glacier. */
export function mountain() {
  const attributes = { viewBox: "0 40 640 360", preserveAspectRatio: "xMidYMax slice", "aria-hidden": "true" };
  return svg("svg.mountain", attributes, LAYERS.map(([layer, d]) => svg(`path.${layer}`, { d })));
}
