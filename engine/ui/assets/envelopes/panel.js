// One red envelope: how it stands, and who got what.

import { ApiError } from "../lib/api.js";
import { section } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { results } from "../lib/results.js";
import { searchForm, textField } from "../lib/search-form.js";
import { claimsTable } from "./claims.js";
import { rangePager } from "./range-pager.js";
import { summaryCard } from "./summary.js";

const PAGE_SIZE = 20;
const MOST_SHARES = 1_000_000;
const SUMMARY = "Amounts are in the smallest unit. Times are UTC.";
const PROMPT = "Paste an envelope to see what is left in it, and who got what.";
const NOTHING_FOUND = "There is no such envelope, or it is another tenant’s.";

/** @param {string} from The number of a claim, counting from 1. The address may hold anything. */
function offsetOf(from) {
  const number = Math.trunc(Number(from));
  return number >= 1 ? Math.min(number, MOST_SHARES) - 1 : 0;
}

/** @param {import("../shell/router.js").Context} context */
export function envelopePanel({ api, signal, isVisible, navigate }) {
  let name = "";
  let offset = 0;
  let mayChange = false;
  const claimNumber = { type: "number", min: "1", max: String(MOST_SHARES), placeholder: "1" };
  const nameField = textField("envelope", "Envelope", { required: "", class: "envelope-name" });
  const fromField = textField("from", "From claim", claimNumber);
  // A place among one envelope's claims means nothing in the next.
  nameField.control.addEventListener("input", () => (fromField.control.value = ""));
  const search = searchForm([nameField, fromField], "Show", ({ envelope = "", from }) =>
    navigate({ envelope: envelope.trim(), from }),
  );
  const summary = summaryCard();
  const claims = claimsTable();
  const pages = rangePager(PAGE_SIZE, (start) =>
    navigate({ envelope: name, from: start > 0 ? start + 1 : null }),
  );
  const frame = results(summary.element, claims.element, pages.element);

  const refresh = poll({
    signal,
    intervalMs: 1000,
    isWanted: () => isVisible() && mayChange,
    load: () => api.envelope(name, { offset, limit: PAGE_SIZE }),
    fail(error) {
      mayChange = !(error instanceof ApiError && error.status === 404);
      if (mayChange) frame.showFailure(error);
      else frame.showEmpty(NOTHING_FOUND);
    },
    show(envelope) {
      mayChange = envelope.state === "open";
      summary.update(envelope);
      claims.update(envelope, offset);
      pages.update(offset, envelope.claimed);
      frame.showContent();
    },
  });

  return {
    element: section("Envelope", SUMMARY, search.element, frame.element),
    /** @param {URLSearchParams} parameters */
    enter(parameters) {
      const { envelope = "", from = "" } = search.fill(parameters);
      if (!envelope) frame.showEmpty(PROMPT);
      // A turn of the page keeps the pager in place, and with it the keyboard's focus.
      else if (envelope !== name) frame.showLoading();
      name = envelope;
      offset = offsetOf(from);
      mayChange = Boolean(name);
      refresh();
    },
  };
}
