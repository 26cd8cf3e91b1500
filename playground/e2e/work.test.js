// The work that the console does, and the slips that it must not let happen. The tests share one demo.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { confirm, dev, inTab, picture, press, region, remember, sees, useNewKey, visit } from "./tab.js";

const dialog = (page) => page.getByRole("dialog");
const open = (page, address) => page.goto(`${dev.origin}/playground#/${address}`);
const iban = "GB82 WEST 1234 5698 7654 32";

inTab("an id that shows under Acting for is in force, without the spaces around it", async (page) => {
  await visit(page, "Memories");
  await page.getByLabel("Acting for").fill("  ana ");
  await page.getByRole("heading", { name: "Memories", exact: true }).click();
  await press(page, "New memory");
  assert.equal(await dialog(page).getByLabel("Private to").inputValue(), "ana");
  await dialog(page).getByLabel("Content").fill("Collects stamps");
  await press(page, "Remember");
  await sees(region(page, "Memory"), /^ana$/);
});

inTab(
  "the address holds the view, a new memory starts from it, and a search covers all agents",
  async (page) => {
    const { createAgent } = await dev.ask(
      dev.keys[0],
      'mutation { createAgent(input: {name: "zoo"}) { id } }',
    );
    await open(page, `memories?agentId=${createAgent.id}&actorId=ben`);
    await page.reload();
    await press(page, "New memory");
    await dialog(page).getByLabel("Content").fill("Feeds the okapi");
    await press(page, "Remember");
    for (const fact of [/^zoo$/, /^ben$/]) await sees(region(page, "Memory"), fact);

    await visit(page, "Memories");
    await press(page, "Next");
    await page.reload();
    await sees(page, "Page 2");
    await page.goBack();
    await sees(page, "Page 1");
    await page.getByLabel("Search", { exact: true }).fill("okapi");
    await sees(page, "best matches");
    await page.reload();
    await sees(region(page, "Results").getByRole("link").first(), "Feeds the okapi");
  },
);

inTab("a memory is edited and superseded, and another's edit is not overwritten", async (page) => {
  const id = await remember({ content: "The spa opens at nine", actorId: "cy", observedAt: "2015-05-01" });
  const memory = region(page, "Memory");
  await open(page, `memories/${id}`);
  await press(page, "Edit");
  await dev.ask(dev.keys[0], `mutation { updateMemory(input: {id: "${id}", tags: ["spa"]}) { id } }`);
  await sees(memory, "Changed: tags");
  await dialog(page).getByLabel("Content").fill("The spa opens at ten");
  await press(page, "Save");
  await sees(dialog(page), "CONFLICT");
  await press(page, "Cancel");
  await press(page, "Edit");
  await dialog(page).getByLabel("Content").fill("The spa opens at ten");
  await picture(page, "edit");
  await press(page, "Save");
  await sees(page, "saved as revision 3");
  await open(page, "overview?range=All+time");
  await page.getByRole("img", { name: "May 2015: 1" }).waitFor();

  await open(page, `memories/${id}`);
  await press(page, "Supersede");
  await dialog(page).getByLabel("Content").fill("The spa has closed");
  await press(dialog(page), "Supersede");
  await memory.getByRole("link", { name: "This, supersedes: The spa opens at ten" }).click();
  await memory.getByRole("link", { name: "This, superseded by: The spa has closed" }).waitFor();
});

inTab("a conversation is read in order", async (page) => {
  const said = ["Is the pool heated?", "Yes, all year.", "Then book it."];
  const messages = said.map((content, nth) => ({ content, role: nth % 2 ? "ASSISTANT" : "USER" }));
  const add =
    "mutation ($input: AddMessagesInput!) { addMessages(input: $input) { results { memory { id } } } }";
  const { addMessages } = await dev.ask(dev.keys[0], add, {
    input: { agent: "concierge", actorId: "di", sessionId: "pool", messages },
  });
  await open(page, `memories/${addMessages.results[1].memory.id}`);
  await page.getByRole("link", { name: "Read the conversation" }).click();
  await sees(page, /^3 memories$/);
  assert.deepEqual(await region(page, "Results").locator(".content").allTextContents(), said);
  await picture(page, "conversation");
});

