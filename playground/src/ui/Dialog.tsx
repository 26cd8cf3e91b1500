import { useId, useLayoutEffect, useRef, useState, type ReactNode } from "react";
import type { Operation, Result, Variables } from "../api/client";
import { useAction } from "../api/hooks";
import { Icon } from "./Icon";
import { Failure } from "./states";

/** A native modal dialog: the browser traps the focus, closes it on Escape and gives the focus back. */
export function Dialog({
  title,
  onClose,
  children,
}: {
  title: string;
  onClose: () => void;
  children: ReactNode;
}) {
  const ref = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const dialog = ref.current;
    dialog?.showModal();
    return () => dialog?.close();
  }, []);
  return (
    <dialog ref={ref} aria-labelledby={titleId} onClose={onClose}>
      <div className="stack">
        <h2 id={titleId}>{title}</h2>
        {children}
      </div>
      <button className="quiet dismiss" aria-label="Close" onClick={onClose}>
        <Icon name="close" />
      </button>
    </dialog>
  );
}

/** A button for a change that cannot be undone. It asks first. */
export function Confirmed<Name extends Operation>(props: {
  label: string;
  question: string;
  operation: Name;
  variables: Variables<Name>;
  onDone?: (result: Result<Name>) => void;
  children: ReactNode;
}) {
  const [open, setOpen] = useState(false);
  const action = useAction();
  const confirm = async () => {
    const result = await action.run(props.operation, props.variables);
    if (!result) return;
    setOpen(false);
    props.onDone?.(result);
  };
  return (
    <>
      <button onClick={() => setOpen(true)}>{props.label}</button>
      {open && (
        <Dialog title={props.question} onClose={() => setOpen(false)}>
          <p className="muted">{props.children}</p>
          <Failure error={action.error} />
          <div className="row end">
            <button onClick={() => setOpen(false)}>Cancel</button>
            <button className="danger" disabled={action.busy} onClick={() => void confirm()}>
              {props.label}
            </button>
          </div>
        </Dialog>
      )}
    </>
  );
}
