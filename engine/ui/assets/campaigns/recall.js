// The question before a recall, which cannot be undone.

import { callerText, el } from "../lib/dom.js";

/** @typedef {{ tenant: string, campaign: string, isRecalled: boolean }} Target */

const RECALL_WARNING =
  "Whatever has not left never will, in any lane. The campaign stays recalled: messages sent " +
  "under its name later are dropped too. This cannot be undone.";
const RETRACT_WARNING =
  "This campaign stays recalled. Retracting also tells the channel to withdraw what was " +
  "delivered. This cannot be undone.";

/**
 * @param {import("../lib/api.js").Api} api
 * @param {Target} target
 * @param {(outcome: string) => void} onDone
 * @returns {import("../lib/confirm.js").Question}
 */
export function recallQuestion(api, { tenant, campaign, isRecalled }, onDone) {
  const action = isRecalled ? "Retract" : "Recall";
  const retractBox = el("input", { type: "checkbox" });
  const retractLabel = "Also retract: tell the channel to withdraw what was delivered";
  let retract = false;
  return {
    title: `${action} this campaign?`,
    facts: { Campaign: callerText(campaign), Tenant: callerText(tenant) },
    warning: isRecalled ? RETRACT_WARNING : RECALL_WARNING,
    choice: isRecalled ? undefined : el("label", { class: "choice" }, retractBox, retractLabel),
    action: `${action} campaign`,
    tone: "danger",
    act() {
      retract = isRecalled || retractBox.checked;
      return api.recall({ tenant, campaign, retract });
    },
    onDone: () =>
      onDone(`Recalled “${campaign}”${retract ? ", and asked for its retraction" : ""}.`),
  };
}
