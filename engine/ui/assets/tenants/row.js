// One tenant, with its pause switch and its rate.

/** @import { Tenant } from "../lib/replies.js" */

import { button, callerText, el, form, laneTag, setText } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { keyedList } from "../lib/keyed-list.js";
import { tableRow } from "../lib/table.js";

export const COLUMNS = [
  { title: "Tenant" },
  { title: "Lanes" },
  { title: "Pause" },
  { title: "Rate", isNumeric: true },
  { title: "Change the rate" },
];

/** @typedef {{ paused?: boolean, rate?: number | null }} Limits */

/** @param {number | null} rate */
export const formatLimit = (rate) => (rate === null ? "no limit" : `${formatCount(rate)} a second`);

/**
 * @param {Tenant} tenant
 * @param {(limits: Limits) => Promise<Tenant | null>} save Gives null if it failed.
 */
export function tenantRow(tenant, save) {
  const name = tenant.tenant;
  let changes = Promise.resolve();
  const lanes = el("span", { class: "lanes" });
  const showLanes = keyedList(lanes, String, (/** @type {string} */ lane) => ({
    element: laneTag(lane),
    update() {},
  }));
  const state = el("span", { class: "state" });
  const rate = el("span", { "data-figure": "rate" });
  const pause = button("", () => change({ paused: !tenant.paused }), {
    role: "switch",
    "aria-label": `Pause ${name}`,
  });
  // The rate in force has its own cell, so polling never writes to this input.
  const newRate = el("input", {
    type: "number",
    min: "1",
    step: "1",
    required: "",
    placeholder: "New rate",
    "aria-label": `New rate for ${name}`,
  });
  const rateForm = form(
    "rate-form",
    () => change({ rate: newRate.valueAsNumber }),
    newRate,
    el("button", { "aria-label": `Set the rate of ${name}` }, "Set"),
    button("Reset", () => change({ rate: null }), {
      title: "Go back to the config’s rate",
      "aria-label": `Reset the rate of ${name} to the config’s`,
    }),
  );
  const element = tableRow(COLUMNS, [
    [callerText(name)],
    [lanes],
    [el("span", { class: "pause" }, pause, state)],
    [rate],
    [rateForm],
  ]);

  /**
   * One at a time, so that the node gets them in the operator's order.
   * @param {Limits} limits
   */
  function change(limits) {
    const typed = newRate.value;
    changes = changes.then(async () => {
      const saved = await save(limits);
      if (!saved) return;
      update(saved);
      if ("rate" in limits && newRate.value === typed) newRate.value = "";
    });
  }

  /** @param {Tenant} latest */
  function update(latest) {
    tenant = latest;
    showLanes(tenant.lanes);
    pause.ariaChecked = String(tenant.paused);
    element.classList.toggle("paused", tenant.paused);
    setText(state, tenant.paused ? "Paused" : "Sending");
    setText(rate, formatLimit(tenant.rate));
  }

  return { element, update };
}
