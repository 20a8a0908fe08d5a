// A shop's sale from its first draft to its results, all in the dashboard with the shop's key.

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import {
  addLanguage,
  AS_SHOP,
  box,
  choose,
  figureOf,
  openView,
  plainTitle,
  press,
  putCampaign,
  readCampaign,
  register,
  stateOf,
  termOf,
  textIn,
} from "./support/campaign.js";
import { NODE_DOWN, NOT_FOUND, withDashboard } from "./support/dashboard.js";
import { clusterConfig } from "./support/engine.js";
import { eventually, expectText } from "./support/eventually.js";

const SALE = "Spring sale";
const [TYPO, GERMAN, ENGLISH] = ["Halber Pries", "Halber Preis", "Half price"];
const OPTIONS = { ...AS_SHOP, view: "#campaigns", failures: [NOT_FOUND] };

const deliveriesOf = (engine, name) => engine.received.filter(({ campaign }) => campaign === name);

async function draft(page) {
  await press(page, "New campaign");
  await box(page, "Name").fill(SALE);
  await choose(page, "Send to", "Users with certain tags");
  await box(page, "With all of these tags").fill("vip");
  await box(page, "With none of these tags").fill("staff");
  await press(page, "Count the audience");
  await page.getByText("600 users, as of now.").waitFor();
  await plainTitle(page).fill(ENGLISH);
  await addLanguage(page, "de", TYPO);
  await addLanguage(page, "fr", "Moitié prix");
  // So slow that it is far from done when it is paused.
  await box(page, "Messages a second").fill("2");
}

async function tryOut(page, engine) {
  await box(page, "User").fill("at0");
  await press(page, "Preview");
  await expectText(page.locator(".preview b"), [ENGLISH, TYPO, "Moitié prix"]);
  assert.deepEqual(engine.received, []);

  await press(page, "Send a test");
  await engine.expectDeliveries(1);
  const [{ user, title, tenant, campaign }] = engine.received;
  assert.deepEqual([user, title, tenant, campaign ?? null], ["at0", TYPO, "shop", null]);
  await page.getByRole("link", { name: "See what became of the test" }).click();
  await expectText(page.locator(".message .status"), "delivered");
  await page.goBack();
  assert.equal(await box(textIn(page, "de"), "Title").inputValue(), TYPO);
}

async function startAndPause(page, engine) {
  await press(page, "Create campaign");
  await expectText(page.getByRole("dialog").getByRole("heading"), "Send to 600 users?");
  await press(page, "Send");
  await expectText(stateOf(page), "running");
  await expectText(figureOf(page, "audience"), "600");
  await expectText(termOf(page, "Estimated end"), /^\d{4}-.*, in /);
  await eventually(() => assert.ok(deliveriesOf(engine, SALE).some((it) => it.title === TYPO)));
  await expectText(figureOf(page, "ended"), /^[1-9]/);
  await press(page, "Pause");
  await expectText(stateOf(page), "paused");
}

async function correctAndResume(page) {
  await press(page, "Edit");
  await box(textIn(page, "de"), "Title").fill(GERMAN);
  await box(page, "Messages a second").fill("");
  await press(page, "Save changes");
  await expectText(termOf(page, "Rate"), "No limit");
  await expectText(stateOf(page), "paused");
  await press(page, "Resume");
  await expectText(page.getByRole("dialog").getByRole("heading"), /^Send to 5\d\d users\?$/);
  await press(page, "Resume campaign");
  await expectText(stateOf(page), "done");
}

async function readResults(page, engine) {
  await expectText(figureOf(page, "remaining"), "0");
  await page.getByRole("img", { name: /^From \d\d? to 600 of 600$/ }).waitFor();
  await engine.call("POST", "/v1/receipts", {
    tenant: "shop",
    user: "at1",
    id: SALE,
    event: "opened",
  });
  await expectText(page.locator(".progress [data-stage]"), ["600", "600", "1", "0"]);
  await expectText(page.locator(".by-channel tbody :is(th, .numeric)"), ["hook", "600", "1", "0"]);
  await page.locator(".hourly [data-outcome=delivered]").first().waitFor();

  const [file] = await Promise.all([
    page.waitForEvent("download"),
    press(page, "Download outcomes (CSV)"),
  ]);
  assert.equal(file.suggestedFilename(), `${SALE}.csv`);
  const [header, ...rows] = (await text(await file.createReadStream())).trim().split(/\r?\n/);
  assert.equal(header, "user,status,reason,channel,at,opened,clicked");
  return rows.map((row) => row.split(",", 2).join());
}

