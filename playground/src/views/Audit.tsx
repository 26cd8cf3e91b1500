import { useState } from "react";
import type { Result } from "../api/client";
import { useAction, useQuery } from "../api/hooks";
import { link, useChoices } from "../route";
import { Listing, usePages } from "../ui/lists";
import { Failure } from "../ui/states";
import { counted, Heading, ShortId, Time } from "../ui/text";
import { useSettled } from "../ui/useSettled";

type Entry = NonNullable<Result<"AuditLog">["auditLog"]>["nodes"][number];

export function Audit() {
  const pages = usePages();
  const { choices, control } = useChoices({ action: "", keyId: "", actorId: "", upTo: "" });
  const filter = {
    actionPrefix: choices.action.trim() || undefined,
    keyId: choices.keyId.trim() || undefined,
    actorId: choices.actorId.trim() || undefined,
    upToPosition: choices.upTo ? Number(choices.upTo) : undefined,
  };
  const query = useQuery("AuditLog", { filter: useSettled(filter), after: pages.after });
  const check = useAction();
  const [outcome, setOutcome] = useState<Result<"Verify">>();
  const verify = () =>
    check.run(async (client) => {
      setOutcome(undefined);
      setOutcome(await client.request("Verify", {}));
    });
  return (
    <>
      <Heading
        title="Audit log"
        about="Every change and refusal, sealed in a signed tree. It holds no memory text."
      >
        <button className="primary" aria-disabled={check.busy} onClick={() => void verify()}>
          {check.busy ? "Verifying…" : "Verify the log"}
        </button>
      </Heading>
      <Failure error={check.error} />
      {outcome && <Verdict outcome={outcome} />}
      <div className="filters" role="search">
        <input type="search" placeholder="Action, or its start: key." {...control("action", "Action")} />
        <input type="search" placeholder="A key's id" {...control("keyId", "Key")} />
        <input type="search" placeholder="End user" {...control("actorId", "End user")} />
        <input type="number" min={0} placeholder="Go to entry no." {...control("upTo", "Entry")} />
      </div>
      <Listing
        name="Entries"
        query={query}
        pick={(data) => data.auditLog}
        pages={pages}
        empty={["No entries found"]}
        columns={["No.", "Time", "Action", "By", "End user", "Subject", "Detail"]}
      >
        {(entry) => <Cells entry={entry} />}
      </Listing>
    </>
  );
}

function Verdict({ outcome: { verifyAuditLog: verdict, auditCheckpoint } }: { outcome: Result<"Verify"> }) {
  if (!verdict) return null;
  if (!verdict.intact) {
    return (
      <div className="notice bad" role="alert">
        <p>
          <strong>The log is not as it was signed.</strong> {verdict.problem}
        </p>
        {verdict.position != null && (
          <a href={link("audit", "", { upTo: String(verdict.position) })}>Go to entry {verdict.position}</a>
        )}
      </div>
    );
  }
  return (
    <div className="notice good" role="status">
      <p>
        <strong>The log is intact.</strong> The gateway checked{" "}
        {counted(verdict.verified, "entry", "entries")}
        {verdict.unsealed > 0 && `, with ${verdict.unsealed} yet to be sealed`}.
      </p>
      {auditCheckpoint && <code title={auditCheckpoint.root}>root {auditCheckpoint.root.slice(0, 16)}…</code>}
    </div>
  );
}

function Cells({ entry }: { entry: Entry }) {
  const [subject, ...others] = entry.subjectIds;
  const detail = Object.entries(entry.detail ?? {}).map(
    ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return (
    <>
      <td className="muted">{entry.position ?? "unsealed"}</td>
      <td>
        <Time at={entry.at} precise />
      </td>
      <td>
        <span className={entry.action.endsWith(".refused") ? "badge bad" : "badge"}>{entry.action}</span>
      </td>
      <td className="wraps">
        {entry.person ??
          (entry.keyId ? (
            <a href={link("keys", "", { search: entry.keyId })}>
              <code>{entry.keyId}</code>
            </a>
          ) : (
            <span className="muted">system</span>
          ))}
      </td>
      <td className="wraps">
        {entry.actorId ?? (entry.actorPseudonym && <span className="muted">erased</span>)}
      </td>
      <td>
        {subject && <ShortId id={subject} />}
        {others.length > 0 && <span className="muted"> +{others.length}</span>}
      </td>
      <td className="muted wraps">{detail.join(", ")}</td>
    </>
  );
}
