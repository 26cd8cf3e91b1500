import { useEffect, useRef, type ReactNode } from "react";
import type { MoreFragment } from "../../generated/api";
import type { Loaded } from "../api/hooks";
import { go, here, useRoute } from "../route";
import { Await, Empty } from "./states";

/** The cursors that led to the current page, which the address holds under this name. */
export function usePages(name = "page") {
  const { params } = useRoute();
  const cursors = params[name]?.split(" ") ?? [];
  const address = (to: string[]) => here({ params: { ...params, [name]: to.join(" ") } });
  return { after: cursors.at(-1), cursors, address };
}

interface Props<Row> {
  name: string;
  heading?: ReactNode;
  /** What to say when there are no rows at all, and a hint. */
  empty: [string, string?];
  pages?: ReturnType<typeof usePages>;
  /** With these it is a table, and `children` gives each row's cells. */
  columns?: string[];
  children: (row: Row) => ReactNode;
}

interface Page<Row> {
  nodes: Row[];
  pageInfo?: MoreFragment;
}

/** A query's rows in a card, with its loading, failed and empty states, and its pages. */
export function Listing<Data, Row extends { id: string }>({
  query,
  pick,
  ...props
}: Props<Row> & { query: Loaded<Data>; pick: (data: Data) => Page<Row> | null | undefined }) {
  return (
    <Await query={query}>
      {(data) => <Rows {...props} page={pick(data) ?? { nodes: [] }} stale={query.stale} />}
    </Await>
  );
}

function Rows<Row extends { id: string }>(props: Props<Row> & { page: Page<Row>; stale: boolean }) {
  const { page, pages, columns, children, stale } = props;
  const card = useRef<HTMLElement>(null);
  const cursors = pages?.cursors ?? [];
  const previous = cursors.length > 0 && pages?.address(cursors.slice(0, -1));
  const { hasNextPage, endCursor } = page.pageInfo ?? {};
  const next = hasNextPage && endCursor && !stale && pages?.address([...cursors, endCursor]);
  const isEmpty = page.nodes.length === 0;
  // A later page that has been emptied says nothing of the pages before it.
  useEffect(() => {
    if (isEmpty && previous && !stale) go(previous, false);
  }, [isEmpty, previous, stale]);
  const turn = (label: string, address?: string | false | null) => (
    <button
      disabled={!address}
      onClick={() => {
        if (address) go(address);
        card.current?.scrollIntoView();
      }}
    >
      {label}
    </button>
  );
  return (
    <>
      <section ref={card} className="card flush scrolls" aria-label={props.name}>
        {props.heading && <h2 aria-live="polite">{props.heading}</h2>}
        {isEmpty ? (
          !previous && <Empty title={props.empty[0]}>{props.empty[1]}</Empty>
        ) : columns ? (
          <table>
            <thead>
              <tr>{columns.map((name) => (name ? <th key={name}>{name}</th> : <td key={name} />))}</tr>
            </thead>
            <tbody>
              {page.nodes.map((row) => (
                <tr key={row.id}>{children(row)}</tr>
              ))}
            </tbody>
          </table>
        ) : (
          <ul className="list">
            {page.nodes.map((row) => (
              <li key={row.id}>{children(row)}</li>
            ))}
          </ul>
        )}
      </section>
      {(previous || hasNextPage) && pages && (
        <nav className="row end pager" aria-label={`Pages of ${props.name}`}>
          <span className="muted">Page {cursors.length + 1}</span>
          {turn("Previous", previous)}
          {turn("Next", next)}
        </nav>
      )}
    </>
  );
}

/** Named values. Those that are empty are left out. */
export function Properties({ of }: { of: Record<string, ReactNode> }) {
  return (
    <dl className="properties">
      {Object.entries(of).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Tiles({ of }: { of: Record<string, string | undefined> }) {
  return (
    <div className="card tiles">
      <Properties of={of} />
    </div>
  );
}
