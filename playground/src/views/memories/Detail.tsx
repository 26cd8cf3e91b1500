import { useEffect, useRef } from "react";
import type { Result } from "../../api/client";
import { useQuery, useScope } from "../../api/hooks";
import { Meter } from "../../ui/charts";
import { Confirmed } from "../../ui/Dialog";
import { Icon } from "../../ui/Icon";
import { Await, Empty } from "../../ui/states";
import { Content, Facts, hasKeys, Time, words } from "../../ui/text";
import { Relationships } from "./Relationships";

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
  const canForget = useScope("memory:delete");
  const panel = useRef<HTMLElement>(null);
  useEffect(() => panel.current?.focus(), []);
  const close = () => {
    document.getElementById(`row-${id}`)?.focus();
    location.hash = "#/memories";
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
              {hit && <Explanation hit={hit} />}
              {memory.relationships.length > 0 && <Relationships memory={memory} />}
              {memory.history.length > 0 && <History memory={memory} />}
              <Properties memory={memory} />
              {canForget && (
                <section className="row end">
                  <Confirmed
                    label="Forget"
                    question="Forget this memory?"
                    operation="Forget"
                    variables={{ id }}
                    onDone={close}
                  >
                    It is deleted for good, with its history and its relationships.
                  </Confirmed>
                </section>
              )}
            </>
          ) : (
            <Empty title="No such memory">It does not exist, or this key may not see it.</Empty>
          )
        }
      </Await>
    </section>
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
  return (
    <section>
      <h2>History</h2>
      <ol className="history">
        {revisions.map(({ revision, content, validFrom }) => (
          <li key={revision}>
            <Content text={content} />
            <div className="facts">
              <span>Revision {revision}</span>
              <Time at={validFrom} precise />
            </div>
          </li>
        ))}
      </ol>
    </section>
  );
}

function Properties({ memory }: { memory: Memory }) {
  const labels = memory.labels.map(
    ({ category, confidence }) => `${words(category)} ${Math.round(confidence * 100)}%`,
  );
  const rows = {
    Id: <code>{memory.id}</code>,
    Labels: labels.join(", "),
    Tags: memory.tags.join(", "),
    Session: memory.sessionId,
    Redacted: memory.redactions.join(", "),
    Expires: memory.expiresAt && <Time at={memory.expiresAt} precise />,
    Metadata: hasKeys(memory.metadata) && <pre>{JSON.stringify(memory.metadata, null, 2)}</pre>,
  };
  return (
    <section>
      <dl className="properties">
        {Object.entries(rows).map(
          ([name, value]) =>
            value && (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </div>
            ),
        )}
      </dl>
    </section>
  );
}
