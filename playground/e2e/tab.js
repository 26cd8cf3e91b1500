// What the tests of one file share: a demo, a browser, and the steps that a user takes.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { launchChromium, startDev } from "./stack.js";

export let dev;
let browser;
before(async () => {
  dev = await startDev();
  browser = await launchChromium();
});
after(() => Promise.all([browser?.close(), dev?.stop()]));

/** A test in a tab of its own. It also holds the page to what it promises in every view. */
export function inTab(name, body) {
  test(name, async () => {
    const context = await browser.newContext({ viewport: { width: 1280, height: 820 }, locale: "en-US" });
    try {
      const page = await context.newPage();
      page.setDefaultTimeout(20_000);
      const faults = [];
      const requested = (url) => {
        if (new URL(url).host !== new URL(dev.origin).host) faults.push(`loaded ${url}`);
        if (new URL(url).search) faults.push(`a query string in ${url}`);
      };
      page.on("request", (request) => requested(request.url()));
      page.on("websocket", (socket) => requested(socket.url()));
      page.on("pageerror", (error) => faults.push(error.message));
      page.on("console", (line) => /Content.Security.Policy/i.test(line.text()) && faults.push(line.text()));
      await page.goto(dev.link);
      await page.getByRole("navigation", { name: "Views" }).waitFor();
      await body(page).catch(async (failure) => {
        await picture(page, `failed-${name.replaceAll(/\W+/g, "-")}`);
        throw failure;
      });
      assert.deepEqual(faults, []);
      assert.equal(await page.evaluate(() => localStorage.length), 0);
    } finally {
      await context.close();
    }
  });
}

export const sees = (within, text) => within.getByText(text).first().waitFor();
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
export const visit = (page, name) =>
  page.getByRole("navigation", { name: "Views" }).getByRole("link", { name }).click();
export const region = (page, name) => page.getByRole("region", { name, exact: true });

/** Presses a button, and the same one in the dialog that it opens. */
export async function confirm(page, within, name) {
  await press(within, name);
  await press(page.getByRole("dialog"), name);
  await page.getByRole("dialog", { name: /\?$/ }).waitFor({ state: "detached" });
}

/** Checks that the page fits a phone, and takes its picture if pictures are wanted. */
export async function picture(page, name) {
  const folder = process.env.MEMWARD_SCREENSHOTS;
  const wide = page.viewportSize();
  for (const colorScheme of folder ? ["dark", "light"] : []) {
    await page.emulateMedia({ colorScheme });
    await page.locator(`html[data-theme=${colorScheme}]`).waitFor();
    await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`) });
  }
  await page.setViewportSize({ ...wide, width: 400 });
  if (folder) await page.screenshot({ path: join(folder, `${name}-phone.png`) });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 400, name);
  await page.setViewportSize(wide);
}

/** Signs the tab in with a new key of the first org, and returns that key. */
export async function useNewKey(page, name, scopes) {
  const create =
    "mutation ($input: CreateApiKeyInput!) { createApiKey(input: $input) { secret key { id } } }";
  const { createApiKey } = await dev.ask(dev.keys[0], create, { input: { name, scopes } });
  await page.goto(`${dev.origin}/playground#key=${createApiKey.secret}`);
  await page.getByLabel(/^Org/).getByRole("option").nth(2).waitFor({ state: "attached" });
  return createApiKey;
}

export async function remember(input) {
  const { agent } = await dev.ask(dev.keys[0], '{ agent(name: "concierge") { id } }');
  const store = "mutation ($input: RememberInput!) { remember(input: $input) { memory { id } } }";
  return (
    await dev.ask(dev.keys[0], store, { input: { agentId: agent.id, shared: !input.actorId, ...input } })
  ).remember.memory?.id;
}
