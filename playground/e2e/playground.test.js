// The tests share one demo, in order. MEMWARD_SCREENSHOTS names a folder for a picture of each state.

import assert from "node:assert/strict";
import { confirm, dev, inTab, picture, press, region, remember, sees, visit } from "./tab.js";

inTab("the link signs in and leaves the address, and signing out forgets the keys", async (page) => {
  assert.equal(page.url(), `${dev.origin}/playground`);
  await page.reload();
  await sees(page, "Active memories");
  await press(page, "Sign out");
  assert.ok(!(await page.evaluate(() => JSON.stringify(sessionStorage))).includes(dev.keys[0]));

  await page.getByLabel("API key or token").fill("not-a-key");
  await press(page, "Open the console");
  await sees(page.getByRole("alert"), "UNAUTHENTICATED");
  await picture(page, "sign-in");
  await page.getByLabel("API key or token").fill(dev.keys[1]);
  await page.keyboard.press("Enter");
  await sees(page, "lemon cake");
});

inTab("the overview follows writes made elsewhere", async (page) => {
  await sees(page, /^Live$/);
  const active = page.locator("dt:text('Active memories') + dd");
  const count = Number(await active.textContent());
  await picture(page, "overview");
  await remember({ content: "The ferry to Capri does not sail in high wind." });
  await sees(active, String(count + 1));
  await sees(page, "ferry to Capri");
  await press(page, "12 months");
  await page.locator(".column").nth(12).waitFor({ state: "detached" });
  assert.equal(await page.locator(".column").count(), 12);
});

inTab("a search hit shows its score's parts, its relationships and its history", async (page) => {
  await visit(page, "Memories");
  await sees(page, /\d+ memories/);
  await picture(page, "memories");
  await page.getByLabel("Search", { exact: true }).fill("how long between connecting flights?");
  await sees(page, "best matches");
  await region(page, "Results").getByRole("link").first().click();
  const memory = region(page, "Memory");
  for (const text of ["Why it scored", "Meaning", "derived from", "at least an hour"])
    await sees(memory, text);
  await picture(page, "search");
  await memory.getByRole("link", { name: "Frankfurt" }).click();
  await sees(memory.locator("header"), "QX-4417");
  await sees(memory, "source of");
});

inTab("filters narrow the list, and say when nothing is left", async (page) => {
  await visit(page, "Memories");
  await press(page, "Next");
  await sees(page, "To refund a booking");
  await page.getByLabel("Status").selectOption("Superseded");
  await sees(page, /^1 memory$/);
  await sees(page, "runs daily");
  await page.getByLabel("Tags").fill("no-such-tag");
  await sees(page, "No memories found");
  await picture(page, "empty");
});

inTab("another org, or another end user, cannot open a memory by its id", async (page) => {
  await visit(page, "Memories");
  await page.getByLabel("Tags").fill("food");
  await page.getByRole("link", { name: "shellfish" }).click();
  await sees(region(page, "Memory"), "shellfish");
  await page.getByLabel("Acting for").fill("traveller-2");
  await page.keyboard.press("Enter");
  await sees(page, "No such memory");
  await page.getByLabel(/^Org/).selectOption("Demo Bakery");
  await sees(page, /^4 memories$/);
  await sees(page, "No such memory");
  assert.doesNotMatch(await page.locator("main").textContent(), /shellfish|concierge/);
});

inTab("a memory whose content is HTML is shown as text", async (page) => {
  const html =
    '<img src="x" onerror="document.title=1"><script>document.title=2</script><b id="stored">bold</b>';
  const id = await remember({ content: html, tags: [html], metadata: { [html]: html }, actorId: html });
  await sees(page, html);
  await page.goto(`${dev.origin}/playground#/memories/${id}`);
  assert.equal(await region(page, "Memory").locator("header .content").textContent(), html);
  await picture(page, "html");
  for (const view of ["Overview", "Audit log", "Memories"]) {
    await visit(page, view);
    await page.getByRole("heading", { name: view, exact: true }).waitFor();
    await sees(page, html);
    assert.equal(await page.locator("main img, main script, #stored").count(), 0);
    assert.equal(await page.title(), `${view} · memward`);
  }
});

