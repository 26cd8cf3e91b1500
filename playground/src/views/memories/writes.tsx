// The forms that store, correct and replace a memory.

import { useState } from "react";
import type { Category, StoredFragment } from "../../../generated/api";
import { useAgents } from "../../api/hooks";
import { go, here } from "../../route";
import {
  AgentSelect,
  Audience,
  audienceOf,
  Field,
  Form,
  Input,
  items,
  Options,
  type Values,
  type Work,
} from "../../ui/forms";
import type { Memory } from "./Detail";
import { CATEGORIES } from "./Filters";

const HELD = "It is stored, and the org's policy holds it for review.";

function Text({ of }: { of?: Memory }) {
  return (
    <>
      <Field label="Content">
        <textarea name="content" rows={4} defaultValue={of?.content} required />
      </Field>
      <div className="pairs">
        <Field label="Category">
          <select name="category" defaultValue={of?.category}>
            <Options of={CATEGORIES} />
          </select>
        </Field>
        <Input label="Tags" hint="With commas between" name="tags" defaultValue={of?.tags.join(", ")} />
      </div>
    </>
  );
}

/** Tags that were not touched stay as they are, even one with a comma in it. */
const textOf = (form: Values, old?: Memory) => ({
  content: form.exact("content"),
  category: form.text("category") as Category,
  tags: old && form.exact("tags") === old.tags.join(", ") ? old.tags : items(form.text("tags")),
});

/** Opens what was stored, and says what became of it. */
function outcome(result: StoredFragment | null | undefined, done: string) {
  if (!result?.memory) return HELD;
  go(here({ id: result.memory.id }));
  const redacted = result.redactions.length > 0 ? ` Redacted: ${result.redactions.join(", ")}.` : "";
  return (result.duplicate ? "The agent already remembered this." : done) + redacted;
}

const remember: Work = async (client, form) => {
  const input = { agentId: form.text("agent"), ...textOf(form), ...audienceOf(form) };
  return outcome((await client.request("Remember", { input })).remember, "It is remembered.");
};

export function NewMemory({ agentId, actorId }: { agentId: string; actorId: string }) {
  if (useAgents().length === 0) {
    return (
      <p className="muted">
        A memory belongs to an agent, and there is none yet. Make one under <a href="#/agents">Agents</a>.
      </p>
    );
  }
  return (
    <Form label="Remember" work={remember}>
      <Text />
      <div className="pairs">
        <Audience actorId={actorId} />
        <Field label="Agent">
          <AgentSelect name="agent" defaultValue={agentId || undefined} />
        </Field>
      </div>
    </Form>
  );
}

export function Edit({ of }: { of: Memory }) {
  // The revision that the form began from. If another comes meanwhile, the save is refused.
  const [memory] = useState(of);
  const save: Work = async (client, form) => {
    const { category, ...text } = textOf(form, memory);
    const input = {
      id: memory.id,
      expectedRevision: memory.revision,
      ...text,
      category: category === memory.category ? undefined : category,
    };
    const { updateMemory: saved } = await client.request("Update", { input });
    if (!saved) return HELD;
    return saved.revision === memory.revision
      ? "Nothing was changed."
      : `It is saved as revision ${saved.revision}.`;
  };
  return (
    <Form label="Save" work={save}>
      <Text of={memory} />
      <p className="muted">Use this for a mistake. What it said before stays in its history.</p>
    </Form>
  );
}

export function Supersede({ of: memory }: { of: Memory }) {
  const replace: Work = async (client, form) => {
    const input = { agentId: memory.agent.id, key: memory.key, ...textOf(form, memory) };
    const { supersede } = await client.request("Supersede", { id: memory.id, input });
    return outcome(supersede, "The new memory has superseded the old one.");
  };
  return (
    <Form label="Supersede" work={replace}>
      <Text of={memory} />
      <p className="muted">
        Use this when things have changed. The old memory is kept, and searches leave it out.
      </p>
    </Form>
  );
}
