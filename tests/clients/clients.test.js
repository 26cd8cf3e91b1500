// The GraphQL ecosystem's own clients and tools, against a live gateway.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { ApolloClient, HttpLink, InMemoryCache, gql } from "@apollo/client";
import { PersistedQueryLink } from "@apollo/client/link/persisted-queries";
import { relayStylePagination } from "@apollo/client/utilities";
import { generate } from "@graphql-codegen/cli";
import { diff } from "@graphql-inspector/core";
import { buildClientSchema, buildSchema, getIntrospectionQuery, validateSchema } from "graphql";
import { auditServer } from "graphql-http";
import { createClient } from "graphql-ws";
import WebSocket from "ws";

import { agentId, ask, headers, root, scratch, url } from "./gateway.js";

test("graphql-http's server audit passes whole", async () => {
  const fetchFn = (input, init = {}) => fetch(input, { ...init, headers: { ...headers, ...init.headers } });
  const results = await auditServer({ url, fetchFn });
  assert.ok(results.length >= 60);
  const failed = results.filter(({ status }) => status !== "ok");
  assert.deepEqual(failed.map(({ id, name, reason }) => `${id} ${name}: ${reason}`), []);
});

test("GraphQL Inspector finds the live schema to be the committed one", async () => {
  const everything = { specifiedByUrl: true, directiveIsRepeatable: true, schemaDescription: true, inputValueDeprecation: true, oneOf: true };
  const live = buildClientSchema(await ask(getIntrospectionQuery(everything)));
  assert.deepEqual(validateSchema(live), []);
  const committed = buildSchema(await readFile(join(root, "schema/schema.graphql"), "utf8"));
  // The built-in directives are worded by whichever library prints them.
  const changes = (await diff(committed, live)).filter(({ path }) => !path.startsWith("@"));
  assert.deepEqual(changes.map(({ message }) => message), []);
});

test("GraphQL Code Generator makes types from the live schema", async () => {
  const [{ content }] = await generate(
    {
      silent: true,
      schema: { [url]: { headers } },
      documents: "query Find($input: SearchInput!) { search(input: $input) { score memory { content } } }",
      generates: { [join(scratch, "types.ts")]: { plugins: ["typescript", "typescript-operations"] } },
    },
    false,
  );
  assert.match(content, /export type FindQuery =/);
  assert.match(content, /export type Memory =/);
});

test("Apollo Client pages with persisted queries over GET, and keeps partial data", async () => {
  const methods = [];
  const http = new HttpLink({
    uri: url,
    headers,
    fetch: (input, init) => {
      methods.push(init.method);
      return fetch(input, init);
    },
  });
  const sha256 = (text) => createHash("sha256").update(text).digest("hex");
  const client = new ApolloClient({
    link: new PersistedQueryLink({ sha256, useGETForHashedQueries: true }).concat(http),
    cache: new InMemoryCache({ typePolicies: { Query: { fields: { memories: relayStylePagination() } } } }),
  });
  const query = gql`
    query Page($after: String) {
      memories(first: 3, after: $after) { edges { cursor node { id } } pageInfo { endCursor hasNextPage } }
    }
  `;
  const first = await client.query({ query });
  await client.query({ query, variables: { after: first.data.memories.pageInfo.endCursor }, fetchPolicy: "network-only" });
  assert.deepEqual(methods, ["GET", "POST", "GET"]);
  assert.equal(new Set(client.readQuery({ query }).memories.edges.map(({ node }) => node.id)).size, 6);

  const { data, error } = await client.query({ query: gql`{ viewer { scopes } agents(first: 101) { nodes { id } } }`, errorPolicy: "all" });
  assert.ok(data.viewer.scopes.includes("memory:read"));
  assert.deepEqual([data.agents, error.errors[0].extensions.code], [null, "LIMIT_EXCEEDED"]);
});

test("graphql-ws subscribes, and hears of a write made on the same socket", async () => {
  const client = createClient({ url: url.replace("http", "ws"), webSocketImpl: WebSocket, connectionParams: headers, retryAttempts: 0 });
  const events = client.iterate({ query: "subscription { memoryEvents { kind memory { content } } }" });
  const write = client.iterate({
    query: `mutation($agentId: ID!) { remember(input: { agentId: $agentId, shared: true, content: "Heard live" }) { duplicate } }`,
    variables: { agentId },
  });
  assert.deepEqual((await write.next()).value, { data: { remember: { duplicate: false } } });
  assert.deepEqual((await events.next()).value.data.memoryEvents, { kind: "CREATED", memory: { content: "Heard live" } });
  await events.return();
  await client.dispose();
});

test("Apollo Client's default cache keeps a read of the past apart from the current memory", async () => {
  const write = "mutation($input: RememberInput!) { remember(input: $input) { memory { id createdAt } } }";
  const { id, createdAt } = (await ask(write, { input: { agentId, shared: true, content: "Then" } })).remember.memory;
  await ask(`mutation($id: ID!) { updateMemory(input: { id: $id, content: "Now" }) { id } }`, { id });
  const client = new ApolloClient({ link: new HttpLink({ uri: url, headers }), cache: new InMemoryCache() });
  const query = gql`query ($id: ID!, $asOf: DateTime) { memory(id: $id, asOf: $asOf) { id content } }`;
  const reads = [{ id }, { id, asOf: createdAt }];
  for (const variables of reads) await client.query({ query, variables });
  assert.deepEqual(reads.map((variables) => client.readQuery({ query, variables }).memory.content), ["Now", "Then"]);
});
