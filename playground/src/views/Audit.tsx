import { useState } from "react";
import type { Result } from "../api/client";
import { useAction, useQuery } from "../api/hooks";
import { Pager, usePages } from "../ui/paging";
import { Await, Empty, Failure } from "../ui/states";
import { counted, Heading, ShortId, Time } from "../ui/text";
import { useSettled } from "../ui/useSettled";

type Entry = NonNullable<Result<"AuditLog">["auditLog"]>["nodes"][number];

export function Audit() {
  const [typed, setTyped] = useState("");
  const action = useSettled(typed).trim();
  const pages = usePages(action);
  const query = useQuery("AuditLog", { filter: { action: action || undefined }, after: pages.after });
  const check = useAction();
  const [outcome, setOutcome] = useState<Result<"Verify">>();
  const verify = async () => {
    if (check.busy) return;
    setOutcome(undefined);
    setOutcome(await check.run("Verify", {}));
  };
  const seen = new Set(query.data?.auditLog?.nodes.map((entry) => entry.action));
  return (
    <>
      <Heading
        title="Audit log"
        about="Every change and refusal, sealed in a signed tree. It holds no memory text."
      >
        <input
          type="search"
          list="actions"
          aria-label="Action"
          placeholder="Filter by action"
          value={typed}
          onChange={(event) => setTyped(event.target.value)}
        />
        <datalist id="actions">
          {[...seen].map((name) => (
            <option key={name} value={name} />
          ))}
        </datalist>
        <button className="primary" aria-disabled={check.busy} onClick={() => void verify()}>
          {check.busy ? "Verifying…" : "Verify the log"}
        </button>
      </Heading>
      <Failure error={check.error} />
      {outcome && <Verdict outcome={outcome} />}
      <Await query={query}>
        {({ auditLog }) => (
          <>
            <div className="card flush scrolls">
              {auditLog?.nodes.length ? (
                <table>
                  <thead>
                    <tr>
                      {["No.", "Time", "Action", "By", "End user", "Subject", "Detail"].map((name) => (
                        <th key={name}>{name}</th>
                      ))}
                    </tr>
                  </thead>
                  <tbody>
                    {auditLog.nodes.map((entry) => (
                      <Row key={entry.id} entry={entry} />
                    ))}
                  </tbody>
                </table>
              ) : (
                <Empty title="No entries">
                  An action is matched whole, as in <code>memory.remember</code>.
                </Empty>
              )}
            </div>
            <Pager pages={pages} info={auditLog?.pageInfo} />
          </>
        )}
      </Await>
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
          {verdict.position != null && ` (from entry ${verdict.position})`}
        </p>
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

function Row({ entry }: { entry: Entry }) {
  const [subject, ...others] = entry.subjectIds;
  const detail = Object.entries(entry.detail ?? {}).map(
    ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return (
    <tr>
      <td className="muted">{entry.position ?? "unsealed"}</td>
      <td>
        <Time at={entry.at} precise />
      </td>
      <td>
        <span className={entry.action.endsWith(".refused") ? "badge bad" : "badge"}>{entry.action}</span>
      </td>
      <td>
        {entry.person ?? (entry.keyId ? <ShortId id={entry.keyId} /> : <span className="muted">system</span>)}
      </td>
      <td className="wraps">
        {entry.actorId ?? (entry.actorPseudonym && <span className="muted">erased</span>)}
      </td>
      <td>
        {subject && <ShortId id={subject} />}
        {others.length > 0 && <span className="muted"> +{others.length}</span>}
      </td>
      <td className="muted wraps">{detail.join(", ")}</td>
    </tr>
  );
}
