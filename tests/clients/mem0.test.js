// mem0's own clients, from npm and from PyPI, with only their host changed.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { apiKey, origin, root, scratch } from "./gateway.js";

// The clients read these as they load.
Object.assign(process.env, { MEM0_TELEMETRY: "false", MEM0_DIR: scratch, MEMWARD_KEY: apiKey, MEMWARD_ORIGIN: origin });
const { MemoryClient, MemoryNotFoundError, ValidationError } = await import("mem0ai");

const client = new MemoryClient({ apiKey, host: origin });
const add = async (content, options) => (await client.add([{ role: "user", content }], options)).results[0].id;
const listed = async (filters) => (await client.getAll({ filters })).results.map((row) => row.memory);
const python = (...args) => execFileSync(process.env.MEMWARD_PYTHON ?? "python3", args, { encoding: "utf8", stdio: "pipe" });

test("npm: a memory from add to delete", async () => {
  await client.ping();
  const id = await add("I am vegetarian", { userId: "js-1", runId: "monday", metadata: { snake_case: 1 }, infer: false });
  const [hit] = (await client.search("Am I vegetarian?", { filters: { user_id: "js-1" }, topK: 3, threshold: 0.1 })).results;
  assert.deepEqual([hit.id, hit.userId, hit.runId, hit.metadata], [id, "js-1", "monday", { snake_case: 1 }]);
  await client.update(id, { text: "I am vegan" });
  assert.equal((await client.get(id)).memory, "I am vegan");
  assert.deepEqual((await client.history(id)).map((entry) => entry.newMemory), ["I am vegetarian", "I am vegan"]);
  await client.feedback({ memoryId: id, feedback: "NEGATIVE" });
  await client.delete(id, { deleteLinked: true });
  await assert.rejects(client.get(id), MemoryNotFoundError);
});

test("npm: pages, batches and entities", async () => {
  const ids = [];
  for (const text of ["One", "Two", "Three"]) ids.push(await add(text, { userId: "js-2", runId: text }));
  const page = await client.getAll({ filters: { user_id: "js-2" }, page: 1, pageSize: 2 });
  assert.deepEqual([page.count, page.results.length, page.previous], [3, 2, null]);
  await client.batchUpdate([{ memoryId: ids[0], text: "First" }]);
  await client.batchDelete([ids[1]]);
  await client.deleteAll({ userId: "js-2", runId: "Three" });
  assert.deepEqual(await listed({ user_id: "js-2" }), ["First"]);
  assert.equal((await client.users()).results.find((entity) => entity.name === "js-2").totalMemories, 1);
  await client.deleteUsers({ userId: "js-2" });
  assert.deepEqual(await listed({ user_id: "js-2" }), []);
});

test("npm: a call that names nobody is refused", async () => {
  await assert.rejects(client.deleteAll({ userId: undefined }), ValidationError);
  await assert.rejects(client.getAll(), /give a user_id/);
});

test("PyPI: every call", () => {
  python(join(root, "tests/clients/mem0_client.py"));
});

test("PyPI: the manual's example", async () => {
  const [, code] = (await readFile(join(root, "docs/mem0.md"), "utf8")).match(/^```python\n(.*?)^```/ms);
  assert.match(python("-c", code.replace("http://127.0.0.1:4000", origin)), /shellfish/);
});
