// Makes a campaign, or edits the one that the address names.

/** @import { Campaign, CampaignName, Plan } from "../lib/replies.js" */

import { sendQuestion } from "../campaigns/send-question.js";
import { isNotFound } from "../lib/api.js";
import { confirmations } from "../lib/confirm.js";
import { button, callerText, el, form, setText } from "../lib/dom.js";
import { describe } from "../lib/notice.js";
import { poll } from "../lib/poll.js";
import { results } from "../lib/results.js";
import { task } from "../lib/task.js";
import { draftFields } from "./draft.js";
import { Mistake } from "./entry.js";
import { NameTaken, prepareEdit, prepareNew } from "./saving.js";

/** @type {Plan} */
const BLANK = {
  audience: "all",
  message: {},
  send_at: null,
  local_time: null,
  rate: null,
  paused: false,
};
const EDIT_SUMMARY = "An edit reaches those whose message has not left.";
const EDIT_WARNING =
  "That is the whole audience. Those who have had the campaign do not get it again.";

/** @param {import("../shell/router.js").Context} context */
export function editorPanel(context) {
  const { api, signal, isVisible, navigate } = context;
  /** @type {CampaignName} With no name for a new campaign. */
  let named = { tenant: "", name: "" };
  /** @type {{ campaign: Campaign, plan: Plan } | null} The campaign under edit, as it was read. */
  let opened = null;
  let isLoading = false;
  let hasDraft = false;
  /** @type {Set<string>} */
  const inDoubt = new Set();
  const heading = el("h2", { tabindex: "-1" });
  const summary = el("p");
  const draft = draftFields(context);
  const saving = task();
  const dialogs = confirmations(signal);
  const planForm = form("", () => saving.run("Checking…", submit, fail), draft.fields);
  planForm.id = "plan";
  planForm.noValidate = true;
  planForm.addEventListener("input", () => (hasDraft = true));
  const submitButton = el("button", { class: "primary", form: planForm.id });
  const buttons = el(
    "div",
    { class: "actions" },
    submitButton,
    button("Cancel", () => leave(named)),
  );
  const footer = el("footer", {}, buttons, saving.element);
  const frame = results(el("div", { class: "layout" }, planForm, draft.trial, footer));

  const load = poll({
    signal,
    intervalMs: 2000,
    isWanted: () => isVisible() && isLoading,
    load: () => api.campaignToEdit(named),
    fail: (error) =>
      isNotFound(error) ? refuse("There is no such campaign.") : frame.showFailure(error),
    show(campaign) {
      const { audience, message, state } = campaign;
      if (!audience || !message)
        return refuse("Its messages came one by one, so it has no plan to edit.");
      if (state === "recalled") return refuse("It was recalled, and cannot be edited.");
      isLoading = false;
      const plan = { ...campaign, audience, message };
      draft.fill(campaign, plan);
      opened = { campaign, plan: draft.readPlan() };
      frame.showContent();
    },
  });

  /** @param {string} reason */
  function refuse(reason) {
    isLoading = false;
    frame.showEmpty(reason);
  }

  /** @param {AbortSignal} left */
  async function submit(left) {
    draft.absolve();
    const campaign = draft.readName();
    const plan = draft.readPlan();
    const { users, save } = await (opened
      ? prepareEdit(api, opened.campaign, opened.plan, plan)
      : prepareNew(api, campaign, plan, inDoubt));
    if (left.aborted) return;
    const onDone = () => void (left.aborted || leave(campaign));
    if (users === null) {
      saving.say("Saving…");
      return save().then(onDone);
    }
    saving.clear();
    const question = sendQuestion(campaign, plan, users);
    /** @type {unknown} */
    let failure = null;
    dialogs.ask({
      ...question,
      ...(opened && { warning: EDIT_WARNING }),
      action: "Send",
      // What went wrong belongs beside its control, which the dialog hides.
      act: () => save().catch((error) => void (failure = error)),
      onDone: () => (failure ? fail(failure) : onDone()),
    });
  }

  /** @param {unknown} error */
  function fail(error) {
    const fault = error instanceof NameTaken ? new Mistake(draft.name, describe(error)) : error;
    if (draft.blame(fault)) saving.clear();
    else saving.failedToChange(error);
  }

  /** @param {CampaignName} campaign */
  function leave({ tenant, name }) {
    hasDraft = false;
    saving.reset();
    if (!isVisible()) return;
    if (name) navigate({ name, tenant }, "campaign");
    else navigate({ tenant }, "campaigns");
  }

  function open() {
    opened = null;
    hasDraft = false;
    inDoubt.clear();
    isLoading = named.name !== "";
    saving.reset();
    heading.replaceChildren(...(named.name ? ["Edit ", callerText(named.name)] : ["New campaign"]));
    setText(summary, named.name ? EDIT_SUMMARY : "");
    setText(submitButton, named.name ? "Save changes" : "Create campaign");
    draft.fill(named, BLANK);
    if (isLoading) frame.showLoading();
    else frame.showContent();
    load();
  }

  const attributes = { class: "panel editor", "aria-label": "Campaign editor" };
  return {
    element: el(
      "section",
      attributes,
      el("header", {}, heading, summary),
      frame.element,
      dialogs.element,
    ),
    /** @param {URLSearchParams} parameters */
    enter(parameters) {
      const previous = named;
      named = { tenant: parameters.get("tenant") ?? "", name: parameters.get("name") ?? "" };
      // What was typed outlasts a look at another view, such as the trace of a test.
      if (!hasDraft || named.name !== previous.name || named.tenant !== previous.tenant) open();
      // The button that led here is hidden now, and has lost the keyboard's focus.
      heading.focus();
    },
  };
}
