// A real `memward dev` in a temporary folder, for the length of one test file.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));

const folder = await mkdtemp(join(tmpdir(), "memward-"));
const binary = process.env.MEMWARD_BIN ?? join(root, "target/debug/memward");
let stop;

async function start(address) {
  const dev = spawn(binary, ["dev", "--listen", address], {
    env: { ...process.env, MEMWARD_DATA_DIR: folder },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(dev, "exit");
  stop = () => {
    dev.kill("SIGINT");
    return exited;
  };
  for await (const line of createInterface({ input: dev.stdout })) {
    if (line.includes("is ready")) break;
  }
  dev.stdout.resume();
}

after(async () => {
  await stop();
  await rm(folder, { recursive: true });
});
await start("127.0.0.1:0");

/** Stops the gateway and its servers, and starts them again at the same address. */
export async function restart() {
  await stop();
  await start(new URL(url).host);
}

export const { url, apiKey } = JSON.parse(await readFile(join(folder, "dev.json"), "utf8"));
export const { origin } = new URL(url);
export const headers = { authorization: `Bearer ${apiKey}` };
export const scratch = folder;

/** The data of an operation that must succeed. */
export async function ask(query, variables) {
  const response = await fetch(url, {
    method: "POST",
    headers: { ...headers, "content-type": "application/json" },
    body: JSON.stringify({ query, variables }),
  });
  const { data, errors } = await response.json();
  assert.equal(errors, undefined, JSON.stringify(errors));
  return data;
}

export const agentId = (await ask(`{ agent(name: "concierge") { id } }`)).agent.id;
