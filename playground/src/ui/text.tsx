import type { ComponentProps, ReactNode } from "react";
import type { SummaryFragment } from "../../generated/api";
import { link } from "../route";

export const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const entries = <Key extends string>(names: Record<Key, string>) =>
  Object.entries(names) as [Key, string][];
export const number = (value: number) => value.toLocaleString();
export const counted = (count: number, one: string, many: string) =>
  `${number(count)} ${count === 1 ? one : many}`;
/** `DERIVED_FROM` as "Derived from". */
export const words = (name: string) => name.charAt(0) + name.slice(1).toLowerCase().replaceAll("_", " ");
export const hasKeys = (json: unknown) => Object.keys(json ?? {}).length > 0;

export function Time({ at, precise }: { at: string; precise?: boolean }) {
  const style = { dateStyle: "medium", timeStyle: precise ? "medium" : undefined } as const;
  return (
    <time dateTime={at} title={at}>
      {new Date(at).toLocaleString(undefined, style)}
    </time>
  );
}

/** The end of an id, since ids made at about the same time begin alike. */
export function ShortId({ id }: { id: string }) {
  return <code title={id}>…{id.slice(-8)}</code>;
}

/** Stored text, as text, with its placeholders marked. */
export function Content({ text }: { text: string }) {
  const parts = text.split(/(\[REDACTED-[a-z_]+[^\]\s]*\])/);
  return (
    <p className="content" dir="auto">
      {parts.map((part, place) => (place % 2 === 1 ? <mark key={place}>{part}</mark> : part))}
    </p>
  );
}

export function Facts({ memory }: { memory: SummaryFragment }) {
  return (
    <div className="facts">
      {memory.status !== "ACTIVE" && <span className="badge warn">{words(memory.status)}</span>}
      <span className="badge">{memory.speaker ?? words(memory.role ?? memory.category)}</span>
      {memory.key && <code>{memory.key}</code>}
      <span>{memory.agent.name}</span>
      <span>{memory.actorId ?? "shared"}</span>
      <Time at={memory.observedAt} />
    </div>
  );
}

/** A memory as a row of a list, which opens it. */
export function MemoryLink({
  memory,
  children,
  ...anchor
}: { memory: SummaryFragment } & ComponentProps<"a">) {
  return (
    <a href={link("memories", memory.id)} {...anchor}>
      <Content text={memory.content} />
      <Facts memory={memory} />
      {children}
    </a>
  );
}

export function Heading({ title, about, children }: { title: string; about: string; children?: ReactNode }) {
  return (
    <header className="heading">
      <div>
        <h1>{title}</h1>
        <p>{about}</p>
      </div>
      {children}
    </header>
  );
}
