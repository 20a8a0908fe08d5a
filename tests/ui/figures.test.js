// The arithmetic behind the lanes' figures. It needs no browser.

import assert from "node:assert/strict";
import { percentile } from "../../engine/ui/assets/lanes/histogram.js";
import { HISTORY_MS, LaneHistory } from "../../engine/ui/assets/lanes/history.js";
import { formatShare } from "../../engine/ui/assets/lib/format.js";

const BOUNDS_MS = [10, 100];

function counters(...counts) {
  const delivered = counts.reduce((sum, count) => sum + count);
  return { delivered, ended: delivered, lag: 0, latency: { bounds_ms: BOUNDS_MS, counts } };
}

export default {
  percentiles_interpolate_within_a_bucket() {
    assert.equal(percentile(BOUNDS_MS, [100, 0, 0], 0.5).milliseconds, 5);
    assert.equal(percentile(BOUNDS_MS, [25, 50, 25], 0.5).milliseconds, 55);
    assert.deepEqual(percentile(BOUNDS_MS, [98, 0, 2], 0.99), {
      milliseconds: 100,
      isBeyond: true,
    });
    assert.equal(percentile(BOUNDS_MS, [0, 0, 0], 0.5), null);
  },

  only_recent_deliveries_count() {
    const history = new LaneHistory();
    assert.equal(history.record(0, counters(0, 0, 9000)).rate, null);
    const busy = history.record(2000, counters(100, 0, 9000));
    assert.deepEqual([busy.rate, busy.p50.milliseconds, busy.p99.milliseconds], [50, 5, 9.9]);
    const idle = history.record(7000, counters(100, 0, 9000));
    assert.deepEqual([idle.rate, idle.p99], [0, null]);
  },

  a_restart_a_clock_step_or_a_silence_leaves_a_gap() {
    const breaks = [
      [6000, counters(3, 0, 0)],
      [6000, counters(900, 0, 0)],
      [1000, counters(50, 50, 0)],
      [60_000, counters(50, 50, 0)],
    ];
    for (const [at, after] of breaks) {
      const history = new LaneHistory();
      history.record(5000, counters(50, 50, 0));
      const point = history.record(at, after);
      assert.deepEqual([point.followsGap, point.rate, point.p50], [true, null, null]);
      assert.equal(history.record(at + 1000, after).rate, 0);
    }
  },

  history_is_bounded() {
    const history = new LaneHistory();
    for (let second = 0; second < 1000; second++) history.record(second * 1000, counters(0, 0, 0));
    assert.equal(history.points.length, HISTORY_MS / 1000 + 1);
  },

  a_share_never_rounds_to_none_or_all() {
    const shares = [0, 1, 333_333, 999_999, 1e6].map((part) => formatShare(part, 1e6));
    assert.deepEqual(shares, ["0%", "<0.1%", "33.3%", ">99.9%", "100%"]);
  },
};
