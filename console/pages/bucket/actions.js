// What can be done to an object, from its own page or from a listing.

import { copyInPlace, linkTo, restore, s3 } from "../../api/s3.js";
import { session } from "../../api/session.js";
import { ask, choice, field, ownKeys, reveal, secretField, tell } from "../../ui/dialogs.js";
import { h } from "../../ui/dom.js";
import { CLASSES, moment } from "../../ui/format.js";
import { folderHref, go, objectHref, refresh } from "../../ui/routes.js";
import { copyButton, toast } from "../../ui/widgets.js";

const LIFETIMES = [[900, "15 minutes"], [3600, "1 hour"], [21_600, "6 hours"], [86_400, "1 day"], [604_800, "7 days"]];

/** The folder that holds a key or a folder, and the name within it. */
export function split(key) {
  const start = key.length > 1 ? key.lastIndexOf("/", key.length - 2) + 1 : 0;
  return [key.slice(0, start), key.slice(start)];
}

/** The breadcrumbs down to the folder `prefix`. */
export function trailTo(bucket, prefix) {
  if (!prefix) return [["Buckets", "#/buckets"], [bucket, folderHref(bucket)]];
  const [parent, name] = split(prefix);
  return [...trailTo(bucket, parent), [name.slice(0, -1) || "/", folderHref(bucket, prefix)]];
}

export function askToShare(object) {
  const outlasts = (seconds) => Date.now() + 1000 * seconds > session().expires;
  const secret = reveal(secretField("The link outlasts this session, so your own key must sign it."), outlasts(3600));
  const onchange = ({ target }) => reveal(secret, outlasts(target.value));
  ask({
    title: `Share ${split(object.key)[1]}`,
    about: "Anyone who has the link can read the object until it expires.",
    fields: [choice("Expires after", "seconds", LIFETIMES, { chosen: 3600, onchange }), secret],
    verb: "Create link",
    async submit({ seconds, secret }) {
      const link = linkTo(object, { seconds, keys: secret ? await ownKeys(secret) : undefined });
      tell(
        "Your link",
        h("p.about", `It works until ${moment(Date.now() + 1000 * seconds)}.`),
        h("div.inline", h("input", { readonly: true, value: link, "aria-label": "Link", onfocus: ({ target }) => target.select() }), copyButton(link, "Copy", false)),
      );
    },
  });
}

export function askToDelete(object, next = location.hash) {
  const [, name] = split(object.key);
  ask({
    title: object.version ? `Delete this version of ${name}?` : `Delete ${name}?`,
    about: object.version ? "This cannot be undone." : "Unless the bucket keeps versions, this cannot be undone.",
    verb: "Delete",
    isDangerous: true,
    async submit() {
      await s3("DELETE", object);
      toast(object.version ? `Deleted a version of ${name}.` : `Deleted ${name}.`);
      go(next);
    },
  });
}

export function askToRestore(object, storageClass) {
  const isAutomatic = storageClass === "INTELLIGENT_TIERING";
  ask({
    title: "Restore from the archive",
    about: isAutomatic ? "The object returns to the hot tier, and ages again." : "A readable copy is kept on the hot tier for a while.",
    fields: !isAutomatic && field("Days to keep the copy", "days", { type: "number", min: 1, max: 36_500, value: 7 }),
    verb: "Restore",
    async submit({ days }) {
      await restore(object, days);
      refresh();
    },
  });
}

export function askForClass(object, { storageClass, headers }) {
  const options = Object.entries(CLASSES).map(([name, [text]]) => [name, text]);
  ask({
    title: "Change the storage class",
    about: "The object is copied onto itself, with its metadata and tags but not its ACL. Glacier and Deep Archive need a restore before a read.",
    fields: choice("Storage class", "wanted", options, { chosen: storageClass }),
    verb: "Change",
    async submit({ wanted }) {
      if (wanted !== storageClass) await copyInPlace(object, wanted, headers);
      go(objectHref({ ...object, version: null }));
    },
  });
}
