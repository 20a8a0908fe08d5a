// The funnel of everything that matches the filter, on all pages.

import { el, setText } from "../lib/dom.js";
import { formatCount, formatShare } from "../lib/format.js";
import { outcomeBar } from "./outcomes.js";

const STAGES = /** @type {const} */ ([
  { stage: "accepted", title: "Accepted", base: null },
  { stage: "delivered", title: "Delivered", base: "accepted" },
  { stage: "opened", title: "Opened", base: "delivered" },
  { stage: "clicked", title: "Clicked", base: "delivered" },
]);

export function totalsCard() {
  const bar = outcomeBar();
  const stages = STAGES.map(({ stage, title, base }) => {
    const count = el("strong", { "data-stage": stage });
    const share = el("small");
    const element = el("div", {}, el("dt", {}, title), el("dd", {}, count, share));
    return { stage, base, count, share, element };
  });
  const list = el("dl", {}, ...stages.map((stage) => stage.element));
  const attributes = { class: "card totals", role: "group", "aria-label": "Totals" };
  return {
    element: el("div", attributes, list, bar.element),
    /** @param {import("../lib/replies.js").Counts} counts */
    update(counts) {
      bar.update(counts);
      for (const { stage, base, count, share } of stages) {
        setText(count, formatCount(counts[stage]));
        if (!base) setText(share, "all that match");
        else
          setText(
            share,
            counts[base] ? `${formatShare(counts[stage], counts[base])} of ${base}` : "",
          );
      }
    },
  };
}
