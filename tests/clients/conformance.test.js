// The official MCP conformance suite. Each of its server scenarios is either run, or named here with the reason why not.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFile, readdir } from "node:fs/promises";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";

import { headers, origin, root, scratch } from "./gateway.js";

/** Each with those of its checks that need a fixture tool, prompts or resources. */
const RUN = {
  "server-initialize": [],
  ping: [],
  "tools-list": [],
  "dns-rebinding-protection": [],
  "http-header-validation": [],
  "input-required-result-unsupported-methods": [],
  "server-stateless": [
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
  ],
  caching: [
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
  ],
};

const NOT_RUN = {
  "they need sessions, and memward keeps none": `server-session-lifecycle server-sse-polling server-sse-multiple-streams`,
  "they call the suite's own fixture tools": `tools-call-simple-text tools-call-image tools-call-audio
    tools-call-embedded-resource tools-call-mixed-content tools-call-with-logging tools-call-error tools-call-with-progress
    tools-call-sampling tools-call-elicitation json-schema-2020-12 elicitation-sep1034-defaults elicitation-sep1330-enums
    http-custom-header-server-validation input-required-result-basic-elicitation input-required-result-basic-sampling
    input-required-result-basic-list-roots input-required-result-request-state input-required-result-multiple-input-requests
    input-required-result-multi-round input-required-result-missing-input-response input-required-result-non-tool-request
    input-required-result-result-type input-required-result-tampered-state input-required-result-capability-check
    input-required-result-ignore-extra-params input-required-result-validate-input`,
  "memward offers only tools": `logging-set-level completion-complete resources-list resources-read-text resources-read-binary
    resources-templates-read resources-subscribe resources-unsubscribe sep-2164-resource-not-found sep-2640-skills-directory
    sep-2640-skills-enumeration sep-2640-skills-manifest prompts-list prompts-get-simple prompts-get-with-args
    prompts-get-embedded-resource prompts-get-with-image tasks-lifecycle tasks-capability-negotiation tasks-wire-fields
    tasks-request-state-removal tasks-mrtr-input tasks-request-headers tasks-dispatch-and-envelope tasks-status-notifications
    tasks-required-task-error tasks-mrtr-composition`,
};

// The suite cannot send a credential, so this adds one and changes nothing else.
const proxy = createServer((incoming, outgoing) => {
  const options = { method: incoming.method, headers: [...incoming.rawHeaders, "authorization", headers.authorization] };
  const answered = (answer) => answer.pipe(outgoing.writeHead(answer.statusCode, answer.rawHeaders));
  incoming.pipe(request(new URL("/mcp", origin), options, answered));
});
await once(proxy.listen(0, "127.0.0.1"), "listening");
after(() => proxy.close());

const here = join(root, "tests/clients");
const suite = (...args) =>
  promisify(execFile)(process.execPath, ["--import", join(here, "older-node.js"), join(here, "node_modules/.bin/conformance"), ...args]);

test("every scenario is run or excused", async () => {
  const all = [...(await suite("list", "--server")).stdout.matchAll(/^ {2}- (\S+)/gm)].map(([, name]) => name);
  const named = [...Object.keys(RUN), ...Object.values(NOT_RUN).join(" ").split(/\s+/)];
  assert.deepEqual(named.sort(), all.sort());
});

for (const [scenario, excused] of Object.entries(RUN)) {
  test(scenario, async () => {
    const [url, results] = [`http://127.0.0.1:${proxy.address().port}/mcp`, join(scratch, scenario)];
    await suite("server", "--url", url, "--scenario", scenario, "--output-dir", results).catch((failure) => {
      if (excused.length === 0) assert.fail(failure.stdout + failure.stderr);
    });
    const checks = JSON.parse(await readFile(join(results, (await readdir(results))[0], "checks.json"), "utf8"));
    const ids = (...statuses) => checks.filter((check) => statuses.includes(check.status)).map((check) => check.id);
    assert.deepEqual(ids("FAILURE", "WARNING"), excused);
    assert.ok(ids("SUCCESS").length > 1);
  });
}
