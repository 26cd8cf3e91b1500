import { useState } from "react";
import type { MoreFragment } from "../../generated/api";

/** The cursors that led to the current page. They are dropped when `list` changes. */
export function usePages(list = "") {
  const [state, setState] = useState({ list, cursors: [] as string[] });
  const cursors = state.list === list ? state.cursors : [];
  return { after: cursors.at(-1), cursors, go: (next: string[]) => setState({ list, cursors: next }) };
}

export function Pager({ pages, info }: { pages: ReturnType<typeof usePages>; info?: MoreFragment }) {
  const { cursors, go } = pages;
  const next = info?.hasNextPage ? info.endCursor : undefined;
  if (!next && cursors.length === 0) return null;
  return (
    <nav className="row end pager" aria-label="Pages">
      <span className="muted">Page {cursors.length + 1}</span>
      <button disabled={cursors.length === 0} onClick={() => go(cursors.slice(0, -1))}>
        Previous
      </button>
      <button disabled={!next} onClick={() => next && next !== pages.after && go([...cursors, next])}>
        Next
      </button>
    </nav>
  );
}
