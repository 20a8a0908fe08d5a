import assert from "node:assert/strict";
import {
  enterKey,
  FORBIDDEN,
  nextPoll,
  NO_KEY,
  NODE_DOWN,
  withDashboard,
} from "./support/dashboard.js";
import { ADMIN_KEY, SHOP_KEY, TENANTS } from "./support/engine.js";
import { expectFocus, expectText } from "./support/eventually.js";

const views = (page) => page.getByRole("navigation").getByRole("link");
const stored = (page) =>
  page.evaluate(() => [Object.values(sessionStorage), localStorage.length, document.cookie]);

const withRights = (...rights) =>
  TENANTS.replace("rate = 5000", `rights = ${JSON.stringify(rights)}`);

export default {
  a_key_is_asked_for_kept_for_the_tab_and_forgotten: withDashboard(
    { config: TENANTS, failures: [NO_KEY] },
    async ({ page }) => {
      await expectFocus(page.getByLabel("API key"));
      await enterKey(page, "密钥");
      await page.getByText("A key is printable ASCII").waitFor();
      await enterKey(page, "wrong");
      await page.getByText("does not accept that key").waitFor();
      assert.deepEqual(await stored(page), [[], 0, ""]);

      await enterKey(page, ADMIN_KEY);
      await expectText(views(page), ["Overview", "Campaigns", "Trace", "Envelopes"]);
      assert.deepEqual(await stored(page), [[ADMIN_KEY], 0, ""]);
      assert.ok(!page.url().includes(ADMIN_KEY));
      await page.reload();
      await page.getByRole("switch", { name: "Pause shop" }).waitFor();

      await page.getByRole("button", { name: "Forget key" }).click();
      await expectFocus(page.getByLabel("API key"));
      assert.deepEqual(await stored(page), [[], 0, ""]);
      assert.doesNotMatch(await page.content(), /shop/);
    },
  ),

  a_revoked_key_is_asked_for_again: withDashboard(
    { config: TENANTS, key: ADMIN_KEY, failures: [NODE_DOWN] },
    async ({ page, engine }) => {
      await page.getByRole("switch", { name: "Pause shop" }).waitFor();
      await engine.kill();
      await engine.start(TENANTS.replace(ADMIN_KEY, "another-key"));
      await page.getByText("does not accept that key").waitFor();
      await expectText(views(page), []);
    },
  ),

  a_link_for_another_tenant_says_so_and_shows_nothing: withDashboard(
    { view: "#campaigns?campaign=sale", config: TENANTS, key: SHOP_KEY },
    async ({ page, engine }) => {
      await engine.send(
        ...["news", "shop"].map((tenant) => ({ tenant, user: "u1", campaign: "sale" })),
      );
      const recall = page.getByRole("button", { name: "Recall sale" });
      await recall.waitFor();
      for (const link of ["campaigns?campaign=sale&tenant=news", "trace?user=u1&tenant=news"]) {
        await page.goto(`${engine.origin}/ui#${link}`);
        await expectText(
          page.locator("main p"),
          /^This link is for another tenant, “news”\. Your key is for “shop”\.$/,
        );
        assert.equal(await recall.count(), 0);
      }
      await expectText(page.locator("#access .name"), "shop");

      await page.getByRole("link", { name: "Campaigns" }).click();
      await page.getByRole("button", { name: "Filter" }).click();
      await recall.waitFor();
      assert.equal(new URL(page.url()).hash, "#campaigns?campaign=sale&tenant=shop");
    },
  ),

  a_key_gets_only_the_panels_that_it_can_use: withDashboard(
    { config: withRights("envelopes", "funds"), key: SHOP_KEY },
    async ({ page }) => {
      await expectText(views(page), ["Envelopes"]);
      await expectText(page.locator("main h2"), ["Envelope", "Books"]);
    },
  ),

  a_key_that_opens_no_panel_is_told_so: withDashboard(
    { config: withRights("users"), key: SHOP_KEY },
    async ({ page }) => {
      await page.getByText("open nothing in the dashboard").waitFor();
      await expectText(views(page), []);
    },
  ),

  a_right_that_is_taken_away_is_not_asked_for_again: withDashboard(
    { config: TENANTS, key: SHOP_KEY, failures: [FORBIDDEN, NODE_DOWN] },
    async ({ page, engine }) => {
      await page.getByText("No messages yet").waitFor();
      await engine.kill();
      await engine.start(withRights("funds"));
      // The funnels and the campaigns that wait are each refused once.
      await page.getByText("needs the `send`").nth(1).waitFor();
      const asked = [];
      page.on("request", (request) => request.url().includes("/v1/") && asked.push(request.url()));
      await nextPoll(page, "/readyz");
      assert.deepEqual(asked, []);
    },
  ),

  a_tenant_sees_and_recalls_only_its_own: withDashboard(
    { view: "#overview", config: TENANTS, key: SHOP_KEY },
    async ({ page, engine }) => {
      await engine.send(
        { tenant: "news", user: "u1", id: "headline", campaign: "digest" },
        { tenant: "shop", user: "u1", id: "offer", campaign: "sale" },
      );
      await expectText(views(page), ["Campaigns", "Trace"]);
      await page.getByText("This key does not open Overview").waitFor();
      await expectText(page.locator(".funnels th > .name"), ["sale"]);
      await page.getByRole("button", { name: "Recall sale of shop" }).click();
      await page.getByRole("button", { name: "Recall campaign" }).click();
      await page.getByRole("button", { name: "Retract sale of shop" }).waitFor();

      await page.getByRole("link", { name: "Trace" }).click();
      await page.getByRole("textbox", { name: "User" }).fill("u1");
      await page.keyboard.press("Enter");
      await expectText(page.locator(".message h3"), ["offer"]);
    },
  ),
};
