// Shows the view that the address names, such as `#trace?user=u42`.

import { byId, el } from "../lib/dom.js";
import { queryString } from "../lib/query.js";

/**
 * @typedef {object} Access
 * @property {import("../lib/api.js").Api} api
 * @property {boolean} isAdmin
 * @property {AbortSignal} signal Aborted when the key is given up.
 *
 * @typedef {object} Place
 * @property {() => boolean} isVisible
 * @property {(query: import("../lib/query.js").Query) => void} navigate
 *
 * @typedef {Access & Place} Context
 *
 * @typedef {object} Panel
 * @property {HTMLElement} element
 * @property {(parameters: URLSearchParams) => void} [enter] Called on each visit and search.
 *
 * @typedef {object} View
 * @property {string} id
 * @property {string} title
 * @property {boolean} needsAdmin
 * @property {((context: Context) => Panel)[]} panels
 */

/**
 * @param {View[]} views
 * @param {Access} access
 */
export function openViews(views, access) {
  const pages = views.filter((view) => access.isAdmin || !view.needsAdmin).map(build);

  /** @param {View} view */
  function build(view) {
    const element = el("div", { class: "view", hidden: "" });
    /** @type {Context} */
    const context = {
      ...access,
      isVisible: () => !element.hidden,
      navigate(query) {
        const hash = `#${view.id}${queryString(query)}`;
        if (hash !== location.hash) history.pushState(null, "", hash);
        route();
      },
    };
    const panels = view.panels.map((create) => create(context));
    element.append(...panels.map((panel) => panel.element));
    return { view, element, panels, link: el("a", { href: `#${view.id}` }, view.title) };
  }

  function route() {
    const [, id, query = ""] = /^#([^?]*)(\?.*)?$/.exec(location.hash) ?? [];
    const named = pages.find((page) => page.view.id === id);
    const current = named ?? pages[0];
    if (!current) return;
    for (const page of pages) {
      page.element.hidden = page !== current;
      page.link.ariaCurrent = page === current ? "page" : null;
    }
    // The link leads back to the last search.
    if (named) named.link.hash = location.hash;
    document.title = `${current.view.title} · Corelane`;
    for (const panel of current.panels) panel.enter?.(new URLSearchParams(named ? query : ""));
  }

  byId("views").replaceChildren(...pages.map((page) => page.link));
  byId("main").replaceChildren(...pages.map((page) => page.element));
  addEventListener("hashchange", route, { signal: access.signal });
  route();
}
