// A message's title and body in further languages.

/** @import { Message, Wording } from "../lib/replies.js" */

import { button, el } from "../lib/dom.js";
import { entry, Mistake, NAME_LIKE } from "./entry.js";

/** @param {string} [placeholder] */
export function wordingEntries(placeholder = "") {
  const title = entry("Title", el("input", { dir: "auto", placeholder }));
  const body = entry("Body", el("textarea", { dir: "auto", rows: "3", placeholder }));
  return {
    title,
    body,
    /** @param {Wording} wording */
    fill(wording) {
      title.fill(wording.title);
      body.fill(wording.body);
    },
    read: () => ({ title: title.text(), body: body.text() }),
  };
}

/** @param {() => void} onRemove */
function languageBlock(onRemove) {
  const tag = entry("Language", el("input", { placeholder: "de, or pt-BR", ...NAME_LIKE }));
  const wording = wordingEntries("As in the default text");
  const head = el("div", { class: "language-head" }, tag.element, button("Remove", onRemove));
  const attributes = { class: "stack language", role: "group" };
  const element = el("div", attributes, head, wording.title.element, wording.body.element);
  const rename = () => (element.ariaLabel = `Text in ${tag.control.value || "another language"}`);
  tag.control.addEventListener("input", rename);
  return { element, tag, wording, rename };
}

export function languageFields() {
  /** @type {ReturnType<typeof languageBlock>[]} */
  let blocks = [];
  const list = el("div", { class: "stack" });
  const addButton = button("Add a language", () => add("", {}).tag.control.focus());

  /**
   * @param {string} tag
   * @param {Wording} wording
   */
  function add(tag, wording) {
    const block = languageBlock(() => {
      blocks = blocks.filter((other) => other !== block);
      block.element.remove();
      addButton.focus();
      list.dispatchEvent(new Event("input", { bubbles: true }));
    });
    block.tag.fill(tag);
    block.wording.fill(wording);
    block.rename();
    blocks.push(block);
    list.append(block.element);
    return block;
  }

  return {
    element: el("div", { class: "stack" }, list, el("div", { class: "actions" }, addButton)),
    /** @param {Message["locales"]} locales */
    fill(locales) {
      blocks = [];
      list.replaceChildren();
      for (const [tag, wording] of Object.entries(locales ?? {})) if (wording) add(tag, wording);
    },
    /** @returns {Message["locales"]} */
    read() {
      /** @type {Map<string, Wording>} */
      const locales = new Map();
      for (const block of blocks) {
        const tag = block.tag.control.value.trim();
        const wording = block.wording.read();
        const hasText = wording.title !== undefined || wording.body !== undefined;
        if (!tag && !hasText) continue;
        if (!tag) throw new Mistake(block.tag, "Name the language, such as de or pt-BR.");
        if (locales.has(tag)) throw new Mistake(block.tag, "This language is given twice.");
        if (!hasText) throw new Mistake(block.wording.title, "Give a title or a body.");
        locales.set(tag, wording);
      }
      return locales.size > 0 ? Object.fromEntries(locales) : undefined;
    },
    /** @param {string} complaint The node's, which has the language in quotes. */
    placeOf(complaint) {
      const quoted = (/** @type {string} */ tag) =>
        `"${tag.trim()}"`.replaceAll("_", "-").toLowerCase();
      const text = complaint.replaceAll("_", "-").toLowerCase();
      // Examples of good tags may follow the one that is at fault.
      const named = /"[^"]*"/.exec(text)?.[0];
      const block = blocks.findLast(({ tag }) => quoted(tag.control.value) === named);
      if (text.includes("`title`")) return block?.wording.title;
      return text.includes("`body`") ? block?.wording.body : block?.tag;
    },
  };
}
