// A campaign's funnel by channel and by hour.

/** @import { Breakdown, SliceCounts } from "../lib/replies.js" */

import { outcomeBar } from "../campaigns/outcomes.js";
import { isNotFound } from "../lib/api.js";
import { callerText, el, setText } from "../lib/dom.js";
import { formatCount, formatTime } from "../lib/format.js";
import { keyedList } from "../lib/keyed-list.js";
import { describe, notice } from "../lib/notice.js";
import { table, tableRow } from "../lib/table.js";
import { endedOf, hourChart } from "./hour-chart.js";

/** A campaign whose messages come one by one may go on for years. */
const MOST_HOURS = 7 * 24;

/** @typedef {{ name: string, counts: SliceCounts }} Slice */

/**
 * @param {string} className
 * @param {string} title Of the first column.
 */
function sliceTable(className, title) {
  const columns = [
    { title },
    { title: "Ended", isNumeric: true },
    { title: "Outcomes" },
    { title: "Opened", isNumeric: true },
    { title: "Clicked", isNumeric: true },
  ];
  const body = el("tbody");

  /** @param {Slice} slice */
  function row({ name }) {
    const [ended, opened, clicked] = [el("span"), el("span"), el("span")];
    const bar = outcomeBar();
    const cells = [callerText(name), ended, bar.element, opened, clicked].map((cell) => [cell]);
    return {
      element: tableRow(columns, cells),
      /** @param {Slice} slice */
      update({ counts }) {
        setText(ended, formatCount(endedOf(counts)));
        setText(opened, formatCount(counts.opened));
        setText(clicked, formatCount(counts.clicked));
        // A message may be accepted in one hour and end in another, so shares are of those that ended.
        bar.update({ ...counts, accepted: endedOf(counts), pending: 0 });
      },
    };
  }

  const update = keyedList(body, (/** @type {Slice} */ slice) => slice.name, row);
  return { element: table(`slices ${className}`, columns, body), update };
}

export function breakdownParts() {
  const trouble = notice();
  const chart = hourChart();
  const channels = sliceTable("by-channel", "Channel");
  const hours = sliceTable("by-hour", "Hour");
  const details = el("details", {}, el("summary", {}, "The figures of each hour"), hours.element);
  const content = el("div", { hidden: "" }, channels.element, chart.element, details);

  function reset() {
    trouble.clear();
    content.hidden = true;
  }

  return {
    element: el("div", {}, trouble.element, content),
    reset,
    /** @param {Breakdown} breakdown */
    update(breakdown) {
      const latest = breakdown.hours.slice(-MOST_HOURS);
      trouble.clear();
      content.hidden = latest.length === 0;
      channels.update(breakdown.channels.map((counts) => ({ name: counts.channel, counts })));
      hours.update(latest.map((counts) => ({ name: formatTime(counts.hour, "minute"), counts })));
      chart.update(latest);
    },
    /** @param {unknown} error */
    showFailure(error) {
      reset();
      if (isNotFound(error)) return;
      trouble.say(`The funnel by channel and by hour is not shown. ${describe(error)}`, "bad");
    },
  };
}
