import { useState } from "react";
import type { Category } from "../../../generated/api";
import { useAction } from "../../api/hooks";
import { Dialog } from "../../ui/Dialog";
import { AgentOptions, Field, items, submitted, type Values } from "../../ui/forms";
import { Failure } from "../../ui/states";
import { CATEGORIES, Options } from "./Filters";

type Agents = { id: string; name: string }[];

export function Remember({ agents }: { agents: Agents }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button className="primary" onClick={() => setOpen(true)}>
        New memory
      </button>
      {open && (
        <Dialog title="New memory" onClose={() => setOpen(false)}>
          {agents.length > 0 ? (
            <Form agents={agents} onDone={() => setOpen(false)} />
          ) : (
            <p className="muted">
              A memory belongs to an agent, and there is none yet. Run <code>createAgent</code> in{" "}
              <a href="#/graphiql">GraphiQL</a>.
            </p>
          )}
        </Dialog>
      )}
    </>
  );
}

function Form({ agents, onDone }: { agents: Agents; onDone: () => void }) {
  const action = useAction();
  const [note, setNote] = useState("");
  const [shared, setShared] = useState(false);
  const store = async (form: Values) => {
    setNote("");
    const input = {
      agentId: form.text("agent"),
      content: form.text("content"),
      category: form.text("category") as Category,
      actorId: shared ? undefined : form.text("actor").trim() || undefined,
      shared,
      tags: items(form.text("tags")),
    };
    const result = (await action.run("Remember", { input }))?.remember;
    if (result?.quarantined) setNote("It is stored, and the org's policy holds it for review.");
    else if (result?.duplicate) setNote("The agent already remembers this.");
    else if (result?.memory) {
      onDone();
      location.hash = `#/memories/${result.memory.id}`;
    }
  };
  return (
    <form className="stack" onSubmit={submitted(store)}>
      <Field label="Content">
        <textarea name="content" rows={4} required />
      </Field>
      <div className="pairs">
        <Field label="Agent">
          <select name="agent">
            <AgentOptions agents={agents} />
          </select>
        </Field>
        <Field label="Category">
          <select name="category">
            <Options of={CATEGORIES} />
          </select>
        </Field>
        <Field label="Seen by">
          <select
            value={shared ? "all" : "one"}
            onChange={(event) => setShared(event.target.value === "all")}
          >
            <option value="one">One end user</option>
            <option value="all">Every end user of the agent</option>
          </select>
        </Field>
        <Field label="Private to" hint="Unless you are acting for one">
          <input name="actor" autoComplete="off" placeholder="An end user's id" disabled={shared} />
        </Field>
        <Field label="Tags" hint="Optional">
          <input name="tags" autoComplete="off" placeholder="With commas between" />
        </Field>
      </div>
      <Failure error={action.error} />
      {note && (
        <p className="notice" role="status">
          {note}
        </p>
      )}
      <div className="row end">
        <button className="primary" disabled={action.busy}>
          Remember
        </button>
      </div>
    </form>
  );
}
