import { useContext, useState, type ComponentProps, type FormEvent, type ReactNode } from "react";
import type { Client } from "../api/client";
import { useAction, useAgents, useViewer } from "../api/hooks";
import { announce } from "../session";
import { CloseContext, Opener } from "./Dialog";
import { Failure } from "./states";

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

export function Input({ label, hint, ...input }: { label: string; hint?: string } & ComponentProps<"input">) {
  return (
    <Field label={label} hint={hint}>
      <input autoComplete="off" {...input} />
    </Field>
  );
}

export function Check({ label, ...input }: { label: string } & ComponentProps<"input">) {
  return (
    <label className="check">
      <input type="checkbox" {...input} />
      {label}
    </label>
  );
}

export interface Values {
  /** Without the spaces around it, which would make another id or name. */
  text(name: string): string;
  exact(name: string): string;
  all(name: string): string[];
}

/** A submit handler that keeps the form's values in the page. */
export function submitted(handle: (form: Values) => unknown) {
  return (event: FormEvent<HTMLFormElement>) => {
    event.preventDefault();
    const data = new FormData(event.currentTarget);
    const all = (name: string) => data.getAll(name).filter((value) => typeof value === "string");
    const exact = (name: string) => all(name)[0] ?? "";
    handle({ all, exact, text: (name) => exact(name).trim() });
  };
}

/** Does what a form is for, and says what really happened. */
export type Work = (client: Client, form: Values) => Promise<string | undefined>;

/** It is sent once at a time. After a failure it keeps its values; after a success its dialog closes. */
export function Form(props: { label: string; danger?: boolean; work: Work; children?: ReactNode }) {
  const action = useAction();
  const close = useContext(CloseContext);
  const send = (form: Values) =>
    action.run(async (client) => {
      announce(await props.work(client, form));
      close?.();
    });
  return (
    <form className="stack" onSubmit={submitted(send)}>
      {props.children}
      <Failure error={action.error} />
      <div className="row end">
        {close && (
          <button type="button" onClick={close}>
            Cancel
          </button>
        )}
        <button
          className={props.danger ? "danger" : "primary"}
          aria-disabled={action.busy}
          onClick={(event) => event.detail > 1 && event.preventDefault()}
        >
          {props.label}
        </button>
      </div>
    </form>
  );
}

/** A button for a change that cannot be undone. It asks first, and shows what it is about. */
export function Confirmed(props: {
  label: string;
  question: string;
  about?: ReactNode;
  work: Work;
  children: ReactNode;
}) {
  return (
    <Opener label={props.label} title={props.question}>
      <Form label={props.label} danger work={props.work}>
        {props.about && <div className="side">{props.about}</div>}
        <p className="muted">{props.children}</p>
      </Form>
    </Opener>
  );
}

/** The items of a list that was typed with commas, or with this between them. */
export const items = (text: string, between = ",") =>
  text
    .split(between)
    .map((item) => item.trim())
    .filter(Boolean);

export function Options({ of }: { of: Record<string, string> }) {
  return Object.entries(of).map(([value, label]) => (
    <option key={value} value={value}>
      {label}
    </option>
  ));
}

/** `none` names the choice of no agent, if there is one. */
export function AgentSelect({ none, ...select }: { none?: string } & ComponentProps<"select">) {
  const names = Object.fromEntries(useAgents().map(({ id, name }) => [id, name]));
  const chosen = String(select.value ?? select.defaultValue ?? "");
  // An agent that is in force and not on the list must not look like another.
  const unlisted = chosen && !names[chosen] ? { [chosen]: chosen } : {};
  return (
    <select {...select}>
      <Options of={{ ...(none && { "": none }), ...names, ...unlisted }} />
    </select>
  );
}

/** Who will see what a form stores. `audienceOf` reads it. */
export function Audience({ actorId }: { actorId?: string }) {
  const bound = useViewer().actorId;
  const [shared, setShared] = useState(false);
  if (bound) return <Input label="Private to" value={bound} readOnly />;
  return (
    <>
      <Field label="Seen by">
        <select name="seen" onChange={(event) => setShared(event.target.value === "all")}>
          <Options of={{ one: "One end user", all: "Every end user of the agent" }} />
        </select>
      </Field>
      <Input
        label="Private to"
        name="actor"
        placeholder="An end user's id"
        defaultValue={actorId}
        pattern=".*\S.*"
        required
        disabled={shared}
      />
    </>
  );
}

export const audienceOf = (form: Values) =>
  form.text("seen") === "all" ? { shared: true } : { actorId: form.text("actor") || undefined };
