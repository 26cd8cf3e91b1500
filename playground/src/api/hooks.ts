import { createContext, useContext, useEffect, useRef, useState } from "react";
import { announce } from "../session";
import { ApiError, documentOf, type Client, type Operation, type Result, type Variables } from "./client";
import { meets, NEEDS } from "./needs";

export type Viewer = NonNullable<Result<"Viewer">["viewer"]>;

export const ClientContext = createContext<Client | null>(null);
export const ViewerContext = createContext<Viewer | null>(null);
export const AgentsContext = createContext<{ id: string; name: string }[]>([]);

/** The first hundred agents that the credential reaches. */
export const useAgents = () => useContext(AgentsContext);

export function useClient(): Client {
  const client = useContext(ClientContext);
  if (!client) throw new Error("not signed in");
  return client;
}

export function useViewer(): Viewer {
  const viewer = useContext(ViewerContext);
  if (!viewer) throw new Error("not signed in");
  return viewer;
}

/** Tells whether the credential may do a kind of work. */
export function useCan() {
  const viewer = useViewer();
  return (work: keyof typeof NEEDS) => meets(viewer, NEEDS[work]);
}

export interface Loaded<Data> {
  /** The last answer, which a later failure does not remove. */
  data?: Data;
  error?: ApiError;
  /** What is here answers earlier variables. */
  stale: boolean;
}

const POLL_MS = 5000;

/**
 * Runs a query, and runs it again after each change. Null variables mean that it is not wanted.
 * What can change with no event is polled as well.
 */
export function useQuery<Name extends Operation>(
  name: Name,
  variables: Variables<Name> | null,
  polled?: "polled",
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
    const poll = polled && setInterval(() => void run(), POLL_MS);
    return () => {
      controller.abort();
      clearInterval(poll);
    };
  }, [client, name, asked, polled]);

  return variables
    ? { data: state.data, error: state.error, stale: state.asked !== asked }
    : { stale: false };
}

/** Does work on demand, one at a time. Even work that seems to have failed may have changed something. */
export function useAction() {
  const client = useClient();
  const running = useRef(false);
  const [state, setState] = useState<{ busy: boolean; error?: ApiError }>({ busy: false });
  async function run(work: (client: Client) => Promise<void>) {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    const error = await work(client).then(
      () => undefined,
      (cause) => ApiError.from(cause),
    );
    running.current = false;
    setState({ busy: false, error });
    // The refresh may take the form away with its row, and the message must outlast that.
    if (error) announce(error.message);
    client.changed();
  }
  return { ...state, run };
}

export type Liveness = "connecting" | "live" | "offline" | "off";
const REFRESH_MS = 1000;
const RECONNECT_MS = 5000;

/** Turns memory events into changes, at most one a second. */
export function useLiveChanges(): Liveness {
  const client = useClient();
  const allowed = useCan()("subscribe");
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
