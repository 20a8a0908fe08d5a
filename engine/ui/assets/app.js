// Finds out what the caller may see, asks for a key where one is needed, and opens the views.

import { Api, ApiError } from "./lib/api.js";
import { button, byId, el } from "./lib/dom.js";
import { poll } from "./lib/poll.js";
import { results } from "./lib/results.js";
import { keyForm } from "./shell/key-form.js";
import { storedKey, storeKey } from "./shell/key-store.js";
import { watchNode } from "./shell/node-state.js";
import { openViews } from "./shell/router.js";
import { VIEWS } from "./views.js";

let screen = new AbortController();

/** Stops all polling, and takes off the page whatever the last key could see. */
function clearScreen() {
  screen.abort();
  screen = new AbortController();
  for (const id of ["views", "access", "main"]) byId(id).replaceChildren();
  return screen.signal;
}

/** @param {string} [complaint] */
function askForKey(complaint) {
  clearScreen();
  storeKey(null);
  document.title = "Corelane";
  const form = keyForm(connect, complaint);
  byId("main").append(form);
  form.querySelector("input")?.focus();
}

/** @param {string | null} key */
function connect(key) {
  const signal = clearScreen();
  const api = new Api(key, signal, () =>
    askForKey(key ? "The node does not accept that key." : undefined),
  );
  const progress = results();
  byId("main").append(progress.element);
  let isOpen = false;
  poll({
    signal,
    intervalMs: 2000,
    isWanted: () => !isOpen,
    load: () => hasAdminRights(api, key),
    fail: progress.showFailure,
    show(isAdmin) {
      isOpen = true;
      storeKey(key);
      if (key) showAccess(isAdmin);
      openViews(VIEWS, { api, isAdmin, signal });
    },
  });
}

/**
 * @param {Api} api
 * @param {string | null} key
 */
async function hasAdminRights(api, key) {
  try {
    await api.cluster();
    return true;
  } catch (error) {
    if (key && error instanceof ApiError && error.status === 403) return false;
    throw error;
  }
}

/** @param {boolean} isAdmin */
function showAccess(isAdmin) {
  byId("access").append(
    el("span", {}, isAdmin ? "Admin key" : "Tenant key"),
    button("Forget key", () => askForKey()),
  );
}

watchNode();
connect(storedKey());
