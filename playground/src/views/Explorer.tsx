import { StorageContextProvider, usePluginStore } from "@graphiql/react";
import { createGraphiQLFetcher, type Storage } from "@graphiql/toolkit";
import { GraphiQL } from "graphiql";
import "graphiql/style.css";
import { memo, useEffect, useMemo, useState, type ReactNode } from "react";
import { ENDPOINT } from "../api/client";
import { useAgents, useClient } from "../api/hooks";
import { useTheme } from "../session";
import "../styles/graphiql.css";
import { Loading } from "../ui/states";

const EXAMPLES = import.meta.glob<string>("../examples/*.graphql", {
  query: "?raw",
  import: "default",
  eager: true,
});

/** GraphiQL saves tabs, history and headers. Here they stay in memory, apart for each key. */
const saved = new Map<string, Map<string, string>>();

interface Tab {
  query: string;
  variables?: string;
}

function examplesFor(agentId: string): Tab[] {
  const variables = JSON.stringify({ agentId }, null, 2);
  return Object.values(EXAMPLES).map((query) => ({
    query,
    variables: query.includes("$agentId") ? variables : undefined,
  }));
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
  const { agents, stale } = useAgents();
  return stale ? <Loading /> : <Editor agentId={agents[0]?.id ?? ""} />;
}

/** Memoised, so that the console's live refreshes leave it alone. */
const Editor = memo(function Editor({ agentId }: { agentId: string }) {
  const client = useClient();
  const theme = useTheme();
  const tabs = useMemo(() => examplesFor(agentId), [agentId]);
  const storage = useMemo(() => storageFor(client.key, tabs[0]), [client, tabs]);
  const { socket, fetcher } = useMemo(() => {
    const socket = client.socket();
    const options = {
      url: ENDPOINT,
      headers: client.headers,
      wsClient: socket,
      enableIncrementalDelivery: false,
    };
    return { socket, fetcher: createGraphiQLFetcher(options) };
  }, [client]);
  // Disposing rejects if the socket was still failing to connect, which no longer matters.
  useEffect(() => () => void Promise.resolve(socket.dispose()).catch(() => undefined), [socket]);

  return (
    <Afresh storage={storage}>
      <GraphiQL
        fetcher={fetcher}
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
