// The question before messages go to an audience.

/** @import { CampaignName, Plan } from "../lib/replies.js" */

import { callerText, el } from "../lib/dom.js";
import { formatQuantity } from "../lib/format.js";
import { describeAudience, describeRate, describeStart } from "./plan.js";

/**
 * @param {CampaignName} campaign
 * @param {Omit<Plan, "message" | "paused">} plan
 * @param {number} users
 */
export function sendQuestion({ tenant, name }, plan, users) {
  const isPast = plan.send_at !== null && Date.parse(plan.send_at) <= Date.now();
  const start = describeStart(plan) + (isPast ? ", which has passed: at once" : "");
  return {
    title: `Send to ${formatQuantity(users, "user")}?`,
    facts: {
      Campaign: callerText(name),
      Tenant: callerText(tenant),
      Audience: el("span", { class: "name" }, describeAudience(plan.audience)),
      Start: start,
      Rate: describeRate(plan.rate),
    },
    warning: "You can pause it and edit it, but a message that has left stays as it was sent.",
    tone: /** @type {const} */ ("primary"),
  };
}
