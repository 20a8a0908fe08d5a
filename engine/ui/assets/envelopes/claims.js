// A page of an envelope's claims, in the order in which they were made.

/** @import { Claim, Envelope } from "../lib/replies.js" */

import { callerText, el, setText } from "../lib/dom.js";
import { formatCount, formatTime } from "../lib/format.js";
import { keyedList } from "../lib/keyed-list.js";
import { table, tableRow } from "../lib/table.js";

/** @typedef {Claim & { number: number, isLuckiest: boolean }} PlacedClaim */

const COLUMNS = [
  { title: "User" },
  { title: "Claim", isNumeric: true },
  { title: "Amount", isNumeric: true },
  { title: "Time", isNumeric: true },
];

/** @param {PlacedClaim} claim */
function claimRow({ number, user, amount, at }) {
  const badge = el("span", { class: "status" });
  const element = tableRow(COLUMNS, [
    [callerText(user), badge],
    [formatCount(number)],
    [formatCount(amount)],
    [el("time", { datetime: at }, formatTime(at, "millisecond"))],
  ]);
  return {
    element,
    /** @param {PlacedClaim} latest */
    update({ isLuckiest }) {
      element.classList.toggle("luckiest", isLuckiest);
      badge.hidden = !isLuckiest;
      setText(badge, isLuckiest ? "luckiest" : "");
    },
  };
}

/** @param {Envelope} envelope */
function explainEmptiness({ claimed, state }) {
  if (claimed > 0) return `The last claim is number ${formatCount(claimed)}.`;
  return state === "open" ? "Nobody has opened it yet." : "Nobody opened it.";
}

export function claimsTable() {
  const body = el("tbody");
  const rows = table("claims", COLUMNS, body);
  const placeholder = el("p", { class: "empty" });
  const showRows = keyedList(
    body,
    (/** @type {PlacedClaim} */ { number, user, amount, at }) => [number, user, amount, at],
    claimRow,
  );
  return {
    element: el("div", {}, rows, placeholder),
    /**
     * @param {Envelope} envelope
     * @param {number} offset How many claims come before those in the reply.
     */
    update(envelope, offset) {
      showRows(
        envelope.claims.map((claim, index) => ({
          ...claim,
          number: offset + index + 1,
          isLuckiest: claim.user === envelope.luckiest,
        })),
      );
      rows.hidden = envelope.claims.length === 0;
      placeholder.hidden = !rows.hidden;
      setText(placeholder, explainEmptiness(envelope));
    },
  };
}
