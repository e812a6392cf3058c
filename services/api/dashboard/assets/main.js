// Signs in, then starts the panels and keeps them live.

import { Api } from "./api.js";
import { startDetail } from "./detail.js";
import { byId } from "./dom.js";
import { startPanels } from "./panels.js";
import { ask } from "./widgets.js";

const [TOKEN, REFUSAL] = ["joiner-token", "joiner-refusal"];

/** A reload leaves nothing of the last user's data, requests or timers behind. */
function restart(key, value) {
  sessionStorage.removeItem(TOKEN);
  if (key) sessionStorage.setItem(key, value);
  location.reload();
}

/** The fragment is never sent to a server, but it must not stay in the address bar. */
function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return false;
  history.replaceState(null, "", location.pathname);
  sessionStorage.setItem(TOKEN, token);
  return true;
}

function onSubmit(form, field, act) {
  byId(form).addEventListener("submit", (event) => {
    event.preventDefault();
    act(byId(field).value.trim());
  });
}

function showSignIn() {
  const refusal = sessionStorage.getItem(REFUSAL);
  sessionStorage.removeItem(REFUSAL);
  Object.assign(byId("refusal"), { textContent: refusal, hidden: !refusal });
  byId("sign-in").hidden = false;
  byId("token").focus();
  onSubmit("sign-in", "token", (token) => restart(TOKEN, token));
}

function showDashboard(token) {
  const api = new Api(token, () => restart(REFUSAL, "The token was not accepted. It may have expired."));
  for (const element of document.querySelectorAll(".signed-in")) element.hidden = false;
  byId("sign-out").addEventListener("click", () => restart());
  onSubmit("ask", "subject", (name) => name && ask(name.includes("/") ? "pod" : "node", name));

  const panels = [...startPanels(api), startDetail(api)];
  const nudge = () => panels.forEach((panel) => panel.nudge());
  const showConnection = (textContent, className) => Object.assign(byId("connection"), { textContent, className });
  document.addEventListener("visibilitychange", nudge);
  showConnection("Connecting…", "muted");
  api.follow({
    onEvent: nudge,
    onConnection: (live) => {
      showConnection(...(live ? ["Live", "good"] : ["Reconnecting…", "warn"]));
      nudge();
    },
  });
}

takeTokenFromAddress();
addEventListener("hashchange", () => takeTokenFromAddress() && location.reload());
const token = sessionStorage.getItem(TOKEN);
if (token) showDashboard(token);
else showSignIn();
