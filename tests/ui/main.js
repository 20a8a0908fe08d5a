// Runs the tests of every file in one process, so that they share one browser.

import { readdirSync } from "node:fs";
import { after, describe, test } from "node:test";
import { closeBrowser } from "./support/browser.js";
import { parseSelection } from "./support/selection.js";

const TIMEOUT_MS = 180_000;

const files = readdirSync(new URL(".", import.meta.url)).filter((f) => f.endsWith(".test.js"));
const { isSelected, onlyList } = parseSelection(process.argv.slice(2));
const selected = [];
for (const file of files.sort()) {
  const { default: tests } = await import(`./${file}`);
  for (const [title, body] of Object.entries(tests)) {
    const name = `dashboard::${file.replace(".test.js", "")}::${title}`;
    if (isSelected(name)) selected.push({ name, body });
  }
}

if (onlyList) {
  for (const { name } of selected) console.log(`${name}: test`);
} else if (selected.length > 0) {
  // The tests mostly wait for the page's next poll, and each has a node of its own.
  describe("dashboard", { concurrency: 3 }, () => {
    after(closeBrowser);
    for (const { name, body } of selected) test(name, { timeout: TIMEOUT_MS }, body);
  });
}
