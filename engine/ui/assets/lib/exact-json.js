// JSON whose numbers stay as they were written. A template prints `19.90` with its zero, and an id
// may be longer than a double holds.

const { rawJSON } = /** @type {{ rawJSON?: (text: string) => object }} */ (JSON);

/**
 * Each number becomes an object that `JSON.stringify` writes as the same text.
 * @param {string} text
 */
export function parseExactly(text) {
  if (!rawJSON) throw new Error("This browser is too old to keep a message’s numbers exact.");
  /** @type {(key: string, value: unknown, context?: { source: string }) => unknown} */
  const keep = (_, value, context) =>
    typeof value === "number" && context ? rawJSON(context.source) : value;
  return JSON.parse(text, keep);
}
