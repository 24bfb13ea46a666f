// The page that offers the project's provider, and asks for an API key.

import { get, signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { goToProvider } from "../lib/provider.js";
import { button, field, form } from "../parts/forms.js";
import { alert, brand, heading } from "../parts/widgets.js";

// The provider's host, or null if the project has none.
let provider;

// A key can be typed in whatever the answer.
export async function findProvider() {
  ({ provider } = await get("sign-in").catch(() => ({ provider })));
}

export function signInPage(signedOutBecause, onSignedIn) {
  async function submit({ key }) {
    await signIn(key.trim());
    onSignedIn();
  }
  const code = (text) => h("code", null, text);
  return h(
    "main.sign-in.card",
    { tabindex: -1 },
    h("p.brand", null, brand()),
    heading("Sign in"),
    signedOutBecause && h("div.earlier", null, alert(signedOutBecause)),
    provider && [
      form("provider", goToProvider, button("Continue with single sign-on", "primary", { "aria-describedby": "host" })),
      h("p.note", { id: "host" }, `You will sign in at ${provider}.`),
      h("p.or", null, "or"),
    ],
    form(
      "key",
      submit,
      field("API key", "input", { name: "key", type: "password", required: true }),
      button("Sign in", provider ? "" : "primary"),
    ),
    h(
      "p.note",
      null,
      code("stretto dev"),
      " prints the key. For a deployed stack, run ",
      code("stretto secrets show api-key"),
      ". The key stays in this tab.",
    ),
  );
}
