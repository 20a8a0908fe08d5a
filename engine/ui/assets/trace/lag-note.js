// Warns that a trace may lack messages which the node has yet to read.

import { formatCount } from "../lib/format.js";

/** @param {Record<string, number>} lag Records by lane in the user's partition. */
export function lagNote(lag) {
  const waiting = Object.entries(lag).filter(([, records]) => records > 0);
  if (waiting.length === 0) return "";
  const counts = waiting.map(([lane, records]) => `${formatCount(records)} ${lane}`).join(", ");
  return (
    `The log still holds records of this user’s partition (${counts}). ` +
    "A message shows here only once it has been read."
  );
}
