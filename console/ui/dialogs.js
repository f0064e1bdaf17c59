// Modal dialogs and their fields. The browser's own dialog holds the focus, and closes on Escape.

import { call } from "../api/lake.js";
import { session } from "../api/session.js";
import { fill, h } from "./dom.js";
import { button, sentence } from "./widgets.js";

export function field(label, name, { hint, tag = "input", ...attributes } = {}, ...content) {
  const control = h(tag, { name, required: true, autocomplete: "off", spellcheck: "false", ...attributes }, content);
  return h("div.field", h("label", h("span", label), control), hint && h("small", hint));
}

/** `options` are pairs of a value and its text. */
export function choice(label, name, options, { chosen, ...attributes } = {}) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return field(label, name, { tag: "select", ...attributes }, items);
}

export const checkbox = (label, name, attributes) => h("label.check", h("input", { type: "checkbox", name, ...attributes }), label);

/** Shows `part` only while `isNeeded`. A hidden part is not validated. */
export function reveal(part, isNeeded) {
  part.hidden = !isNeeded;
  part.querySelectorAll("input").forEach((input) => (input.disabled = !isNeeded));
  return part;
}

/** For what temporary keys cannot do. */
export const secretField = (reason) => field("Secret key", "secret", { type: "password", hint: `${reason} It is not stored.` });

export async function ownKeys(secretKey) {
  const keys = { accessKey: session().originKey, secretKey };
  await call("GET", ["session"], { keys }).catch((error) => {
    throw error.status === 401 ? new Error(`this is not the secret key of ${keys.accessKey}`) : error;
  });
  return keys;
}

/** `submit` gets the fields by name. While it runs the form is busy, and if it fails the form says why. */
export function form(submit, content, buttons) {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(problem);
    try {
      await submit(Object.fromEntries(new FormData(element)));
    } catch (error) {
      fill(problem, sentence(error));
    } finally {
      element.ariaBusy = null;
    }
  };
  const element = h("form", { onsubmit }, content, problem, h("div.actions", buttons));
  return element;
}

export function open(title, ...content) {
  const onclose = () => {
    dialog.remove();
    // The control that opened it may have been drawn anew.
    if (document.activeElement === document.body) document.querySelector("main").focus({ preventScroll: true });
  };
  const dialog = h("dialog", { "aria-label": title, onclose }, h("h2", title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A form in a dialog, which closes once `submit` has succeeded. */
export function ask({ title, about, fields, verb, isDangerous, submit }) {
  const confirm = h(`button.button.${isDangerous ? "danger" : "primary"}`, { type: "submit" }, verb);
  const cancel = button("Cancel", () => dialog.close());
  const finish = async (values) => {
    await submit(values);
    dialog.close();
  };
  const dialog = open(title, about && h("p.about", about), form(finish, fields, [cancel, confirm]));
}

export function tell(title, ...content) {
  const dialog = open(title, content, h("div.actions", button("Done", () => dialog.close(), { kind: "primary" })));
}
