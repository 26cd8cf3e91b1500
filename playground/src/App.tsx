import { lazy, Suspense, useEffect, useMemo, useRef, type ComponentType } from "react";
import { Client } from "./api/client";
import { ClientContext, useClient, useLiveChanges, useQuery, useScope, ViewerContext } from "./api/hooks";
import { signOut, update, useRoute, useSession } from "./session";
import { Sidebar, type Place } from "./Sidebar";
import { Boundary, Empty, Failure, Loading } from "./ui/states";
import { Audit } from "./views/Audit";
import { Keys } from "./views/Keys";
import { Memories } from "./views/memories/Memories";
import { Overview } from "./views/Overview";
import { Review } from "./views/Review";
import { SignIn } from "./views/SignIn";

const Explorer = lazy(() => import("./views/Explorer"));

type View = Place & { scope?: string; Page: ComponentType };
const VIEWS: [View, ...View[]] = [
  { path: "overview", title: "Overview", scope: "memory:read", Page: Overview },
  { path: "memories", title: "Memories", scope: "memory:read", Page: Memories },
  { path: "review", title: "Review", scope: "memory:review", Page: Review },
  { path: "keys", title: "Keys", scope: "key:read", Page: Keys },
  { path: "audit", title: "Audit log", scope: "audit:read", Page: Audit },
  { path: "graphiql", title: "GraphiQL", Page: Explorer },
];

export function App() {
  const { key, actor } = useSession();
  const client = useMemo(() => (key ? new Client(key, actor) : null), [key, actor]);
  if (!client) return <SignIn />;
  // Keyed, so that nothing read as one org or end user is still on screen for the next.
  return (
    <ClientContext value={client} key={`${key} ${actor}`}>
      <SignedIn />
    </ClientContext>
  );
}

function SignedIn() {
  const client = useClient();
  const { data, error } = useQuery("Viewer", {});
  // A passing failure must not close a dialog that shows a new key for the only time.
  if (data?.viewer && error?.code !== "UNAUTHENTICATED") {
    return (
      <ViewerContext value={data.viewer}>
        <Console />
      </ViewerContext>
    );
  }
  return (
    <main className="gate">
      {error ? (
        <div className="card stack">
          <h1>Cannot open the console</h1>
          <Failure error={error} />
          <div className="row">
            <button onClick={() => client.changed()}>Try again</button>
            {client.actor && (
              <button onClick={() => update({ actor: "" })}>Stop acting for the end user</button>
            )}
            <button onClick={() => signOut([client.key])}>Use another key</button>
          </div>
        </div>
      ) : (
        <Loading />
      )}
    </main>
  );
}

function Console() {
  const route = useRoute();
  const view = VIEWS.find(({ path }) => path === route.view) ?? VIEWS[0];
  const allowed = useScope(view.scope ?? "") || !view.scope;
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
      <Sidebar places={VIEWS} current={view} liveness={liveness} />
      <main ref={main} tabIndex={-1} key={view.path} className={`view-${view.path}`}>
        <Boundary>
          <Suspense fallback={<Loading />}>
            {allowed ? (
              <view.Page />
            ) : (
              <Empty title={`${view.title} is not open to this key`}>
                It needs the scope <code>{view.scope}</code>.
              </Empty>
            )}
          </Suspense>
        </Boundary>
      </main>
    </div>
  );
}
