import { call, get } from "../api/lake.js";
import { ask, checkbox, choice, field, tell } from "../ui/dialogs.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { go, href, refresh } from "../ui/routes.js";
import { badge, button, card, copyable, empty, facts, filtered, grid, header, loading, named, padded, quiet, toast } from "../ui/widgets.js";

const allowing = (...actions) =>
  JSON.stringify({ Version: "2012-10-17", Statement: [{ Effect: "Allow", Action: actions, Resource: "*" }] }, null, 2);

const TEMPLATES = {
  "Read everything": allowing("s3:Get*", "s3:List*", "s3tables:Get*", "s3tables:List*"),
  "Read and write everything": allowing("s3:*", "s3tables:*"),
  "Administer the server": allowing("*"),
};

function policyFields(policy, attributes) {
  const text = field("Policy", "policy", { tag: "textarea", rows: 12, ...attributes }, policy);
  const onchange = ({ target }) => (text.querySelector("textarea").value = TEMPLATES[target.value] ?? policy);
  const options = [["", policy ? "The present policy" : "Nothing"], ...Object.keys(TEMPLATES).map((name) => [name, name])];
  return [choice("Start from", "template", options, { onchange, required: false }), text];
}

function showKeys({ name, access_key: access, secret_key: secret }) {
  tell(
    `Keys for ${name}`,
    h("p.about", "Copy the secret key now. It is not shown again."),
    facts([["Access key", copyable(access, "Copy the access key")], ["Secret key", copyable(secret, "Copy the secret key")]]),
  );
}

function askForUser() {
  ask({
    title: "Add a user",
    fields: [
      field("Name", "name"),
      policyFields("", { required: false, hint: "Without a policy, a user can do only what buckets and tables grant." }),
      checkbox("Give the user an account of their own", "own"),
    ],
    verb: "Add",
    async submit({ name, policy, own }) {
      const user = await call("POST", ["users"], { json: { name, policy: policy.trim() || null, own_account: Boolean(own) } });
      refresh();
      showKeys(user);
    },
  });
}

function askForPolicy({ name, policy }) {
  ask({
    title: `Policy of ${name}`,
    fields: policyFields(policy ?? ""),
    verb: "Save",
    async submit({ policy }) {
      await call("PUT", ["users", name, "policy"], { json: { policy } });
      toast("The policy is saved.");
      refresh();
    },
  });
}

function askToRemove(title, about, path, next) {
  const submit = async () => {
    await call("DELETE", path);
    go(next);
  };
  ask({ title, about, verb: "Remove", isDangerous: true, submit });
}

async function details(name) {
  const user = (await get(["users"])).find((user) => user.name === name);
  if (!user) throw Object.assign(new Error(`there is no user ${name}`), { status: 404 });
  const addKey = async () => {
    const keys = await call("POST", ["users", name, "keys"]);
    refresh();
    showKeys(keys);
  };
  const removeKey = (key) =>
    askToRemove(`Remove ${key}?`, "Its sessions and its links stop working at once.", ["users", name, "keys", key], location.hash);
  const keyRow = (key) => [copyable(key, `Copy ${key}`), button(`Remove ${key}`, () => removeKey(key), { symbol: "trash", bare: true })];
  const remove = () => askToRemove(`Remove ${name}?`, "All of the user's keys stop working at once.", ["users", name], "#/users");
  return [
    header({ title: name, trail: [["Users", "#/users"]], actions: button("Remove user", remove, { symbol: "trash" }) }),
    h(
      "div.columns.with-aside",
      h(
        "div.region",
        card(
          { title: "Access keys", actions: button("Add a key", addKey, { symbol: "key" }) },
          user.access_keys.length ? grid(["Access key", "!Actions"], user.access_keys.map(keyRow)) : quiet("The user has no key."),
        ),
        card(
          { title: "Policy", actions: button("Edit policy", () => askForPolicy(user)) },
          user.policy ? padded(h("div.code", h("pre", { tabindex: 0 }, user.policy))) : quiet("The user has no policy."),
        ),
      ),
      card({ title: "Identity" }, facts([["ARN", copyable(user.arn, "Copy the ARN")], ["Account", user.account], ["Email", user.email]])),
    ),
  ];
}

function rights({ arn, policy }) {
  if (arn.endsWith(":root")) return badge("Owns its account", "info");
  return policy ? badge("By policy") : h("span.muted", "No policy");
}

async function list() {
  const users = await get(["users"]);
  const row = (user) => [named("users", user.name, href(["users", user.name])), h("code", user.arn), rights(user), count(user.access_keys.length, "key")];
  if (!users.length) return empty("Only root so far", "Give each person and each job its own keys, with a policy that fits.");
  return filtered("Find a user", users, (user) => user.name, (shown) => grid(["Name", "ARN", "Rights", ">Keys"], shown.map(row)));
}

export function usersPage([name]) {
  if (name) return loading(() => details(name));
  const actions = button("Add a user", askForUser, { kind: "primary", symbol: "plus" });
  return [header({ title: "Users", about: "Who may sign in, and what each may do.", actions }), card({}, loading(list))];
}
