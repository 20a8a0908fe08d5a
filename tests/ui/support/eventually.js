// Waits for a condition. The deadline only turns a hang into a failure, and proves nothing.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

export const PATIENCE_MS = 30_000;

/** Repeats `check` until it no longer throws. */
export async function eventually(check) {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await sleep(50);
    }
  }
}

/** Waits until the locator's elements hold these texts, or text that matches this pattern. */
export function expectText(locator, expected) {
  return eventually(async () => {
    const texts = await locator.filter({ visible: true }).allTextContents();
    if (expected instanceof RegExp) assert.match(texts.join("\n"), expected);
    else assert.deepEqual(texts, [expected].flat());
  });
}

export function expectFocus(locator) {
  return eventually(async () => {
    assert.ok(await locator.evaluate((element) => element === document.activeElement), "no focus");
  });
}
