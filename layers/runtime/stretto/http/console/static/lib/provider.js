// Signing in through the project's OIDC provider. The tab keeps the ticket, so no other can finish its sign-in.

import { post, signIn } from "./api.js";

const STORED_ATTEMPT = "stretto-sign-in";

export async function goToProvider() {
  const { url, ticket } = await post("sign-in/begin", { redirect_uri: location.origin + location.pathname });
  sessionStorage.setItem(STORED_ATTEMPT, JSON.stringify({ ticket, hash: location.hash }));
  location.assign(url);
}

// Does nothing unless the provider has just sent the browser back. Throws if that signs nobody in.
export async function returnFromProvider() {
  const { code, state, error } = Object.fromEntries(new URLSearchParams(location.search));
  if (!code && !error) return;
  const attempt = JSON.parse(sessionStorage.getItem(STORED_ATTEMPT));
  sessionStorage.removeItem(STORED_ATTEMPT);
  // Takes the code out of the address and the history, and restores the page that was asked for.
  history.replaceState(null, "", location.pathname + (attempt?.hash ?? ""));
  if (!attempt) throw new Error("This tab did not begin that sign-in. Sign in again.");
  // Anyone can write a link, so none of its prose is shown.
  if (error) throw new Error(`The provider did not sign you in${/^\w{1,40}$/.test(error) ? `: ${error}` : ""}.`);
  await signIn((await post("sign-in/finish", { ticket: attempt.ticket, state, code })).credential);
}
