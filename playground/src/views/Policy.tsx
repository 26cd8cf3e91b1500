import { useState } from "react";
import type { NeverRedact, PiiAction, PiiPolicy, PiiPolicyInput } from "../../generated/api";
import { useQuery } from "../api/hooks";
import { Check, Confirmed, Field, items, Options, type Work } from "../ui/forms";
import { Await } from "../ui/states";
import { Content, entries, hasKeys, Heading } from "../ui/text";
import { useSettled } from "../ui/useSettled";

const KINDS: Record<Exclude<keyof PiiPolicy, "secondTier" | "neverRedact">, string> = {
  email: "Email addresses",
  phone: "Phone numbers",
  creditCard: "Card numbers",
  iban: "IBANs",
  ssn: "Social Security numbers",
  apiKey: "API keys",
  password: "Passwords",
  urlWithToken: "URLs with a token",
  ipAddress: "Public IP addresses",
  privateIp: "Private IP addresses",
  person: "Names (second tier)",
  location: "Places (second tier)",
};
const ACTIONS: Record<PiiAction, string> = {
  REDACT: "Redact",
  FINGERPRINT: "Redact, but keep findable",
  QUARANTINE: "Hold for review",
  REJECT: "Reject the write",
  ALLOW_PRIVATE: "Allow in private memories",
  ALLOW: "Allow",
};
const EXCEPTIONS: Record<keyof NeverRedact, string> = {
  domains: "Domains",
  cidrs: "Address ranges",
  values: "Exact values",
};

export function Policy() {
  const query = useQuery("Policy", {}, "polled");
  return (
    <>
      <Heading
        title="PII policy"
        about="What happens to each kind of personal data that the detector finds."
      />
      {query.data?.orgPolicy?.reprocessing && (
        <p className="notice">Stored memories are being checked against it.</p>
      )}
      {query.data?.orgPolicy ? (
        <Editor saved={query.data.orgPolicy.pii} />
      ) : (
        <Await query={query}>{() => null}</Await>
      )}
    </>
  );
}

function Editor({ saved }: { saved: PiiPolicy }) {
  // Only what was touched is sent, so that another's change to the rest stays.
  const [draft, setDraft] = useState<PiiPolicyInput>({});
  const [typed, setTyped] = useState<Partial<Record<keyof NeverRedact, string>>>({});
  const lines = (list: keyof NeverRedact) => typed[list] ?? saved.neverRedact[list].join("\n");
  const lists = Object.fromEntries(entries(EXCEPTIONS).map(([list]) => [list, items(lines(list), "\n")]));
  const input = hasKeys(typed) ? { ...draft, neverRedact: lists } : draft;
  const discard = () => {
    setDraft({});
    setTyped({});
  };
  const save: Work = async (client) => {
    await client.request("SetPolicy", { input });
    discard();
    return "The policy is in force.";
  };
  return (
    <div className="split">
      <section className="card stack" aria-label="Policy">
        <div className="pairs">
          {entries(KINDS).map(([kind, label]) => (
            <Field
              key={kind}
              label={label}
              hint={draft[kind] && draft[kind] !== saved[kind] ? "Not saved" : undefined}
            >
              <select
                value={draft[kind] ?? saved[kind]}
                onChange={({ target }) => setDraft({ ...draft, [kind]: target.value })}
              >
                <Options of={ACTIONS} />
              </select>
            </Field>
          ))}
        </div>
        <Check
          label="Second tier: have a Presidio analyzer look for names and places"
          checked={draft.secondTier ?? saved.secondTier}
          onChange={({ target }) => setDraft({ ...draft, secondTier: target.checked })}
        />
        <h2>
          Never redact <small>One on each line</small>
        </h2>
        <div className="pairs">
          {entries(EXCEPTIONS).map(([list, label]) => (
            <Field key={list} label={label}>
              <textarea
                rows={2}
                value={lines(list)}
                onChange={({ target }) => setTyped({ ...typed, [list]: target.value })}
              />
            </Field>
          ))}
        </div>
        {hasKeys(input) && (
          <div className="row end unsaved">
            {" "}
            <span className="badge warn">Not in force until you save</span>
            <button onClick={discard}>Discard</button>
            <Confirmed label="Save" question="Change the policy?" work={save}>
              It holds at once. Stored memories that it catches are hidden and held for review. What was
              redacted before does not come back.
            </Confirmed>
          </div>
        )}
      </section>
      <Trial policy={input} />
    </div>
  );
}

/** The text stays out of the address, since it is likely to be personal. */
function Trial({ policy }: { policy: PiiPolicyInput }) {
  const [text, setText] = useState("");
  const [isPrivate, setPrivate] = useState(false);
  const asked = useSettled({ text, policy, private: isPrivate });
  const query = useQuery("TryPolicy", asked.text.trim() ? asked : null);
  return (
    <section className="card stack" aria-label="Trial">
      <Field label="Try it on a text" hint="With your unsaved changes. Nothing is stored">
        <textarea rows={5} value={text} onChange={({ target }) => setText(target.value)} />
      </Field>
      <Check
        label="As a private memory"
        checked={isPrivate}
        onChange={({ target }) => setPrivate(target.checked)}
      />
      {asked.text.trim() && (
        <Await query={query}>
          {({ tryPiiPolicy: tried }) => (
            <div className="side">
              <h3>{tried?.quarantined ? "It would be held for review" : "It would be stored as"}</h3>
              <Content text={tried?.text ?? ""} />
            </div>
          )}
        </Await>
      )}
    </section>
  );
}