inTab("an end user is seen, downloaded and erased, with a receipt", async (page) => {
  const actorId = "eve/1 ?%";
  await remember({ content: "Lives in Porto", key: "city", actorId });
  await remember({ content: "Asked about trams", actorId });
  await visit(page, "End users");
  await page.getByRole("link", { name: actorId }).waitFor();
  await picture(page, "users");
  await page.getByRole("link", { name: actorId }).click();
  await sees(region(page, "Profile"), "Lives in Porto");
  await picture(page, "user");
  await press(page, "Download their data");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
  const records = readFileSync(await download.path(), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  assert.deepEqual(records.flatMap((record) => record.content ?? []).sort(), [
    "Asked about trams",
    "Lives in Porto",
  ]);
  await confirm(page, page, "Erase");
  await sees(region(page, "Receipt").locator("dt:text('Memories') + dd"), /^2$/);
  await sees(page, "No profile");
  await picture(page, "receipt");
});

inTab("an agent is made, set up, given a document and erased", async (page) => {
  await visit(page, "Agents");
  await press(page, "New agent");
  await dialog(page).getByLabel("Name").fill("guide ");
  await press(page, "Create the agent");
  const row = page.getByRole("row", { name: /^guide/ });
  await press(row, "Settings");
  await dialog(page).getByLabel("concierge").check();
  await dialog(page).getByLabel("Days to keep").fill("30");
  await picture(page, "agent-settings");
  await press(page, "Save");
  for (const cell of ["30 days", /^concierge$/]) await sees(row.getByRole("cell"), cell);
  await picture(page, "agents");

  await row.getByRole("link", { name: "Documents" }).click();
  await press(page, "Add a document");
  await dialog(page).getByLabel(/^Name/).fill("Museums");
  await dialog(page).getByLabel(/^Text/).fill("Most museums close on Mondays.");
  await dialog(page).getByLabel("Seen by").selectOption("Every end user of the agent");
  await press(page, "Store it");
  await sees(page, "stored as 1 passage");
  await sees(region(page, "Documents"), "Museums");
  await picture(page, "documents");
  await confirm(page, page, "Forget");
  await sees(page, "No documents");
  await page.goBack();
  await confirm(page, row, "Erase");
  await row.waitFor({ state: "detached" });
});

inTab("a policy is tried before it is saved", async (page) => {
  const inForce = async () =>
    (await dev.ask(dev.keys[0], "{ orgPolicy { pii { email } } }")).orgPolicy.pii.email;
  await visit(page, "PII policy");
  await page.getByLabel("Try it on a text").fill("Write to ana@example.com");
  await sees(region(page, "Trial").locator(".side"), "[REDACTED-email]");
  await page.getByLabel("Email addresses").selectOption("Allow");
  await sees(region(page, "Trial").locator(".side"), "ana@example.com");
  await picture(page, "policy");
  assert.equal(await inForce(), "REDACT");
  await confirm(page, page, "Save");
  assert.equal(await inForce(), "ALLOW");
});

inTab("a double click settles one row, a new case appears, and an emptied page steps back", async (page) => {
  await visit(page, "Review");
  await sees(region(page, "Quarantine"), "[REDACTED-iban]");
  for (let nth = 0; nth < 10; nth++)
    await remember({ content: `Refund ${nth} to ${iban}, ana@example.com`, actorId: `user ${nth}` });
  await press(page, "Next");
  await sees(page, "Page 2");
  await sees(region(page, "Quarantine"), "Refund 9");
  await press(page, "Release redacted");
  await dialog(page).getByRole("button", { name: "Release redacted" }).dblclick();
  await sees(region(page, "Quarantine"), "Refund 0");
  const { quarantinedMemories, memories } = await dev.ask(
    dev.keys[0],
    '{ quarantinedMemories { nodes { id } } memories(filter: {actorId: "user 9"}) { nodes { content } } }',
  );
  assert.equal(quarantinedMemories.nodes.length, 10);
  assert.deepEqual(memories.nodes, [{ content: "Refund 9 to [REDACTED-iban], [REDACTED-email]" }]);
});

inTab("the later side of a conflict is the one observed later", async (page) => {
  await remember({ content: "The locker fee is 9 euros.", actorId: "fay", observedAt: "2026-01-01" });
  await remember({ content: "The locker fee is 4 euros.", actorId: "fay", observedAt: "2019-01-01" });
  await visit(page, "Review");
  await confirm(
    page,
    region(page, "Conflicts").getByRole("listitem").filter({ hasText: "locker" }),
    "Keep the later",
  );
  const { memories } = await dev.ask(
    dev.keys[0],
    '{ memories(filter: {actorId: "fay"}) { nodes { content } } }',
  );
  assert.deepEqual(memories.nodes, [{ content: "The locker fee is 9 euros." }]);
});

inTab("recall shows the text that a model gets, and usage counts it", async (page) => {
  await visit(page, "Recall");
  await page.getByLabel("End user", { exact: true }).fill("traveller-1");
  await page.getByLabel("Message").fill("what can I eat?");
  const timeZone = await page.evaluate(() => Intl.DateTimeFormat().resolvedOptions().timeZone);
  const { recall } = await dev.ask(
    dev.keys[0],
    "query ($input: RecallInput!) { recall(input: $input) { text } }",
    { input: { actorId: "traveller-1", query: "what can I eat?", timeZone } },
  );
  assert.match(recall.text, /shellfish/);
  await page.waitForFunction((text) => document.querySelector("main pre")?.textContent === text, recall.text);
  await picture(page, "recall");
  await visit(page, "Usage");
  await sees(page.locator("dt:text-is('Searches') + dd"), /^[1-9]/);
  await picture(page, "usage");
});

inTab("rotating your own key goes on with its successor, even after a lost reply", async (page) => {
  const old = await useNewKey(page, "admin", ["key:manage"]);
  const own = page.getByRole("row", { name: "This key" });
  await confirm(page, own, "Rotate");
  await sees(dialog(page), "This tab is signed in with it.");
  await press(page, "Done");
  await sees(own, "Active");
  assert.ok(!(await own.textContent()).includes(old.key.id.slice(-8)));

  await page.route("**/graphql", async (route) => {
    if (!route.request().postData().includes("mutation")) return route.continue();
    await route.fetch();
    return route.abort();
  });
  await press(own, "Rotate");
  await press(dialog(page), "Rotate");
  await sees(page, "may have been made all the same");
  await sees(own, "Rotated, works until");
});

inTab("a save that hangs ends, and keeps its draft", async (page) => {
  await page.clock.install();
  await page.reload();
  await visit(page, "Agents");
  await press(page, "New agent");
  await dialog(page).getByLabel("Name").fill("patient");
  await page.route(
    "**/graphql",
    (route) => route.request().postData().includes("mutation") || route.continue(),
  );
  await press(page, "Create the agent");
  await page.clock.fastForward(36_000);
  await sees(dialog(page), "did not answer in time");
  assert.equal(await dialog(page).getByLabel("Name").inputValue(), "patient");
});

inTab("a revoked key with no subscription leaves nothing on screen", async (page) => {
  const { key } = await useNewKey(page, "reader", ["memory:read"]);
  await sees(page, "Active memories");
  await dev.ask(dev.keys[0], `mutation { revokeApiKey(id: "${key.id}") }`);
  await sees(page, "Cannot open the console");
  assert.doesNotMatch(await page.locator("body").textContent(), /Demo Travel|memories/);
});
