import { useCan, useQuery } from "../../api/hooks";
import { here, useChoices, useRoute } from "../../route";
import { Opener } from "../../ui/Dialog";
import { Listing, usePages } from "../../ui/lists";
import { counted, Heading, MemoryLink, TIME_ZONE } from "../../ui/text";
import { Meter } from "../../ui/charts";
import { useSettled } from "../../ui/useSettled";
import { Detail } from "./Detail";
import { filterOf, Filters, NO_CHOICES, SORTINGS } from "./Filters";
import { NewMemory } from "./writes";

const NONE: [string, string] = [
  "No memories found",
  "Nothing that this key may see fits the search and the filters.",
];

export function Memories() {
  const [{ id }, can, pages] = [useRoute(), useCan(), usePages()];
  const { choices, control } = useChoices(NO_CHOICES);
  const settled = useSettled(choices);
  const [agentId, query, filter] = [settled.agentId || undefined, settled.query.trim(), filterOf(settled)];
  // A cursor belongs to the choices that it was made under.
  const after = JSON.stringify(settled) === JSON.stringify(choices) ? pages.after : undefined;
  const list = useQuery("Memories", query ? null : { agentId, filter, after, ...SORTINGS[settled.order] });
  const input = { agentId, query, filter, mode: settled.mode, allActors: true, timeZone: TIME_ZONE };
  const search = useQuery("Search", query ? { input } : null);
  const [hits, total] = [search.data?.search ?? [], list.data?.memories?.totalCount];
  const row = (of: string) => ({ id: `row-${of}`, href: here({ id: of }), "aria-current": of === id });

  return (
    <>
      <Heading title="Memories" about="Browse what is stored, or search it as an agent would.">
        {can("write") && (
          <Opener label="New memory" primary>
            <NewMemory agentId={choices.agentId} actorId={choices.actorId.trim()} />
          </Opener>
        )}
      </Heading>
      <Filters choices={choices} control={control} />
      <div className={`${id && "split"} ${settled.order === "said" ? "unabridged" : ""}`}>
        {query ? (
          <Listing
            name="Results"
            heading={hits.length > 0 && counted(hits.length, "best match", "best matches")}
            query={search}
            pick={() => ({ nodes: hits.map(({ memory, score }) => ({ ...memory, score })) })}
            empty={NONE}
          >
            {(hit) => (
              <MemoryLink memory={hit} {...row(hit.id)}>
                <span className="score">
                  {hit.score.toFixed(2)}
                  <Meter share={hit.score} />
                </span>
              </MemoryLink>
            )}
          </Listing>
        ) : (
          <Listing
            name="Results"
            heading={total ? counted(total, "memory", "memories") : undefined}
            query={list}
            pick={(data) => data.memories}
            pages={pages}
            empty={NONE}
          >
            {(memory) => <MemoryLink memory={memory} {...row(memory.id)} />}
          </Listing>
        )}
        {id && <Detail key={id} id={id} hit={hits.find((hit) => hit.memory.id === id)} />}
      </div>
    </>
  );
}
