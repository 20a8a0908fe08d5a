// The funnel of one tenant's campaign in one lane.

/** @import { Funnel } from "../lib/replies.js" */

import { button, callerLink, callerText, el, laneTag, setText } from "../lib/dom.js";
import { formatCount, formatShare, formatTime } from "../lib/format.js";
import { tableRow } from "../lib/table.js";
import { outcomeBar } from "./outcomes.js";

export const COLUMNS = [
  { title: "Campaign" },
  { title: "Accepted", isNumeric: true },
  { title: "Outcomes" },
  { title: "Opened", isNumeric: true },
  { title: "Clicked", isNumeric: true },
  { title: "Action" },
];

/** @param {"opened" | "clicked"} receipt */
function receiptCell(receipt) {
  const count = el("span", { "data-figure": receipt });
  const share = el("small", { title: "Of those delivered" });
  return {
    content: [count, share],
    /** @param {Funnel} funnel */
    update(funnel) {
      setText(count, formatCount(funnel[receipt]));
      setText(share, funnel[receipt] > 0 ? formatShare(funnel[receipt], funnel.delivered) : "");
    },
  };
}

/** @param {Funnel} funnel */
function describeAge({ retracted_at, recalled_at, first_accepted_at }) {
  if (retracted_at) return `Retracted ${formatTime(retracted_at, "minute")}`;
  if (recalled_at) return `Recalled ${formatTime(recalled_at, "minute")}`;
  return first_accepted_at ? `Since ${formatTime(first_accepted_at, "minute")}` : "";
}

/**
 * @param {Funnel} funnel
 * @param {import("../shell/router.js").Context["linkTo"]} linkTo
 * @param {(target: import("./recall.js").Target) => void} onRecall
 */
export function funnelRow(funnel, linkTo, onRecall) {
  const { tenant, campaign, lane } = funnel;
  const title =
    campaign === null
      ? el("i", {}, "No campaign")
      : callerLink(campaign, linkTo("campaign", { name: campaign, tenant }));
  const age = el("small", { class: "age" });
  const accepted = el("span", { "data-figure": "accepted" });
  const bar = outcomeBar();
  const [opened, clicked] = [receiptCell("opened"), receiptCell("clicked")];
  const recall =
    campaign === null
      ? null
      : button("", () => onRecall({ tenant, campaign, isRecalled: Boolean(funnel.recalled_at) }));
  const element = tableRow(COLUMNS, [
    [title, el("small", { class: "owner" }, callerText(tenant), laneTag(lane)), age],
    [accepted],
    [bar.element],
    opened.content,
    clicked.content,
    recall ? [recall] : [],
  ]);
  return {
    element,
    /** @param {Funnel} latest */
    update(latest) {
      funnel = latest;
      element.classList.toggle("recalled", Boolean(funnel.recalled_at));
      setText(age, describeAge(funnel));
      setText(accepted, formatCount(funnel.accepted));
      for (const part of [bar, opened, clicked]) part.update(funnel);
      if (!recall) return;
      recall.hidden = Boolean(funnel.retracted_at);
      const action = funnel.recalled_at ? "Retract" : "Recall";
      setText(recall, `${action}…`);
      recall.ariaLabel = `${action} ${campaign} of ${tenant}`;
    },
  };
}
