// The buttons that cancel, rerun and erase a run. Each asks first.

import { may } from "../lib/access.js";
import { post, remove } from "../lib/api.js";
import { announce, refresh } from "../lib/dom.js";
import { action, confirm } from "./forms.js";
import { go } from "./widgets.js";

const RERUN_WARNING =
  "A new run starts from nothing, with the same input. Its tools run again, so whatever they sent, " +
  "charged or changed may happen a second time.";
const CANCEL_WARNING = "No further step starts, and the runs that it waits for are cancelled too. Nothing is undone.";
const ERASE_WARNING =
  "Its input, output, timeline, logs and approvals are deleted for good, with those of its child runs. What its " +
  "tools wrote stays, and so do backups and its share of the usage.";

// `current` gives the run as it was last read.
export function runActions(current) {
  const { run_id, session_thread_id } = current();
  const hasEnded = () => Boolean(current().ended_at);
  async function cancel() {
    if (!(await confirm("Cancel this run?", CANCEL_WARNING, "Cancel run", "Keep running"))) return;
    await post(`runs/${run_id}/cancel`);
    refresh();
  }
  async function rerun() {
    if (!(await confirm("Run this again?", RERUN_WARNING, "Rerun", "Go back"))) return;
    go(`runs/${(await post(`runs/${run_id}/rerun`)).run_id}`);
  }
  async function erase() {
    if (!(await confirm("Erase this run?", ERASE_WARNING, "Erase run", "Keep it"))) return;
    await remove(`runs/${run_id}`);
    announce("The run is erased");
    go("runs");
  }
  return [
    may("runs:control") && action("Cancel run", "danger", () => !hasEnded(), cancel),
    may("runs:control") && !session_thread_id && action("Rerun", "", hasEnded, rerun),
    may("data:erase") && !session_thread_id && action("Erase", "danger", hasEnded, erase),
  ];
}
