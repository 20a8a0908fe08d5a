// The campaigns that are scheduled, paused or cannot go on. They may have no funnel to show them.

/** @import { Listed } from "../lib/replies.js" */
/** @import { Context } from "../shell/router.js" */

import { callerLink, callerText, el, setText } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { keyedList } from "../lib/keyed-list.js";
import { describe, notice } from "../lib/notice.js";
import { poll } from "../lib/poll.js";
import { table, tableRow } from "../lib/table.js";
import { describeStart } from "./plan.js";

const TITLE = "Waiting";
const COLUMNS = [{ title: "Campaign" }, { title: "State" }, { title: "Start" }];
const MOST_ROWS = 20;
const PAGE_SIZE = 1000;

/**
 * @param {Listed} campaign
 * @param {Context["linkTo"]} linkTo
 */
function waitingRow({ tenant, name }, linkTo) {
  const state = el("span", { class: "status" });
  const problem = el("small", { class: "name" });
  const start = el("span");
  const link = callerLink(name, linkTo("campaign", { name, tenant }));
  return {
    element: tableRow(COLUMNS, [
      [link, el("small", {}, callerText(tenant))],
      [state, problem],
      [start],
    ]),
    /** @param {Listed} campaign */
    update(campaign) {
      state.dataset.outcome = campaign.paused
        ? "paused"
        : campaign.problem
          ? "failing"
          : "scheduled";
      setText(problem, campaign.problem ?? "");
      setText(state, state.dataset.outcome);
      const hasTime = campaign.send_at || campaign.local_time;
      setText(start, campaign.paused && !hasTime ? "When resumed" : describeStart(campaign));
    },
  };
}

/** @param {Context} context */
export function waitingList({ api, signal, isVisible, linkTo }) {
  /** @type {Record<string, string> | null} */
  let filter = null;
  const trouble = notice();
  const more = el("small");
  const body = el("tbody");
  const attributes = { class: "waiting", role: "group", "aria-label": TITLE, hidden: "" };
  const list = el(
    "div",
    attributes,
    el("h3", { class: "list-title" }, TITLE),
    table("", COLUMNS, body),
    more,
  );
  const showRows = keyedList(
    body,
    (/** @type {Listed} */ { tenant, name }) => [tenant, name],
    (campaign) => waitingRow(campaign, linkTo),
  );

  /** Reads until it has found one more than it shows. */
  async function load() {
    const { tenant, campaign: part = "" } = filter ?? {};
    const matches = (/** @type {Listed} */ { name }) =>
      name.toLowerCase().includes(part.toLowerCase());
    const limit = part ? PAGE_SIZE : MOST_ROWS + 1;
    /** @type {Listed[]} */
    const found = [];
    let after = null;
    do {
      const page = await api.campaigns({ tenant, waiting: "true", limit, after });
      found.push(...page.campaigns.filter(matches));
      after = page.next;
    } while (after !== null && found.length <= MOST_ROWS);
    return found;
  }

  const refresh = poll({
    signal,
    intervalMs: 2000,
    isWanted: () => isVisible() && filter !== null,
    isCostly: true,
    load,
    fail(error) {
      list.hidden = true;
      trouble.say(`Campaigns that wait are not shown. ${describe(error)}`, "bad");
    },
    show(found) {
      trouble.clear();
      list.hidden = found.length === 0;
      showRows(found.slice(0, MOST_ROWS));
      const hint = `These are the newest ${formatCount(MOST_ROWS)}. Find the others by name.`;
      setText(more, found.length > MOST_ROWS ? hint : "");
    },
  });

  return {
    element: el("div", {}, trouble.element, list),
    /** @param {Record<string, string> | null} latest Null hides the list. */
    search(latest) {
      filter = latest;
      list.hidden = true;
      trouble.clear();
      refresh();
    },
  };
}
