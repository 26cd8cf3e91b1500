import type { ConflictResolution, SummaryFragment } from "../../generated/api";
import type { Result } from "../api/client";
import { useAgents, useCan, useQuery } from "../api/hooks";
import { Confirmed, type Work } from "../ui/forms";
import { Listing, usePages } from "../ui/lists";
import { Content, Facts, hasKeys, Heading, Time } from "../ui/text";

type Held = NonNullable<Result<"Quarantine">["quarantinedMemories"]>["nodes"][number];
type Conflict = NonNullable<Result<"Conflicts">["conflicts"]>["nodes"][number];

/** How many things wait for a reviewer. Undefined until it is known, and for a key that cannot review. */
export function useWaiting() {
  const { data } = useQuery("Waiting", useCan()("review") ? {} : null, "polled");
  if (!data) return undefined;
  const count = (data.quarantinedMemories?.nodes.length ?? 0) + (data.conflicts?.nodes.length ?? 0);
  return count < 100 ? String(count) : "99+";
}

export function Review() {
  const [canRead, heldPages, conflictPages] = [useCan()("read"), usePages("held"), usePages()];
  // No event announces a memory that goes straight into quarantine.
  const held = useQuery("Quarantine", { after: heldPages.after }, "polled");
  const conflicts = useQuery("Conflicts", canRead ? { after: conflictPages.after } : null, "polled");
  return (
    <>
      <Heading title="Review" about="What needs a decision that memward will not make by itself." />
      <Listing
        name="Quarantine"
        heading={
          <>
            Quarantine <small>Hidden from every read. Personal data is masked here.</small>
          </>
        }
        query={held}
        pick={(data) => data.quarantinedMemories}
        pages={heldPages}
        empty={["Nothing is in quarantine"]}
      >
        {(memory) => <HeldRow memory={memory} />}
      </Listing>
      {canRead ? (
        <Listing
          name="Conflicts"
          heading={
            <>
              Conflicts <small>These seem to disagree. Both stay active until you decide.</small>
            </>
          }
          query={conflicts}
          pick={(data) => data.conflicts}
          pages={conflictPages}
          empty={["No open conflicts"]}
        >
          {(conflict) => <ConflictRow conflict={conflict} />}
        </Listing>
      ) : (
        <p className="muted">To see conflicts, a key also needs the scope memory:read.</p>
      )}
    </>
  );
}

function HeldRow({ memory }: { memory: Held }) {
  const { id } = memory;
  const agent = useAgents().find((agent) => agent.id === memory.agentId)?.name;
  const about = <Content text={memory.content} />;
  const release =
    (redact: boolean): Work =>
    async (client) => {
      await client.request("Release", { id, redact });
      return redact ? "It was redacted and released." : "It was released.";
    };
  const remove: Work = async (client) =>
    (await client.request("DeleteQuarantined", { id })).deleteQuarantinedMemory
      ? "It was deleted."
      : "It was already gone.";
  return (
    <div className="case">
      <div>
        {about}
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
      <div className="row">
        <Confirmed
          label="Release redacted"
          question="Release it as shown?"
          about={about}
          work={release(true)}
        >
          All that is masked here is removed for good.
        </Confirmed>
        <Confirmed
          label="Release as it is"
          question="Release it with its personal data?"
          about={about}
          work={release(false)}
        >
          Whoever may read this memory will see what is masked here.
        </Confirmed>
        <Confirmed label="Delete" question="Delete this memory?" about={about} work={remove}>
          It is deleted for good, with its history and its relationships.
        </Confirmed>
      </div>
    </div>
  );
}

function ConflictRow({ conflict: { id, existing, incoming, similarity } }: { conflict: Conflict }) {
  const isBackdated = new Date(incoming.observedAt) < new Date(existing.observedAt);
  const [earlier, later] = isBackdated ? [incoming, existing] : [existing, incoming];
  const choice = (label: string, resolution: ConflictResolution, effect: string, kept?: SummaryFragment) => (
    <Confirmed
      label={label}
      question={`${label}?`}
      about={(kept ? [kept] : [earlier, later]).map((memory) => (
        <Content key={memory.id} text={memory.content} />
      ))}
      work={async (client) => {
        await client.request("Resolve", { input: { id, resolution, keepId: kept?.id } });
        return `The conflict is settled. ${effect}`;
      }}
    >
      {effect}
    </Confirmed>
  );
  return (
    <div className="case">
      <div className="pairs">
        {Object.entries({ Earlier: earlier, Later: later }).map(([side, memory]) => (
          <div key={side} className="side">
            <h3>{side}</h3>
            <Content text={memory.content} />
            <Facts memory={memory} />
          </div>
        ))}
      </div>
      <div className="row">
        {choice("Keep the later", "SUPERSEDE", "The earlier memory is superseded.", later)}
        {choice("Keep the earlier", "SUPERSEDE", "The later memory is superseded.", earlier)}
        {choice("Keep both", "KEEP_BOTH", "Both stay active, marked as contradicting each other.")}
        {choice("Not a conflict", "DISMISS", "Neither memory changes.")}
        <span className="muted aside">Similarity {similarity.toFixed(2)}</span>
      </div>
    </div>
  );
}
