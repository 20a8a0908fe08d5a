// The tenants and their limits.

/** @import { Tenant } from "../lib/replies.js" */

import { el, section } from "../lib/dom.js";
import { keyedList } from "../lib/keyed-list.js";
import { notice } from "../lib/notice.js";
import { poll } from "../lib/poll.js";
import { results } from "../lib/results.js";
import { table } from "../lib/table.js";
import { COLUMNS, formatLimit, tenantRow } from "./row.js";

const SUMMARY = "A pause holds every lane, critical too. A rate does not count critical.";

/** @param {import("../shell/router.js").Context} context */
export function tenantsPanel({ api, signal, isVisible }) {
  const body = el("tbody");
  const outcome = notice();
  const frame = results(table("tenants", COLUMNS, body));
  const showRows = keyedList(
    body,
    (/** @type {Tenant} */ { tenant }) => tenant,
    (tenant) => tenantRow(tenant, (limits) => save(tenant.tenant, limits)),
  );

  const refresh = poll({
    signal,
    intervalMs: 2000,
    isWanted: isVisible,
    load: () => api.tenants(),
    fail: frame.showFailure,
    show({ tenants }) {
      showRows(tenants);
      frame.showContent();
    },
  });

  /**
   * @param {string} name
   * @param {import("./row.js").Limits} limits
   */
  async function save(name, limits) {
    try {
      const saved = await api.setLimits(name, limits);
      const state = saved.paused ? "paused" : "sending";
      outcome.say(`Saved: “${name}” is ${state}. Its rate: ${formatLimit(saved.rate)}.`, "good");
      return saved;
    } catch (error) {
      outcome.failedToChange(error);
      return null;
    } finally {
      refresh();
    }
  }

  return {
    // The outcome comes last, so that it never pushes a switch from under the pointer.
    element: section("Tenants", SUMMARY, frame.element, outcome.element),
    enter() {
      outcome.clear();
      refresh();
    },
  };
}
