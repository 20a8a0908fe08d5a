// The funnel of everything that matches the filter, on all pages.

import { el } from "../lib/dom.js";
import { figure } from "../lib/figure.js";
import { formatShare } from "../lib/format.js";
import { outcomeBar } from "./outcomes.js";

const STAGES = /** @type {const} */ ([
  { stage: "accepted", title: "Accepted", base: null },
  { stage: "delivered", title: "Delivered", base: "accepted" },
  { stage: "opened", title: "Opened", base: "delivered" },
  { stage: "clicked", title: "Clicked", base: "delivered" },
]);

/** @param {string} scope Says what was accepted. */
export function totalsCard(scope) {
  const bar = outcomeBar();
  const stages = STAGES.map(({ stage, title, base }) => ({
    stage,
    base,
    ...figure(title, { "data-stage": stage }),
  }));
  const list = el("dl", {}, ...stages.map((stage) => stage.element));
  const attributes = { class: "card totals", role: "group", "aria-label": "Totals" };
  return {
    element: el("div", attributes, list, bar.element),
    /** @param {import("../lib/replies.js").Counts} counts */
    update(counts) {
      bar.update(counts);
      for (const { stage, base, update } of stages) {
        const count = counts[stage];
        if (!base) update(count, scope);
        else update(count, counts[base] ? `${formatShare(count, counts[base])} of ${base}` : "");
      }
    },
  };
}
