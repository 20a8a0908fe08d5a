import assert from "node:assert/strict";
import { enterKey, FORBIDDEN, NO_KEY, NODE_DOWN, withDashboard } from "./support/dashboard.js";
import { ADMIN_KEY, SHOP_KEY, TENANTS } from "./support/engine.js";
import { expectFocus, expectText } from "./support/eventually.js";

const views = (page) => page.getByRole("navigation").getByRole("link");
const stored = (page) =>
  page.evaluate(() => [Object.values(sessionStorage), localStorage.length, document.cookie]);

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

  a_tenant_sees_and_recalls_only_its_own: withDashboard(
    { view: "#overview", config: TENANTS, key: SHOP_KEY, failures: [FORBIDDEN] },
    async ({ page, engine }) => {
      await engine.send(
        { tenant: "news", user: "u1", id: "headline", campaign: "digest" },
        { tenant: "shop", user: "u1", id: "offer", campaign: "sale" },
      );
      await expectText(views(page), ["Campaigns", "Trace", "Envelopes"]);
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
