// A small chart of a lane's history, from zero to its peak, with the present at the right.

/** @import { Point } from "./history.js" */

import { el, setText, svg } from "../lib/dom.js";
import { HISTORY_MS } from "./history.js";

const WIDTH = 300;
const HEIGHT = 50;

/** @typedef {(point: Point) => number | null | undefined} Series */

/**
 * The stretches that have values, so that no line is drawn across what was not measured.
 * @param {Point[]} points
 * @param {Series} series
 * @param {number} peak
 */
function stretches(points, series, peak) {
  const now = points.at(-1)?.at ?? 0;
  /** @type {{ x: string, y: string }[][]} */
  const found = [[]];
  for (const point of points) {
    const value = series(point) ?? null;
    if (value === null || point.followsGap) found.push([]);
    if (value === null) continue;
    const x = WIDTH * (1 - (now - point.at) / HISTORY_MS);
    const y = HEIGHT * (1 - value / (peak || 1));
    found.at(-1)?.push({ x: x.toFixed(1), y: y.toFixed(1) });
  }
  return found.filter((stretch) => stretch.length > 0);
}

/** @param {{ x: string, y: string }[]} stretch */
function outline(stretch) {
  // The empty last segment makes a lone point show as a dot.
  return `M${stretch.map(({ x, y }) => `${x} ${y}`).join("L")}h0`;
}

/**
 * @param {(value: number) => string} format
 * @param {Series} main
 * @param {Series} [minor] Never above `main`.
 */
export function historyChart(format, main, minor = () => null) {
  const area = svg("path", { class: "area" });
  const mainLine = svg("path", { class: "line" });
  const minorLine = svg("path", { class: "line minor" });
  const viewBox = `0 0 ${WIDTH} ${HEIGHT}`;
  const frame = { viewBox, preserveAspectRatio: "none", "aria-hidden": "true" };
  const scale = el("span", { class: "peak" });
  return {
    element: el("dd", { class: "chart" }, scale, svg("svg", frame, area, minorLine, mainLine)),
    /** @param {Point[]} points */
    update(points) {
      const peak = Math.max(0, ...points.map((point) => main(point) ?? 0));
      const lines = stretches(points, main, peak);
      const areas = lines.map((line) => `${outline(line)}V${HEIGHT}H${line[0]?.x}Z`);
      area.setAttribute("d", areas.join(""));
      mainLine.setAttribute("d", lines.map(outline).join(""));
      minorLine.setAttribute("d", stretches(points, minor, peak).map(outline).join(""));
      setText(scale, peak > 0 ? `peak ${format(peak)}` : "");
    },
  };
}
