import assert from "node:assert/strict";
import { nextPoll, NODE_DOWN, withDashboard } from "./support/dashboard.js";
import { ADMIN_KEY, TENANTS } from "./support/engine.js";
import { eventually, expectFocus, expectText } from "./support/eventually.js";

const figure = (page, lane, name) =>
  page.getByRole("article", { name: lane }).locator(`[data-figure=${name}]`);

/** Keeps sending, so that the figures do not depend on when the page happens to look. */
function expectLiveFigures(page, engine) {
  return eventually(async () => {
    await engine.send({ user: "u1", lane: "critical" });
    assert.ok(parseFloat(await figure(page, "critical", "rate").textContent()) > 0);
    assert.match(await figure(page, "critical", "p50").textContent(), /\d m?s$/);
    assert.match(await figure(page, "critical", "p99").textContent(), /\d m?s$/);
  });
}

export default {
  lanes_follow_the_traffic_through_a_restart: withDashboard(
    { failures: [NODE_DOWN] },
    async ({ page, engine }) => {
      await engine.send({ users: ["u1", "u2", "u3"], lane: "bulk" });
      await expectText(figure(page, "bulk", "delivered"), "3");
      await expectText(figure(page, "bulk", "lag"), "0");
      await expectLiveFigures(page, engine);
      await expectText(figure(page, "normal", "rate"), "0");
      await expectText(figure(page, "normal", "p99"), "–");

      await engine.kill();
      await expectText(page.locator("#node-state"), "Unreachable");
      await page.locator(".stale .lane-cards").waitFor();
      await page.getByRole("switch", { name: "Pause default" }).click();
      await page.getByText("may or may not have been made").waitFor();
      await expectText(page.locator(".pause"), "Sending");

      await engine.start();
      await expectText(page.locator("#node-state"), "Ready");
      await expectText(figure(page, "normal", "rate"), "0");
      await page.locator(".stale .lane-cards").waitFor({ state: "detached" });
      await expectLiveFigures(page, engine);
      assert.doesNotMatch(await page.locator(".lane-cards").innerHTML(), /NaN|Infinity|[ML >]-\d/);
    },
  ),

  the_pause_switch_holds_a_tenant_and_works_by_keyboard: withDashboard(
    {},
    async ({ page, engine }) => {
      await page.getByRole("switch", { name: "Pause default", checked: false }).press("Space");
      await expectFocus(page.getByRole("switch", { checked: true }));
      // A pause takes a moment to reach the shards, so messages may still leave until one is held.
      let sent = 0;
      await eventually(async () => {
        await engine.send({ user: "u1", id: `m${++sent}` });
        const { messages } = await engine.call("GET", "/v1/users/u1/messages");
        assert.ok(messages.some(({ reason }) => reason?.includes("paused")));
      });
      assert.ok(engine.received.length < sent);
      await page.keyboard.press("Space");
      await expectText(page.locator(".pause"), "Sending");
      await engine.expectDeliveries(sent);
    },
  ),

  a_rate_can_be_typed_while_polling_goes_on: withDashboard(
    { config: TENANTS, key: ADMIN_KEY },
    async ({ page, engine }) => {
      const row = page.getByRole("row", { name: /^shop/ });
      const rate = row.locator("[data-figure=rate]");
      const input = row.getByLabel("New rate");
      await expectText(rate, "5,000 a second");
      await input.fill("0");
      await input.press("Enter");
      assert.ok(await input.evaluate((element) => element.validity.rangeUnderflow));

      await input.fill("12");
      await engine.call("PUT", "/v1/tenants/shop/limits", { rate: 70, paused: true });
      await expectText(rate, "70 a second");
      await nextPoll(page, "/v1/tenants");
      await page.keyboard.type("50\n");
      await expectText(rate, "1,250 a second");
      const limits = await engine.call("GET", "/v1/tenants/shop/limits");
      assert.deepEqual([limits.rate, limits.paused], [1250, true]);

      await row.getByRole("button", { name: "Reset" }).click();
      await expectText(rate, "5,000 a second");
    },
  ),
};