inTab("a memory is stored, redacted, and forgotten with the keyboard alone", async (page) => {
  const tabTo = async (target) => {
    await target.waitFor();
    for (let presses = 0; presses < 60; presses++) {
      if (await target.evaluate((element) => element === document.activeElement))
        return page.keyboard.press("Enter");
      await page.keyboard.press("Tab");
    }
    assert.fail(`Tab never reaches ${target}`);
  };
  await tabTo(page.getByRole("link", { name: "Memories", exact: true }));
  await sees(page, /\d+ memories/);
  await tabTo(page.getByRole("button", { name: "New memory" }));
  await page.keyboard.type("Visa questions go to desk@example.com.");
  await picture(page, "new-memory");
  await page.keyboard.press("Escape");
  await page.getByLabel("Seen by").selectOption("Every end user of the agent");
  await tabTo(page.getByRole("button", { name: "Remember" }));
  await sees(region(page, "Memory"), "Visa questions go to [REDACTED-email].");
  await sees(region(page, "Results"), "Visa questions");
  await tabTo(page.getByRole("button", { name: "Forget" }));
  await tabTo(page.getByRole("dialog").getByRole("button", { name: "Forget" }));
  await region(page, "Results").getByText("Visa questions").waitFor({ state: "detached" });
});

inTab("a reviewer releases a memory and settles a conflict", async (page) => {
  await visit(page, "Review");
  await sees(region(page, "Quarantine"), "[REDACTED-iban]");
  await sees(region(page, "Conflicts"), "220 euros");
  await picture(page, "review");
  await confirm(page, page, "Release redacted");
  await sees(page, "It was redacted and released.");
  await confirm(page, page, "Keep the later");
  await sees(page, "Nothing is in quarantine");
  await sees(page, "No open conflicts");
  await picture(page, "review-done");
  await visit(page, "Memories");
  await sees(page, "paid into [REDACTED-iban]");
  await page.getByLabel("Status").selectOption("Superseded");
  await sees(page, /^2 memories$/);
  await sees(page, "150 euros");
});

inTab("a new key is shown once, opens only what its scopes allow, and ends when revoked", async (page) => {
  await visit(page, "Keys");
  await press(page, "New key");
  await page.getByLabel("Name", { exact: true }).fill("reporting");
  await page.getByLabel("Addresses").fill("127.0.0.1");
  await page.getByLabel("Expires").fill("2999-01-01T00:00");
  await picture(page, "new-key");
  await press(page, "Create the key");
  const secret = await page.locator(".secret").textContent();
  await sees(page.getByRole("dialog"), "It stops working on Jan 1, 2999");
  await picture(page, "secret");
  await press(page, "Try it here");
  await sees(page, "Keys is not open to this key");
  await page.keyboard.press("Escape");
  await page.keyboard.press("Escape");
  await sees(page.getByRole("dialog"), secret);
  await press(page, "Done");
  const offered = await page.getByRole("navigation", { name: "Views" }).getByRole("link").allTextContents();
  assert.deepEqual(offered, ["Overview", "Memories", "Recall", "End users", "Agents", "GraphiQL"]);
  await page.getByLabel(/^Org/).selectOption({ index: 0 });
  const row = page.getByRole("row", { name: "reporting" });
  await row.waitFor();
  await picture(page, "keys");
  await sees(page.getByRole("row").nth(1), "127.0.0.1");
  await confirm(page, row, "Revoke");
  await sees(row, "Revoked");
  await assert.rejects(dev.ask(secret, "{ viewer { scopes } }"));
  await page.getByLabel(/^Org/).selectOption({ index: 2 });
  await sees(page.getByRole("alert"), "UNAUTHENTICATED");
  await press(page, "Use another key");
  await row.waitFor();
});

