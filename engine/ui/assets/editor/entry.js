// A control of the editor, with its label and a line for what is wrong with it.

import { el, field } from "../lib/dom.js";
import { notice } from "../lib/notice.js";

/** @typedef {ReturnType<typeof entry>} Entry */

/** Something that the operator must put right, and where. */
export class Mistake extends Error {
  /**
   * @param {Entry} place
   * @param {string} text
   */
  constructor(place, text) {
    super(text);
    this.place = place;
  }
}

export const NAME_LIKE = { spellcheck: "false", autocapitalize: "off" };

let entries = 0;

/**
 * @param {string} label
 * @param {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} control
 */
export function entry(label, control) {
  const trouble = notice();
  trouble.element.id = `entry-trouble-${++entries}`;
  control.setAttribute("aria-describedby", trouble.element.id);
  /** @type {{ given: string | undefined, shown: string }} */
  let filled = { given: undefined, shown: "" };

  function absolve() {
    trouble.clear();
    control.ariaInvalid = null;
  }

  control.addEventListener("input", absolve);
  const element = el("div", { class: "entry" }, field(label, control), trouble.element);
  // The fault may have been put right in another control.
  element.addEventListener("absolve", absolve);
  return {
    element,
    control,
    /** @param {string | null} [text] */
    fill(text) {
      control.value = text ?? "";
      filled = { given: text ?? undefined, shown: control.value };
    },
    isTouched: () => control.value !== filled.shown,
    /** Undefined if it is empty. A control drops some line breaks, so untouched text is as given. */
    text: () => (control.value === filled.shown ? filled.given : control.value || undefined),
    /** @param {string} text */
    blame(text) {
      trouble.say(text, "bad");
      control.ariaInvalid = "true";
      control.focus();
      element.scrollIntoView({ block: "center" });
    },
  };
}

/** @param {Element} parent Its entries no longer show what was wrong with them. */
export function absolveAll(parent) {
  for (const element of parent.querySelectorAll(".entry"))
    element.dispatchEvent(new Event("absolve"));
}

/**
 * @param {string} label
 * @param {Record<string, string>} options Each value with its text.
 */
export function choiceEntry(label, options) {
  const choices = Object.entries(options).map(([value, text]) => el("option", { value }, text));
  return entry(label, el("select", {}, ...choices));
}

/**
 * @param {string} legend
 * @param {Node[]} children
 */
export const group = (legend, ...children) =>
  el("fieldset", { class: "card" }, el("legend", {}, legend), ...children);

/** @param {{ element: Node }[]} parts They stand side by side where there is room. */
export const row = (...parts) => el("div", { class: "row" }, ...parts.map((part) => part.element));
