import { useState } from "react";
import type { Result } from "../../api/client";
import { useAgents, useCan, useQuery } from "../../api/hooks";
import { link, useRoute } from "../../route";
import { Opener } from "../../ui/Dialog";
import { Check, Confirmed, Form, Input, type Work } from "../../ui/forms";
import { Listing, usePages } from "../../ui/lists";
import { counted, Heading, number } from "../../ui/text";
import { Documents } from "./Documents";

type Agent = NonNullable<Result<"Agents">["agents"]>["nodes"][number];

export function Agents() {
  const { id } = useRoute();
  return id ? <Documents key={id} agentId={id} /> : <All />;
}

const create: Work = async (client, form) => {
  await client.request("CreateAgent", { name: form.text("name") });
  return "The agent was made.";
};

function All() {
  const [can, pages] = [useCan(), usePages()];
  const query = useQuery("Agents", { after: pages.after, counted: can("read") });
  return (
    <>
      <Heading title="Agents" about="Each agent has its own memories, and may read those of others.">
        {can("manageAgents") && (
          <Opener label="New agent" primary>
            <Form label="Create the agent" work={create}>
              <Input label="Name" name="name" required />
            </Form>
          </Opener>
        )}
      </Heading>
      <Listing
        name="Agents"
        query={query}
        pick={(data) => data.agents}
        pages={pages}
        empty={["No agents yet"]}
        columns={["Name", "Memories", "Also reads", "Keeps memories", ""]}
      >
        {(agent) => <Cells agent={agent} />}
      </Listing>
    </>
  );
}

function Cells({ agent }: { agent: Agent }) {
  const can = useCan();
  const erase: Work = async (client) => {
    const { eraseAgent } = await client.request("EraseAgent", { id: agent.id });
    return `The agent was erased, with ${counted(eraseAgent?.memoriesErased ?? 0, "memory", "memories")}.`;
  };
  return (
    <>
      <td className="wraps">{agent.name}</td>
      <td>
        {agent.memoryCount != null && (
          <a href={link("memories", "", { agentId: agent.id })}>{number(agent.memoryCount)}</a>
        )}
      </td>
      <td className="wraps">{agent.reads.map(({ name }) => name).join(", ")}</td>
      <td>{agent.retentionDays ? counted(agent.retentionDays, "day", "days") : "For ever"}</td>
      <td>
        <div className="row end">
          {can("read") && <a href={link("agents", agent.id)}>Documents</a>}
          {can("manageAgents") && (
            <Opener label="Settings" title={`Settings of “${agent.name}”`}>
              <Settings of={agent} />
            </Opener>
          )}
          {can("eraseAgent") && (
            <Confirmed label="Erase" question={`Erase “${agent.name}”?`} work={erase}>
              The agent, its memories of every end user and the keys bound to it are deleted for good.
            </Confirmed>
          )}
        </div>
      </td>
    </>
  );
}

function Settings({ of }: { of: Agent }) {
  const [agent] = useState(of);
  const { id } = agent;
  const others = new Map([...useAgents(), ...agent.reads].map((other) => [other.id, other.name]));
  others.delete(id);
  const save: Work = async (client, form) => {
    if (form.exact("name") !== agent.name)
      await client.request("RenameAgent", { id, name: form.text("name") });
    const extractFacts = Boolean(form.text("extract"));
    const input = {
      id,
      reads: form.all("reads"),
      retentionDays: Number(form.text("days")) || null,
      extractFacts: extractFacts === agent.extractFacts ? undefined : extractFacts,
    };
    await client.request("UpdateAgent", { input });
    return "The agent's settings were saved.";
  };
  return (
    <Form label="Save" work={save}>
      <Input label="Name" name="name" defaultValue={agent.name} required />
      {others.size > 0 && (
        <fieldset className="choices">
          <legend>Also reads the memories of</legend>
          {[...others].map(([other, name]) => (
            <Check
              key={other}
              label={name}
              name="reads"
              value={other}
              defaultChecked={agent.reads.some((read) => read.id === other)}
            />
          ))}
        </fieldset>
      )}
      <Input
        label="Days to keep a memory"
        hint="Older ones are deleted for good"
        name="days"
        type="number"
        min={1}
        placeholder="For ever"
        defaultValue={agent.retentionDays ?? ""}
      />
      <Check
        label="Have a model draw facts from conversations"
        name="extract"
        defaultChecked={agent.extractFacts}
      />
    </Form>
  );
}
