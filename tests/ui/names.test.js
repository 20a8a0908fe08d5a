// Callers choose the names of users, messages and campaigns.

import assert from "node:assert/strict";
import { addLanguage, box, choose, press, stateOf, termOf } from "./support/campaign.js";
import { expectFitting, NOT_FOUND, showEnvelope, withDashboard } from "./support/dashboard.js";
import { eventually, expectText } from "./support/eventually.js";

const NAMES = [
  '<img src=x onerror="alert(1)">',
  "a/b?c#d",
  " 50% + tax&lane=bulk",
  "%2e%2e",
  "双十一大促🧧",
  "W".repeat(256),
];

async function assertPlainAndFitting(page) {
  assert.equal(await page.locator("main img").count(), 0);
  await expectFitting(page);
}

export default {
  awkward_names_stay_text_and_fit_a_phone: withDashboard(
    { viewport: { width: 320, height: 740 } },
    async ({ page, engine }) => {
      await page.getByRole("switch").waitFor();
      await assertPlainAndFitting(page);
      await engine.send(
        ...NAMES.map((name) => ({ user: name, id: name, campaign: name, scene: name })),
      );
      const search = async (label, name) => {
        await page.getByRole("textbox", { name: label }).fill(name);
        await page.keyboard.press("Enter");
      };

      await page.getByRole("link", { name: "Trace" }).click();
      for (const name of NAMES) {
        await search("User", name);
        await expectText(page.locator(".message .name"), [name, "default", name, name, "hook"]);
        await assertPlainAndFitting(page);
      }
      for (const name of ["..", "."]) {
        await search("User", name);
        await page.getByText(`cannot put the name “${name}” in a path`).waitFor();
      }

      await page.getByRole("link", { name: "Campaigns" }).click();
      await engine.send({ user: "u1", campaign: ".." });
      for (const name of [...NAMES, ".."]) {
        await search("Campaign", name);
        await expectText(page.locator(".funnels th > .name"), [name]);
        await page.locator(".funnels button").click();
        await expectText(page.getByRole("dialog").locator(".name"), [name, "default"]);
        await page.getByRole("button", { name: "Recall campaign" }).click();
        await expectText(page.locator(".notice[data-tone=good]"), `Recalled “${name}”.`);
        await assertPlainAndFitting(page);
      }
      await eventually(async () => {
        const { funnels } = await engine.call("GET", "/v1/stats");
        assert.equal(funnels.filter((funnel) => funnel.recalled_at).length, NAMES.length + 1);
      });
    },
  ),

  awkward_campaigns_stay_text_and_fit_a_phone: withDashboard(
    { view: "#campaigns", viewport: { width: 320, height: 740 }, failures: [NOT_FOUND] },
    async ({ page }) => {
      for (const name of NAMES.map((it) => it.trim())) {
        const tag = name.slice(0, 40);
        await press(page, "New campaign");
        await choose(page, "Send to", "Users with certain tags");
        await box(page, "With all of these tags").fill(tag);
        for (const label of ["Name", "Title", "Body", "User"]) await box(page, label).fill(name);
        await addLanguage(page, "de", name);
        await press(page, "Preview");
        await expectText(page.locator(".preview .name"), [name, name, name, name]);
        await page.getByLabel("Start paused").check();
        await assertPlainAndFitting(page);

        await press(page, "Create campaign");
        await expectText(stateOf(page), "paused");
        await expectText(page.locator(".progress h2"), name);
        await expectText(termOf(page, "Message"), name);
        assert.ok((await termOf(page, "Recipients").textContent()).includes(tag));
        await assertPlainAndFitting(page);

        await page.getByRole("link", { name: "Campaigns" }).click();
        await page.getByRole("link", { name, exact: true }).waitFor();
        await assertPlainAndFitting(page);
      }
    },
  ),

  awkward_claimers_and_the_largest_amount_stay_text_and_fit_a_phone: withDashboard(
    { view: "#envelopes", viewport: { width: 320, height: 740 } },
    async ({ page, engine }) => {
      const [first, sender] = [NAMES[0], NAMES.at(-1)];
      const shares = NAMES.length;
      const amount = Number.MAX_SAFE_INTEGER - (Number.MAX_SAFE_INTEGER % shares);
      const envelope = await engine.sendEnvelope({ sender, amount, shares, split: "equal" });
      await engine.open(envelope, ...NAMES);
      await showEnvelope(page, envelope);
      await expectText(page.locator(".claims .name"), NAMES);
      await expectText(page.locator(".envelope .name"), [sender, first]);
      await expectText(page.locator("[data-figure=amount]"), "9,007,199,254,740,990");
      await page.getByRole("button", { name: "Check the books" }).click();
      await page.getByText("The books balance").waitFor();
      await assertPlainAndFitting(page);
    },
  ),
};
