import { useEffect, useRef } from "react";
import type { Result } from "../../api/client";
import { useCan, useQuery, useViewer } from "../../api/hooks";
import { Meter } from "../../ui/charts";
import { go, here, link } from "../../route";
import { Opener } from "../../ui/Dialog";
import { Confirmed, type Work } from "../../ui/forms";
import { Properties } from "../../ui/lists";
import { Icon } from "../../ui/Icon";
import { Await, Empty } from "../../ui/states";
import { Content, Facts, hasKeys, Time, words } from "../../ui/text";
import { Relationships } from "./Relationships";
import { Edit, Supersede } from "./writes";

type Hit = NonNullable<Result<"Search">["search"]>[number];
export type Memory = NonNullable<Result<"Memory">["memory"]>;

const PARTS: Record<keyof Hit["explanation"], string> = {
  vector: "Meaning",
  text: "Words",
  exact: "Exact match",
  context: "Conversation",
  speaker: "Speaker",
  date: "Date",
  votes: "Votes",
  recency: "Recency",
};

export function Detail({ id, hit }: { id: string; hit?: Hit }) {
  const query = useQuery("Memory", { id });
  const panel = useRef<HTMLElement>(null);
  useEffect(() => panel.current?.focus(), []);
  const close = () => {
    document.getElementById(`row-${id}`)?.focus();
    go(here({ id: "" }));
  };
  return (
    <section
      ref={panel}
      tabIndex={-1}
      className="card detail"
      aria-label="Memory"
      onKeyDown={(event) => event.key === "Escape" && !document.querySelector("dialog") && close()}
    >
      <button className="quiet dismiss" aria-label="Close the memory" onClick={close}>
        <Icon name="close" />
      </button>
      <Await query={query}>
        {({ memory }) =>
          memory ? (
            <>
              <header>
                <Content text={memory.content} />
                <Facts memory={memory} />
              </header>
              <Actions memory={memory} onForgotten={close} />
              {hit && <Explanation hit={hit} />}
              {memory.relationships.length > 0 && <Relationships memory={memory} />}
              {memory.history.length > 0 && <History memory={memory} />}
              <Particulars memory={memory} />
            </>
          ) : (
            <Empty title="No such memory">It does not exist, or this key may not see it.</Empty>
          )
        }
      </Await>
    </section>
  );
}

function Actions({ memory, onForgotten }: { memory: Memory; onForgotten: () => void }) {
  const [can, viewer] = [useCan(), useViewer()];
  const { id, agent, actorId, sessionId } = memory;
  // A bound caller may read shared memories, and other agents', but not change them.
  const isOwn = (!viewer.actorId || actorId) && (viewer.agentId ?? agent.id) === agent.id;
  const conversation = sessionId && { agentId: agent.id, actorId: actorId ?? "", sessionId, order: "said" };
  const forget: Work = async (client) => {
    const existed = (await client.request("Forget", { id })).forget;
    onForgotten();
    return existed ? "It was forgotten." : "It was already gone.";
  };
  return (
    <div className="row">
      {isOwn && can("write") && memory.status === "ACTIVE" && !memory.document && (
        <>
          <Opener label="Edit" title="Edit this memory">
            <Edit of={memory} />
          </Opener>
          <Opener label="Supersede" title="What holds instead?">
            <Supersede of={memory} />
          </Opener>
        </>
      )}
      {isOwn && can("forget") && (
        <Confirmed
          label="Forget"
          question="Forget this memory?"
          about={<Content text={memory.content} />}
          work={forget}
        >
          It is deleted for good, with its history and its relationships.
        </Confirmed>
      )}
      {conversation && <a href={link("memories", id, conversation)}>Read the conversation</a>}
    </div>
  );
}

function Explanation({ hit }: { hit: Hit }) {
  const parts = (Object.keys(PARTS) as (keyof typeof PARTS)[]).filter((part) => hit.explanation[part] !== 0);
  return (
    <section>
      <h2>Why it scored {hit.score.toFixed(2)}</h2>
      <ul className="bars">
        {parts.map((part) => (
          <li key={part}>
            <span>{PARTS[part]}</span>
            <Meter share={hit.explanation[part]} />
            <b>{hit.explanation[part].toFixed(2)}</b>
          </li>
        ))}
      </ul>
    </section>
  );
}

function History({ memory }: { memory: Memory }) {
  const revisions = [{ ...memory, validFrom: memory.updatedAt }, ...memory.history];
  const changesOf = (place: number) =>
    (["content", "tags", "labels", "metadata"] as const).filter(
      (part) =>
        place + 1 < revisions.length &&
        JSON.stringify(revisions[place]?.[part]) !== JSON.stringify(revisions[place + 1]?.[part]),
    );
  return (
    <section>
      <h2>History</h2>
      <ol className="history">
        {revisions.map(({ revision, content, tags, validFrom }, place) => (
          <li key={revision}>
            <Content text={content} />
            <div className="facts">
              <span>Revision {revision}</span>
              <Time at={validFrom} precise />
              {changesOf(place).length > 0 && <span>Changed: {changesOf(place).join(", ")}</span>}
              {tags.length > 0 && <span>Tags: {tags.join(", ")}</span>}
            </div>
          </li>
        ))}
      </ol>
    </section>
  );
}

function Particulars({ memory }: { memory: Memory }) {
  const labels = memory.labels.map(
    ({ category, confidence }) => `${words(category)} ${Math.round(confidence * 100)}%`,
  );
  const rows = {
    Id: <code>{memory.id}</code>,
    Labels: labels.join(", "),
    Tags: memory.tags.join(", "),
    Document: memory.document?.name,
    Session: memory.sessionId,
    Redacted: memory.redactions.join(", "),
    Expires: memory.expiresAt && <Time at={memory.expiresAt} precise />,
    Metadata: hasKeys(memory.metadata) && <pre>{JSON.stringify(memory.metadata, null, 2)}</pre>,
  };
  return (
    <section>
      <Properties of={rows} />
    </section>
  );
}
