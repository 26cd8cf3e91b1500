import { createContext, useId, useLayoutEffect, useRef, useState, type ReactNode } from "react";
import { Icon } from "./Icon";

/** Closes the dialog that a form is in. */
export const CloseContext = createContext<(() => void) | undefined>(undefined);

/**
 * A native modal dialog: the browser traps the focus and gives it back. Escape closes it until
 * something has been typed in it. With no `onClose`, only its own buttons do.
 */
export function Dialog(props: { title: string; onClose?: () => void; children: ReactNode }) {
  const { title, onClose, children } = props;
  const ref = useRef<HTMLDialogElement>(null);
  const hasDraft = useRef(false);
  const titleId = useId();
  const dismiss = () => (onClose && !hasDraft.current ? onClose() : ref.current?.showModal());
  useLayoutEffect(() => {
    const dialog = ref.current;
    dialog?.showModal();
    return () => dialog?.close();
  }, []);
  return (
    <dialog ref={ref} aria-labelledby={titleId} onInput={() => (hasDraft.current = true)} onClose={dismiss}>
      <div className="stack">
        <h2 id={titleId}>{title}</h2>
        <CloseContext value={onClose}>{children}</CloseContext>
      </div>
      {onClose && (
        <button className="quiet dismiss" aria-label="Close" onClick={onClose}>
          <Icon name="close" />
        </button>
      )}
    </dialog>
  );
}

/** A button that opens a dialog. The second half of a double click, meant for something else, does not. */
export function Opener(props: { label: string; title?: string; primary?: boolean; children: ReactNode }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button
        className={props.primary ? "primary" : undefined}
        onClick={(event) => event.detail < 2 && setOpen(true)}
      >
        {props.label}
      </button>
      {open && (
        <Dialog title={props.title ?? props.label} onClose={() => setOpen(false)}>
          {props.children}
        </Dialog>
      )}
    </>
  );
}
