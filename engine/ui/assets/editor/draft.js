// The controls of one campaign's plan, together.

/** @import { CampaignName, Plan } from "../lib/replies.js" */
/** @import { Entry } from "./entry.js" */

import { ApiError } from "../lib/api.js";
import { button, el } from "../lib/dom.js";
import { formatQuantity } from "../lib/format.js";
import { describe } from "../lib/notice.js";
import { task } from "../lib/task.js";
import { audienceFields } from "./audience.js";
import { absolveAll, entry, group, Mistake, NAME_LIKE, row } from "./entry.js";
import { messageFields } from "./message.js";
import { timingFields } from "./timing.js";
import { trialForm } from "./trial.js";

const FIELD_PREFIX = /^(message: )?field `[^`]*`: /;

/** @param {import("../shell/router.js").Context} context */
export function draftFields(context) {
  const { api, caller, isAdmin } = context;
  const name = entry("Name", el("input", NAME_LIKE));
  const tenant = entry("Tenant", el("input", { placeholder: "default", ...NAME_LIKE }));
  const [audience, message, timing] = [audienceFields(), messageFields(), timingFields()];
  const paused = el("input", { type: "checkbox" });
  const pausedChoice = el(
    "label",
    { class: "choice" },
    paused,
    "Start paused, and send nothing until it is resumed",
  );
  const counting = task();
  const countButton = button("Count the audience", () =>
    counting.run("Counting…", count, failToCount),
  );
  const trial = trialForm(context, { tenant: readTenant, message: message.read, blame });
  const naming = group("Campaign", isAdmin ? row(name, tenant) : row(name));
  const counter = el("div", { class: "actions" }, countButton, counting.element);
  const fields = el(
    "div",
    { class: "stack" },
    naming,
    group("Audience", el("div", { class: "stack" }, audience.element, counter)),
    group("Message", message.element),
    group("Timing", el("div", { class: "stack" }, timing.element, pausedChoice)),
  );
  // A count or a preview of what the controls held before would mislead.
  for (const part of [audience, tenant]) part.element.addEventListener("input", counting.reset);
  for (const part of [message, tenant])
    part.element.addEventListener("input", trial.forgetPreviews);

  /** @param {Entry} control The name of a campaign that exists may really end in a space. */
  function nameIn(control) {
    return (control.isTouched() ? control.control.value.trim() : control.text()) ?? "";
  }

  function readTenant() {
    return caller.tenant ?? (nameIn(tenant) || "default");
  }

  /** @param {AbortSignal} left */
  async function count(left) {
    const users = await api.countAudience(readTenant(), audience.read());
    if (!left.aborted) counting.say(`${formatQuantity(users, "user")}, as of now.`);
  }

  /** @param {unknown} error */
  function failToCount(error) {
    counting.say(blame(error) ? "" : describe(error), "bad");
  }

  /** @param {unknown} error */
  function placeOf(error) {
    if (error instanceof Mistake) return error.place;
    if (!(error instanceof ApiError)) return undefined;
    const field = error.field.split(".").at(-1) ?? "";
    if (field === "locales") return message.placeOfLanguage(error.message);
    const parts = [audience, message, timing, trial].flatMap((part) => Object.entries(part.places));
    return new Map([...parts, ["name", name], ["campaign", name], ["tenant", tenant]]).get(field);
  }

  /**
   * @param {unknown} error
   * @returns {boolean} Whether it belongs to a control in sight, and is now shown there.
   */
  function blame(error) {
    absolve();
    const place = placeOf(error);
    if (!place?.element.checkVisibility()) return false;
    // Beside the control, the API's name for the field says nothing new.
    const text =
      error instanceof ApiError ? error.detail.replace(FIELD_PREFIX, "") : describe(error);
    place.blame(text.charAt(0).toUpperCase() + text.slice(1));
    return true;
  }

  function absolve() {
    for (const part of [fields, trial.element]) absolveAll(part);
  }

  return {
    fields,
    trial: trial.element,
    name,
    blame,
    absolve,
    /**
     * @param {CampaignName} campaign With no name if it is new.
     * @param {Plan} plan
     */
    fill(campaign, plan) {
      name.fill(campaign.name);
      tenant.fill(campaign.tenant);
      audience.fill(plan.audience);
      message.fill(plan.message, campaign.name === "");
      timing.fill(plan);
      paused.checked = plan.paused;
      naming.hidden = pausedChoice.hidden = campaign.name !== "";
      counter.hidden = plan.audience === "list";
      for (const part of [counting, trial]) part.reset();
      absolve();
    },
    /** @returns {CampaignName} */
    readName() {
      if (!nameIn(name)) throw new Mistake(name, "Give the campaign a name.");
      return { tenant: readTenant(), name: nameIn(name) };
    },
    /** @returns {Plan} */
    readPlan() {
      return {
        audience: audience.read(),
        message: message.read(),
        ...timing.read(),
        paused: paused.checked,
      };
    },
  };
}
