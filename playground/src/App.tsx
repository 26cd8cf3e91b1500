import { lazy, Suspense, useEffect, useMemo, useRef, useState, type ComponentType } from "react";
import { Client, type ApiError } from "./api/client";
import {
  AgentsContext,
  ClientContext,
  useClient,
  useLiveChanges,
  useQuery,
  useViewer,
  ViewerContext,
} from "./api/hooks";
import { describe, meets, NEEDS, type Needs } from "./api/needs";
import { Overlays } from "./Overlays";
import { useRoute } from "./route";
import { signOut, update, useSession } from "./session";
import { Sidebar, type Place } from "./Sidebar";
import { Boundary, Empty, Failure, Loading } from "./ui/states";
import { Agents } from "./views/agents/Agents";
import { Audit } from "./views/Audit";
import { Keys } from "./views/Keys";
import { Memories } from "./views/memories/Memories";
import { Overview } from "./views/Overview";
import { Policy } from "./views/Policy";
import { Recall } from "./views/Recall";
import { Review } from "./views/Review";
import { SignIn } from "./views/SignIn";
import { Usage } from "./views/Usage";
import { Users } from "./views/Users";

type View = Place & { needs?: Needs; Page: ComponentType };
const GRAPHIQL: View = { path: "graphiql", title: "GraphiQL", Page: lazy(() => import("./views/Explorer")) };
const VIEWS: View[] = [
  { path: "overview", title: "Overview", needs: NEEDS.read, Page: Overview },
  { path: "memories", title: "Memories", needs: NEEDS.read, Page: Memories },
  { path: "recall", title: "Recall", needs: NEEDS.read, Page: Recall },
  { path: "users", title: "End users", needs: NEEDS.seeUsers, Page: Users },
  { path: "agents", title: "Agents", needs: NEEDS.seeAgents, Page: Agents },
  { path: "review", title: "Review", needs: NEEDS.review, Page: Review },
  { path: "policy", title: "PII policy", needs: NEEDS.manageOrg, Page: Policy },
  { path: "keys", title: "Keys", needs: NEEDS.seeKeys, Page: Keys },
  { path: "usage", title: "Usage", needs: NEEDS.manageOrg, Page: Usage },
  { path: "audit", title: "Audit log", needs: NEEDS.audit, Page: Audit },
  GRAPHIQL,
];

export function App() {
  const { key, actor } = useSession();
  const client = useMemo(() => (key ? new Client(key, actor) : null), [key, actor]);
  return (
    <>
      {client ? (
        // Keyed, so that nothing read as one org or end user is still on screen for the next.
        <ClientContext value={client} key={`${key} ${actor}`}>
          <SignedIn />
        </ClientContext>
      ) : (
        <SignIn />
      )}
      <Overlays />
    </>
  );
}

/** Takes the whole console away as soon as any request finds that the credential is shut out. */
function SignedIn() {
  const client = useClient();
  const [refusal, setRefusal] = useState<ApiError>();
  useEffect(() => client.onShutOut(setRefusal), [client]);
  return refusal ? <Closed error={refusal} onRetry={() => setRefusal(undefined)} /> : <Admitted />;
}

function Admitted() {
  const client = useClient();
  const { data, error } = useQuery("Viewer", {}, "polled");
  // A passing failure must not take a draft away.
  if (!data?.viewer) return error ? <Closed error={error} onRetry={() => client.changed()} /> : <Loading />;
  return (
    <ViewerContext value={data.viewer}>
      <Console />
    </ViewerContext>
  );
}

function Closed({ error, onRetry }: { error: ApiError; onRetry: () => void }) {
  const client = useClient();
  return (
    <main className="gate">
      <div className="card stack">
        <h1>Cannot open the console</h1>
        <Failure error={error} />
        <div className="row">
          <button onClick={onRetry}>Try again</button>
          {client.actor && (
            <button onClick={() => update({ actor: "" })}>Stop acting for the end user</button>
          )}
          <button onClick={() => signOut([client.key])}>Use another key</button>
        </div>
      </div>
    </main>
  );
}

function Console() {
  const [route, viewer] = [useRoute(), useViewer()];
  const offered = VIEWS.filter(({ needs }) => !needs || meets(viewer, needs));
  const view = VIEWS.find(({ path }) => path === route.view) ?? offered[0] ?? GRAPHIQL;
  const agents = useQuery("AgentNames", meets(viewer, NEEDS.seeAgents) ? {} : null);
  const liveness = useLiveChanges();
  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    document.title = `${view.title} · memward`;
  }, [view]);

  return (
    <div className="shell">
      <button className="skip" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <Sidebar places={offered} current={view} liveness={liveness} />
      <main ref={main} tabIndex={-1} key={view.path} className={`view-${view.path}`}>
        <Boundary>
          <Suspense fallback={<Loading />}>
            {view.needs && !offered.includes(view) ? (
              <Empty title={`${view.title} is not open to this key`}>It needs {describe(view.needs)}.</Empty>
            ) : agents.stale ? (
              <Loading />
            ) : (
              <AgentsContext value={agents.data?.agents?.nodes ?? []}>
                <view.Page />
              </AgentsContext>
            )}
          </Suspense>
        </Boundary>
      </main>
    </div>
  );
}
