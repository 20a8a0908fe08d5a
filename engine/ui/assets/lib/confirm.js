// Asks before a change that cannot be taken back.

import { button, el, form } from "./dom.js";
import { notice } from "./notice.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Record<string, Node | string>} facts
 * @property {string} warning
 * @property {Node} [choice]
 * @property {string} action The text of the button that confirms.
 * @property {"primary" | "danger"} tone
 * @property {() => Promise<void>} act If it fails, the dialog stays and says why.
 * @property {() => void} onDone Called once the dialog has closed.
 */

/** @param {Question} question */
function confirmDialog({ title, facts, warning, choice, action, tone, act, onDone }) {
  const trouble = notice();
  // Focus starts here, so that a stray Enter confirms nothing.
  const cancel = button("Cancel", () => isSending || dialog.close(), { autofocus: "" });
  const confirm = el("button", { class: tone }, action);
  let isSending = false;

  /** @param {boolean} value */
  function setSending(value) {
    isSending = value;
    cancel.ariaDisabled = confirm.ariaDisabled = String(value);
  }

  async function submit() {
    if (isSending) return;
    setSending(true);
    trouble.clear();
    try {
      await act();
      dialog.close();
      onDone();
    } catch (error) {
      trouble.failedToChange(error);
      // A browser lets a second Escape through, and the failure must still be seen.
      if (!dialog.open && dialog.isConnected) dialog.showModal();
    }
    setSending(false);
  }

  const terms = Object.entries(facts).flatMap(([name, value]) => [
    el("dt", {}, name),
    el("dd", {}, value),
  ]);
  const dialog = el(
    "dialog",
    { class: "card", "aria-labelledby": "confirm-title", "aria-describedby": "confirm-warning" },
    form(
      "confirm",
      submit,
      el("h2", { id: "confirm-title" }, title),
      el("dl", {}, ...terms),
      el("p", { id: "confirm-warning" }, warning),
      choice ?? "",
      trouble.element,
      el("footer", {}, cancel, confirm),
    ),
  );
  // Closing would not stop a request that has left.
  dialog.addEventListener("cancel", (event) => isSending && event.preventDefault());
  return dialog;
}

/**
 * A panel's place for its dialogs.
 * @param {AbortSignal} signal
 */
export function confirmations(signal) {
  const element = el("div");
  // Left open in a hidden view, as after the Back button, a modal dialog would freeze the page.
  addEventListener("hashchange", () => element.replaceChildren(), { signal });
  return {
    element,
    /** @param {Question} question */
    ask(question) {
      if (!element.checkVisibility()) return;
      // The dialogs of all panels have the same ids.
      document.querySelector("dialog")?.remove();
      const dialog = confirmDialog(question);
      element.append(dialog);
      dialog.showModal();
    },
  };
}
