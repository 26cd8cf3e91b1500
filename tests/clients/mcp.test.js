// The official TypeScript SDK's clients: the current one on the newest revision, and the earlier one.

import assert from "node:assert/strict";
import { test } from "node:test";

import * as current from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { ask, headers, origin } from "./gateway.js";

const endpoint = new URL("/mcp", origin);
const about = { name: "test", version: "1" };
const clients = {
  "2026-07-28": [() => new current.Client(about, { versionNegotiation: { mode: "auto" } }), current.StreamableHTTPClientTransport],
  "2025-11-25": [() => new Client(about), StreamableHTTPClientTransport],
};

for (const [revision, [make, Transport]] of Object.entries(clients)) {
  const connect = async (headers) => {
    const [client, transport] = [make(), new Transport(endpoint, { requestInit: { headers } })];
    await client.connect(transport);
    assert.equal(transport.protocolVersion, revision);
    return client;
  };

  test(`${revision}: every tool, with results that fit their schemas`, async () => {
    const client = await connect({ ...headers, "memward-actor": revision });
    // The client checks each result against the schema that the list gave.
    const { tools } = await client.listTools();
    assert.deepEqual(tools.map((tool) => tool.name), ["recall", "search", "remember", "update", "forget"]);
    const call = async (name, args) => (await client.callTool({ name, arguments: args })).structuredContent;
    const { id } = await call("remember", { content: "Has a dog called Biscuit" });
    assert.match((await call("recall", { query: "What is the dog called?" })).text, /Biscuit/);
    assert.equal((await call("search", { query: "dog", first: 1 })).memories[0].id, id);
    assert.equal((await call("update", { id, content: "Has a cat" })).content, "Has a cat");
    assert.equal((await call("forget", { id })).forgotten, true);
    const { isError, content } = await client.callTool({ name: "remember", arguments: {} });
    assert.deepEqual([isError, content[0].text], [true, "BAD_INPUT: content: required. Correct the arguments and call again."]);
    await client.close();
  });

  test(`${revision}: a token signs in, and nothing does not`, async () => {
    const { issueToken } = await ask(`mutation { issueToken(input: { actorId: "traveller-1", scopes: ["memory:read"] }) { token } }`);
    const client = await connect({ authorization: `Bearer ${issueToken.token}` });
    assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name), ["recall", "search"]);
    await client.close();
    await assert.rejects(connect({}), /Authorization: Bearer|401/);
  });
}
