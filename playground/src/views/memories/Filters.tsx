import type { Category, MemoryFilter, MemoryStatus, SearchMode } from "../../../generated/api";
import { AgentOptions, items } from "../../ui/forms";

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
const STATUSES = { ACTIVE: "Active", SUPERSEDED: "Superseded", "": "Any status" };

/** What the controls hold. "" is no choice. */
export const NO_CHOICES = {
  query: "",
  mode: "HYBRID" as SearchMode,
  agentId: "",
  category: "" as Category | "",
  status: "ACTIVE" as MemoryStatus | "",
  tags: "",
  actorId: "",
};
export type Choices = typeof NO_CHOICES;

export function filterOf({ category, status, tags, actorId }: Choices): MemoryFilter {
  return {
    categories: category ? [category] : undefined,
    statuses: status ? [status] : ["ACTIVE", "SUPERSEDED"],
    tags: items(tags).length > 0 ? items(tags) : undefined,
    actorId: actorId || undefined,
  };
}

export function Options({ of }: { of: Record<string, string> }) {
  return Object.entries(of).map(([value, label]) => (
    <option key={value} value={value}>
      {label}
    </option>
  ));
}

export function Filters(props: {
  choices: Choices;
  agents: { id: string; name: string }[];
  onChange: (change: Partial<Choices>) => void;
}) {
  const control = (name: keyof Choices, label: string) => ({
    "aria-label": label,
    value: props.choices[name],
    onChange: (event: { target: { value: string } }) => props.onChange({ [name]: event.target.value }),
  });
  return (
    <div className="filters" role="search">
      <input
        type="search"
        className="query"
        placeholder="Ask a question, or type some words"
        {...control("query", "Search")}
      />
      <select {...control("mode", "Search by")}>
        <Options of={MODES} />
      </select>
      <select {...control("agentId", "Agent")}>
        <option value="" disabled={props.choices.query.trim() !== ""}>
          All agents
        </option>
        <AgentOptions agents={props.agents} />
      </select>
      <select {...control("category", "Category")}>
        <Options of={{ "": "Any category", ...CATEGORIES }} />
      </select>
      <select {...control("status", "Status")}>
        <Options of={STATUSES} />
      </select>
      <input type="search" placeholder="Tags" {...control("tags", "Tags")} />
      <input type="search" placeholder="Private to" {...control("actorId", "Private to")} />
    </div>
  );
}
