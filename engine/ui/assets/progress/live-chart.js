// The messages that have ended, from when the view was opened until now.

import { el, setText, svg } from "../lib/dom.js";
import { formatCount, formatMeasure } from "../lib/format.js";
import { progressOf } from "./share.js";

const WIDTH = 600;
const HEIGHT = 100;
const MOST_SAMPLES = 600;
const LEAST_SPAN_MS = 30_000;
const RATE_WINDOW_MS = 10_000;

/** @typedef {{ at: number, ended: number }} Sample */

/** @param {number} timeMs */
const formatClock = (timeMs) => new Date(timeMs).toISOString().slice(11, 19);

/**
 * @param {Sample[]} samples
 * @param {Sample} now
 */
function describePace(samples, now) {
  const base = samples.findLast(({ at }) => now.at - at >= RATE_WINDOW_MS) ?? samples[0] ?? now;
  if (now.at <= base.at || now.ended <= base.ended) return "";
  return `${formatMeasure((1000 * (now.ended - base.ended)) / (now.at - base.at))} a second`;
}

export function liveChart() {
  /** @type {Sample[]} */
  let samples = [];
  const [area, line] = [svg("path", { class: "area" }), svg("path", { class: "line" })];
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" };
  const plot = svg("svg", frame, area, line);
  const [pace, top, from, until] = [el("small"), el("small"), el("small"), el("small")];
  const element = el(
    "div",
    { class: "card chart live" },
    el("header", {}, el("h3", {}, "Ended, while this view is open"), pace),
    top,
    plot,
    el("footer", {}, from, until),
  );
  return {
    element,
    /** @param {import("../lib/replies.js").Campaign} campaign */
    update(campaign) {
      const { size, ended, left } = progressOf(campaign);
      const now = { at: Date.now(), ended };
      // Once all is over, more samples would only squeeze the curve.
      if (left === 0 && size > 0 && samples.at(-1)?.ended === ended) return setText(pace, "");
      if (samples.length >= MOST_SAMPLES) samples = samples.filter((_, index) => index % 2 === 0);
      samples.push(now);

      const firstAt = samples[0]?.at ?? now.at;
      const spanMs = Math.max(LEAST_SPAN_MS, now.at - firstAt);
      const peak = Math.max(1, size, ...samples.map((sample) => sample.ended));
      const points = samples.map((sample) => {
        const x = (WIDTH * (sample.at - firstAt)) / spanMs;
        return `${x.toFixed(1)} ${(HEIGHT * (1 - sample.ended / peak)).toFixed(1)}`;
      });
      // The empty last segment makes a lone point show as a dot.
      const outline = `M${points.join("L")}h0`;
      line.setAttribute("d", outline);
      area.setAttribute("d", `${outline}V${HEIGHT}H0Z`);
      plot.ariaLabel = `From ${formatCount(samples[0]?.ended ?? 0)} to ${formatCount(ended)} of ${formatCount(size)}`;
      setText(top, size > 0 ? formatCount(peak) : "");
      setText(from, formatClock(firstAt));
      setText(until, formatClock(firstAt + spanMs));
      setText(pace, campaign.state === "running" ? describePace(samples, now) : "");
    },
    reset() {
      samples = [];
    },
  };
}
