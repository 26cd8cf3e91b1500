import { Component, type ReactNode } from "react";
import { ApiError } from "../api/client";
import { useClient, type Loaded } from "../api/hooks";

export function Loading() {
  return (
    <div className="loading" role="status" aria-label="Loading">
      <span />
      <span />
      <span />
    </div>
  );
}

export function Empty({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Failure({ error, onRetry }: { error?: ApiError; onRetry?: () => void }) {
  if (!error) return null;
  return (
    <div className="notice bad" role="alert">
      <p>
        {error.code && <code>{error.code}</code>} {error.message}
      </p>
      {onRetry && <button onClick={onRetry}>Try again</button>}
    </div>
  );
}

/** A query's loading state, its failure, or what `children` makes of its data. */
export function Await<Data>({
  query,
  children,
}: {
  query: Loaded<Data>;
  children: (data: Data) => ReactNode;
}) {
  const client = useClient();
  if (query.error && !query.stale) return <Failure error={query.error} onRetry={() => client.changed()} />;
  if (!query.data) return <Loading />;
  return (
    <div className="loaded" aria-busy={query.stale}>
      {children(query.data)}
    </div>
  );
}

/** Keeps the rest of the console up when a view fails, as GraphiQL's download can after an upgrade. */
export class Boundary extends Component<{ children: ReactNode }, { error?: ApiError }> {
  state: { error?: ApiError } = {};

  static getDerivedStateFromError(cause: unknown) {
    return { error: ApiError.from(cause) };
  }

  render() {
    const { error } = this.state;
    return error ? <Failure error={error} onRetry={() => location.reload()} /> : this.props.children;
  }
}
