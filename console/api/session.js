// Who is signed in. Only temporary keys are kept, and only for this tab.

const ITEM = "nunatak.session";

let current = JSON.parse(sessionStorage.getItem(ITEM));

export const session = () => (current && current.expires > Date.now() ? current : null);

export function beginSession(details) {
  current = details;
  sessionStorage.setItem(ITEM, JSON.stringify(details));
  dispatchEvent(new CustomEvent("session"));
}

/** `reason` is shown on the sign-in page. */
export function endSession(reason) {
  if (!current) return;
  current = null;
  sessionStorage.removeItem(ITEM);
  dispatchEvent(new CustomEvent("session", { detail: reason }));
}
