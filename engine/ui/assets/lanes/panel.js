// Live figures for each lane. It polls behind other views too, so that its history stays whole.

import { el, section, setText } from "../lib/dom.js";
import { keyedList } from "../lib/keyed-list.js";
import { poll } from "../lib/poll.js";
import { results } from "../lib/results.js";
import { laneCard } from "./card.js";
import { HISTORY_MS, LaneHistory, WINDOW_MS } from "./history.js";

/**
 * @param {number} nodes
 * @param {number} unserved
 */
function describeCoverage(nodes, unserved) {
  const counted = nodes === 1 ? "1 node." : `${nodes} nodes.`;
  return unserved ? `${counted} Partitions that no node answers for: ${unserved}.` : counted;
}

/** @param {import("../shell/router.js").Context} context */
export function lanesPanel({ api, signal }) {
  /** @type {Map<string, LaneHistory>} */
  const histories = new Map();
  const cards = el("div", { class: "lane-cards" });
  const showCards = keyedList(cards, (state) => state.lane, laneCard);
  const coverage = el("p", { class: "lane-coverage" });
  const frame = results(el("div", {}, coverage, cards));
  let nodeIds = "";
  const interrupt = () => histories.forEach((history) => history.interrupt());

  poll({
    signal,
    intervalMs: 1000,
    load: () => api.cluster(),
    show({ time, lanes, nodes, unserved_partitions: unserved }) {
      // Another set of nodes has other counts.
      const ids = nodes
        .map((node) => node.id)
        .toSorted()
        .join();
      if (ids !== nodeIds) interrupt();
      nodeIds = ids;
      setText(coverage, describeCoverage(nodes.length, unserved.length));
      const states = lanes.map((counters) => {
        const history = histories.get(counters.lane) ?? new LaneHistory();
        histories.set(counters.lane, history);
        history.record(Date.parse(time), counters);
        return { lane: counters.lane, delivered: counters.delivered, history };
      });
      showCards(states);
      frame.showContent();
    },
    fail(error) {
      interrupt();
      frame.showFailure(error);
    },
  });

  const summary =
    `Rate and latency cover the last ${WINDOW_MS / 1000} seconds, ` +
    `and the charts ${HISTORY_MS / 60_000} minutes.`;
  return { element: section("Lanes", summary, frame.element) };
}
