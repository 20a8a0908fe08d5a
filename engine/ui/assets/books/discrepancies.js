// What a reconciliation found wrong, and where.

/** @import { Discrepancy } from "../lib/replies.js" */

import { callerText, el } from "../lib/dom.js";
import { queryString } from "../lib/query.js";
import { table, tableRow } from "../lib/table.js";

const COLUMNS = [
  { title: "Problem" },
  { title: "Partition", isNumeric: true },
  { title: "Entry", isNumeric: true },
  { title: "Tenant" },
  { title: "User" },
  { title: "Envelope" },
];

/** @param {string} envelope */
function envelopeLink(envelope) {
  return el("a", { href: `#envelopes${queryString({ envelope })}` }, callerText(envelope));
}

/** @param {Discrepancy} discrepancy */
function discrepancyRow({ problem, partition, entry, tenant, user, envelope }) {
  return tableRow(COLUMNS, [
    [callerText(problem)],
    [String(partition)],
    typeof entry === "number" ? [String(entry)] : [],
    tenant ? [callerText(tenant)] : [],
    user ? [callerText(user)] : [],
    envelope ? [envelopeLink(envelope)] : [],
  ]);
}

/** @param {Discrepancy[]} discrepancies */
export function discrepancyTable(discrepancies) {
  return table("discrepancies", COLUMNS, el("tbody", {}, ...discrepancies.map(discrepancyRow)));
}
