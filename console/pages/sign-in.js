import { signIn } from "../api/lake.js";
import { field, form } from "../ui/dialogs.js";
import { h } from "../ui/dom.js";
import { mountain } from "../ui/icons.js";

const WRONG_KEYS = ["InvalidClientTokenId", "SignatureDoesNotMatch"];

async function submit({ access, secret }) {
  await signIn(access.trim(), secret.trim()).catch((error) => {
    throw WRONG_KEYS.includes(error.code) ? new Error("the server does not know this key pair") : error;
  });
}

export function signInPage(notice) {
  document.title = "Sign in · Nunatak";
  const fields = [
    field("Access key", "access", { autocomplete: "username", autocapitalize: "none" }),
    field("Secret key", "secret", { type: "password", autocomplete: "current-password" }),
  ];
  return h(
    "main.sign-in",
    h(
      "div.scene",
      h("div.brand", h("img", { src: "icon.svg", alt: "" }), "Nunatak"),
      h("p.motto", "Your whole lake,", h("br"), "in plain sight."),
      h("p.subjects", "Objects, Iceberg tables, and everything that keeps them in shape."),
      mountain(),
    ),
    h(
      "div.entry",
      h("h1", "Sign in"),
      h("p.about", { role: "status" }, notice ?? `Use a key pair of ${location.host}.`),
      form(submit, fields, h("button.button.primary", { type: "submit" }, "Sign in")),
      h("p.footnote", "A new server keeps its root keys in ", h("code", "root-keys.env"), " in its data folder. ",
        "The secret key only signs one request: it is neither sent nor stored."),
    ),
  );
}
