// Charts, drawn as SVG at the width that they are given. Each has a text that says the same.

import { fill, h, svg } from "./dom.js";
import { sum } from "./format.js";

const HEIGHT = 200;
const [LEFT, RIGHT, TOP, BOTTOM] = [40, 8, 18, 26];

function responsive(description, draw) {
  const picture = svg("svg", { height: HEIGHT, role: "img", "aria-label": description });
  const frame = h("div.chart", picture);
  new ResizeObserver(([{ contentRect }]) => contentRect.width && fill(picture, draw(contentRect.width))).observe(frame);
  return frame;
}

/** Whole, round steps up to at least `most`, with their lines. */
function axis(most, width) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most / 4, 1)));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((step) => 4 * step >= most);
  const steps = Math.max(Math.ceil(most / step), 1);
  const y = (value) => HEIGHT - BOTTOM - (value / (steps * step)) * (HEIGHT - TOP - BOTTOM);
  const lines = Array.from({ length: steps + 1 }, (_, at) => [
    svg("line.rule", { x1: LEFT, x2: width - RIGHT, y1: y(at * step), y2: y(at * step) }),
    label(LEFT - 8, y(at * step) + 4, (at * step).toLocaleString("en", { notation: "compact" }), "end"),
  ]);
  return { y, lines };
}

const label = (x, y, text, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, text);

/** Each of `bins` has the `edge` at which it starts, a `title`, and `parts`: pairs of a class and a count. */
export function histogram(bins, marker) {
  const total = (bin) => sum(bin.parts, ([, value]) => value);
  return responsive(bins.filter(total).map((bin) => bin.title).join(". "), (width) => {
    const { y, lines } = axis(Math.max(...bins.map(total)), width);
    const step = (width - LEFT - RIGHT) / bins.length;
    const labelEvery = Math.ceil(58 / step);
    const bar = (bin, at) => {
      const x = LEFT + at * step;
      let below = 0;
      const part = ([kind, value]) => {
        const height = Math.max(y(0) - y(value), 2);
        below += height;
        return svg(`rect.${kind}`, { x: x + 1.5, width: Math.max(step - 3, 1), y: y(0) - below, height, rx: 2 });
      };
      return [
        svg("g.bar", svg("title", bin.title), bin.parts.filter(([, value]) => value).map(part)),
        at % labelEvery === 0 && x < width - 30 && label(x, HEIGHT - 7, bin.edge),
      ];
    };
    const x = LEFT + marker.position * step;
    const mark = [svg("line.marker", { x1: x, x2: x, y1: TOP - 2, y2: y(0) }), label(x, TOP - 7, marker.text, x > width / 2 ? "end" : "start")];
    return [lines, bins.map(bar), mark];
  });
}

/** Each of `points` has a `value` and a `title`, and may be `isMarked`. `ends` label the first and the last. */
export function steps(description, points, ends) {
  return responsive(description, (width) => {
    const { y, lines } = axis(Math.max(...points.map((point) => point.value)), width);
    const step = (width - LEFT - RIGHT) / points.length;
    const line = `M${LEFT} ${y(points[0].value)}${points.map((point) => `V${y(point.value)}h${step}`).join("")}`;
    const detail = ({ value, title, isMarked }, at) => [
      isMarked && svg("circle.event", { cx: LEFT + at * step, cy: y(value), r: 4.5 }),
      svg("rect.hover", { x: LEFT + at * step, width: step, y: TOP, height: y(0) - TOP }, svg("title", title)),
    ];
    return [
      lines,
      svg("path.area", { d: `${line}V${y(0)}H${LEFT}z` }),
      svg("path.line", { d: line }),
      points.map(detail),
      label(LEFT, HEIGHT - 7, ends[0], "start"),
      label(width - RIGHT, HEIGHT - 7, ends[1], "end"),
    ];
  });
}

/** One bar of `parts`, each with a `tier` for its colour, a `value` and a `title`. `whole` is the full width's value. */
export function stackedBar(parts, { whole = sum(parts, (part) => part.value), height = 8 } = {}) {
  const shown = parts.filter((part) => part.value > 0);
  let before = 0;
  const piece = ({ tier, value, title }) => {
    const [x, width] = [before, value].map((amount) => `${(100 * amount) / whole}%`);
    before += value;
    return svg("rect", { "data-tier": tier, x, width, height }, svg("title", title));
  };
  return svg("svg.stacked", { height, role: "img", "aria-label": shown.map((part) => part.title).join(", ") }, shown.map(piece));
}

/** Pairs of a colour and what it stands for. */
export const legend = (entries) => h("div.legend", entries.map(([tier, text]) => h("span.tier", { "data-tier": tier }, text)));
