// What a campaign says. The parts of its message that have no control here are kept.

/** @import { Message } from "../lib/replies.js" */

import { el, setText } from "../lib/dom.js";
import { parseExactly } from "../lib/exact-json.js";
import { describe } from "../lib/notice.js";
import { choiceEntry, entry, Mistake, NAME_LIKE, row } from "./entry.js";
import { languageFields, wordingEntries } from "./languages.js";

const CONTENT = ["title", "body", "locales", "template", "params"];

/**
 * @param {object} object
 * @param {string[]} keys
 */
export const without = (object, keys) =>
  Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));

/** @param {Message} message */
const unseenParts = (message) => [
  ...Object.keys(without(message, [...CONTENT, "options"])),
  ...Object.keys(without(message.options ?? {}, ["image"])).map((key) => `options.${key}`),
];

export function messageFields() {
  /** @type {Message} */
  let given = {};
  let mayBeSilent = false;
  const kind = choiceEntry("Content", { text: "Written here", template: "From a template" });
  const plain = wordingEntries();
  const languages = languageFields();
  const template = entry(
    "Template",
    el("input", { placeholder: "Its name in the config", ...NAME_LIKE }),
  );
  const paramsBox = { rows: "3", class: "code", placeholder: '{"percent": 50}', ...NAME_LIKE };
  const params = entry("Parameters, as JSON", el("textarea", paramsBox));
  const image = entry(
    "Image URL",
    el("input", { inputmode: "url", placeholder: "None", ...NAME_LIKE }),
  );
  const kept = el("small", { class: "name" });
  const textPart = el(
    "div",
    { class: "stack" },
    plain.title.element,
    plain.body.element,
    languages.element,
  );
  const templatePart = el("div", { class: "stack" }, template.element, params.element);

  function arrange() {
    templatePart.hidden = kind.control.value !== "template";
    textPart.hidden = !templatePart.hidden;
  }
  kind.control.addEventListener("input", arrange);

  function readText() {
    const wording = plain.read();
    if (!wording.title && !wording.body && !mayBeSilent) {
      throw new Mistake(
        plain.title,
        "Give a title or a body, for users of any other language too.",
      );
    }
    return { ...wording, locales: languages.read() };
  }

  function readTemplate() {
    const name = template.text()?.trim();
    if (!name) throw new Mistake(template, "Name the template.");
    const json = params.text()?.trim();
    try {
      return { template: name, params: json ? parseExactly(json) : undefined };
    } catch (error) {
      throw new Mistake(params, describe(error));
    }
  }

  function readOptions() {
    if (!image.isTouched()) return given.options;
    const url = image.text()?.trim();
    const options = { ...without(given.options ?? {}, ["image"]), ...(url && { image: url }) };
    return Object.keys(options).length > 0 ? options : undefined;
  }

  return {
    element: el("div", { class: "stack" }, row(kind), textPart, templatePart, image.element, kept),
    /**
     * @param {Message} message
     * @param {boolean} isNew
     */
    fill(message, isNew) {
      given = message;
      // A message that was made elsewhere may be a silent push.
      mayBeSilent = !isNew && !message.title && !message.body && !message.template;
      kind.fill(message.template ? "template" : "text");
      plain.fill(message);
      languages.fill(message.locales);
      template.fill(message.template);
      params.fill(message.params ? JSON.stringify(message.params, null, 2) : null);
      image.fill(message.options?.image);
      const unseen = unseenParts(message);
      kept.hidden = unseen.length === 0;
      setText(kept, `These parts of the message stay as they are: ${unseen.join(", ")}.`);
      arrange();
    },
    /** @returns {Message} */
    read() {
      const content = kind.control.value === "template" ? readTemplate() : readText();
      return { ...without(given, CONTENT), ...content, options: readOptions() };
    },
    /** Where the node's complaint about a field belongs. */
    places: { title: plain.title, body: plain.body, template, params, image, options: image },
    placeOfLanguage: languages.placeOf,
  };
}
