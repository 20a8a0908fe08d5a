// What it takes to save a plan: the checks, the request, and whether the operator is asked first.

/** @import { Api } from "../lib/api.js" */
/** @import { Campaign, CampaignName, Plan } from "../lib/replies.js" */

import { isNotFound } from "../lib/api.js";
import { isUncertain } from "../lib/notice.js";

/**
 * @typedef {object} Saving
 * @property {number | null} users Whom it sets out to reach. Null if it sends to nobody new.
 * @property {() => Promise<void>} save
 */

export class NameTaken extends Error {
  constructor() {
    super("A campaign has this name already. Choose another, or edit that one.");
  }
}

/**
 * A PUT would take the name's campaign for the one to change.
 * @param {Api} api
 * @param {CampaignName} campaign
 */
async function checkIsFree(api, campaign) {
  try {
    await api.campaign(campaign);
  } catch (error) {
    if (isNotFound(error)) return;
    throw error;
  }
  throw new NameTaken();
}

/**
 * @param {Api} api
 * @param {CampaignName} campaign
 * @param {Plan} plan
 * @param {Set<string>} inDoubt The campaigns that this draft may have made, though no reply said
 *   so. To call their names taken would have the operator send it again under another.
 * @returns {Promise<Saving>}
 */
export async function prepareNew(api, campaign, plan, inDoubt) {
  const key = JSON.stringify([campaign.tenant, campaign.name]);
  const checkName = () => inDoubt.has(key) || checkIsFree(api, campaign);
  await checkName();
  return {
    users: plan.paused ? null : await api.countAudience(campaign.tenant, plan.audience),
    async save() {
      // The operator may have thought about it for long.
      if (!plan.paused) await checkName();
      await api.putCampaign(campaign, plan).catch((error) => {
        if (isUncertain(error)) inDoubt.add(key);
        throw error;
      });
    },
  };
}

/**
 * Only these are sent, so that an edit undoes nobody's pause or rate, and makes no needless version.
 * @param {Plan} before
 * @param {Plan} after
 * @returns {Partial<Plan>}
 */
function changesOf(before, after) {
  /** @type {(keyof Plan)[][]} */
  const parts = [["audience"], ["message"], ["send_at", "local_time"], ["rate"]];
  const differs = (/** @type {keyof Plan} */ key) =>
    JSON.stringify(before[key]) !== JSON.stringify(after[key]);
  const keys = parts.filter((part) => part.some(differs)).flat();
  return Object.fromEntries(keys.map((key) => [key, after[key]]));
}

/**
 * @param {Api} api
 * @param {Campaign} opened As it was when the editor read it.
 * @param {Plan} before What the controls held then.
 * @param {Plan} after
 * @returns {Promise<Saving>}
 */
export async function prepareEdit(api, opened, before, after) {
  const changes = changesOf(before, after);

  async function readLatest() {
    const latest = await api.campaign(opened);
    if (latest.version === opened.version) return latest;
    throw new Error(
      "The campaign has changed since this form was opened. Cancel, and edit it again.",
    );
  }

  const { paused, remaining } = await readLatest();
  const isAsked = !paused && ("audience" in changes || "send_at" in changes);
  const count = () =>
    after.audience === "list" ? (remaining ?? 0) : api.countAudience(opened.tenant, after.audience);
  return {
    users: isAsked ? await count() : null,
    async save() {
      if (isAsked) await readLatest();
      if (Object.keys(changes).length > 0) await api.putCampaign(opened, changes);
    },
  };
}
