import assert from "node:assert/strict";
import { NODE_DOWN, NOT_FOUND, showEnvelope, withDashboard } from "./support/dashboard.js";
import { expectFocus, expectText } from "./support/eventually.js";

const state = (page) => page.locator(".envelope .status");
const figures = (page) => page.locator(".envelope strong");
const claimers = (page) => page.locator(".claims .name");
const guests = (count) => Array.from({ length: count }, (_, index) => `guest-${index + 1}`);
const format = (amount) => amount.toLocaleString("en");

export default {
  an_open_envelope_is_followed_until_its_luckiest_is_known: withDashboard(
    { view: "#envelopes", failures: [NOT_FOUND] },
    async ({ page, engine }) => {
      await page.getByText("Paste an envelope").waitFor();
      await showEnvelope(page, "no/such?envelope");
      await page.getByText("There is no such envelope").waitFor();

      const envelope = await engine.sendEnvelope({ sender: "ann", amount: 8888, shares: 3 });
      await showEnvelope(page, ` ${envelope} `);
      await page.getByText("Nobody has opened it yet").waitFor();
      await expectText(state(page), "open");
      await expectText(page.locator(".envelope h3"), "From ann");
      await page.getByText("in 3 lucky shares").waitFor();

      const users = guests(3);
      const [first] = await engine.open(envelope, users[0]);
      await expectText(figures(page), [8888, first, 8888 - first, 0].map(format));
      await expectText(claimers(page), users[0]);
      await expectText(page.getByText("luckiest"), []);

      const shares = await engine.open(envelope, ...users);
      await expectText(state(page), "sold out");
      await expectText(page.locator(".claims [data-label=Amount]"), shares.map(format));
      const luckiest = users[shares.indexOf(Math.max(...shares))];
      await expectText(page.locator(".luckiest th > *"), [luckiest, "luckiest"]);
      await expectText(page.locator(".terms .name"), luckiest);

      await page.reload();
      await expectText(claimers(page), users);
    },
  ),

  an_expiry_shows_the_refund: withDashboard({}, async ({ page, engine }) => {
    const terms = { sender: "ann", amount: 1200, shares: 2, expires_in: "2s" };
    await page.goto(`${engine.origin}/ui#envelopes?envelope=${await engine.sendEnvelope(terms)}`);
    await expectText(state(page), "expired");
    await expectText(figures(page), ["1,200", "0", "0", "1,200"]);
    await page.getByText("Nobody opened it.").waitFor();
  }),

  claims_are_fetched_a_page_at_a_time: withDashboard(
    { view: "#envelopes" },
    async ({ page, engine }) => {
      const limits = new Set();
      page.on("request", (request) => {
        const { pathname, searchParams } = new URL(request.url());
        if (pathname.startsWith("/v1/envelopes/")) limits.add(searchParams.get("limit"));
      });
      const users = guests(65);
      const envelope = await engine.sendEnvelope({ sender: "ann", amount: 1e7, shares: 100_000 });
      await engine.open(envelope, ...users);
      await showEnvelope(page, envelope);
      await expectText(claimers(page), users.slice(0, 20));
      const turns = [
        ["Next", 20],
        ["Last", 60],
        ["Previous", 40],
        ["First", 0],
      ];
      for (const [name, offset] of turns) {
        await page.getByRole("button", { name }).click();
        await expectText(claimers(page), users.slice(offset, offset + 20));
        await expectFocus(page.getByRole("button", { name }));
      }
      await page.goBack();
      await page.getByText("41–60 of 65").waitFor();

      await page.getByLabel("From claim").fill("64");
      await page.keyboard.press("Enter");
      await engine.open(envelope, "newcomer");
      await expectText(page.locator(".claims [data-label=Claim]"), ["64", "65", "66"]);

      await showEnvelope(page, await engine.sendEnvelope({ sender: "bob", amount: 1, shares: 1 }));
      await page.getByText("Nobody has opened it yet").waitFor();
      assert.equal(await page.getByLabel("From claim").inputValue(), "");

      const link = `${engine.origin}/ui#envelopes?envelope=${envelope}`;
      await page.goto(`${link}&from=1e30`);
      await page.getByText("The last claim is number 66.").waitFor();
      await page.getByRole("button", { name: "Previous" }).click();
      await page.getByText("61–66 of 66").waitFor();
      await page.goto(`${link}&from=-5`);
      await page.getByText("1–20 of 66").waitFor();
      assert.deepEqual([...limits], ["20"]);
    },
  ),

  an_envelope_goes_stale_while_the_node_is_down: withDashboard(
    { view: "#envelopes", failures: [NODE_DOWN] },
    async ({ page, engine }) => {
      const envelope = await engine.sendEnvelope({ sender: "ann", amount: 10, shares: 2 });
      await showEnvelope(page, envelope);
      await expectText(state(page), "open");
      await engine.kill();
      await expectText(page.locator(".notice[data-tone=bad]"), /^What follows is out of date/);
      await engine.start();
      await engine.open(envelope, "bob");
      await expectText(claimers(page), "bob");
      await expectText(page.locator(".stale"), []);
    },
  ),
};
