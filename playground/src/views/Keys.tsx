import { useContext, useState } from "react";
import type { Result } from "../api/client";
import { useAction, useAgents, useQuery, useScope, ViewerContext } from "../api/hooks";
import { signIn } from "../session";
import { Confirmed, Dialog } from "../ui/Dialog";
import { AgentOptions, Field, submitted, type Values } from "../ui/forms";
import { Pager, usePages } from "../ui/paging";
import { Await, Empty, Failure } from "../ui/states";
import { Heading, ShortId, Time } from "../ui/text";

type Key = NonNullable<Result<"Keys">["apiKeys"]>["nodes"][number];
type OnIssued = (secret?: string) => void;

export function Keys() {
  const pages = usePages();
  const query = useQuery("Keys", { after: pages.after });
  const { agents } = useAgents();
  const canManage = useScope("key:manage");
  const [creating, setCreating] = useState(false);
  const [secret, setSecret] = useState<string>();
  const onIssued: OnIssued = (issued) => {
    setCreating(false);
    setSecret(issued);
  };
  return (
    <>
      <Heading
        title="Keys"
        about="Who can reach this org, and how far. A key can make only keys that are no wider."
      >
        {canManage && (
          <button className="primary" onClick={() => setCreating(true)}>
            New key
          </button>
        )}
      </Heading>
      <Await query={query}>
        {({ apiKeys }) => (
          <>
            <div className="card flush scrolls">
              {apiKeys?.nodes.length ? (
                <table>
                  <thead>
                    <tr>
                      {["Name", "Scopes", "Bound to", "Last used", "Status"].map((name) => (
                        <th key={name}>{name}</th>
                      ))}
                      <td />
                    </tr>
                  </thead>
                  <tbody>
                    {apiKeys.nodes.map((key) => (
                      <Row
                        key={key.id}
                        of={key}
                        agent={agents.find(({ id }) => id === key.agentId)?.name}
                        onIssued={onIssued}
                      />
                    ))}
                  </tbody>
                </table>
              ) : (
                <Empty title="No keys">Only keys that are no wider than yours are listed.</Empty>
              )}
            </div>
            <Pager pages={pages} info={apiKeys?.pageInfo} />
          </>
        )}
      </Await>
      {creating && (
        <Dialog title="New key" onClose={() => setCreating(false)}>
          <NewKey agents={agents} onIssued={onIssued} />
        </Dialog>
      )}
      {secret && <Secret secret={secret} onClose={() => setSecret(undefined)} />}
    </>
  );
}

function Row({ of: key, agent, onIssued }: { of: Key; agent?: string; onIssued: OnIssued }) {
  const { id } = key;
  const canManage = useScope("key:manage");
  const expired = key.expiresAt && new Date(key.expiresAt) <= new Date();
  const ended = key.revokedAt ? "Revoked" : expired && "Expired";
  const limits = [agent ?? key.agentId, key.actorId, ...key.allowedCidrs].filter(Boolean);
  return (
    <tr>
      <td className="wraps">
        {key.name}
        <div className="muted">
          <ShortId id={id} />
        </div>
      </td>
      <td className="wraps">
        {key.scopes.length <= 2 ? (
          <code>{key.scopes.join(" ")}</code>
        ) : (
          <details>
            <summary>{key.scopes.length} scopes</summary>
            <pre>{key.scopes.join("\n")}</pre>
          </details>
        )}
      </td>
      <td className="wraps">{limits.join(", ") || <span className="muted">The whole org</span>}</td>
      <td>{key.lastUsedAt ? <Time at={key.lastUsedAt} /> : <span className="muted">Not yet</span>}</td>
      <td>
        {ended ? (
          <span className="badge">{ended}</span>
        ) : key.expiresAt ? (
          <span className="badge warn">
            Until <Time at={key.expiresAt} precise />
          </span>
        ) : (
          <span className="badge good">Active</span>
        )}
      </td>
      <td>
        {canManage && !ended && (
          <div className="row end">
            {!key.replacedBy && (
              <Confirmed
                label="Rotate"
                question={`Rotate “${key.name}”?`}
                operation="RotateKey"
                variables={{ id }}
                onDone={({ rotateApiKey }) => onIssued(rotateApiKey?.secret)}
              >
                You get a new key with the same limits. This one works for another hour.
              </Confirmed>
            )}
            <Confirmed
              label="Revoke"
              question={`Revoke “${key.name}”?`}
              operation="RevokeKey"
              variables={{ id }}
            >
              It stops working at once, and so do its tokens. If you are signed in with it, so does this page.
            </Confirmed>
          </div>
        )}
      </td>
    </tr>
  );
}

function NewKey({ agents, onIssued }: { agents: { id: string; name: string }[]; onIssued: OnIssued }) {
  const scopes = useContext(ViewerContext)?.scopes ?? [];
  const action = useAction();
  const create = async (form: Values) => {
    const input = {
      name: form.text("name"),
      scopes: form.all("scope"),
      agentId: form.text("agent") || undefined,
      actorId: form.text("actor") || undefined,
    };
    const result = await action.run("CreateKey", { input });
    if (result) onIssued(result.createApiKey?.secret);
  };
  return (
    <form className="stack" onSubmit={submitted(create)}>
      <Field label="Name">
        <input name="name" autoComplete="off" placeholder="What it is for" required />
      </Field>
      <fieldset className="choices">
        <legend>Scopes</legend>
        {scopes.map((scope) => (
          <label key={scope}>
            <input type="checkbox" name="scope" value={scope} defaultChecked={scope === "memory:read"} />
            {scope}
          </label>
        ))}
      </fieldset>
      <div className="pairs">
        <Field label="Agent">
          <select name="agent">
            <option value="">All that you can reach</option>
            <AgentOptions agents={agents} />
          </select>
        </Field>
        <Field label="End user" hint="Optional">
          <input name="actor" autoComplete="off" placeholder="An end user's id" />
        </Field>
      </div>
      <Failure error={action.error} />
      <div className="row end">
        <button className="primary" disabled={action.busy}>
          Create the key
        </button>
      </div>
    </form>
  );
}

function Secret({ secret, onClose }: { secret: string; onClose: () => void }) {
  const [copy, setCopy] = useState("Copy");
  const toClipboard = async () => {
    try {
      await navigator.clipboard.writeText(secret);
      setCopy("Copied");
    } catch {
      // There is no clipboard over plain HTTP, except on localhost.
      setCopy("Select it to copy");
    }
  };
  return (
    <Dialog title="Your new key" onClose={onClose}>
      <p className="muted">It is shown this once. memward keeps only a hash of it.</p>
      <code className="secret">{secret}</code>
      <div className="row end">
        <button aria-live="polite" onClick={() => void toClipboard()}>
          {copy}
        </button>
        <button onClick={() => signIn([secret])}>Try it here</button>
        <button className="primary" onClick={onClose}>
          Done
        </button>
      </div>
    </Dialog>
  );
}
