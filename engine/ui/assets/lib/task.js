// What a button sets off, with a line beside it that says how that goes.

import { describe, notice } from "./notice.js";

export function task() {
  const outcome = notice();
  /** @type {AbortController | null} */
  let running = null;
  return {
    ...outcome,
    /**
     * Does nothing while the last run lasts, so that a double click acts once.
     * @param {string} progress
     * @param {(signal: AbortSignal) => Promise<void>} work Must show nothing once it is aborted.
     * @param {(error: unknown) => void} [fail]
     */
    async run(progress, work, fail = (error) => outcome.say(describe(error), "bad")) {
      if (running) return;
      const { signal } = (running = new AbortController());
      outcome.say(progress);
      try {
        await work(signal);
      } catch (error) {
        if (!signal.aborted) fail(error);
      }
      if (signal.aborted) return;
      running = null;
      // A failure that is shown elsewhere has scrolled there.
      if (outcome.element.textContent) outcome.element.scrollIntoView({ block: "nearest" });
    },
    /** For when what it says, or is about to say, no longer fits the page. */
    reset() {
      running?.abort();
      running = null;
      outcome.clear();
    },
  };
}
