// examples/sign-on, and Spring's own oauth2Login, with a real provider.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { button, newPage, screenshot } from "./support/browser.js";
import { until } from "./support/process.js";
import { ALICE, OUTSIDER } from "./support/providers.js";
import { loggedIn, sessions, start, startShop } from "./support/sign-on.js";

test("a tool and a Spring app share a sign-on, and a logout at the provider ends both", async (t) => {
  const { stack, provider, url, addEdge } = await start(t);
  const shop = await startShop(stack, "classpath");
  const edge = await addEdge(shop.url);
  const findings = (await stack.admin(edge, "doctor")).findings.filter((finding) => finding.check === "provider");
  assert.deepEqual(findings.map((finding) => finding.status).slice(0, 1), ["ok"], JSON.stringify(findings));

  const [page, elsewhere] = [await loggedIn(t, provider, `${url}/files/images/?a=%26`), await loggedIn(t, provider, `${url}/cart`)];
  assert.equal(page.url(), `${url}/files/images/?a=%26`);
  await page.getByRole("link", { name: "shop.png" }).waitFor();
  await page.goto(`${url}/cart`);
  await page.locator("[name=item]").fill("tea");
  await button(page, "Add").click();
  await page.getByText(`Spring shows ${ALICE}: tea`).waitFor();
  const { value } = (await page.context().cookies(url)).find((cookie) => cookie.name === "SESSION");
  const atSpring = async () => (await fetch(`${shop.url}/cart`, { headers: { cookie: `SESSION=${value}` }, redirect: "manual" })).status;
  assert.equal(await atSpring(), 200);

  await provider.logOut(page);
  for (const path of ["/files/images/", "/cart"]) {
    await page.goto(url + path);
    await provider.logins(page).waitFor();
  }
  assert.notEqual(await atSpring(), 200);
  await elsewhere.reload();
  await elsewhere.getByText(`Spring shows ${ALICE}`).waitFor();

  await elsewhere.evaluate(() => document.body.appendChild(Object.assign(document.createElement("form"), { method: "post", action: "/.edge-session/logout" })).submit());
  await provider.confirmLogout(elsewhere);
  await elsewhere.getByRole("heading", { name: "You are logged out" }).waitFor();
  assert.deepEqual(await sessions(stack, edge), []);

  const outsider = await loggedIn(t, provider, `${url}/cart`, OUTSIDER);
  await outsider.getByRole("heading", { name: "You were not logged in" }).waitFor();
  assert.doesNotMatch(shop.log, /Exception/);
});

test("ten tabs all finish under a strict cookie, and a provider that is down gives a page", async (t) => {
  const { provider, url, addEdge } = await start(t, { algorithm: "ES256" });
  await addEdge("http://127.0.0.1:9", (config) => `cookie.same_site = "strict"\n${config}`);
  const first = await loggedIn(t, provider, `${url}/files/`);
  await first.waitForURL(`${url}/files/`);
  const context = first.context();
  await context.clearCookies({ domain: "127.0.0.1" });

  const tabs = await Promise.all(Array.from({ length: 10 }, () => context.newPage()));
  await Promise.all(
    tabs.map(async (tab, index) => {
      await tab.goto(`${url}/files/?tab=${index}`, { waitUntil: "commit" });
      await tab.getByRole("heading", { name: `Directory listing for /?tab=${index}` }).waitFor();
    }),
  );

  await provider.server.stop();
  assert.equal((await first.reload()).status(), 200);
  const stranger = await newPage(t);
  await until("the edge to notice", async () => (await stranger.goto(`${url}/files/`).catch(() => sleep(500)))?.status() === 503);
  await stranger.getByRole("heading", { name: "The login service is not available right now" }).waitFor();
  await screenshot(stranger, "sign-on-down");
});

test("two replicas refresh once, and the provider takes the relayed token", async (t) => {
  const { provider, url, addEdge } = await start(t, { tokenSeconds: 8, algorithm: "PS256" });
  const api = http.createServer((request, response) => response.end(request.headers.authorization));
  await once(api.listen(0, "127.0.0.1"), "listening");
  t.after(() => api.close().closeAllConnections());
  const relaying = (config) => `${config}\n[[route]]\nprefix = "/api"\nlogin_provider = "company"\nrelay_token = true`;
  const origin = `http://127.0.0.1:${api.address().port}`;
  const edges = [await addEdge(origin, relaying), await addEdge(origin, relaying, {})];
  const page = await loggedIn(t, provider, `${url}/files/`);
  const cookie = (await page.context().cookies(url)).map(({ name, value }) => `${name}=${value}`).join("; ");
  const { userinfo_endpoint: userinfo } = await (await fetch(`${provider.issuer}/.well-known/openid-configuration`)).json();

  for (const round of [1, 2]) {
    await sleep(8000);
    const before = provider.refreshes();
    const call = async (_, index) => (await fetch(`${edges[index % 2].url}/api`, { headers: { cookie } })).text();
    const tokens = [...new Set(await Promise.all(Array.from({ length: 20 }, call)))];
    assert.equal(tokens.length, 1, `round ${round}`);
    assert.equal((await (await fetch(userinfo, { headers: { authorization: tokens[0] } })).json()).email, ALICE);
    assert.equal(await until("the provider's log", () => provider.refreshes() - before), 1);
  }
});

test("a logout at the provider ends a Spring app's own oauth2Login", async (t) => {
  const { stack, provider, url, addEdge } = await start(t);
  const client = ["client-id=spring", "client-secret=demo-secret", "scope=openid"].map((one) => `registration.company.${one}`);
  const properties = [...client, `provider.company.issuer-uri=${provider.issuer}`].map((one) => `spring.security.oauth2.client.${one}`);
  const shop = await startShop(stack, "classpath-oauth2-login", properties);
  const unguarded = (config) => `${config.split("[[route]]")[0]}other_client_ids = ["spring"]`;
  const edge = await addEdge(shop.url, unguarded);

  const [page, elsewhere] = [await loggedIn(t, provider, `${url}/cart`), await loggedIn(t, provider, `${url}/cart`)];
  for (const one of [page, elsewhere]) await one.getByText("Spring shows").waitFor();
  assert.equal((await sessions(stack, edge)).length, 2);
  await provider.logOut(page);
  assert.equal((await sessions(stack, edge)).length, 1);
  await page.goto(`${url}/cart`);
  await provider.logins(page).waitFor();
  await elsewhere.reload();
  await elsewhere.getByText("Spring shows").waitFor();
});
