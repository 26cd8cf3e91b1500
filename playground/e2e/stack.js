// A real `memward dev` in a temporary folder, and a headless Chromium.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export function launchChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) =>
    names.map((name) => join(folder, name)),
  );
  const executablePath = process.env.MEMWARD_CHROMIUM ?? onPath.find((path) => existsSync(path));
  if (!executablePath) throw new Error("no Chromium on PATH: install one, or set MEMWARD_CHROMIUM");
  return chromium.launch({ executablePath });
}

/** Starts the binary that MEMWARD_BIN names, and waits for the link that it prints. */
export async function startDev() {
  const { MEMWARD_BIN: binary, MEMWARD_CACHE_DIR } = process.env;
  if (!binary) throw new Error("set MEMWARD_BIN to a memward built with MEMWARD_PLAYGROUND=required");
  const folder = mkdtempSync(join(tmpdir(), "memward-e2e-"));
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("MEMWARD_"));
  const child = spawn(binary, ["dev", "--listen", "127.0.0.1:0"], {
    env: { ...Object.fromEntries(inherited), MEMWARD_CACHE_DIR, MEMWARD_DATA_DIR: folder },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit").finally(() => rmSync(folder, { recursive: true, force: true }));
  const printed = new Promise((resolve) =>
    createInterface(child.stdout).on("line", (line) => line.includes("/playground#") && resolve(line.trim())),
  );
  const link = await Promise.race([printed, exited.then(() => undefined)]);
  if (!link) throw new Error("memward dev ended before it printed a link");

  const { origin, hash } = new URL(link);
  return {
    link,
    origin,
    keys: hash.split(/[#&]key=/).slice(1),
    /** Calls the API as a program beside the browser would. */
    async ask(key, query, variables) {
      const response = await fetch(`${origin}/graphql`, {
        method: "POST",
        headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
        body: JSON.stringify({ query, variables }),
      });
      const { data, errors } = await response.json();
      if (errors) throw new Error(errors[0].message);
      return data;
    },
    stop() {
      child.kill("SIGINT");
      return exited;
    },
  };
}
