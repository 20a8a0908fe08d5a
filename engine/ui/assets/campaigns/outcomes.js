// What became of accepted messages, as a bar and as the counts that make it up.

/** @import { Counts, Outcome } from "../lib/replies.js" */

import { el, setText } from "../lib/dom.js";
import { formatCount, formatShare } from "../lib/format.js";

/** @type {Outcome[]} Together they are all that was accepted. */
export const OUTCOMES = [
  "delivered",
  "pending",
  "capped",
  "blocked",
  "recalled",
  "expired",
  "failed",
  "duplicate",
];

export function outcomeBar() {
  const parts = OUTCOMES.map((outcome) => {
    const count = el("b", { "data-figure": outcome });
    const segment = el("span", { "data-outcome": outcome });
    const entry = el("li", { "data-outcome": outcome }, count, ` ${outcome}`);
    return { outcome, count, segment, entry };
  });
  const bar = el("div", { class: "bar", "aria-hidden": "true" }, ...parts.map((p) => p.segment));
  const legend = el("ul", { class: "legend" }, ...parts.map((part) => part.entry));
  return {
    element: el("div", { class: "outcomes" }, bar, legend),
    /** @param {Counts} counts */
    update(counts) {
      for (const { outcome, count, segment, entry } of parts) {
        const value = counts[outcome];
        segment.hidden = entry.hidden = value === 0;
        segment.style.flexGrow = String(value);
        segment.title = entry.title = `${formatShare(value, counts.accepted)} ${outcome}`;
        setText(count, formatCount(value));
      }
    },
  };
}
