import { useState } from "react";
import { ApiError, Client } from "../api/client";
import { isCredential, signIn } from "../session";
import { Field, submitted } from "../ui/forms";
import { Brand } from "../ui/Icon";
import { Failure } from "../ui/states";

export function SignIn() {
  return (
    <main className="gate">
      <div className="card stack">
        <Brand />
        <div>
          <h1>Sign in</h1>
          <p className="muted">
            The key decides which org you see. <code>memward dev</code> prints a link that signs you in.
          </p>
        </div>
        <KeyForm />
      </div>
    </main>
  );
}

export function KeyForm({ onDone }: { onDone?: () => void }) {
  const [state, setState] = useState<{ busy?: boolean; error?: ApiError }>({});
  const check = async (key: string) => {
    setState({ busy: true });
    try {
      if (!isCredential(key)) throw new ApiError("A key has only ASCII characters, and no spaces.");
      await new Client(key).request("Viewer", {});
      onDone?.();
      signIn([key]);
    } catch (cause) {
      setState({ error: ApiError.from(cause) });
    }
  };
  return (
    <form className="stack" onSubmit={submitted((form) => check(form.text("key").trim()))}>
      <Field label="API key or token" hint="Kept for this tab only">
        <input name="key" type="password" autoComplete="off" autoFocus required />
      </Field>
      <Failure error={state.error} />
      <button className="primary" disabled={state.busy}>
        Open the console
      </button>
    </form>
  );
}
