// Live figures for each lane. It polls behind other views too, so that its history stays whole.

import { el, section } from "../lib/dom.js";
import { keyedList } from "../lib/keyed-list.js";
import { poll } from "../lib/poll.js";
import { results } from "../lib/results.js";
import { laneCard } from "./card.js";
import { HISTORY_MS, LaneHistory, WINDOW_MS } from "./history.js";

/** @param {import("../shell/router.js").Context} context */
export function lanesPanel({ api, signal }) {
  /** @type {Map<string, LaneHistory>} */
  const histories = new Map();
  const cards = el("div", { class: "lane-cards" });
  const showCards = keyedList(cards, (state) => state.lane, laneCard);
  const frame = results(cards);

  poll({
    signal,
    intervalMs: 1000,
    load: () => api.overview(),
    show({ time, lanes }) {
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
      for (const history of histories.values()) history.interrupt();
      frame.showFailure(error);
    },
  });

  const summary =
    `This node only. Rate and latency cover the last ${WINDOW_MS / 1000} seconds, ` +
    `and the charts ${HISTORY_MS / 60_000} minutes.`;
  return { element: section("Lanes", summary, frame.element) };
}
