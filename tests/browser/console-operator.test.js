// The console on an operator's bad day.
import assert from "node:assert/strict";
import { test } from "node:test";
import { column, figure, login, openTab, press, search, settled, startApp, unlock } from "./support/app.js";
import { PHONE, assertFits, button, newPage, screenshot } from "./support/browser.js";
import { until } from "./support/process.js";

test("it refreshes by itself, follows a name, and logs everyone out once that is typed", async (t) => {
  const app = await startApp(t);
  const page = await app.openConsole(PHONE);
  const cookies = [await app.session(login("Carol")), await app.session(login("dave"))];
  await until("the refresh", async () => (await column(page, "User")).length === 2 && (await figure(page, "Live sessions")) === "2");
  await search(page, "Carol");
  assert.deepEqual(await column(page, "User"), ["Carol"]);
  await openTab(page, "Events");
  await press(button(page, "dave").first());
  assert.deepEqual([await page.locator("#scope-user").innerText(), await column(page, "User")], ["dave", ["dave"]]);

  await button(page, "Log everyone out").click();
  await button(page, "Log out").click({ force: true });
  await page.getByLabel("to go on").fill("Everyone");
  assert.deepEqual(await Promise.all(cookies.map(app.isLive)), [true, true]);
  await assertFits(page);
  await screenshot(page, "console-everyone");
  await page.getByLabel("to go on").press("Enter");
  await page.locator(".success").getByText("Revoked 2 sessions of all users.").waitFor();
  assert.deepEqual(await Promise.all(cookies.map(app.isLive)), [false, false]);
});

test("each dialog shows its own outcome", async (t) => {
  const app = await startApp(t);
  const cookies = [await app.session(login("alice")), await app.session(login("bob"))];
  const page = await app.openConsole();
  const askFor = async (name) => {
    await search(page, name);
    await button(page, "Log out everywhere").click();
  };
  const stalled = new Promise((hold) => page.route("**/users/alice/sessions", hold));
  await askFor("alice");
  await button(page, "Log out").click();
  await page.keyboard.press("Escape");
  await askFor("bob");
  await (await stalled).abort();
  await page.locator("#late-failures", { hasText: "alice" }).waitFor();
  assert.equal(await page.locator("#confirm-error").textContent(), "");
  await button(page, "Log out").click();
  await page.getByText("Revoked 1 session of bob.").waitFor();
  assert.deepEqual(await Promise.all(cookies.map(app.isLive)), [true, false]);
  await screenshot(page, "console-late-failure");
});

test("a failing webhook shows from its first failure, and can be sent again and cleared", async (t) => {
  const app = await startApp(t, { config: (origin) => `[events]\nwebhook = "${origin}/hook"\nwebhook_retries = ["1h"]` });
  await app.session({ set: { a: 1 } });
  const page = await app.openConsole();
  await until("the failure", async () => (await figure(page, "Failing webhooks")) === "1");
  await openTab(page, "Webhooks");
  assert.deepEqual([await column(page, "Last failure"), await column(page, "Next attempt")], [["the receiver answered 500, after 1 attempt"], ["in 60 min"]]);
  assert.deepEqual([await column(page, "Of"), await column(page, "For")], [["created"], ["anonymous"]]);
  await screenshot(page, "console-webhooks");
  await button(page, "Send all again now").click();
  await button(page, "Send").click();
  await until("the second failure", async () => (await column(page, "Cause"))[0] === "the receiver answered 500, after 2 attempts");
  await page.locator(".error").getByText("Sent 1 event again. Given up on: 1.").waitFor();
  await button(page, "Clear").click();
  await button(page, "Forget them").click();
  await page.getByText("No delivery has been given up on.").waitFor();
});

test("deliveries that are sent again are followed until none is left", async (t) => {
  const app = await startApp(t, { config: (origin) => `[events]\nwebhook = "${origin}/hook"\nwebhook_retries = []` });
  for (let count = 0; count < 75; count++) await app.session(login(`user${count}`));
  await until("the failures", async () => (await app.stack.admin(app.edge, "stats")).webhooks_failed === 150);
  const page = await app.openConsole();
  await openTab(page, "Webhooks");
  app.hook.status = 200;
  await button(page, "Send all again now").click();
  await button(page, "Send").click();
  await page.locator(".success").getByText("Sent 150 events again. None is left to deliver.").waitFor();
  const { webhooks_pending, webhooks_failed } = await app.stack.admin(app.edge, "stats");
  assert.deepEqual([webhooks_pending, webhooks_failed], [0, 0]);
});

test("a final slash, a wrong clock and a phone's long list trip nobody", async (t) => {
  const app = await startApp(t);
  for (let count = 0; count < 45; count++) await app.session(login(`user${count}`));
  const page = await newPage(t, PHONE);
  await page.clock.setSystemTime(Date.now() + 45 * 60_000);
  await page.goto(`${app.consoleUrl}/`);
  await unlock(page, app.stack.adminToken);
  assert.match((await column(page, "Expires"))[0], /^in (29|30) min$/);
  await button(page, "Older").click();
  await settled(page);
  await until("the list's top", async () => (await page.locator("#session-list").boundingBox()).y > -1);
});
