// The node's HTTP API.

/** @import { Books, Caller, Cluster, Envelope, Stats, Tenant, Trace } from "./replies.js" */
/** @import { Audience, Breakdown, Campaign, CampaignName, Listed, Plan } from "./replies.js" */
/** @import { Message, Preview } from "./replies.js" */
/** @import { Query } from "./query.js" */

import { parseExactly } from "./exact-json.js";
import { queryString } from "./query.js";

const TIMEOUT_MS = 10_000;
/** The node gives up on a reconciliation after a minute, and then says so. */
const RECONCILIATION_TIMEOUT_MS = 70_000;
/** @type {RequestInit} */
const DIRECT = { cache: "no-store", redirect: "error" };

/** The node answered, and refused. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} text A problem document, or whatever a proxy sent in its place.
   */
  constructor(status, text) {
    const { detail = "no reason given", field = "" } = problemOf(text);
    super(`The node answered ${status}: ${detail}`);
    this.status = status;
    this.detail = String(detail);
    /** The part of the request that is at fault, if the node named one. */
    this.field = String(field);
  }
}

/** @param {unknown} error */
export const isNotFound = (error) => error instanceof ApiError && error.status === 404;

/** No whole reply came, so a change may or may not have been made. */
export class NoReply extends Error {
  constructor() {
    super("The node did not answer.");
  }
}

/**
 * @param {string} path
 * @param {RequestInit} [request]
 * @param {number} [timeoutMs]
 */
export async function exchange(path, request, timeoutMs = TIMEOUT_MS) {
  try {
    const signal = AbortSignal.timeout(timeoutMs);
    const reply = await fetch(path, { ...request, ...DIRECT, signal });
    return { ok: reply.ok, status: reply.status, text: await reply.text() };
  } catch {
    throw new NoReply();
  }
}

/**
 * @param {string} text
 * @returns {{ detail?: unknown, field?: unknown }}
 */
function problemOf(text) {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}

/** @param {string} name */
function pathSegment(name) {
  // Browsers resolve these even when percent-encoded, and would call another route.
  if (name === "." || name === "..") {
    throw new Error(`A browser cannot put the name “${name}” in a path. Use the command line.`);
  }
  return encodeURIComponent(name);
}

/**
 * @param {CampaignName} campaign
 * @param {string} [below]
 * @param {Query} [query]
 */
function campaignPath({ tenant, name }, below = "", query = {}) {
  return `/v1/campaigns/${pathSegment(name)}${below}${queryString({ ...query, tenant })}`;
}

export class Api {
  #key;
  #signal;
  #onUnauthorized;

  /**
   * @param {string | null} key
   * @param {AbortSignal} signal Once it is aborted, a late 401 says nothing about the key in use.
   * @param {() => void} onUnauthorized
   */
  constructor(key, signal, onUnauthorized) {
    this.#key = key;
    this.#signal = signal;
    this.#onUnauthorized = onUnauthorized;
  }

  /** @returns {Promise<Caller>} */
  async whoami() {
    return this.#call("GET", "/v1/whoami");
  }

  /** @returns {Promise<Cluster>} */
  async cluster() {
    return this.#call("GET", "/v1/cluster");
  }

  /** @returns {Promise<{ tenants: Tenant[] }>} */
  async tenants() {
    return this.#call("GET", "/v1/tenants");
  }

  /**
   * @param {string} tenant
   * @param {{ paused?: boolean, rate?: number | null }} limits
   * @returns {Promise<Tenant>}
   */
  async setLimits(tenant, limits) {
    return this.#call("PUT", `/v1/tenants/${pathSegment(tenant)}/limits`, limits);
  }

  /**
   * @param {Query} query
   * @returns {Promise<Stats>}
   */
  async stats(query) {
    return this.#call("GET", `/v1/stats${queryString(query)}`);
  }

  /** @param {{ tenant: string, campaign: string, retract: boolean }} recall */
  async recall(recall) {
    await this.#call("POST", "/v1/recalls", recall);
  }

  /**
   * @param {Query} query
   * @returns {Promise<{ campaigns: Listed[], next: string | null }>}
   */
  async campaigns(query) {
    return this.#call("GET", `/v1/campaigns${queryString(query)}`);
  }

  /**
   * @param {CampaignName} campaign
   * @returns {Promise<Campaign>}
   */
  async campaign(campaign) {
    return this.#call("GET", campaignPath(campaign));
  }

