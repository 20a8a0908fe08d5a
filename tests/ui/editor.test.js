// The campaign editor says what is wrong and where, and changes nothing that it was not asked to.

import assert from "node:assert/strict";
import {
  addLanguage,
  AS_SHOP,
  box,
  choose,
  complaints,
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
import {
  BAD_REQUEST,
  expectInView,
  NODE_DOWN,
  NOT_FOUND,
  withDashboard,
} from "./support/dashboard.js";
import { ADMIN_KEY, TENANTS } from "./support/engine.js";
import { expectFocus, expectText } from "./support/eventually.js";

const CONTENT = `${TENANTS}
[templates.offer]
body = "Only {{ price }}"
locales.de = { body = "Nur {{ price }}" }
[content]
blocked_words = ["casino"]
`;
const OPTIONS = {
  ...AS_SHOP,
  config: CONTENT,
  view: "#editor",
  failures: [NOT_FOUND, BAD_REQUEST],
};
const PAUSED = { audience: "all", message: { title: "Sale" }, paused: true };

async function expectComplaint(page, control, pattern) {
  await expectText(complaints(page), pattern);
  await expectFocus(control);
  await expectInView(complaints(page));
}

export default {
  a_mistake_is_shown_at_its_control: withDashboard(OPTIONS, async ({ page, engine }) => {
    await putCampaign(engine, "taken", PAUSED);
    await page.getByLabel("Start paused").check();
    const refused = async (control, pattern) => {
      await press(page, "Create campaign");
      await expectComplaint(page, control, pattern);
    };
    await refused(box(page, "Name"), /Give the campaign a name/);
    await box(page, "Name").fill("taken");
    await choose(page, "Send to", "Users with certain tags");
    await refused(box(page, "With all of these tags"), /Give a tag/);
    await box(page, "With any of these tags").fill("x".repeat(200));
    await refused(plainTitle(page), /Give a title or a body/);
    await plainTitle(page).fill("Other");
    await refused(box(page, "Name"), /has this name already/);

    // From here on, it is the node that refuses.
    await box(page, "Name").fill("free");
    await refused(box(page, "With any of these tags"), /^A tag must have 1 to 128 bytes/);
    await choose(page, "Send to", "All users");
    await addLanguage(page, "German", "Hallo");
    await addLanguage(page, "de", "Hallo");
    await refused(box(textIn(page, "German"), "Language"), /must be a language tag/);
    await press(textIn(page, "German"), "Remove");
    await press(page, "Create campaign");
    await expectText(stateOf(page), "paused");
    const { message } = await readCampaign(engine, "free");
    assert.deepEqual(message, { title: "Other", locales: { de: { title: "Hallo" } } });
    assert.deepEqual((await readCampaign(engine, "taken")).message, PAUSED.message);
  }),

  a_template_is_previewed_in_its_own_languages: withDashboard(OPTIONS, async ({ page }) => {
    await choose(page, "Content", "From a template");
    await box(page, "Template").fill("offer");
    await box(page, "User").fill("u1");
    await press(page, "Preview");
    const params = box(page, "Parameters, as JSON");
    await expectComplaint(page, params, /price/);
    await params.fill('{"price": 19.90}');
    await press(page, "Preview");
    await expectText(page.locator(".preview p"), ["Only 19.90", "Nur 19.90"]);

    await params.fill('{"price": "casino"}');
    await expectText(page.locator(".preview"), []);
    await press(page, "Preview");
    await expectText(page.locator(".preview .notice").first(), /would be blocked.*casino/);
  }),

  an_edit_keeps_what_has_no_control_and_what_another_changed: withDashboard(
    OPTIONS,
    async ({ page, engine }) => {
      const message = {
        template: "offer",
        params: { price: 5 },
        data: { link: "/sale" },
        options: { sound: "bell" },
        ttl: "2h",
      };
      await putCampaign(engine, "sale", { ...PAUSED, message });
      await openView(page, engine, "editor", "sale");
      await page.getByText("stay as they are: data, ttl, options.sound.").waitFor();
      await box(page, "Image URL").fill("https://shop.example/sale.png");
      await putCampaign(engine, "sale", { rate: 7 });
      await press(page, "Save changes");
      await expectText(termOf(page, "Rate"), "7 a second");
      const saved = await readCampaign(engine, "sale");
      const options = { sound: "bell", image: "https://shop.example/sale.png" };
      assert.deepEqual([saved.message, saved.paused], [{ ...message, options }, true]);
    },
  ),

  an_edit_does_not_overwrite_a_later_version: withDashboard(OPTIONS, async ({ page, engine }) => {
    await putCampaign(engine, "sale", PAUSED);
    await openView(page, engine, "editor", "sale");
    await page.getByRole("button", { name: "Save changes" }).waitFor();
    await plainTitle(page).fill("Mine");
    await putCampaign(engine, "sale", { message: { title: "Theirs" } });
    await press(page, "Save changes");
    await expectText(complaints(page), /has changed since this form was opened/);
    await press(page, "Cancel");
    await expectText(termOf(page, "Message"), "Theirs");
  }),

  a_new_campaign_whose_reply_is_lost_is_saved_again_and_sent_once: withDashboard(
    { ...OPTIONS, failures: [NOT_FOUND, NODE_DOWN] },
    async ({ page, engine }) => {
      await register(engine, "u", 3);
      await page.route("**/v1/campaigns/sale?*", async (route) => {
        if (route.request().method() !== "PUT") return route.fallback();
        await route.fetch();
        await route.fulfill({ status: 503, json: {} });
      });
      await box(page, "Name").fill("sale");
      await plainTitle(page).fill("Sale");
      await press(page, "Create campaign");
      await press(page, "Send");
      await expectText(complaints(page), /may or may not have been made/);
      await page.unroute("**/v1/campaigns/sale?*");
      await press(page, "Create campaign");
      await press(page, "Send");
      await expectText(stateOf(page), "done");
      assert.equal(engine.received.length, 3);
    },
  ),

  an_admin_makes_a_campaign_for_a_tenant: withDashboard(
    { ...OPTIONS, key: ADMIN_KEY },
    async ({ page, engine }) => {
      await register(engine, "u", 1);
      await box(page, "Name").fill("sale");
      await box(page, "Tenant").fill("news");
      await plainTitle(page).fill("Sale");
      await press(page, "Create campaign");
      await expectText(page.getByRole("dialog").locator(".name"), ["sale", "news", "All users"]);
      await press(page, "Send");
      await expectText(stateOf(page), "done");
      assert.deepEqual(
        engine.received.map(({ tenant }) => tenant),
        ["news"],
      );
    },
  ),
};
