// Confirms a recall, which cannot be undone.

import { button, callerText, el, form } from "../lib/dom.js";
import { notice } from "../lib/notice.js";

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
 */
export function recallDialog(api, { tenant, campaign, isRecalled }, onDone) {
  const action = isRecalled ? "Retract" : "Recall";
  const trouble = notice();
  const retractBox = el("input", { type: "checkbox" });
  const retractLabel = "Also retract: tell the channel to withdraw what was delivered";
  // Focus starts here, so that a stray Enter recalls nothing.
  const cancel = button("Cancel", () => isSending || dialog.close(), { autofocus: "" });
  const confirm = el("button", { class: "danger" }, `${action} campaign`);
  let isSending = false;

  /** @param {boolean} value */
  function setSending(value) {
    isSending = value;
    cancel.ariaDisabled = confirm.ariaDisabled = String(value);
  }

  async function submit() {
    if (isSending) return;
    const retract = isRecalled || retractBox.checked;
    setSending(true);
    trouble.clear();
    try {
      await api.recall({ tenant, campaign, retract });
      dialog.close();
      onDone(`Recalled “${campaign}”${retract ? ", and asked for its retraction" : ""}.`);
    } catch (error) {
      trouble.failedToChange(error);
      // A browser lets a second Escape through, and the failure must still be seen.
      if (!dialog.open) open();
    }
    setSending(false);
  }

  const dialog = el(
    "dialog",
    { class: "card", "aria-labelledby": "recall-title", "aria-describedby": "recall-warning" },
    form(
      "recall",
      submit,
      el("h2", { id: "recall-title" }, `${action} this campaign?`),
      el(
        "dl",
        {},
        el("dt", {}, "Campaign"),
        el("dd", {}, callerText(campaign)),
        el("dt", {}, "Tenant"),
        el("dd", {}, callerText(tenant)),
      ),
      el("p", { id: "recall-warning" }, isRecalled ? RETRACT_WARNING : RECALL_WARNING),
      isRecalled ? "" : el("label", { class: "choice" }, retractBox, retractLabel),
      trouble.element,
      el("footer", {}, cancel, confirm),
    ),
  );
  const open = () => dialog.isConnected && dialog.showModal();
  // Closing would not stop a request that has left.
  dialog.addEventListener("cancel", (event) => isSending && event.preventDefault());
  return { element: dialog, open };
}