  /**
   * With the numbers of its message as they were written, so that an edit can send them back.
   * @param {CampaignName} campaign
   * @returns {Promise<Campaign>}
   */
  async campaignToEdit(campaign) {
    const text = await this.#callForText("GET", campaignPath(campaign));
    return { ...JSON.parse(text), message: parseExactly(text).message };
  }

  /**
   * @param {CampaignName} campaign
   * @param {Partial<Plan>} plan
   */
  async putCampaign(campaign, plan) {
    await this.#call("PUT", campaignPath(campaign), plan);
  }

  /**
   * @param {CampaignName} campaign
   * @param {boolean} isPaused
   * @returns {Promise<Campaign>}
   */
  async setPaused(campaign, isPaused) {
    return this.#call("POST", campaignPath(campaign, isPaused ? "/pause" : "/resume"));
  }

  /**
   * @param {CampaignName} campaign
   * @returns {Promise<Breakdown>}
   */
  async breakdown(campaign) {
    return this.#call("GET", campaignPath(campaign, "/funnel"));
  }

  /**
   * The recipients' outcomes as CSV. It may be of any length, so it has no deadline.
   * @param {CampaignName} campaign
   * @param {AbortSignal} cancel
   */
  async outcomes(campaign, cancel) {
    const path = campaignPath(campaign, "/recipients", { format: "csv" });
    const request = { headers: this.#headers(), signal: AbortSignal.any([cancel, this.#signal]) };
    const reply = await fetch(path, { ...request, ...DIRECT }).catch(() => null);
    if (!reply) throw new NoReply();
    if (!reply.ok) throw this.#refusal(reply.status, await reply.text());
    return reply.blob().catch(() => {
      throw new Error("The download broke off, so nothing was saved.");
    });
  }

  /**
   * @param {string} tenant
   * @param {Audience} audience
   * @returns {Promise<number>}
   */
  async countAudience(tenant, audience) {
    const path = `/v1/audiences/count${queryString({ tenant })}`;
    return (await this.#call("POST", path, { audience })).users;
  }

  /**
   * @param {Message} message With one user.
   * @param {string} [locale] Empty for the plain text. Without it, the message keeps its `locales`.
   * @returns {Promise<Preview>}
   */
  async preview(message, locale) {
    const query = locale === undefined ? "" : `?locale=${encodeURIComponent(locale)}`;
    return (await this.#call("POST", `/v1/previews${query}`, message)).previews[0];
  }

  /**
   * @param {Message} message
   * @returns {Promise<string>} Its id.
   */
  async send(message) {
    return (await this.#call("POST", "/v1/messages", message)).ids[0];
  }

  /**
   * @param {string} user
   * @param {Query} query
   * @returns {Promise<Trace>}
   */
  async trace(user, query) {
    return this.#call("GET", `/v1/users/${pathSegment(user)}/messages${queryString(query)}`);
  }

  /**
   * @param {string} envelope
   * @param {Query} query
   * @returns {Promise<Envelope>}
   */
  async envelope(envelope, query) {
    return this.#call("GET", `/v1/envelopes/${pathSegment(envelope)}${queryString(query)}`);
  }

  /**
   * @param {Query} query
   * @returns {Promise<Books>}
   */
  async reconcile(query) {
    const path = `/v1/reconciliation${queryString(query)}`;
    return this.#call("GET", path, undefined, RECONCILIATION_TIMEOUT_MS);
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {object} [body]
   * @param {number} [timeoutMs]
   */
  async #call(method, path, body, timeoutMs) {
    return JSON.parse(await this.#callForText(method, path, body, timeoutMs));
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {object} [body]
   * @param {number} [timeoutMs]
   */
  async #callForText(method, path, body, timeoutMs) {
    const headers = this.#headers();
    if (body) headers.set("Content-Type", "application/json");
    const request = { method, headers, body: body && JSON.stringify(body) };
    const reply = await exchange(path, request, timeoutMs);
    if (!reply.ok) throw this.#refusal(reply.status, reply.text);
    return reply.text;
  }

  #headers() {
    return new Headers(this.#key ? { Authorization: `Bearer ${this.#key}` } : {});
  }

  /**
   * @param {number} status
   * @param {string} text
   */
  #refusal(status, text) {
    if (status === 401 && !this.#signal.aborted) this.#onUnauthorized();
    return new ApiError(status, text);
  }
}
