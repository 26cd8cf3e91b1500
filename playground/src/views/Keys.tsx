import type { Result } from "../api/client";
import { useAgents, useCan, useQuery, useViewer } from "../api/hooks";
import { useChoices } from "../route";
import { replaceKey, showKey } from "../session";
import { Opener } from "../ui/Dialog";
import { AgentSelect, Check, Confirmed, Field, Form, Input, items, type Work } from "../ui/forms";
import { Listing, usePages } from "../ui/lists";
import { Heading, ShortId, Time } from "../ui/text";
import { useSettled } from "../ui/useSettled";

type Key = NonNullable<Result<"Keys">["apiKeys"]>["nodes"][number];

export function Keys() {
  const [can, pages] = [useCan(), usePages()];
  const { choices, control } = useChoices({ search: "" });
  const query = useQuery("Keys", {
    search: useSettled(choices.search).trim() || undefined,
    before: pages.after,
  });
  return (
    <>
      <Heading
        title="Keys"
        about="Who can reach this org, and how far. A key can make only keys that are no wider."
      >
        <input type="search" placeholder="Name, id or end user" {...control("search", "Find a key")} />
        {can("manageKeys") && (
          <Opener label="New key" primary>
            <NewKey />
          </Opener>
        )}
      </Heading>
      <Listing
        name="Keys"
        query={query}
        pick={({ apiKeys }) => apiKeys && { ...apiKeys, nodes: [...apiKeys.nodes].reverse() }}
        pages={pages}
        empty={["No keys found", "Only keys that are no wider than yours are listed."]}
        columns={["Name", "Scopes", "Bound to", "Last used", "Status", ""]}
      >
        {(key) => <Cells of={key} />}
      </Listing>
    </>
  );
}

function Cells({ of: key }: { of: Key }) {
  const { id } = key;
  const [can, isOwn] = [useCan(), useViewer().keyId === id];
  const agent = useAgents().find((agent) => agent.id === key.agentId)?.name;
  const expired = key.expiresAt && new Date(key.expiresAt) <= new Date();
  const ended = key.revokedAt ? "Revoked" : expired && "Expired";
  const limits = [agent ?? key.agentId, key.actorId, ...key.allowedCidrs].filter(Boolean);
  const rotate: Work = async (client) => {
    const { rotateApiKey: issued } = await client.request("RotateKey", { id });
    showKey(issued);
    if (issued && isOwn) replaceKey(issued.secret);
    return undefined;
  };
  const revoke: Work = async (client) =>
    (await client.request("RevokeKey", { id })).revokeApiKey
      ? "The key was revoked."
      : "It had already ended.";
  return (
    <>
      <td className="wraps">
        {key.name} {isOwn && <span className="badge good">This key</span>}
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
            {key.replacedBy ? "Rotated, works until" : "Until"} <Time at={key.expiresAt} precise />
          </span>
        ) : (
          <span className="badge good">Active</span>
        )}
      </td>
      <td>
        {can("manageKeys") && !ended && (
          <div className="row end">
            {!key.replacedBy && (
              <Confirmed label="Rotate" question={`Rotate “${key.name}”?`} work={rotate}>
                You get a new key with the same limits. This one works for another hour.
              </Confirmed>
            )}
            <Confirmed label="Revoke" question={`Revoke “${key.name}”?`} work={revoke}>
              It stops working at once, and so do its tokens. {isOwn && "You are signed in with it."}
            </Confirmed>
          </div>
        )}
      </td>
    </>
  );
}

const create: Work = async (client, form) => {
  const [expiry, addresses] = [form.text("expiry"), items(form.text("addresses"))];
  const input = {
    name: form.text("name"),
    scopes: form.all("scope"),
    agentId: form.text("agent") || undefined,
    actorId: form.text("actor") || undefined,
    allowedCidrs: addresses.length > 0 ? addresses : undefined,
    expiresAt: expiry ? new Date(expiry).toISOString() : undefined,
  };
  showKey((await client.request("CreateKey", { input })).createApiKey);
  return undefined;
};

function NewKey() {
  const { scopes, actorId } = useViewer();
  return (
    <Form label="Create the key" work={create}>
      <Input label="Name" name="name" placeholder="What it is for" required />
      <fieldset className="choices">
        <legend>Scopes</legend>
        {scopes.map((scope) => (
          <Check
            key={scope}
            label={scope}
            name="scope"
            value={scope}
            defaultChecked={scope === "memory:read"}
          />
        ))}
      </fieldset>
      <div className="pairs">
        <Field label="Agent">
          <AgentSelect name="agent" none="All that you can reach" />
        </Field>
        <Input
          label="End user"
          hint="Optional"
          name="actor"
          defaultValue={actorId ?? ""}
          readOnly={Boolean(actorId)}
          pattern=".*\S.*"
        />
        <Input label="Expires" hint="Optional" name="expiry" type="datetime-local" />
        <Input label="Addresses" hint="Optional" name="addresses" placeholder="192.0.2.0/24, …" />
      </div>
    </Form>
  );
}
