// One lane's rate, lag and latency.

/** @import { Percentile } from "./histogram.js" */
/** @import { LaneHistory } from "./history.js" */

import { el, laneTag, setText } from "../lib/dom.js";
import { formatCount, formatDuration, formatMeasure } from "../lib/format.js";
import { historyChart } from "./chart.js";

const NO_VALUE = "–";

/** @typedef {{ lane: string, delivered: number, history: LaneHistory }} LaneState */

/** @param {number} milliseconds The node measures whole ones. */
const formatLatency = (milliseconds) =>
  milliseconds <= 1 ? "≤ 1 ms" : formatDuration(milliseconds);

/** @param {Percentile | null} value */
function formatPercentile(value) {
  if (!value) return NO_VALUE;
  return `${value.isBeyond ? "> " : ""}${formatLatency(value.milliseconds)}`;
}

/** @param {string} name */
const figure = (name) => el("strong", { "data-figure": name });

/**
 * @param {string} title
 * @param {(Node | string)[]} reading
 * @param {{ element: Node }} chart
 */
function metric(title, reading, chart) {
  const value = el("dd", { class: "reading" }, ...reading);
  return el("div", { class: "metric" }, el("dt", {}, title), value, chart.element);
}

/** @param {LaneState} state */
export function laneCard({ lane }) {
  const total = el("span", { "data-figure": "delivered" });
  const [rate, lag, p50, p99] = [figure("rate"), figure("lag"), figure("p50"), figure("p99")];
  const rateChart = historyChart(formatMeasure, (point) => point.rate);
  const lagChart = historyChart(formatCount, (point) => point.lag);
  const latencyChart = historyChart(
    formatLatency,
    (point) => point.p99?.milliseconds,
    (point) => point.p50?.milliseconds,
  );
  const percentiles = [
    el("span", { class: "series minor" }, "p50 ", p50),
    el("span", { class: "series" }, "p99 ", p99),
  ];
  const element = el(
    "article",
    { class: "card lane-card", "data-lane": lane, "aria-label": lane },
    el("header", {}, el("h3", {}, laneTag(lane)), el("p", {}, total, " delivered since start")),
    el(
      "dl",
      {},
      metric("Rate", [rate, " a second"], rateChart),
      metric("Lag", [lag, " in the log"], lagChart),
      metric("Latency", percentiles, latencyChart),
    ),
  );
  return {
    element,
    /** @param {LaneState} state */
    update({ delivered, history }) {
      const now = history.points.at(-1);
      if (!now) return;
      setText(total, formatCount(delivered));
      setText(rate, now.rate === null ? NO_VALUE : formatMeasure(now.rate));
      setText(lag, formatCount(now.lag));
      setText(p50, formatPercentile(now.p50));
      setText(p99, formatPercentile(now.p99));
      for (const chart of [rateChart, lagChart, latencyChart]) chart.update(history.points);
    },
  };
}
