// Opens the dashboard of a new node, and fails the test on anything that the page must never do.

import assert from "node:assert/strict";
import { sharedBrowser } from "./browser.js";
import { startEngine } from "./engine.js";
import { eventually, PATIENCE_MS } from "./eventually.js";

/** Chromium itself logs each request that fails, so a test names the failures that it causes. */
const FAILED_REQUEST = /^Failed to load resource: /;
export const BAD_REQUEST = /status of 400/;
export const NO_KEY = /status of 401/;
export const FORBIDDEN = /status of 403/;
export const NOT_FOUND = /status of 404/;
export const NODE_DOWN = /net::ERR_(CONNECTION_|EMPTY_RESPONSE|SOCKET_)|status of 503/;

async function recordOffences(page, origin, expectedFailures) {
  const offences = [];
  page.on("pageerror", (error) => offences.push(`uncaught: ${error.stack}`));
  page.on("console", (message) => {
    const text = message.text();
    const isExpected = FAILED_REQUEST.test(text) && expectedFailures.some((one) => one.test(text));
    if (message.type() === "error" && !isExpected) {
      offences.push(`console: ${text} (${message.location().url})`);
    }
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== origin) offences.push(`foreign: ${request.url()}`);
    if (request.url().includes("key-for-tests")) offences.push(`key in a URL: ${request.url()}`);
  });
  await page.addInitScript(() => {
    addEventListener("securitypolicyviolation", (event) => {
      console.error(`CSP violation: ${event.violatedDirective} ${event.blockedURI}`);
    });
  });
  return offences;
}

export async function enterKey(page, key) {
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
}

export async function showEnvelope(page, envelope) {
  await page.getByRole("textbox", { name: "Envelope" }).fill(envelope);
  await page.keyboard.press("Enter");
}

/** Returns once the page has shown a reply to a request for `path` that it made after this call. */
export async function nextPoll(page, path) {
  // The page asks again only after it has shown the last reply.
  const isPoll = (request) => new URL(request.url()).pathname === path;
  await page.waitForRequest(isPoll);
  await page.waitForRequest(isPoll);
}

export const laneFigure = (page, lane, name) =>
  page.getByRole("article", { name: lane }).locator(`[data-figure=${name}]`);

export const channelHealth = (page) => page.locator(".channels .status");

/** Waits until all of the element is on the screen, with nothing over it. */
export function expectInView(locator) {
  const isInView = (element) => {
    const { top, right, bottom, left } = element.getBoundingClientRect();
    const middle = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
    const isInside = top > -1 && left > -1 && bottom < innerHeight + 1 && right < innerWidth + 1;
    return isInside && element.contains(middle);
  };
  return eventually(async () => assert.ok(await locator.evaluate(isInView), "it is out of view"));
}

export async function expectFitting(page) {
  const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  assert.ok(overflow <= 0, `the page is ${overflow}px too wide`);
}

/** Makes a test of `body`, which gets the page, the engine and the test. */
export function withDashboard({ view = "", config, key, failures = [], viewport }, body) {
  return async (t) => {
    const browser = await sharedBrowser();
    const engine = await startEngine(t, config);
    const page = await browser.newPage({ viewport });
    try {
      page.setDefaultTimeout(PATIENCE_MS);
      const expectedFailures = key ? [NO_KEY, ...failures] : failures;
      const offences = await recordOffences(page, engine.origin, expectedFailures);
      const reply = await page.goto(`${engine.origin}/ui${view}`);
      assert.match(reply.headers()["content-security-policy"], /frame-ancestors 'none'/);
      if (key) await enterKey(page, key);
      try {
        await body({ page, engine, t });
      } finally {
        // An offence explains more than the timeout that it led to.
        assert.deepEqual(offences, []);
      }
    } finally {
      await page.close();
    }
  };
}
