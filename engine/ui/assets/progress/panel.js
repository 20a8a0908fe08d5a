// One campaign: how far it has come, and what became of its messages.

/** @import { CampaignName } from "../lib/replies.js" */

import { totalsCard } from "../campaigns/totals.js";
import { isNotFound } from "../lib/api.js";
import { callerText, el, setText } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { results } from "../lib/results.js";
import { breakdownParts } from "./breakdown.js";
import { campaignControls } from "./controls.js";
import { liveChart } from "./live-chart.js";
import { summaryCard } from "./summary.js";

const SUMMARY = "Counts run a second or more behind. Times are UTC.";
const NOTHING_FOUND = "There is no such campaign. Names must match exactly.";

/** @param {import("../shell/router.js").Context} context */
export function progressPanel(context) {
  const { api, signal, isVisible } = context;
  /** @type {CampaignName} */
  let named = { tenant: "", name: "" };
  const title = callerText("");
  const heading = el("h2", { tabindex: "-1" }, title);
  const controls = campaignControls(context, () => refresh());
  const summary = summaryCard(controls.element);
  const chart = liveChart();
  const totals = totalsCard("so far");
  const breakdown = breakdownParts();
  const frame = results(summary.element, chart.element, totals.element, breakdown.element);
  const isWanted = () => isVisible() && named.name !== "";

  const refresh = poll({
    signal,
    intervalMs: 1000,
    isWanted,
    isCostly: true,
    load: () => api.campaign(named),
    fail: (error) =>
      isNotFound(error) ? frame.showEmpty(NOTHING_FOUND) : frame.showFailure(error),
    show(campaign) {
      for (const part of [controls, summary, chart]) part.update(campaign);
      totals.update(campaign.funnel);
      frame.showContent();
    },
  });
  // By itself, so that a slow store does not keep the operator from the pause button.
  const refreshBreakdown = poll({
    signal,
    intervalMs: 3000,
    isWanted,
    isCostly: true,
    load: () => api.breakdown(named),
    fail: breakdown.showFailure,
    show: breakdown.update,
  });

  const header = el("header", {}, heading, el("p", {}, SUMMARY));
  return {
    element: el(
      "section",
      { class: "panel progress", "aria-label": "Campaign" },
      header,
      frame.element,
    ),
    /** @param {URLSearchParams} parameters */
    enter(parameters) {
      const previous = named;
      named = { tenant: parameters.get("tenant") ?? "", name: parameters.get("name") ?? "" };
      if (named.name !== previous.name || named.tenant !== previous.tenant) {
        for (const part of [controls, chart, breakdown]) part.reset();
      }
      setText(title, named.name || "Campaign");
      if (named.name) frame.showLoading();
      else frame.showEmpty(NOTHING_FOUND);
      // The link that led here is hidden now, and has lost the keyboard's focus.
      heading.focus();
      refresh();
      refreshBreakdown();
    },
  };
}
