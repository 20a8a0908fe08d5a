// Numbers and times as the dashboard writes them.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TWO_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

/** @type {[string, number][]} */
const UNITS_MS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];

/** @param {number} value */
export function formatCount(value) {
  return WHOLE.format(value);
}

/**
 * @param {number} count
 * @param {string} noun One whose plural adds an s.
 */
export function formatQuantity(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} value */
export function formatMeasure(value) {
  return (value < 10 ? TWO_DIGITS : WHOLE).format(value);
}

/** @param {number} milliseconds */
export function formatDuration(milliseconds) {
  const [unit, size] = UNITS_MS.find(([, size]) => milliseconds >= size) ?? ["ms", 1];
  return `${formatMeasure(milliseconds / size)} ${unit}`;
}

/**
 * Never rounds to none or to all, since one failure in a million is what an operator looks for.
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  if (whole === 0) return "";
  const percent = (100 * part) / whole;
  if (part > 0 && percent < 0.1) return "<0.1%";
  if (part < whole && percent > 99.9) return ">99.9%";
  return `${Number(percent.toFixed(1))}%`;
}

/**
 * @param {string} time RFC 3339 in UTC.
 * @param {"minute" | "millisecond"} precision
 */
export function formatTime(time, precision) {
  return time.slice(0, precision === "minute" ? 16 : 23).replace("T", " ");
}
