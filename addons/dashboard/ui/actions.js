import { call, sessionPath } from "./api.js";
import * as format from "./format.js";

const byId = (id) => document.getElementById(id);
const dialog = byId("confirm");
const secret = byId("confirm-secret").querySelector("input");

let toastTimer;

export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 5000);
}

const drainPath = (id) => `nodes/${encodeURIComponent(id)}/drain`;

// Each takes its button's data and the grid's setup. One that is safe is not confirmed.
export const actions = {
  end: ({ id, name }) => ({
    method: "DELETE", path: sessionPath(id), verb: "End session", doing: "Ending…", title: "End this session?", done: "The session has ended.",
    text: `The browser of “${name}” closes, and the test's next command fails.`,
  }),
  drain: ({ id, name, sessions }, grid) => ({
    method: "POST", path: drainPath(id), verb: "Drain", title: `Drain ${name}?`, done: `${name} takes no new sessions.`,
    text: (sessions === "0"
      ? "It has no session, so it stops at once."
      : `It takes no new session, and stops once its ${format.count(Number(sessions), "session")} ${sessions === "1" ? "has" : "have"} ended. Until then you can call this off.`)
      + (grid.standalone ? " It is this grid's only node, so the grid stops with it." : ""),
  }),
  undrain: ({ id, name }) => ({
    method: "DELETE", path: drainPath(id), verb: "Call off drain", title: `Call off the drain of ${name}?`, done: `${name} takes sessions again.`,
    text: "It takes new sessions again.", safe: true,
  }),
};

export function perform(action, grid, onDone) {
  const run = async () => {
    await call(action.method, action.path, { secret: secret.value });
    toast(action.done);
    onDone();
  };
  if (action.safe && !grid.actionsNeedSecret) {
    run().catch((error) => toast(format.sentence(error.message)));
    return;
  }
  const yes = byId("confirm-yes");
  byId("confirm-title").textContent = action.title;
  byId("confirm-text").textContent = action.text;
  byId("confirm-error").textContent = "";
  byId("confirm-secret").hidden = !grid.actionsNeedSecret;
  yes.textContent = action.verb;
  yes.disabled = false;
  const submit = async (event) => {
    event.preventDefault();
    yes.disabled = true;
    // A browser that hangs takes seconds to stop.
    yes.textContent = action.doing ?? action.verb;
    const error = await run().catch((failure) => failure);
    // The dialog may have been closed meanwhile, or opened for something else.
    if (!dialog.open || dialog.onsubmit !== submit) {
      if (error) toast(format.sentence(error.message));
    } else if (error) {
      byId("confirm-error").textContent = format.sentence(error.message);
      yes.textContent = action.verb;
      yes.disabled = false;
    } else {
      dialog.close();
    }
  };
  dialog.onsubmit = submit;
  dialog.showModal();
}

byId("confirm-no").onclick = () => dialog.close();
