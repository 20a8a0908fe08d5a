// Shows the view that the address names, such as `#trace?user=u42`, as far as the key opens it.

/** @import { Query } from "../lib/query.js" */
/** @import { Caller } from "../lib/replies.js" */

import { byId, el } from "../lib/dom.js";
import { notice } from "../lib/notice.js";
import { queryString } from "../lib/query.js";

/**
 * @typedef {object} Access
 * @property {import("../lib/api.js").Api} api
 * @property {Caller} caller
 * @property {AbortSignal} signal Aborted when the key is given up.
 *
 * @typedef {object} Place
 * @property {boolean} isAdmin
 * @property {() => boolean} isVisible
 * @property {(query: Query, viewId?: string) => void} navigate Within the view, by default.
 * @property {(viewId: string, query: Query) => string} linkTo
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
 * @property {string} [parent] The view whose link in the navigation stands for this one too.
 * @property {{ needs: string, create: (context: Context) => Panel }[]} panels Each needs a right,
 *   or "admin".
 */

/**
 * @param {View[]} views
 * @param {Access} access
 */
export function openViews(views, access) {
  const { tenant, rights } = access.caller;
  const isAdmin = tenant === null;
  const pages = views.map(build).filter((page) => page.panels.length > 0);
  const refusal = notice();

  /**
   * A tenant's link names it, so that another's key does not take it for its own.
   * @param {string} viewId
   * @param {Query} query
   */
  function linkTo(viewId, query) {
    return `#${viewId}${queryString(isAdmin ? query : { ...query, tenant })}`;
  }

  /** @param {View} view */
  function build(view) {
    const element = el("div", { class: "view", hidden: "" });
    /** @type {Context} */
    const context = {
      ...access,
      isAdmin,
      isVisible: () => !element.hidden,
      linkTo,
      navigate(query, viewId = view.id) {
        const hash = linkTo(viewId, query);
        if (hash !== location.hash) history.pushState(null, "", hash);
        route();
      },
    };
    const panels = view.panels
      .filter(({ needs }) => isAdmin || rights.includes(needs))
      .map(({ create }) => create(context));
    element.append(...panels.map((panel) => panel.element));
    return { view, element, panels, link: el("a", { href: `#${view.id}` }, view.title) };
  }

  /** @param {(typeof pages)[number] | undefined} current */
  function show(current) {
    for (const page of pages) {
      page.element.hidden = page !== current;
      const isCurrent = page.view.id === (current?.view.parent ?? current?.view.id);
      page.link.ariaCurrent = isCurrent ? "page" : null;
    }
    document.title = current ? `${current.view.title} · Corelane` : "Corelane";
  }

  function route() {
    const [, id, query = ""] = /^#([^?]*)(\?.*)?$/.exec(location.hash) ?? [];
    const linked = new URLSearchParams(query).get("tenant")?.trim();
    if (!isAdmin && linked && linked !== tenant) {
      show(undefined);
      const text = `This link is for another tenant, “${linked}”. Your key is for “${tenant}”.`;
      return refusal.say(text, "bad");
    }
    const named = pages.find((page) => page.view.id === id);
    const current = named ?? pages[0];
    show(current);
    if (!current) return refusal.say("This key’s rights open nothing in the dashboard.", "bad");
    const closed = !named && views.find((view) => view.id === id);
    refusal.say(closed ? `This key does not open ${closed.title}.` : "");
    // The link leads back to the last search.
    if (named) named.link.hash = location.hash;
    for (const panel of current.panels) panel.enter?.(new URLSearchParams(named ? query : ""));
  }

  const links = pages.filter((page) => !page.view.parent).map((page) => page.link);
  byId("views").replaceChildren(...links);
  byId("main").replaceChildren(refusal.element, ...pages.map((page) => page.element));
  addEventListener("hashchange", route, { signal: access.signal });
  route();
}
