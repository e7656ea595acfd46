// examples/single-page, and what only a browser can show of a login: a link's fragment, and a fresh login.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { button, newPage, screenshot } from "./support/browser.js";
import { ROOT, Server, freePort } from "./support/process.js";
import { ALICE, startProvider } from "./support/providers.js";
import { Stack } from "./support/stack.js";

const EXAMPLE = readFileSync(join(ROOT, "examples/single-page/edge-session.toml"), "utf8");

async function start(t, moreRoutes = "") {
  const stack = await Stack.start((stop) => t.after(stop));
  const [port, filesPort] = [await freePort(), await freePort()];
  const url = `http://127.0.0.1:${port}`;
  const provider = await startProvider(stack, url);
  const serve = ["-m", "http.server", "--bind", "127.0.0.1", "--directory", "examples/single-page/public", filesPort];
  const files = await stack.run(new Server(filesPort, "python3", serve));
  const config = `store.timeout = 20\n${EXAMPLE.replaceAll("http://localhost:9000", provider.issuer)}${moreRoutes}`;
  const more = { CLIENT_SECRETS: "company=demo-secret", ENCRYPTION_KEY: "ab".repeat(32) };
  await stack.addEdge({ origin: files.url, config, more, port });
  return { provider, url };
}

test("the app logs in, calls its API, notices an ended session and logs out, and never holds a token", async (t) => {
  const { provider, url } = await start(t);
  const page = await newPage(t);
  const logIn = async () => {
    await button(page, "Log in").click();
    await provider.logIn(page, ALICE);
    await page.getByText(`Logged in as ${ALICE}.`).waitFor();
  };
  await page.goto(`${url}/#/orders/7`);
  await logIn();
  assert.equal(page.url(), `${url}/#/orders/7`);

  const [call] = await Promise.all([page.waitForRequest("**/api/me"), button(page, "Call the API").click()]);
  await page.getByText(`"email": "${ALICE}"`).waitFor();
  await screenshot(page, "single-page");
  assert.equal(await call.headerValue("authorization"), null);
  assert.deepEqual(await page.evaluate(() => [document.cookie, localStorage.length, sessionStorage.length]), ["", 0, 0]);

  await provider.logOut(await page.context().newPage());
  await button(page, "Call the API").click();
  await page.getByText("Your session has ended.").waitFor();

  await logIn();
  await button(page, "Log out").click();
  await provider.confirmLogout(page);
  await page.getByText("You are not logged in.").waitFor();
  assert.equal((await page.request.get(`${url}/api/me`)).status(), 401);
  await button(page, "Log in").click();
  await provider.logins(page).waitFor();
});

test("a long link comes back from a login with its fragment, and a sensitive route asks for the password again", async (t) => {
  const route = (prefix) => `\n[[route]]\nprefix = "${prefix}"\nstrip_prefix = true\nlogin_provider = "company"\n`;
  const { provider, url } = await start(t, `${route("/wiki")}max_auth_age = "off"${route("/pay")}max_auth_age = "5m"`);
  const page = await newPage(t);
  const link = new URL(`${url}/wiki/?q=${"é".repeat(260)}#/a?b=ü&c`).href;
  await page.goto(link);
  await provider.logIn(page, ALICE);
  await page.getByText(`Logged in as ${ALICE}.`).waitFor();
  assert.equal(page.url(), link);

  // This provider tells when the password was entered only if it is asked to.
  await page.goto(`${url}/pay/#card`);
  await provider.logIn(page, ALICE);
  await page.getByText(`Logged in as ${ALICE}.`).waitFor();
  assert.equal(page.url(), `${url}/pay/#card`);
});
