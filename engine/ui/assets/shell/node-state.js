// Shows whether the node is there and ready. It needs no key.

import { exchange } from "../lib/api.js";
import { byId, setText } from "../lib/dom.js";
import { poll } from "../lib/poll.js";

/**
 * @param {"Ready" | "Not ready" | "Unreachable"} state
 * @param {string} trouble
 */
function present(state, trouble) {
  byId("node-state").dataset.state = state;
  setText(byId("node-state"), state);
  setText(byId("node-trouble"), trouble);
}

function presentUnreachable() {
  present("Unreachable", "The node is down or out of reach. This page keeps trying.");
}

/** @param {string} text Plain text or a problem document. */
function reasonOf(text) {
  try {
    return String(JSON.parse(text).detail);
  } catch {
    return text.trim().slice(0, 200);
  }
}

export function watchNode() {
  poll({
    intervalMs: 2000,
    load: () => exchange("/readyz"),
    fail: presentUnreachable,
    show({ ok, status, text }) {
      if (ok) present("Ready", "");
      else if (status === 503) present("Not ready", `The node is not ready: ${reasonOf(text)}`);
      else presentUnreachable();
    },
  });
}
