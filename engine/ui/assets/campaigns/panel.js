// Funnels by tenant, campaign and lane.

/** @import { Funnel } from "../lib/replies.js" */

import { confirmations } from "../lib/confirm.js";
import { button, el, section } from "../lib/dom.js";
import { keyedList } from "../lib/keyed-list.js";
import { notice } from "../lib/notice.js";
import { pager } from "../lib/pager.js";
import { poll } from "../lib/poll.js";
import { results } from "../lib/results.js";
import { choiceField, isSameSearch, searchForm, textField, trimmed } from "../lib/search-form.js";
import { table } from "../lib/table.js";
import { recallQuestion } from "./recall.js";
import { COLUMNS, funnelRow } from "./row.js";
import { totalsCard } from "./totals.js";
import { waitingList } from "./waiting.js";

const PAGE_SIZE = 20;
const SUMMARY = "Counts run a second or more behind. Times are UTC.";
const LANES = { "": "Any", critical: "critical", normal: "normal", bulk: "bulk" };

/** @param {import("../shell/router.js").Context} context */
export function campaignsPanel(context) {
  const { api, isAdmin, signal, isVisible, navigate, linkTo } = context;
  /** @type {Record<string, string>} */
  let filter = {};
  const tenantField = isAdmin ? [textField("tenant", "Tenant")] : [];
  const fields = [
    textField("campaign", "Campaign", { placeholder: "Part of a name" }),
    ...tenantField,
    choiceField("lane", "Lane", LANES),
    choiceField("order", "Order", { "": "Newest first", name: "By name" }),
  ];
  const search = searchForm(fields, "Filter", navigate);
  const outcome = notice();
  const totals = totalsCard("all that match");
  const waiting = waitingList(context);
  const body = el("tbody");
  const frame = results(
    el("h3", { class: "list-title" }, "Funnels"),
    totals.element,
    table("funnels", COLUMNS, body),
  );
  const pages = pager("after", ["Previous", "Next"], (page) => navigate({ ...filter, ...page }));
  const dialogs = confirmations(signal);
  const showRows = keyedList(
    body,
    (/** @type {Funnel} */ { tenant, campaign, lane }) => [tenant, campaign, lane],
    (funnel) => funnelRow(funnel, linkTo, confirmRecall),
  );

  const refresh = poll({
    signal,
    intervalMs: 2000,
    isWanted: isVisible,
    isCostly: true,
    load() {
      const { campaign: search, order, ...rest } = filter;
      const page = { order: order || "newest", limit: PAGE_SIZE, after: pages.cursor() };
      return api.stats({ ...rest, search, ...page });
    },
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
    return filter.campaign || filter.tenant || filter.lane
      ? "Nothing matches among what has been sent."
      : "No messages yet. Funnels appear once something is sent.";
  }

  /** @param {import("./recall.js").Target} target */
  function confirmRecall(target) {
    const question = recallQuestion(api, target, (text) => {
      outcome.say(text, "good");
      refresh();
    });
    dialogs.ask(question);
  }

  const parts = [search, outcome, waiting, frame, pages, dialogs].map((part) => part.element);
  const element = section("Campaigns", SUMMARY, ...parts);
  const create = button("New campaign", () => navigate({ tenant: filter.tenant }, "editor"));
  element.firstElementChild?.append(el("div", { class: "actions" }, create));
  return {
    element,
    /** @param {URLSearchParams} parameters */
    enter(parameters) {
      const previous = filter;
      filter = trimmed(search.fill(parameters));
      outcome.clear();
      pages.fill(parameters, isSameSearch(previous, filter));
      // They are in no lane's funnel yet, and belong at the head of the list.
      waiting.search(filter.lane || pages.cursor() ? null : filter);
      frame.showLoading();
      refresh();
    },
  };
}
