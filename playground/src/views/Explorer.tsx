import { StorageContextProvider, usePluginStore, type TabsState } from "@graphiql/react";
import { createGraphiQLFetcher, type Storage } from "@graphiql/toolkit";
import { GraphiQL } from "graphiql";
import "graphiql/style.css";
import { memo, useEffect, useMemo, useState, type ReactNode } from "react";
import { ENDPOINT, type Client } from "../api/client";
import { useAgents, useClient, useViewer } from "../api/hooks";
import { announce, useTheme } from "../session";
import "../styles/graphiql.css";

const EXAMPLES = import.meta.glob<string>("../examples/*.graphql", {
  query: "?raw",
  import: "default",
  eager: true,
});

/** GraphiQL saves tabs, history and headers. Here they stay in memory, apart for each key and end user. */
const saved = new Map<string, Map<string, string>>();

interface Tab {
  query: string;
  variables?: string;
}

function examplesFor(values: Record<string, string>): Tab[] {
  return Object.values(EXAMPLES).map((query) => {
    const used = Object.entries(values).filter(([name]) => query.includes(`$${name}`));
    return {
      query,
      variables: used.length > 0 ? JSON.stringify(Object.fromEntries(used), null, 2) : undefined,
    };
  });
}

/** GraphiQL has one result pane, so a subscription cannot outlive a change of tab. This ends it, and says so. */
function connect(client: Client) {
  const socket = client.socket();
  let running: (() => void) | undefined;
  let tab: string | undefined;
  const subscribe: typeof socket.subscribe = (payload, sink) => {
    const stop = (running = socket.subscribe(payload, sink));
    return () => {
      stop();
      // GraphiQL may stop it just before it tells of the new tab.
      setTimeout(() => running === stop && (running = undefined));
    };
  };
  const onTabChange = ({ tabs, activeTabIndex }: TabsState) => {
    const left = tab;
    tab = tabs[activeTabIndex]?.id;
    if (!running || !left || left === tab) return;
    running();
    running = undefined;
    announce("The subscription ended when you left its tab.");
  };
  const fetcher = createGraphiQLFetcher({
    url: ENDPOINT,
    headers: client.headers,
    wsClient: { ...socket, subscribe },
    enableIncrementalDelivery: false,
  });
  return { socket, fetcher, onTabChange };
}

/** GraphiQL fills its editors from storage, and would open the first tab without its variables. */
function storageFor(key: string, first?: Tab): Storage {
  const items =
    saved.get(key) ??
    new Map([
      ["graphiql:query", first?.query ?? ""],
      ["graphiql:variables", first?.variables ?? ""],
    ]);
  saved.set(key, items);
  return {
    getItem: (name) => items.get(name) ?? null,
    setItem: (name, value) => void items.set(name, value),
    removeItem: (name) => void items.delete(name),
    clear: () => items.clear(),
    get length() {
      return items.size;
    },
  };
}

export default function Explorer() {
  return <Editor agentId={useAgents()[0]?.id ?? ""} actorId={useViewer().actorId ?? "traveller-1"} />;
}

/** Memoised, so that the console's live refreshes leave it alone. */
const Editor = memo(function Editor({ agentId, actorId }: { agentId: string; actorId: string }) {
  const client = useClient();
  const theme = useTheme();
  const tabs = useMemo(() => examplesFor({ agentId, actorId }), [agentId, actorId]);
  const storage = useMemo(() => storageFor(`${client.key} ${client.actor}`, tabs[0]), [client, tabs]);
  const { socket, fetcher, onTabChange } = useMemo(() => connect(client), [client]);
  // Disposing rejects if the socket was still failing to connect, which no longer matters.
  useEffect(() => () => void Promise.resolve(socket.dispose()).catch(() => undefined), [socket]);

  return (
    <Afresh storage={storage}>
      <GraphiQL
        fetcher={fetcher}
        onTabChange={onTabChange}
        storage={storage}
        defaultTabs={tabs}
        defaultQuery={"\n"}
        defaultEditorToolsVisibility="variables"
        forcedTheme={theme}
        showPersistHeadersSettings={false}
      >
        <GraphiQL.Logo> </GraphiQL.Logo>
      </GraphiQL>
    </Afresh>
  );
});

/**
 * GraphiQL's stores are global, and it reads them once before it sets them. Without this, it would
 * open with the tabs of the key that was used before.
 */
function Afresh({ storage, children }: { storage: Storage; children: ReactNode }) {
  const plugins = usePluginStore();
  const [ready, setReady] = useState(false);
  useEffect(() => {
    if (ready) return;
    plugins.setVisiblePlugin(null);
    setReady(true);
  }, [plugins, ready]);
  return <StorageContextProvider storage={storage}>{ready && children}</StorageContextProvider>;
}
