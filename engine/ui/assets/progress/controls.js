// What an operator can do to one campaign.

/** @import { Campaign } from "../lib/replies.js" */

import { recallQuestion } from "../campaigns/recall.js";
import { sendQuestion } from "../campaigns/send-question.js";
import { confirmations } from "../lib/confirm.js";
import { button, el, setText } from "../lib/dom.js";
import { task } from "../lib/task.js";
import { progressOf } from "./share.js";

/** The browser needs the file's address until it has begun to save it. */
const KEEP_FILE_MS = 60_000;

/**
 * @param {Blob} content
 * @param {string} name
 */
function saveFile(content, name) {
  const href = URL.createObjectURL(content);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_FILE_MS);
}

/**
 * @param {import("../shell/router.js").Context} context
 * @param {() => void} onChange
 */
export function campaignControls({ api, signal, navigate }, onChange) {
  /** @type {Campaign | null} */
  let shown = null;
  const [change, download] = [task(), task()];
  const dialogs = confirmations(signal);
  /** @param {(campaign: Campaign) => unknown} act */
  const onShown = (act) => () => shown && act(shown);
  // One button for both, so that it keeps the keyboard's focus.
  const toggle = button(
    "",
    onShown((it) => (it.paused ? resume(it) : pause(it))),
    { class: "primary" },
  );
  const edit = button(
    "Edit",
    onShown(({ name, tenant }) => navigate({ name, tenant }, "editor")),
  );
  const save = button("Download outcomes (CSV)", onShown(saveOutcomes));
  const recall = button("Recall…", onShown(confirmRecall));

  /** @param {string} text */
  function changed(text) {
    change.say(text, "good");
    onChange();
  }

  /** @param {Campaign} campaign */
  function pause(campaign) {
    const work = async (/** @type {AbortSignal} */ left) => {
      await api.setPaused(campaign, true);
      if (!left.aborted) changed("Paused. Within a second no more of it leaves.");
    };
    change.run("Pausing…", work, change.failedToChange);
  }

  /** @param {Campaign} campaign */
  function resume(campaign) {
    const { audience } = campaign;
    async function act() {
      const { paused, message } = await api.setPaused(campaign, false);
      if (paused && message?.campaign) {
        throw new Error(
          `It stays paused, with all messages of “${message.campaign}”. Resume that.`,
        );
      }
    }
    const onDone = () => changed("Resumed.");
    if (audience === null) {
      const work = async (/** @type {AbortSignal} */ left) => {
        await act();
        if (!left.aborted) onDone();
      };
      return change.run("Resuming…", work, change.failedToChange);
    }
    const question = sendQuestion(campaign, { ...campaign, audience }, progressOf(campaign).left);
    dialogs.ask({ ...question, action: "Resume campaign", act, onDone });
  }

  /** @param {Campaign} campaign */
  function saveOutcomes(campaign) {
    download.run("Downloading…", async (left) => {
      saveFile(await api.outcomes(campaign, left), `${campaign.name}.csv`);
      download.say("Downloaded.", "good");
    });
  }

  /** @param {Campaign} campaign */
  function confirmRecall({ tenant, name, message }) {
    // A recall goes by the name that the messages carry.
    const target = { tenant, campaign: message?.campaign ?? name, isRecalled: false };
    dialogs.ask(recallQuestion(api, target, changed));
  }

  const buttons = el("div", { class: "actions" }, toggle, edit, save, recall);
  return {
    element: el("div", {}, buttons, change.element, download.element, dialogs.element),
    /** @param {Campaign} campaign */
    update(campaign) {
      // Somebody else's change makes the last word here untrue.
      const said = change.element.textContent ?? "";
      const hasTurned = shown !== null && shown.paused !== campaign.paused;
      if (hasTurned && !said.startsWith(campaign.paused ? "Paus" : "Resum")) change.clear();
      shown = campaign;
      recall.hidden = campaign.state === "recalled";
      // A list may still grow, and so may a campaign whose messages come one by one.
      const mayGrow = campaign.audience === "list" || campaign.audience === null;
      toggle.hidden = recall.hidden || (campaign.state === "done" && !mayGrow && !campaign.paused);
      edit.hidden = campaign.state === "recalled" || campaign.message === null;
      setText(toggle, campaign.paused ? "Resume" : "Pause");
    },
    reset() {
      shown = null;
      change.reset();
      download.reset();
    },
  };
}
