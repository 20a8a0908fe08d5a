// The editor's controls and the parts of a campaign's view, as an operator finds them.

import { SHOP_KEY, TENANTS } from "./engine.js";

/** The shop's owner, with the shop's own key. */
export const AS_SHOP = { config: TENANTS, key: SHOP_KEY };

export const box = (parent, name) => parent.getByRole("textbox", { name, exact: true });
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
export const choose = (page, name, label) =>
  page.getByRole("combobox", { name, exact: true }).selectOption({ label });

/** The title that users get who have none of the further languages. */
export const plainTitle = (page) => box(page, "Title").first();
export const textIn = (page, language) =>
  page.getByRole("group", { name: `Text in ${language}`, exact: true });

export async function addLanguage(page, language, title) {
  await press(page, "Add a language");
  await page.keyboard.insertText(language);
  await box(textIn(page, language), "Title").fill(title);
}

export const stateOf = (page) => page.locator(".progress header .status");
export const figureOf = (page, name) =>
  page.getByRole("group", { name: "State" }).locator(`[data-figure=${name}]`);
export const termOf = (page, title) => page.locator(`[data-term="${title}"]`);
export const complaints = (page) => page.locator(".editor .notice[data-tone=bad]");

/** Registers `count` users whose names start with `prefix`, and returns those names. */
export async function register(engine, prefix, count, settings = {}) {
  const names = Array.from({ length: count }, (_, index) => `${prefix}${index}`);
  await engine.call(
    "POST",
    "/v1/users",
    names.map((user) => ({ user, ...settings })),
  );
  return names;
}

const pathOf = (name) => `/v1/campaigns/${encodeURIComponent(name)}?tenant=shop`;
export const putCampaign = (engine, name, plan) => engine.call("PUT", pathOf(name), plan);
export const readCampaign = (engine, name) => engine.call("GET", pathOf(name));

export const openView = (page, engine, view, name) =>
  page.goto(`${engine.origin}/ui#${view}?name=${encodeURIComponent(name)}&tenant=shop`);
