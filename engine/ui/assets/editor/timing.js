// When a campaign starts, and how fast it goes.

/** @import { Start } from "../lib/replies.js" */

import { el } from "../lib/dom.js";
import { choiceEntry, entry, Mistake, row } from "./entry.js";

const TO_THE_MINUTE = "2027-03-01T10:00".length;
const STARTS = { now: "Now", send_at: "At a time in UTC", local_time: "At each user’s local time" };

export function timingFields() {
  /** @type {Start} */
  let given = { send_at: null, local_time: null };
  const kind = choiceEntry("Start", STARTS);
  const time = entry(
    "Date and time",
    el("input", { type: "datetime-local", max: "9999-12-31T23:59" }),
  );
  const rate = entry(
    "Messages a second",
    el("input", { inputmode: "numeric", placeholder: "No limit" }),
  );
  const arrange = () => (time.element.hidden = kind.control.value === "now");
  kind.control.addEventListener("input", arrange);

  /** @returns {Start} */
  function readStart() {
    // The control shows no seconds, and the campaign may have some.
    if (!kind.isTouched() && !time.isTouched()) return given;
    if (kind.control.value === "now") return { send_at: null, local_time: null };
    if (!time.control.value) throw new Mistake(time, "Give the whole date and time.");
    const clock = `${time.control.value.slice(0, TO_THE_MINUTE)}:00`;
    return kind.control.value === "send_at"
      ? { send_at: `${clock}Z`, local_time: null }
      : { send_at: null, local_time: clock };
  }

  function readRate() {
    const text = rate.control.value.trim();
    if (text === "") return null;
    if (/^[1-9]\d*$/.test(text)) return Number(text);
    throw new Mistake(rate, "Give a whole number from 1 in plain digits, or nothing for no limit.");
  }

  return {
    element: row(kind, time, rate),
    /** @param {Start & { rate: number | null }} plan */
    fill({ send_at, local_time, rate: perSecond }) {
      given = { send_at, local_time };
      kind.fill(send_at ? "send_at" : local_time ? "local_time" : "now");
      time.fill((send_at ?? local_time)?.slice(0, TO_THE_MINUTE));
      rate.fill(perSecond?.toString());
      arrange();
    },
    read: () => ({ ...readStart(), rate: readRate() }),
    /** Where the node's complaint about a field belongs. */
    places: { send_at: time, local_time: time, rate },
  };
}
