import { createContext, useContext, useEffect, useState } from "react";
import { ApiError, documentOf, type Client, type Operation, type Result, type Variables } from "./client";

export type Viewer = NonNullable<Result<"Viewer">["viewer"]>;

export const ClientContext = createContext<Client | null>(null);
export const ViewerContext = createContext<Viewer | null>(null);

export function useClient(): Client {
  const client = useContext(ClientContext);
  if (!client) throw new Error("not signed in");
  return client;
}

/** Whether the credential has a scope. Asking without it would put a refusal in the audit log. */
export function useScope(scope: string): boolean {
  return useContext(ViewerContext)?.scopes.includes(scope) ?? false;
}

export interface Loaded<Data> {
  /** The last answer, which a later failure does not remove. */
  data?: Data;
  error?: ApiError;
  /** What is here answers earlier variables. */
  stale: boolean;
}

/** Runs a query, and runs it again after each change. Null variables mean that it is not wanted. */
export function useQuery<Name extends Operation>(
  name: Name,
  variables: Variables<Name> | null,
): Loaded<Result<Name>> {
  const client = useClient();
  const asked = JSON.stringify(variables);
  const [state, setState] = useState<{ asked?: string; data?: Result<Name>; error?: ApiError }>({});

  useEffect(() => {
    const wanted = JSON.parse(asked) as Variables<Name> | null;
    if (!wanted) return;
    const controller = new AbortController();
    const { signal } = controller;
    let [running, again] = [false, false];
    // One at a time: to start afresh on each change would starve a slow query in a busy org.
    const run = async () => {
      again = true;
      if (running) return;
      running = true;
      while (again && !signal.aborted) {
        again = false;
        const outcome = await client.request(name, wanted, signal).then(
          (data) => ({ data }),
          (cause) => ({ error: ApiError.from(cause) }),
        );
        if (!signal.aborted) setState(({ data }) => ({ asked, data, ...outcome }));
      }
      running = false;
    };
    client.events.addEventListener("change", () => void run(), { signal });
    void run();
    return () => controller.abort();
  }, [client, name, asked]);

  return variables
    ? { data: state.data, error: state.error, stale: state.asked !== asked }
    : { stale: false };
}

/** Runs operations on demand. `run` gives undefined after a failure, which is then in `error`. */
export function useAction() {
  const client = useClient();
  const [state, setState] = useState<{ busy: boolean; error?: ApiError }>({ busy: false });
  async function run<Name extends Operation>(name: Name, variables: Variables<Name>) {
    setState({ busy: true });
    try {
      const result = await client.request(name, variables);
      setState({ busy: false });
      client.changed();
      return result;
    } catch (cause) {
      setState({ busy: false, error: ApiError.from(cause) });
      return undefined;
    }
  }
  return { ...state, run };
}

export type Liveness = "connecting" | "live" | "offline" | "off";
const REFRESH_MS = 1000;
const RECONNECT_MS = 5000;

/** Turns memory events into changes, at most one a second. */
export function useLiveChanges(): Liveness {
  const client = useClient();
  const allowed = useScope("memory:subscribe");
  const [liveness, setLiveness] = useState<Liveness>("connecting");
  const [attempt, setAttempt] = useState(0);

  useEffect(() => {
    if (!allowed) return;
    let refresh: number | undefined;
    let reconnect: number | undefined;
    let ended = false;
    const changed = () => {
      refresh ??= window.setTimeout(() => {
        refresh = undefined;
        client.changed();
      }, REFRESH_MS);
    };
    const lost = () => {
      if (ended) return;
      setLiveness("offline");
      // The queries find out why: a revoked key, or a gateway that is gone.
      client.changed();
      reconnect = window.setTimeout(() => setAttempt(attempt + 1), RECONNECT_MS);
    };
    const socket = client.socket();
    socket.on("connected", () => {
      setLiveness("live");
      // Whatever happened before the subscription began was not announced.
      changed();
    });
    const stop = socket.subscribe(
      { query: documentOf("Changes") },
      { next: changed, error: lost, complete: lost },
    );
    return () => {
      ended = true;
      stop();
      clearTimeout(refresh);
      clearTimeout(reconnect);
    };
  }, [client, allowed, attempt]);

  return allowed ? liveness : "off";
}

/** The agents that the credential reaches. */
export function useAgents() {
  const query = useQuery("Agents", useScope("memory:read") ? {} : null);
  return { ...query, agents: query.data?.agents?.nodes ?? [] };
}
