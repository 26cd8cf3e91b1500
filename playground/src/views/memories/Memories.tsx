import { useState } from "react";
import type { SummaryFragment } from "../../../generated/api";
import { useAgents, useQuery, useScope } from "../../api/hooks";
import { useRoute } from "../../session";
import { Meter } from "../../ui/charts";
import { Pager, usePages } from "../../ui/paging";
import { Await, Empty } from "../../ui/states";
import { Content, counted, Facts, Heading } from "../../ui/text";
import { useSettled } from "../../ui/useSettled";
import { Detail } from "./Detail";
import { filterOf, Filters, NO_CHOICES } from "./Filters";
import { Remember } from "./Remember";

export function Memories() {
  const { id } = useRoute();
  const { agents } = useAgents();
  const canWrite = useScope("memory:write");
  const [choices, setChoices] = useState(NO_CHOICES);
  const settled = useSettled(choices);
  const pages = usePages(JSON.stringify(settled));

  // A search is always within one agent.
  const agentOf = (of: typeof choices) => of.agentId || (of.query.trim() && agents[0]?.id) || "";
  const [agentId, query, filter] = [agentOf(settled), settled.query.trim(), filterOf(settled)];
  const searching = Boolean(query && agentId);
  const list = useQuery(
    "Memories",
    searching ? null : { agentId: agentId || undefined, filter, after: pages.after },
  );
  const search = useQuery(
    "Search",
    searching ? { input: { agentId, query, filter, mode: settled.mode, allActors: true } } : null,
  );

  return (
    <>
      <Heading title="Memories" about="Browse what is stored, or search it as an agent would.">
        {canWrite && <Remember agents={agents} />}
      </Heading>
      <Filters
        choices={{ ...choices, agentId: agentOf(choices) }}
        agents={agents}
        onChange={(change) => setChoices({ ...choices, ...change })}
      />
      <div className={id ? "split" : undefined}>
        {searching ? (
          <Await query={search}>
            {({ search: hits }) => (
              <Rows rows={hits ?? []} title={counted(hits?.length ?? 0, "best match", "best matches")} />
            )}
          </Await>
        ) : (
          <Await query={list}>
            {({ memories }) => (
              <>
                <Rows
                  rows={memories?.nodes.map((memory) => ({ memory })) ?? []}
                  title={counted(memories?.totalCount ?? 0, "memory", "memories")}
                />
                <Pager pages={pages} info={memories?.pageInfo} />
              </>
            )}
          </Await>
        )}
        {id && <Detail key={id} id={id} hit={search.data?.search?.find((hit) => hit.memory.id === id)} />}
      </div>
    </>
  );
}

function Rows({ title, rows }: { title: string; rows: { memory: SummaryFragment; score?: number }[] }) {
  const { id } = useRoute();
  return (
    <section className="card flush" aria-label="Results">
      {rows.length === 0 ? (
        <Empty title="No memories found">
          Nothing that this key may see fits the search and the filters.
        </Empty>
      ) : (
        <h2 aria-live="polite">{title}</h2>
      )}
      <ul className="list">
        {rows.map(({ memory, score }) => (
          <li key={memory.id}>
            <a id={`row-${memory.id}`} href={`#/memories/${memory.id}`} aria-current={memory.id === id}>
              <Content text={memory.content} />
              <Facts memory={memory} />
              {score !== undefined && (
                <span className="score">
                  {score.toFixed(2)}
                  <Meter share={score} />
                </span>
              )}
            </a>
          </li>
        ))}
      </ul>
    </section>
  );
}
