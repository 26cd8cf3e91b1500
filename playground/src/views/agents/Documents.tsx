import { useCan, useQuery, useViewer } from "../../api/hooks";
import { Opener } from "../../ui/Dialog";
import { Audience, audienceOf, Confirmed, Field, Form, Input, type Work } from "../../ui/forms";
import { Listing, usePages } from "../../ui/lists";
import { counted, Heading, number } from "../../ui/text";

export function Documents({ agentId }: { agentId: string }) {
  const [can, viewer, pages] = [useCan(), useViewer(), usePages()];
  const query = useQuery("Documents", { agentId, after: pages.after });
  const put: Work = async (client, form) => {
    const input = { agentId, name: form.text("name"), text: form.exact("text"), ...audienceOf(form) };
    const { putDocument } = await client.request("PutDocument", { input });
    return `It was stored as ${counted(putDocument?.passageCount ?? 0, "passage", "passages")}.`;
  };
  const forget =
    (id: string): Work =>
    async (client) =>
      (await client.request("ForgetDocument", { id })).forgetDocument
        ? "The document was forgotten."
        : "It was already gone.";
  return (
    <>
      <Heading
        title={`Documents of ${query.data?.agent?.name ?? "an agent"}`}
        about="A document is cut into passages, which are searched like any other memory."
      >
        {can("write") && (
          <Opener label="Add a document" primary>
            <Form label="Store it" work={put}>
              <Input label="Name" hint="It replaces a document of the same name" name="name" required />
              <Field label="Text" hint="Plain text or Markdown">
                <textarea name="text" rows={8} required />
              </Field>
              <div className="pairs">
                <Audience />
              </div>
            </Form>
          </Opener>
        )}
      </Heading>
      <Listing
        name="Documents"
        query={query}
        pick={(data) => data.documents}
        pages={pages}
        empty={["No documents"]}
        columns={["Name", "Passages", "Private to", ""]}
      >
        {({ id, name, passageCount, actorId }) => (
          <>
            <td className="wraps">{name}</td>
            <td>{number(passageCount)}</td>
            <td className="wraps">{actorId ?? <span className="muted">Shared</span>}</td>
            <td>
              {can("forget") && (actorId || !viewer.actorId) && (
                <div className="row end">
                  <Confirmed label="Forget" question={`Forget “${name}”?`} work={forget(id)}>
                    All of its passages are deleted for good.
                  </Confirmed>
                </div>
              )}
            </td>
          </>
        )}
      </Listing>
    </>
  );
}
