import { useQuery, useViewer } from "../api/hooks";
import { useChoices } from "../route";
import { AgentSelect, Options } from "../ui/forms";
import { Await, Empty } from "../ui/states";
import { counted, Heading, TIME_ZONE } from "../ui/text";
import { useSettled } from "../ui/useSettled";

const BUDGETS = { 500: "500 tokens", 2000: "2,000 tokens", 8000: "8,000 tokens" };

export function Recall() {
  const bound = useViewer().actorId;
  const { choices, control } = useChoices({ query: "", agentId: "", actorId: "", tokens: "2000" });
  const settled = useSettled(choices);
  const actorId = bound ?? settled.actorId.trim();
  const input = {
    query: settled.query.trim() || undefined,
    agentId: settled.agentId || undefined,
    ...(actorId ? { actorId } : { shared: true }),
    maxTokens: Number(settled.tokens),
    timeZone: TIME_ZONE,
  };
  const query = useQuery("Recalled", { input });
  return (
    <>
      <Heading title="Recall" about="The very text that an agent would put in its model's prompt." />
      <div className="filters" role="search">
        <input
          type="search"
          className="query"
          placeholder="What the user said"
          {...control("query", "Message")}
        />
        <AgentSelect none="All agents" {...control("agentId", "Agent")} />
        <input
          type="search"
          placeholder="No end user: shared only"
          {...control("actorId", "End user")}
          {...(bound && { value: bound, disabled: true })}
        />
        <select {...control("tokens", "Budget")}>
          <Options of={BUDGETS} />
        </select>
      </div>
      <Await query={query}>
        {({ recall }) => (
          <section className="card stack" aria-label="Prompt">
            {recall?.text ? (
              <>
                <h2>About {counted(recall.tokens, "token", "tokens")}</h2>
                <pre dir="auto">{recall.text}</pre>
              </>
            ) : (
              <Empty title="Nothing is recalled">The model would get an empty text.</Empty>
            )}
          </section>
        )}
      </Await>
    </>
  );
}