async function playSale({ page, engine }) {
  const austrians = await register(engine, "at", 500, { locale: "de-AT", tags: ["vip"] });
  const others = await register(engine, "us", 100, { tags: ["vip"] });
  await register(engine, "staff", 5, { tags: ["vip", "staff"] });
  await register(engine, "guest", 5);
  const audience = [...austrians, ...others].sort();

  await draft(page);
  await tryOut(page, engine);
  await startAndPause(page, engine);
  await correctAndResume(page);

  const sent = deliveriesOf(engine, SALE);
  assert.deepEqual(sent.map(({ user }) => user).sort(), audience);
  const titlesOf = (users) =>
    new Set(sent.filter(({ user }) => users.includes(user)).map(({ title }) => title));
  assert.deepEqual(titlesOf(austrians), new Set([TYPO, GERMAN]));
  assert.deepEqual(titlesOf(others), new Set([ENGLISH]));
  const outcomes = await readResults(page, engine);
  assert.deepEqual(outcomes.sort(), audience.map((user) => `${user},delivered`).sort());
}

export default {
  a_sale_is_tried_out_sent_corrected_and_reported: withDashboard(OPTIONS, playSale),

  a_sale_goes_the_same_way_on_the_local_stack(t) {
    if (!process.env.CORELANE_TEST_STACK) return t.skip("needs the local stack: use tests/run");
    return withDashboard({ ...OPTIONS, config: clusterConfig() + OPTIONS.config }, playSale)(t);
  },

  a_sale_at_local_time_waits_in_the_list_and_can_be_brought_forward: withDashboard(
    OPTIONS,
    async ({ page, engine }) => {
      await register(engine, "u", 3, { timezone: "Europe/Vienna" });
      const day = new Date(Date.now() + 3 * 86_400_000).toISOString().slice(0, 10);
      await press(page, "New campaign");
      await box(page, "Name").fill(SALE);
      await plainTitle(page).fill(ENGLISH);
      await choose(page, "Start", "At each user’s local time");
      await page.getByLabel("Date and time").fill(`${day}T10:00`);
      await press(page, "Create campaign");
      await press(page, "Send");
      await expectText(stateOf(page), "scheduled");
      assert.equal((await readCampaign(engine, SALE)).local_time, `${day}T10:00:00`);

      await page.getByRole("link", { name: "Campaigns" }).click();
      await expectText(page.locator(".waiting td"), [
        "scheduled",
        `${day} 10:00 in each user’s zone`,
      ]);
      await page.getByRole("link", { name: SALE }).click();
      await press(page, "Edit");
      await choose(page, "Start", "Now");
      await press(page, "Save changes");
      await expectText(page.getByRole("dialog").getByRole("heading"), "Send to 3 users?");
      assert.deepEqual(engine.received, []);
      await press(page, "Send");
      await engine.expectDeliveries(3);
      await expectText(stateOf(page), "done");
    },
  ),

  a_campaign_whose_template_is_gone_is_listed_with_the_reason: withDashboard(
    {
      ...OPTIONS,
      config: `${OPTIONS.config}[templates.offer]\ntitle = "Offer"`,
      failures: [NODE_DOWN],
    },
    async ({ page, engine }) => {
      await register(engine, "u", 1);
      await putCampaign(engine, SALE, {
        audience: "all",
        message: { template: "offer" },
        paused: true,
      });
      await engine.kill();
      await engine.start(OPTIONS.config);
      await putCampaign(engine, SALE, { paused: false });
      await expectText(
        page.locator(".waiting [data-label=State]"),
        /^failing.*no template named "offer"/,
      );
      await page.locator(".waiting").getByRole("link", { name: SALE }).click();
      await expectText(page.locator(".progress .notice[data-tone=bad]"), /no template named/);
    },
  ),

  messages_that_come_one_by_one_are_paused_and_resumed: withDashboard(
    OPTIONS,
    async ({ page, engine }) => {
      const reminder = { tenant: "shop", campaign: "reminders" };
      await engine.send({ ...reminder, user: "u1" });
      await page.getByRole("link", { name: "reminders" }).click();
      await press(page, "Pause");
      await expectText(stateOf(page), "paused");
      assert.equal(await page.getByRole("button", { name: "Edit" }).count(), 0);
      await engine.send({ ...reminder, user: "u2" });
      await expectText(figureOf(page, "remaining"), "1");
      assert.equal(engine.received.length, 1);
      await press(page, "Resume");
      await engine.expectDeliveries(2);
    },
  ),

  a_campaign_is_paused_and_recalled_by_the_name_that_its_messages_carry: withDashboard(
    OPTIONS,
    async ({ page, engine }) => {
      const message = { title: ENGLISH, campaign: "spring" };
      await putCampaign(engine, SALE, { audience: "all", message, paused: true });
      await openView(page, engine, "campaign", SALE);
      await engine.call("POST", "/v1/campaigns/spring/pause?tenant=shop");
      await press(page, "Resume");
      await press(page, "Resume campaign");
      await expectText(page.getByRole("dialog").getByRole("status"), /stays paused.*“spring”/);
      await press(page, "Cancel");

      await press(page, "Recall…");
      await expectText(page.getByRole("dialog").locator(".name"), ["spring", "shop"]);
      await press(page, "Recall campaign");
      await expectText(stateOf(page), "recalled");
      await expectText(page.locator(".progress button"), "Download outcomes (CSV)");
    },
  ),
};
