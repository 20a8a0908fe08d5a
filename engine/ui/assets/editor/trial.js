// Tries a campaign's message out on one user: on the screen in each language, or on their device.

/** @import { Message, Preview } from "../lib/replies.js" */

import { button, callerText, el, form } from "../lib/dom.js";
import { describe, isUncertain } from "../lib/notice.js";
import { task } from "../lib/task.js";
import { entry, group, Mistake, NAME_LIKE } from "./entry.js";
import { without } from "./message.js";

/**
 * @param {string} locale
 * @param {Preview} preview
 */
function previewCard(locale, { message, blocked }) {
  const language = locale || "Default";
  const image = message.options?.image;
  return el(
    "article",
    { class: "preview", "aria-label": language },
    el("small", {}, language),
    el("b", { class: "name", dir: "auto" }, message.title ?? ""),
    el("p", { class: "name", dir: "auto" }, message.body ?? ""),
    // The page may load nothing from elsewhere.
    image ? el("small", {}, "Image: ", callerText(image)) : "",
    blocked
      ? el("p", { class: "notice", "data-tone": "bad" }, `It would be blocked: ${blocked}`)
      : "",
  );
}

/**
 * @param {import("../shell/router.js").Context} context
 * @param {object} draft
 * @param {() => string} draft.tenant
 * @param {() => Message} draft.message
 * @param {(error: unknown) => boolean} draft.blame Whether it has shown the error by its control.
 */
export function trialForm({ api, linkTo }, draft) {
  const user = entry("User", el("input", NAME_LIKE));
  const [previewing, testing] = [task(), task()];
  const previews = el("div", { class: "previews" });
  const traceLink = el("a", { hidden: "" }, "See what became of the test");

  function addressed() {
    const message = draft.message();
    const name = user.control.value.trim();
    if (!name) throw new Mistake(user, "Name the user to try it on.");
    // With the campaign's name it would count in the funnel. With its id, dedup would keep the real
    // message from this user.
    const anonymous = without(message, ["campaign", "id"]);
    return { ...anonymous, lane: message.lane ?? "bulk", tenant: draft.tenant(), user: name };
  }

  /**
   * @param {ReturnType<typeof task>} outcome
   * @param {string} [doubt] What to add if the request may have had its effect.
   * @returns {(error: unknown) => void}
   */
  const failure =
    (outcome, doubt = "") =>
    (error) => {
      if (draft.blame(error)) outcome.clear();
      else outcome.say((isUncertain(error) ? doubt : "") + describe(error), "bad");
    };

  /** @param {AbortSignal} left */
  async function preview(left) {
    previews.replaceChildren();
    const message = addressed();
    // Only the node knows a template's languages.
    const { locales } = (await api.preview(message)).message;
    const cards = [];
    for (const locale of ["", ...Object.keys(locales ?? {})]) {
      cards.push(previewCard(locale, await api.preview(message, locale)));
      if (left.aborted) return;
    }
    previews.replaceChildren(...cards);
    previewing.say(
      cards.length > 1
        ? `A user gets one of these ${cards.length} texts.`
        : "Every user gets this text.",
    );
  }

  /** @param {AbortSignal} left */
  async function sendTest(left) {
    traceLink.hidden = true;
    const message = addressed();
    const id = await api.send(message);
    if (left.aborted) return;
    testing.say(`The test to “${message.user}” was accepted.`, "good");
    traceLink.href = linkTo("trace", { user: message.user, id, tenant: message.tenant });
    traceLink.hidden = false;
  }

  function forgetPreviews() {
    previewing.reset();
    previews.replaceChildren();
  }
  user.control.addEventListener("input", forgetPreviews);

  const test = button("Send a test", () =>
    testing.run("Sending…", sendTest, failure(testing, "The test may or may not have been sent. ")),
  );
  const buttons = el("div", { class: "actions" }, el("button", {}, "Preview"), test);
  const parts = [user.element, buttons, testing.element, traceLink, previewing.element, previews];
  return {
    // A form of its own, so that Enter in it previews and does not save.
    element: form(
      "trial",
      () => previewing.run("Rendering…", preview, failure(previewing)),
      group("Try it out", el("div", { class: "stack" }, ...parts)),
    ),
    places: { user },
    forgetPreviews,
    reset() {
      forgetPreviews();
      testing.reset();
      traceLink.hidden = true;
    },
  };
}
