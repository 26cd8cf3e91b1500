// What is shown above the console, and must outlive a change of view or of key.

import { useEffect, useState } from "react";
import { announce, showKey, signIn, usePassing, useSession, type Issued } from "./session";
import { Dialog } from "./ui/Dialog";
import { Time } from "./ui/text";

const NOTICE_MS = 8000;

export function Overlays() {
  const { notice, issued } = usePassing();
  useEffect(() => {
    if (!notice) return;
    const timer = setTimeout(announce, NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);
  return (
    <div className="overlays">
      <div role="status">{notice && <p className="notice toast">{notice.text}</p>}</div>
      {issued && <Secret issued={issued} />}
    </div>
  );
}

function Secret({ issued: { secret, key } }: { issued: Issued }) {
  const [copy, setCopy] = useState("Copy");
  const isInUse = useSession().key === secret;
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
    <Dialog title="Your new key">
      <p className="muted">It is shown this once. memward keeps only a hash of it.</p>
      <code className="secret">{secret}</code>
      {key.expiresAt && (
        <p>
          It stops working on <Time at={key.expiresAt} precise />.
        </p>
      )}
      {isInUse && <p>This tab is signed in with it.</p>}
      <div className="row end">
        <button aria-live="polite" onClick={() => void toClipboard()}>
          {copy}
        </button>
        {!isInUse && <button onClick={() => signIn([secret])}>Try it here</button>}
        <button className="primary" onClick={(event) => event.detail < 2 && showKey(undefined)}>
          Done
        </button>
      </div>
    </Dialog>
  );
}
