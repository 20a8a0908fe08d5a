// A campaign's plan in words.

/** @import { Audience, Start } from "../lib/replies.js" */

import { formatCount, formatTime } from "../lib/format.js";

export const TAG_LISTS = /** @type {const} */ (["all", "any", "none"]);
const PHRASES = { all: ["with", " and "], any: ["with", " or "], none: ["without", " or "] };

/** @param {Audience | null} audience */
export function describeAudience(audience) {
  if (audience === null) return "Messages sent one by one";
  if (audience === "all") return "All users";
  if (audience === "list") return "An uploaded list";
  // The isolates keep a tag's writing direction from reordering its neighbours.
  const quoted = (/** @type {string} */ tag) => `“\u2068${tag}\u2069”`;
  const parts = TAG_LISTS.flatMap((list) => {
    const tags = audience.tags[list] ?? [];
    const [lead, joint] = PHRASES[list];
    return tags.length > 0 ? [`${lead} ${tags.map(quoted).join(joint)}`] : [];
  });
  return parts.length > 0 ? `Users ${parts.join(", and ")}` : "All users";
}

/** @param {Start} start */
export function describeStart({ send_at, local_time }) {
  if (send_at) return `${formatTime(send_at, "minute")} UTC`;
  return local_time ? `${formatTime(local_time, "minute")} in each user’s zone` : "At once";
}

/** @param {number | null} rate */
export const describeRate = (rate) => (rate ? `${formatCount(rate)} a second` : "No limit");
