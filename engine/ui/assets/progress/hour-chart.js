// A column for each hour, made of the messages that ended in it.

/** @import { Breakdown, SliceCounts } from "../lib/replies.js" */

import { OUTCOMES } from "../campaigns/outcomes.js";
import { el, setText, svg } from "../lib/dom.js";
import { formatCount, formatTime } from "../lib/format.js";

const HOUR_MS = 3_600_000;
/** So that a campaign of one hour is a column, and not a wall. */
const LEAST_HOURS = 12;
const ENDINGS = OUTCOMES.filter((outcome) => outcome !== "pending");

/** @param {SliceCounts} counts */
export const endedOf = (counts) => ENDINGS.reduce((sum, ending) => sum + counts[ending], 0);

/**
 * @param {SliceCounts} counts
 * @param {number} place In hours from the left.
 * @param {number} peak
 */
function column(counts, place, peak) {
  let top = 1;
  return ENDINGS.filter((ending) => counts[ending] > 0).map((ending) => {
    const height = counts[ending] / peak;
    top -= height;
    const box = { x: `${place + 0.1}`, y: `${top}`, width: "0.8", height: `${height}` };
    return svg("rect", { ...box, "data-outcome": ending });
  });
}

export function hourChart() {
  const plot = svg("svg", { preserveAspectRatio: "none", "aria-hidden": "true" });
  const [top, from, until] = [el("small"), el("small"), el("small")];
  return {
    element: el(
      "div",
      { class: "card chart hourly" },
      el("header", {}, el("h3", {}, "Ended, by hour")),
      top,
      plot,
      el("footer", {}, from, until),
    ),
    /** @param {Breakdown["hours"]} hours Oldest first. */
    update(hours) {
      const [first] = hours;
      if (!first) return plot.replaceChildren();
      const firstMs = Date.parse(first.hour);
      const placeOf = (/** @type {string} */ hour) => (Date.parse(hour) - firstMs) / HOUR_MS;
      const width = Math.max(LEAST_HOURS, placeOf((hours.at(-1) ?? first).hour) + 1);
      const peak = Math.max(...hours.map(endedOf));
      plot.setAttribute("viewBox", `0 0 ${width} 1`);
      plot.replaceChildren(
        ...hours.flatMap((counts) => column(counts, placeOf(counts.hour), peak)),
      );
      setText(top, formatCount(peak));
      setText(from, formatTime(first.hour, "minute"));
      setText(until, formatTime(new Date(firstMs + width * HOUR_MS).toISOString(), "minute"));
    },
  };
}
