// An envelope's terms, and where its money is.

import { callerText, el, setText } from "../lib/dom.js";
import { figure } from "../lib/figure.js";
import { formatQuantity, formatTime } from "../lib/format.js";

/**
 * @param {string} title
 * @param {Node} value
 */
const term = (title, value) => el("div", {}, el("dt", {}, title), el("dd", {}, value));

/** @param {string} title */
const moneyFigure = (title) => figure(title, { "data-figure": title.toLowerCase() });

export function summaryCard() {
  const state = el("span", { class: "status" });
  const sender = callerText("");
  const luckiest = callerText("");
  const sentAt = el("span");
  const expiresAt = el("span");
  const luckiestTerm = term("Luckiest", luckiest);
  const amount = moneyFigure("Amount");
  const claimed = moneyFigure("Claimed");
  const remaining = moneyFigure("Remaining");
  const refunded = moneyFigure("Refunded");
  const element = el(
    "div",
    { class: "card totals envelope", role: "group", "aria-label": "Terms" },
    el("header", {}, state, el("h3", {}, "From ", sender)),
    el("dl", {}, ...[amount, claimed, remaining, refunded].map((part) => part.element)),
    el("dl", { class: "terms" }, term("Sent", sentAt), term("Expiry", expiresAt), luckiestTerm),
  );
  return {
    element,
    /** @param {import("../lib/replies.js").Envelope} envelope */
    update(envelope) {
      const { shares, split } = envelope;
      state.dataset.outcome = envelope.state;
      setText(state, envelope.state.replace("_", " "));
      setText(sender, envelope.sender);
      amount.update(envelope.amount, `in ${formatQuantity(shares, `${split} share`)}`);
      const paidOut = envelope.amount - envelope.remaining - envelope.refunded;
      claimed.update(paidOut, formatQuantity(envelope.claimed, "share"));
      const sharesLeft = formatQuantity(shares - envelope.claimed, "share");
      remaining.update(envelope.remaining, envelope.remaining > 0 ? sharesLeft : "");
      refunded.update(envelope.refunded, envelope.refunded > 0 ? sharesLeft : "");
      setText(sentAt, formatTime(envelope.sent_at, "millisecond"));
      setText(expiresAt, formatTime(envelope.expires_at, "millisecond"));
      setText(luckiest, envelope.luckiest ?? "");
      luckiestTerm.hidden = envelope.luckiest === null;
    },
  };
}
