// Funnels by tenant, campaign and lane.

/** @import { Funnel } from "../lib/replies.js" */

import { el, section } from "../lib/dom.js";
import { keyedList } from "../lib/keyed-list.js";
import { notice } from "../lib/notice.js";
import { pager } from "../lib/pager.js";
import { poll } from "../lib/poll.js";
import { results } from "../lib/results.js";
import { searchForm, textField } from "../lib/search-form.js";
import { table } from "../lib/table.js";
import { recallDialog } from "./recall-dialog.js";
import { COLUMNS, funnelRow } from "./row.js";
import { totalsCard } from "./totals.js";

const PAGE_SIZE = 20;
const SUMMARY = "Counts run a second or more behind. Times are UTC.";

function laneField() {
  const lanes = ["critical", "normal", "bulk"].map((lane) => el("option", {}, lane));
  const control = el("select", {}, el("option", { value: "" }, "Any"), ...lanes);
  return { name: "lane", label: "Lane", control };
}

/** @param {import("../shell/router.js").Context} context */
export function campaignsPanel({ api, isAdmin, signal, isVisible, navigate }) {
  /** @type {Record<string, string>} */
  let filter = {};
  const tenantField = isAdmin ? [textField("tenant", "Tenant")] : [];
  const fields = [textField("campaign", "Campaign"), ...tenantField, laneField()];
  const search = searchForm(fields, "Filter", navigate);
  const outcome = notice();
  const totals = totalsCard();
  const body = el("tbody");
  const frame = results(totals.element, table("funnels", COLUMNS, body));
  const pages = pager("Previous", "Next", () => refresh());
  const dialogSlot = el("div");
  const showRows = keyedList(
    body,
    (/** @type {Funnel} */ { tenant, campaign, lane }) => [tenant, campaign, lane],
    (funnel) => funnelRow(funnel, confirmRecall),
  );

  const refresh = poll({
    signal,
    intervalMs: 2000,
    isWanted: isVisible,
    load: () => api.stats({ ...filter, limit: PAGE_SIZE, after: pages.cursor() }),
    fail: frame.showFailure,
    show(stats) {
      totals.update(stats);
      showRows(stats.funnels);
      pages.update(stats.next);
      if (stats.funnels.length > 0) frame.showContent();
      else frame.showEmpty(explainEmptiness());
    },
  });

  function explainEmptiness() {
    if (pages.cursor()) return "There are no more campaigns.";
    return Object.values(filter).some(Boolean)
      ? "Nothing matches. Names must match whole, and in the same case."
      : "No messages yet. Funnels appear once something is sent.";
  }

  /** @param {import("./recall-dialog.js").Target} target */
  function confirmRecall(target) {
    const dialog = recallDialog(api, target, (text) => {
      outcome.say(text, "good");
      refresh();
    });
    dialogSlot.replaceChildren(dialog.element);
    dialog.open();
  }

  // Left open in a hidden view, as after the Back button, a modal dialog would freeze the page.
  addEventListener("hashchange", () => dialogSlot.replaceChildren(), { signal });

  const parts = [search, outcome, frame, pages].map((part) => part.element);
  return {
    element: section("Campaigns", SUMMARY, ...parts, dialogSlot),
    /** @param {URLSearchParams} parameters */
    enter(parameters) {
      filter = search.fill(parameters);
      outcome.clear();
      pages.reset();
      frame.showLoading();
      refresh();
    },
  };
}
