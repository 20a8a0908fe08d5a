// A campaign's state, its progress and its plan.

import { describeAudience, describeRate, describeStart } from "../campaigns/plan.js";
import { callerText, el, setText } from "../lib/dom.js";
import { figure } from "../lib/figure.js";
import { formatDuration, formatShare, formatTime } from "../lib/format.js";
import { notice } from "../lib/notice.js";
import { progressOf } from "./share.js";

/** @param {string} title */
function term(title) {
  const value = el("dd", { class: "name", "data-term": title });
  const element = el("div", {}, el("dt", {}, title), value);
  return {
    element,
    /** @param {string | null} text Null hides the term. */
    update(text) {
      element.hidden = text === null;
      setText(value, text ?? "");
    },
  };
}

/** @param {string} time */
function describeEnd(time) {
  const leftMs = Date.parse(time) - Date.now();
  return formatTime(time, "minute") + (leftMs >= 1000 ? `, in ${formatDuration(leftMs)}` : "");
}

/** @param {Node} controls */
export function summaryCard(controls) {
  const state = el("span", { class: "status", role: "status" });
  const tenant = callerText("");
  const problem = notice();
  const size = figure("Audience", { "data-figure": "audience" });
  const ended = figure("Ended", { "data-figure": "ended" });
  const left = figure("Remaining", { "data-figure": "remaining" });
  const bar = el("progress", { "aria-label": "Progress" });
  const [end, audience, start] = [term("Estimated end"), term("Recipients"), term("Start")];
  const [rate, message] = [term("Rate"), term("Message")];
  const element = el(
    "div",
    { class: "card totals", role: "group", "aria-label": "State" },
    el("header", {}, state, el("span", {}, "Tenant ", tenant)),
    problem.element,
    el("dl", {}, ...[size, ended, left].map((part) => part.element)),
    bar,
    el("dl", { class: "plan" }, ...[end, audience, start, rate, message].map((it) => it.element)),
    controls,
  );
  return {
    element,
    /** @param {import("../lib/replies.js").Campaign} campaign */
    update(campaign) {
      const progress = progressOf(campaign);
      const { template, title, body } = campaign.message ?? {};
      const isPlanned = campaign.audience !== null;
      state.dataset.outcome = campaign.state;
      setText(state, campaign.state);
      setText(tenant, campaign.tenant);
      problem.say(campaign.problem ? `It waits: ${campaign.problem}` : "", "bad");
      size.update(progress.size);
      ended.update(progress.ended, formatShare(progress.ended, progress.size));
      left.update(progress.left);
      bar.max = progress.size || 1;
      bar.value = progress.ended;
      end.update(campaign.estimated_end && describeEnd(campaign.estimated_end));
      audience.update(describeAudience(campaign.audience));
      start.update(isPlanned ? describeStart(campaign) : null);
      rate.update(isPlanned ? describeRate(campaign.rate) : null);
      message.update(template ? `Template “${template}”` : title || body || null);
    },
  };
}
