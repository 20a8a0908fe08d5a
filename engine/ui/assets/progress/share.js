// How much of a campaign is behind it.

/**
 * A campaign whose messages came one by one has no audience, so what it accepted stands in.
 * @param {import("../lib/replies.js").Campaign} campaign
 */
export function progressOf({ audience_size, remaining, funnel }) {
  const size = audience_size ?? funnel.accepted;
  const left = remaining ?? funnel.pending;
  return { size, left, ended: Math.max(0, size - left) };
}
