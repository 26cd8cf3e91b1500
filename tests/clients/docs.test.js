// Runs the examples in the docs against a live gateway.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { readFile, readdir } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { getOperationAST, parse } from "graphql";
import { createClient } from "graphql-ws";
import WebSocket from "ws";

import { apiKey, ask, headers, restart, root, url } from "./gateway.js";

const pages = ["README.md", ...(await readdir(join(root, "docs"), { recursive: true })).map((name) => join("docs", name))];
const examples = [];
for (const page of pages.filter((name) => name.endsWith(".md"))) {
  const blocks = (await readFile(join(root, page), "utf8")).matchAll(/^```graphql\n(.*?)^```/gms);
  examples.push(...[...blocks].map(([, query], at) => ({ name: `${page}, example ${at + 1}`, query })));
}

async function remember(agentId, content) {
  const write = "mutation($input: RememberInput!) { remember(input: $input) { memory { id } conflicts { id } } }";
  return (await ask(write, { input: { agentId, content } })).remember;
}

/** Fresh values for the variables that examples may use. */
async function variables() {
  const create = "mutation($name: String!) { createAgent(input: { name: $name }) { id } }";
  const newAgent = async () => (await ask(create, { name: randomUUID() })).createAgent.id;
  const agent = await newAgent();
  const { memory } = await remember(agent, "lives in Lisbon");
  const { conflicts } = await remember(agent, "lives in Porto");
  return { agent, library: await newAgent(), memory: memory.id, conflict: conflicts[0].id };
}

async function firstEvent(query, values) {
  const client = createClient({ url: url.replace("http", "ws"), webSocketImpl: WebSocket, connectionParams: headers, retryAttempts: 0 });
  const events = client.iterate({ query, variables: values });
  const forget = client.iterate({ query: "mutation($memory: ID!) { forget(id: $memory) }", variables: values });
  await forget.next();
  const { value } = await events.next();
  await events.return();
  await client.dispose();
  assert.equal(value.errors, undefined);
  return value.data;
}

test("the docs have examples", () => assert.ok(examples.length >= 10));

for (const { name, query } of examples) {
  test(name, async () => {
    const run = getOperationAST(parse(query)).operation === "subscription" ? firstEvent : ask;
    assert.ok(Object.values(await run(query, await variables())).every((value) => value !== null));
  });
}

test("the Python agent loop remembers for its own user only", () => {
  const talk = (user, input) =>
    execFileSync("python3", [join(root, "docs/guides/agent_loop.py"), "concierge", user], {
      input,
      encoding: "utf8",
      env: { ...process.env, MEMWARD_URL: url, MEMWARD_KEY: apiKey },
    });
  const question = "What is the name of my pet?\n";
  assert.match(talk("usuário-42", `My dog is called Biscuit\n${question}`).split("Noted.")[1], /Biscuit/);
  assert.doesNotMatch(talk("user-43", question), /Biscuit/);
});

test("the graphql-ws set-up hears each event once across a restart", { timeout: 120_000 }, async () => {
  const [, code] = (await readFile(join(root, "docs/graphql.md"), "utf8")).match(/^```js\n(.*?)^```/ms);
  const source = code.replace("graphql-ws", import.meta.resolve("graphql-ws"));
  const { follow } = await import(`data:text/javascript,${encodeURIComponent(source)}`);
  const { agent } = await variables();
  const { eventCursor } = await ask("{ eventCursor }");
  const [written, heard, signals] = [[], [], new EventEmitter()];
  const write = async (content) => written.push((await remember(agent, content)).memory.id);
  const caughtUp = async () => {
    while (heard.length < written.length) await once(signals, "event");
  };

  await write("before the socket opens");
  // The client stays away until a write has been made without it.
  const missed = once(signals, "missed");
  const options = { url: url.replace("http", "ws"), webSocketImpl: WebSocket, connectionParams: headers, retryWait: () => missed };
  const onEvent = ({ memoryId }) => signals.emit("event", heard.push(memoryId));
  const client = follow(options, eventCursor, onEvent, (error) => signals.emit("error", error));
  await caughtUp();
  await restart();
  await write("while the client is away");
  signals.emit("missed");
  await write("once it is back");
  await caughtUp();
  await client.dispose();
  assert.deepEqual(heard, written);
});