inTab("the audit log is verified and filtered", async (page) => {
  await visit(page, "Audit log");
  await press(page, "Verify the log");
  await sees(page, "The log is intact.");
  await picture(page, "audit");
  await page.getByLabel("Action").fill("agent.cr");
  await page.getByRole("row").nth(3).waitFor({ state: "detached" });
  assert.equal(await page.getByRole("cell", { name: "agent.create" }).count(), 2);
  await page.getByLabel("Action").fill("");
  await page.getByLabel("Entry", { exact: true }).fill("0");
  await sees(page.getByRole("row").nth(1), "org.create");
});

inTab("a view shows that it is loading, then that it failed, and can try again", async (page) => {
  const { promise: released, resolve: release } = withResolvers();
  await page.route("**/graphql", (route) => released.then(() => route.abort()));
  await visit(page, "Memories");
  await page.getByRole("status", { name: "Loading" }).waitFor();
  release();
  await sees(page.getByRole("alert"), "cannot be reached");
  await picture(page, "failure");
  await page.unroute("**/graphql");
  await page.getByRole("button", { name: "Try again" }).first().click();
  await sees(page, /\d+ memories/);
});

inTab("GraphiQL runs every example as it is, completes fields and shows the docs", async (page) => {
  await visit(page, "GraphiQL");
  const result = page.locator(".result-window");
  const run = async (name) => {
    // The first example is open already, and must run without a click on its tab.
    if (name !== "Recall") await page.locator(".graphiql-tab-button", { hasText: name }).click();
    // The editor learns the operation's name a moment after it shows the text.
    await page.waitForFunction(
      (wanted) =>
        document.querySelector(".graphiql-query-editor .CodeMirror")?.CodeMirror.operationName === wanted,
      name,
    );
    await page.locator(".graphiql-execute-button").click();
  };
  const answers = {
    Recall: "ninety minutes",
    Store: "[REDACTED-email]",
    Dashboard: "byCategory",
    Isolation: "Demo Travel",
  };
  for (const [name, answer] of Object.entries(answers)) {
    await run(name);
    await sees(result, answer);
    assert.doesNotMatch(await result.textContent(), /"errors"/);
    if (name === "Recall") await picture(page, "graphiql");
  }
  await run("Watch");
  // Nothing tells when the subscription has begun, so the writes go on until one is heard.
  for (let nth = 0; !(await result.textContent()).includes("CREATED"); nth++) {
    assert.ok(nth < 50, "no event arrived");
    await remember({ content: `Lighthouse note ${"I".repeat(nth + 1)}` });
    await page.waitForTimeout(200);
  }

  await page.getByRole("button", { name: "Show Documentation Explorer" }).click();
  await sees(page, "Root Types");
  await page.locator(".graphiql-tab-add").click();
  await sees(page, "The subscription ended when you left its tab.");
  await page.locator(".graphiql-query-editor .CodeMirror").click();
  await page.keyboard.type("{ h");
  await page.keyboard.press("Control+Space");
  await sees(page.locator(".CodeMirror-hints"), "hotMemories");
  await picture(page, "graphiql-docs");
  await page.getByRole("button", { name: "Open settings dialog" }).click();
  await sees(page.getByRole("dialog"), "Clear storage");
  await page.keyboard.press("Escape");

  await page.getByLabel("Acting for").fill("traveller-2");
  await page.keyboard.press("Enter");
  await run("Store");
  await sees(result, "[REDACTED-email]");

  await page.getByLabel(/^Org/).selectOption("Demo Bakery");
  await run("Recall");
  await sees(result, "customer-1");
});

function withResolvers() {
  let resolve;
  return { promise: new Promise((done) => (resolve = done)), resolve };
}
