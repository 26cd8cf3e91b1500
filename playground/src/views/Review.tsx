import type { ConflictResolution } from "../../generated/api";
import type { Result } from "../api/client";
import { useAction, useAgents, useQuery, useScope } from "../api/hooks";
import { Confirmed } from "../ui/Dialog";
import { Pager, usePages } from "../ui/paging";
import { Await, Empty, Failure } from "../ui/states";
import { Content, Facts, hasKeys, Heading, Time } from "../ui/text";

type Held = NonNullable<Result<"Quarantine">["quarantinedMemories"]>["nodes"][number];
type Conflict = NonNullable<Result<"Conflicts">["conflicts"]>["nodes"][number];

/** How many things wait for a reviewer. Undefined until it is known, and for a key that cannot review. */
export function useWaiting() {
  const { data } = useQuery("Waiting", useScope("memory:review") ? {} : null);
  if (!data) return undefined;
  const count = (data.quarantinedMemories?.nodes.length ?? 0) + (data.conflicts?.nodes.length ?? 0);
  return count < 100 ? String(count) : "99+";
}

export function Review() {
  const [heldPages, conflictPages] = [usePages(), usePages()];
  const held = useQuery("Quarantine", { after: heldPages.after });
  const conflicts = useQuery("Conflicts", { after: conflictPages.after });
  const { agents } = useAgents();
  return (
    <>
      <Heading title="Review" about="What needs a decision that memward will not make by itself." />
      <Await query={held}>
        {({ quarantinedMemories: page }) => (
          <>
            <section className="card flush" aria-label="Quarantine">
              <h2>
                Quarantine <small>Hidden from every read. Personal data is masked here.</small>
              </h2>
              {page?.nodes.length === 0 && <Empty title="Nothing is in quarantine" />}
              <ul className="list">
                {page?.nodes.map((memory) => (
                  <HeldRow
                    key={memory.id}
                    memory={memory}
                    agent={agents.find(({ id }) => id === memory.agentId)?.name}
                  />
                ))}
              </ul>
            </section>
            <Pager pages={heldPages} info={page?.pageInfo} />
          </>
        )}
      </Await>
      <Await query={conflicts}>
        {({ conflicts: page }) => (
          <>
            <section className="card flush" aria-label="Conflicts">
              <h2>
                Conflicts <small>These seem to disagree. Both stay active until you decide.</small>
              </h2>
              {page?.nodes.length === 0 && <Empty title="No open conflicts" />}
              <ul className="list">
                {page?.nodes.map((conflict) => (
                  <ConflictRow key={conflict.id} conflict={conflict} />
                ))}
              </ul>
            </section>
            <Pager pages={conflictPages} info={page?.pageInfo} />
          </>
        )}
      </Await>
    </>
  );
}

function HeldRow({ memory, agent }: { memory: Held; agent?: string }) {
  const { id } = memory;
  const action = useAction();
  return (
    <li className="case">
      <div>
        <Content text={memory.content} />
        <div className="facts">
          {memory.categories.map((category) => (
            <span key={category} className="badge warn">
              {category}
            </span>
          ))}
          {agent && <span>{agent}</span>}
          <span>{memory.actorId ?? "shared"}</span>
          <Time at={memory.createdAt} />
          {memory.tags.length > 0 && <span>Tags: {memory.tags.join(", ")}</span>}
        </div>
      </div>
      {hasKeys(memory.metadata) && <pre>{JSON.stringify(memory.metadata, null, 2)}</pre>}
      <Failure error={action.error} />
      <div className="row">
        <button disabled={action.busy} onClick={() => void action.run("Release", { id, redact: true })}>
          Release redacted
        </button>
        <Confirmed
          label="Release as it is"
          question="Release it with its personal data?"
          operation="Release"
          variables={{ id, redact: false }}
        >
          Whoever may read this memory will see what is masked here.
        </Confirmed>
        <Confirmed
          label="Delete"
          question="Delete this memory?"
          operation="DeleteQuarantined"
          variables={{ id }}
        >
          It is deleted for good, with its history and its relationships.
        </Confirmed>
      </div>
    </li>
  );
}

function ConflictRow({ conflict: { id, existing, incoming, similarity } }: { conflict: Conflict }) {
  const action = useAction();
  const choice = (label: string, resolution: ConflictResolution, keepId?: string) => (
    <button
      disabled={action.busy}
      onClick={() => void action.run("Resolve", { input: { id, resolution, keepId } })}
    >
      {label}
    </button>
  );
  return (
    <li className="case">
      <div className="pairs">
        {Object.entries({ Earlier: existing, Later: incoming }).map(([side, memory]) => (
          <div key={side} className="side">
            <h3>{side}</h3>
            <Content text={memory.content} />
            <Facts memory={memory} />
          </div>
        ))}
      </div>
      <Failure error={action.error} />
      <div className="row">
        {choice("Keep the later", "SUPERSEDE", incoming.id)}
        {choice("Keep the earlier", "SUPERSEDE", existing.id)}
        {choice("Keep both", "KEEP_BOTH")}
        {choice("Not a conflict", "DISMISS")}
        <span className="muted aside">Similarity {similarity.toFixed(2)}</span>
      </div>
    </li>
  );
}
