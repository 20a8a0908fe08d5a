// A line that tells the operator how something went.

import { ApiError, NoReply } from "./api.js";
import { el, setText } from "./dom.js";

/** @param {unknown} error */
export const describe = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error Whether the request may have had its effect all the same. */
export const isUncertain = (error) =>
  error instanceof NoReply || (error instanceof ApiError && error.status >= 500);

export function notice() {
  const element = el("p", { class: "notice", role: "status" });

  /**
   * @param {string} text
   * @param {"plain" | "good" | "bad"} [tone]
   */
  function say(text, tone = "plain") {
    element.dataset.tone = tone;
    setText(element, text);
  }

  return {
    element,
    say,
    clear: () => say(""),
    /** @param {unknown} error */
    failedToChange(error) {
      const advice = "The change may or may not have been made, and is safe to repeat.";
      say(isUncertain(error) ? `${advice} ${describe(error)}` : describe(error), "bad");
    },
  };
}
