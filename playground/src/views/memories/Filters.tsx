import type { Category, MemoryFilter, SearchMode } from "../../../generated/api";
import type { Variables } from "../../api/client";
import type { Control } from "../../route";
import { AgentSelect, items, Options } from "../../ui/forms";

export const CATEGORIES: Record<Category, string> = {
  FACTUAL: "Factual",
  PREFERENCE: "Preference",
  BEHAVIORAL: "Behavioral",
  EPISODIC: "Episodic",
  PROCEDURAL: "Procedural",
};
const MODES: Record<SearchMode, string> = {
  HYBRID: "Meaning and words",
  VECTOR: "Meaning only",
  TEXT: "Words only",
};
const STATUSES = { ACTIVE: "Active", SUPERSEDED: "Superseded", any: "Any status" };
const ORDERS = {
  stored: "Last stored first",
  changed: "Last changed first",
  observed: "Last observed first",
  said: "In the order said",
};
export const SORTINGS: Record<keyof typeof ORDERS, Pick<Variables<"Memories">, "orderBy" | "direction">> = {
  stored: {},
  changed: { orderBy: "UPDATED_AT" },
  observed: { orderBy: "OBSERVED_AT" },
  said: { orderBy: "OBSERVED_AT", direction: "OLDEST_FIRST" },
};

/** What the controls hold. "" is no choice. */
export const NO_CHOICES = {
  query: "",
  mode: "HYBRID" as SearchMode,
  order: "stored" as keyof typeof ORDERS,
  agentId: "",
  category: "" as Category | "",
  status: "ACTIVE" as keyof typeof STATUSES,
  tags: "",
  actorId: "",
  sessionId: "",
};
export type Choices = typeof NO_CHOICES;

export function filterOf({ category, status, tags, actorId, sessionId }: Choices): MemoryFilter {
  return {
    categories: category ? [category] : undefined,
    statuses: status === "any" ? ["ACTIVE", "SUPERSEDED"] : [status],
    tags: items(tags).length > 0 ? items(tags) : undefined,
    actorId: actorId.trim() || undefined,
    sessionId: sessionId.trim() || undefined,
  };
}

export function Filters({ choices, control }: { choices: Choices; control: Control<Choices> }) {
  return (
    <div className="filters" role="search">
      <input
        type="search"
        className="query"
        placeholder="Ask a question, or type some words"
        {...control("query", "Search")}
      />
      {choices.query.trim() ? (
        <select {...control("mode", "Search by")}>
          <Options of={MODES} />
        </select>
      ) : (
        <select {...control("order", "Order")}>
          <Options of={ORDERS} />
        </select>
      )}
      <AgentSelect none="All agents" {...control("agentId", "Agent")} />
      <select {...control("category", "Category")}>
        <Options of={{ "": "Any category", ...CATEGORIES }} />
      </select>
      <select {...control("status", "Status")}>
        <Options of={STATUSES} />
      </select>
      <input type="search" placeholder="Tags" {...control("tags", "Tags")} />
      <input type="search" placeholder="Private to" {...control("actorId", "Private to")} />
      <input type="search" placeholder="Session" {...control("sessionId", "Session")} />
    </div>
  );
}
