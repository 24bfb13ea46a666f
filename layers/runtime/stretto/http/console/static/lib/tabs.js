// What the console's tabs share. Each has a storage of its own, and the key is never posted to another,
// since any page of the origin could listen.

import { endSignIn } from "./api.js";

const MIDDLE_BUTTON = 1;
// Each stage has a key of its own.
const channel = new BroadcastChannel(`stretto ${location.pathname}`);

// A tab that a script opens starts with a copy of this one's storage. One that the browser opens does not.
function openSignedIn(event) {
  const link = event.target.closest("a[href^='#']");
  const isModified = event.ctrlKey || event.metaKey || event.shiftKey;
  if (!link || !(event.type === "click" ? isModified : event.button === MIDDLE_BUTTON)) return;
  const tab = open(link.href);
  if (!tab) return;
  tab.opener = null;
  event.preventDefault();
}

export function watchTabs() {
  for (const type of ["click", "auxclick"]) addEventListener(type, openSignedIn);
  channel.onmessage = ({ data }) => data.signsOut && endSignIn();
}

export function signOutEverywhere() {
  channel.postMessage({ signsOut: true });
  endSignIn();
}
