import type { FormEvent, ReactNode } from "react";

export function Field({ label, hint, children }: { label: string; hint?: string; children: ReactNode }) {
  return (
    <label className="field">
      <span>
        {label} {hint && <small>{hint}</small>}
      </span>
      {children}
    </label>
  );
}

export interface Values {
  text(name: string): string;
  all(name: string): string[];
}

/** A submit handler that keeps the form's values in the page. */
export function submitted(handle: (form: Values) => unknown) {
  return (event: FormEvent<HTMLFormElement>) => {
    event.preventDefault();
    const data = new FormData(event.currentTarget);
    const all = (name: string) => data.getAll(name).filter((value) => typeof value === "string");
    handle({ all, text: (name) => all(name)[0] ?? "" });
  };
}

/** The items of a list that was typed with commas. */
export const items = (text: string) =>
  text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);

export function AgentOptions({ agents }: { agents: { id: string; name: string }[] }) {
  return agents.map(({ id, name }) => (
    <option key={id} value={id}>
      {name}
    </option>
  ));
}
