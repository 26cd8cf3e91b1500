import { useState } from "react";
import type { ReceiptFragment } from "../../generated/api";
import type { Client, Result } from "../api/client";
import { useCan, useQuery, useViewer } from "../api/hooks";
import { go, link, useRoute } from "../route";
import { Opener } from "../ui/Dialog";
import { Confirmed, Form, submitted, type Work } from "../ui/forms";
import { Listing, Properties, usePages } from "../ui/lists";
import { Empty } from "../ui/states";
import { counted, Heading, MemoryLink, number, Time } from "../ui/text";

export function Users() {
  const [{ id }, bound] = [useRoute(), useViewer().actorId];
  if (id && bound && id !== bound) return <Empty title="This is another end user than the one you act for" />;
  return id ? <User key={id} id={id} /> : <All />;
}

function All() {
  const [can, pages] = [useCan(), usePages()];
  const query = useQuery("Users", can("read") ? { after: pages.after } : null);
  return (
    <>
      <Heading title="End users" about="The people that your agents keep private memories of.">
        <form className="row" onSubmit={submitted((form) => go(link("users", form.text("id"))))}>
          <input name="id" aria-label="End user" placeholder="An end user's id" autoComplete="off" required />
          <button>Open</button>
        </form>
      </Heading>
      {can("read") && (
        <Listing
          name="End users"
          query={query}
          pick={(data) => data.actors}
          pages={pages}
          empty={["No end user has a private memory"]}
          columns={["Id", "Active memories"]}
        >
          {({ id, memoryCount }) => (
            <>
              <td className="wraps">
                <a href={link("users", id)}>{id}</a>
              </td>
              <td>{number(memoryCount)}</td>
            </>
          )}
        </Listing>
      )}
    </>
  );
}

/** Saves the file only once all of it has come. */
async function download(client: Client, actorId: string) {
  const lines: string[] = [];
  let [after, withheld]: [string | null | undefined, number] = [undefined, 0];
  do {
    const page: Result<"Export">["export"] = (await client.request("Export", { actorId, after })).export;
    lines.push(...(page?.records ?? []).map((record) => `${JSON.stringify(record)}\n`));
    withheld += (page?.withheld ?? 0) + (page?.withheldInQuarantine ?? 0);
    after = page?.nextCursor;
  } while (after);
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  Object.assign(document.createElement("a"), { href, download: `${actorId}.jsonl` }).click();
  URL.revokeObjectURL(href);
  const missing = withheld > 0 ? ` ${number(withheld)} more were withheld by the PII policy.` : "";
  return `The file has ${counted(lines.length, "record", "records")}.${missing}`;
}

function User({ id }: { id: string }) {
  const can = useCan();
  const profile = useQuery("Profile", can("read") ? { actorId: id } : null);
  const erasures = useQuery("Receipts", can("seeReceipts") ? { actorId: id } : null);
  const [latest, setLatest] = useState<ReceiptFragment | null>();
  const receipts = erasures.data?.erasures?.nodes ?? (latest ? [latest] : []);
  const count = profile.data?.stats?.memoryCount;
  const erase: Work = async (client) => {
    const { eraseActor } = await client.request("EraseUser", { actorId: id });
    setLatest(eraseActor);
    return `The erasure deleted ${counted(eraseActor?.memoriesErased ?? 0, "memory", "memories")}.`;
  };
  return (
    <>
      <Heading title={id} about="An end user.">
        {count !== undefined && (
          <a href={link("memories", "", { actorId: id })}>{counted(count, "memory", "memories")}</a>
        )}
        {can("export") && (
          <Opener label="Download their data">
            <Form label="Download" work={(client) => download(client, id)}>
              <p className="muted">
                You get a JSON Lines file of their private memories, with earlier revisions and relationships.
              </p>
            </Form>
          </Opener>
        )}
        {can("eraseUser") && (
          <Confirmed label="Erase" question={`Erase “${id}”?`} work={erase}>
            Their private memories in every agent and the keys bound to them are deleted for good. Shared
            memories stay.
          </Confirmed>
        )}
      </Heading>
      {receipts.map((receipt) => (
        <Receipt key={receipt.id} of={receipt} />
      ))}
      {can("read") && (
        <Listing
          name="Profile"
          heading="Profile"
          query={profile}
          pick={({ recall }) => ({
            nodes: recall?.memories.filter((memory) => memory.key && memory.actorId === id) ?? [],
          })}
          empty={["No profile", "It is made of their memories that have a key, and leads every recall."]}
        >
          {(memory) => <MemoryLink memory={memory} />}
        </Listing>
      )}
    </>
  );
}

function Receipt({ of: receipt }: { of: ReceiptFragment }) {
  return (
    <section className="card stack" aria-label="Receipt">
      <h2>Receipt of an erasure</h2>
      <Properties
        of={{
          Id: <code>{receipt.id}</code>,
          Finished: receipt.erasedAt ? <Time at={receipt.erasedAt} precise /> : "Not yet",
          Memories: number(receipt.memoriesErased),
          Revisions: number(receipt.revisionsErased),
          Links: number(receipt.relationshipsErased),
          Keys: number(receipt.credentialsErased),
          Subject: <code>{receipt.subject}</code>,
        }}
      />
    </section>
  );
}
