import { useEffect, useState } from "react";
import { Client } from "./api/client";
import { useViewer, type Liveness } from "./api/hooks";
import { signOut, update, useSession, useTheme } from "./session";
import { Dialog } from "./ui/Dialog";
import { Field, submitted } from "./ui/forms";
import { Brand, Icon, type IconName } from "./ui/Icon";
import { useWaiting } from "./views/Review";
import { KeyForm } from "./views/SignIn";

export interface Place {
  path: IconName;
  title: string;
}

const LIVENESS: Record<Liveness, string> = {
  connecting: "Connecting",
  live: "Live",
  offline: "Reconnecting",
  off: "Not live",
};

export function Sidebar(props: { places: Place[]; current: Place; liveness: Liveness }) {
  const { keys } = useSession();
  const waiting = useWaiting();
  const otherTheme = useTheme() === "dark" ? "light" : "dark";
  const [adding, setAdding] = useState(false);
  return (
    <aside className="sidebar">
      <Brand />
      <Identity />
      <nav aria-label="Views">
        {props.places.map((place) => (
          <a
            key={place.path}
            href={`#/${place.path}`}
            aria-current={place === props.current ? "page" : undefined}
          >
            <Icon name={place.path} />
            {place.title}
            {place.path === "review" && waiting && waiting !== "0" && (
              <span className="count">{waiting}</span>
            )}
          </a>
        ))}
      </nav>
      <footer>
        <span role="status" className={`liveness ${props.liveness}`}>
          {LIVENESS[props.liveness]}
        </span>
        <Tool icon="plus" label="Add another key" onClick={() => setAdding(true)} />
        <Tool
          icon={otherTheme}
          label={`Use the ${otherTheme} theme`}
          onClick={() => update({ theme: otherTheme })}
        />
        <Tool icon="leave" label="Sign out" onClick={() => signOut(keys)} />
      </footer>
      {adding && (
        <Dialog title="Add another key" onClose={() => setAdding(false)}>
          <KeyForm onDone={() => setAdding(false)} />
        </Dialog>
      )}
    </aside>
  );
}

function Tool({ icon, label, onClick }: { icon: IconName; label: string; onClick: () => void }) {
  return (
    <button className="quiet" aria-label={label} title={label} onClick={onClick}>
      <Icon name={icon} />
    </button>
  );
}

/** A change of identity rebuilds the console. The control that caused it takes the focus again. */
let changedBy: "org" | "actor" | undefined;

function Identity() {
  const { keys, key, actor } = useSession();
  const viewer = useViewer();
  const names = useOrgNames(keys);
  const bound = !actor && viewer.actorId;
  const label = (of: string, place: number) => {
    const name = of === key ? viewer.org.name : names[place];
    if (!name) return `Key ${place + 1}`;
    return names.filter((other) => other === name).length > 1 ? `${name}, key ${place + 1}` : name;
  };
  const actFor = (next: string, keepsFocus = true) => {
    if (next === actor) return;
    changedBy = keepsFocus ? "actor" : undefined;
    update({ actor: next });
  };
  return (
    <div className="identity">
      <Field label="Org">
        <select
          autoFocus={changedBy === "org"}
          value={keys.indexOf(key ?? "")}
          onChange={(event) => {
            changedBy = "org";
            update({ key: keys[Number(event.target.value)], actor: "" });
          }}
        >
          {keys.map((of, place) => (
            <option key={place} value={place}>
              {label(of, place)}
            </option>
          ))}
        </select>
      </Field>
      <form onSubmit={submitted((form) => actFor(form.text("actor")))}>
        <Field label="Acting for">
          <input
            name="actor"
            type="search"
            autoComplete="off"
            autoFocus={changedBy === "actor"}
            placeholder="All end users"
            defaultValue={bound || actor}
            disabled={Boolean(bound)}
            onChange={(event) => event.target.value || actFor("")}
            onBlur={(event) => actFor(event.target.value.trim(), false)}
          />
        </Field>
      </form>
    </div>
  );
}

function useOrgNames(keys: string[]) {
  const [names, setNames] = useState<(string | undefined)[]>([]);
  useEffect(() => {
    const controller = new AbortController();
    const nameOf = (key: string) =>
      new Client(key).request("Viewer", {}, controller.signal).then(
        ({ viewer }) => viewer?.org.name,
        () => undefined,
      );
    void Promise.all(keys.map(nameOf)).then((found) => controller.signal.aborted || setNames(found));
    return () => controller.abort();
  }, [keys]);
  return names;
}
