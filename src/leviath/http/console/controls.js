// Pause, resume, cancel and fork: the buttons that a run's state allows, and their dialogs.

import { agent, post, request } from "./api.js";
import { dialog, field, h, icon, toast } from "./dom.js";
import { isLive, runLink, statusOf } from "./format.js";
import { touch } from "./store.js";

/** Goes to the run that the server has just started. */
export async function openStarted(response) {
  const { run_id: runId, warnings = [] } = await response.json();
  for (const warning of warnings) toast(warning[0].toUpperCase() + warning.slice(1));
  touch(runId);
  location.assign(runLink(runId));
}

export const capInput = (required) => h("input", { name: "cap", type: "number", min: 0, step: "any", required });
export const numberOrUnset = (text) => (text ? Number(text) : undefined);

export function askFork(run, turn) {
  const fork = async ({ at, model, message }) => {
    const body = { at: numberOrUnset(at), model: model || undefined, message: message || undefined };
    await openStarted(await post(agent(run.run_id, "fork"), body));
  };
  dialog(
    "Fork this run",
    "Start the fork",
    fork,
    h(
      "p.muted",
      "A new run keeps all that this one did before the turn. Files in the working directory are not rewound.",
    ),
    h(
      "div.pair",
      field("From turn", h("input", { name: "at", type: "number", min: 1, value: turn, placeholder: "The last" })),
      field("Model", h("input", { name: "model", placeholder: "The same" })),
    ),
    field("Message", h("textarea", { name: "message", rows: 3, placeholder: "What to do differently (optional)" })),
  );
}

function askCancel(run) {
  const cancel = () => request("DELETE", agent(run.run_id));
  dialog("Cancel this run?", "Cancel the run", cancel, h("p", "Its children stop too. It can be resumed later."));
}

async function resume(run) {
  const send = ({ cap }) => request("POST", agent(run.run_id, "resume"), { query: { max_cost_usd: cap } });
  if (run.waiting_on?.blocker !== "spend_cap") return send({ cap: null });
  dialog("Raise the spend cap", "Resume", send, field("New cap, USD", capInput(true)));
}

// Resuming a run resumes any paused run below it too.
const hasPause = (node) => node.status === "paused" || node.children.some(hasPause);
const canResume = (run, tree) =>
  run.paused || run.status === "cancelled" || (isLive(run) && tree && hasPause(tree));

const CONTROLS = [
  ["Pause", "pause", (run) => statusOf(run).tone === "live", (run) => post(agent(run.run_id, "pause"))],
  ["Resume", "play", canResume, resume],
  ["Cancel", "stop", isLive, askCancel],
  ["Fork", "fork", (run) => run.iteration > 0 || run.status === "error", askFork],
];

export function controls() {
  let run;
  const press = (act) => async () => {
    try {
      await act(run);
    } catch (error) {
      toast(error.message, "bad");
    }
  };
  const buttons = CONTROLS.map(([label, picture, , act]) =>
    h("button", { hidden: true, onclick: press(act) }, icon(picture), label),
  );

  function update(latest, tree) {
    run = latest;
    CONTROLS.forEach(([, , isAllowed], index) => (buttons[index].hidden = !isAllowed(run, tree)));
  }
  return { element: h("div.buttons", buttons), update };
}
