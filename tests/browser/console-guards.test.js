// The console shares a host with users' applications, and must give them and its operator no credential.
import assert from "node:assert/strict";
import { test } from "node:test";
import { login, openTab, press, startApp, unlock } from "./support/app.js";
import { button, newPage } from "./support/browser.js";
import { until } from "./support/process.js";

test("no session id is on the page or in a reply, even one kept in an attribute", async (t) => {
  const app = await startApp(t, { config: (origin) => `[events]\nwebhook = "${origin}/hook"\nwebhook_retries = []` });
  const cookie = await app.session(login("alice"));
  const value = cookie.slice("SESSION=".length);
  const id = Buffer.from(value, "base64").toString();
  assert.equal(app.stack.redisCli("EXISTS", `spring:session:sessions:${id}`).trim(), "1");
  await fetch(app.edge.url, { headers: { cookie, "x-update": JSON.stringify({ set: { copy: id } }) } });
  await until("the failed webhooks", async () => (await app.stack.admin(app.edge, "stats")).webhooks_failed === 2);

  const page = await newPage(t);
  const replies = [];
  page.on("response", (response) => response.status() === 200 && replies.push(response.text()));
  await page.goto(app.consoleUrl);
  await unlock(page, app.stack.adminToken);
  await press(page.getByRole("button", { name: "Open session" }));
  await button(page, "Revoke session").click();
  await button(page, "Revoke").click();
  await page.getByText("Revoked session").waitFor();
  for (const tab of ["Events", "Webhooks", "Doctor"]) await openTab(page, tab);

  const seen = [await page.content(), ...(await Promise.all(replies))].join();
  assert.ok(seen.includes("alice") && seen.includes("copy"));
  for (const secret of [id, value, app.stack.adminToken]) assert.ok(!seen.includes(secret));
});

test("a script on an application's page gains nothing from an operator's visit", async (t) => {
  const app = await startApp(t);
  await app.session(login("alice"));
  const page = await newPage(t);
  await page.goto(app.edge.url);
  await page.evaluate(() => (document.cookie = "theme=dark"));

  // The worst case: the application's script opened the window in which the operator then works.
  const [operator] = await Promise.all([page.waitForEvent("popup"), page.evaluate((url) => void (window.opened = open(url)), app.consoleUrl)]);
  await operator.getByLabel("Your token").waitFor();
  const requests = [];
  operator.on("request", (request) => requests.push(request));
  await unlock(operator, app.stack.adminToken);
  await operator.getByRole("cell", { name: "alice" }).waitFor();
  assert.ok(requests.length > 0);
  for (const request of requests) {
    assert.ok(request.url().startsWith(`${app.edge.url}/.edge-session/`) && !request.url().includes(app.stack.adminToken));
    assert.equal(await request.headerValue("cookie"), null);
  }

  const gains = await page.evaluate(async () => {
    const attempt = (read) => Promise.resolve().then(read).catch((error) => error.name);
    return {
      document: await attempt(() => window.opened.document.body.textContent),
      fetch: await attempt(() => typeof window.opened.fetch),
      location: await attempt(() => window.opened.location.href),
      cookies: document.cookie,
      stored: localStorage.length + sessionStorage.length + (await indexedDB.databases()).length + (await caches.keys()).length,
      api: (await fetch("/.edge-session/sessions", { credentials: "include" })).status,
      cached: await attempt(async () => (await fetch("/.edge-session/stats", { cache: "force-cache" })).status),
    };
  });
  const refused = "SecurityError";
  assert.deepEqual(gains, { document: refused, fetch: refused, location: refused, cookies: "theme=dark", stored: 0, api: 401, cached: 401 });
  assert.deepEqual((await page.context().cookies()).map(({ name }) => name), ["theme"]);
});

test("an application's page can't frame the console", async (t) => {
  const app = await startApp(t);
  const page = await (await newPage(t)).context().newPage();
  await page.goto(app.edge.url);
  const refusal = page.waitForEvent("console", (message) => message.text().includes("frame-ancestors"));
  await page.setContent(`<iframe src="${app.consoleUrl}"></iframe>`);
  await refusal;
  assert.equal(await page.frameLocator("iframe").getByLabel("Your token").count(), 0);
});
