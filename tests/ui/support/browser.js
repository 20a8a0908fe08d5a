// The one Chromium that all tests share.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];

let launching;

function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const candidates = process.env.CORELANE_TEST_CHROMIUM
    ? [process.env.CORELANE_TEST_CHROMIUM]
    : NAMES.flatMap((name) => folders.map((folder) => join(folder, name)));
  const found = candidates.find((path) => existsSync(path));
  if (found) return found;
  throw new Error(
    "The dashboard's tests need Chromium. Put it on PATH, or its path in CORELANE_TEST_CHROMIUM.",
  );
}

async function launch() {
  const executablePath = findChromium();
  const { chromium } = await import("playwright-core");
  // Playwright turns off Chromium's background networking by itself.
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

export function sharedBrowser() {
  launching ??= launch();
  return launching;
}

export async function closeBrowser() {
  const browser = await launching?.catch(() => null);
  await browser?.close();
}
