// Programs that need WebSockets, behind the native server and its login guard.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { login, startApp } from "./support/app.js";
import { button, newPage, screenshot } from "./support/browser.js";
import { ROOT, Server, freePort, until } from "./support/process.js";

/** Starts a program that takes its port as its last argument, and opens it as alice. */
async function openBehindEdge(t, program, args) {
  const page = await newPage(t);
  const port = await freePort();
  const origin = new Server(port, join(ROOT, program), [...args, `${port}`]);
  t.after(() => origin.stop());
  await origin.start();
  const config = () => `
    proxy.preserve_host = true
    [[route]]
    prefix = "/login"
    require = "none"
    [[route]]
    prefix = "/"
    origin = "${origin.url}"
    require = "login"
    user_header = "X-User"`;
  const app = await startApp(t, { config, native: true });
  // A name, since both programs check less when the page is at a bare loopback address.
  const url = `http://app.localhost:${app.edge.port}`;
  const sockets = [];
  page.on("websocket", (socket) => sockets.push(socket));

  await page.setExtraHTTPHeaders({ "x-update": JSON.stringify(login("alice")) });
  await page.goto(`${url}/login`);
  await page.setExtraHTTPHeaders({});
  await page.goto(url);
  return { app, page, url, sockets };
}

const assertAllPassTheEdge = (sockets, url) =>
  assert.deepEqual([...new Set(sockets.map((socket) => new URL(socket.url()).host))], [new URL(url).host]);

test("Streamlit works, until an operator's revocation closes its socket", async (t) => {
  const options = "--server.headless true --browser.gatherUsageStats false --server.address 127.0.0.1 --server.port";
  const args = ["run", "tests/browser/support/dashboard.py", ...options.split(" ")];
  const { app, page, url, sockets } = await openBehindEdge(t, "target/venv/browser/bin/streamlit", args);
  await page.getByText("Logged in as alice").waitFor();
  for (const count of [1, 2]) {
    await button(page, "Add one").click();
    await page.getByText(`Orders so far: ${count}`).waitFor();
  }
  const file = { name: "orders.txt", mimeType: "text/plain", buffer: Buffer.from("three mugs") };
  await page.locator("input[type=file]").setInputFiles(file);
  await page.getByText("Imported three mugs").waitFor();
  await screenshot(page, "streamlit");
  assertAllPassTheEdge(sockets, url);

  const socket = sockets.at(-1);
  assert.equal(socket.isClosed(), false);
  await app.stack.admin(app.edge, "users/alice/sessions", { method: "DELETE" });
  await until("the socket to close", () => socket.isClosed());
  const reconnects = (address) =>
    new Promise((resolve) => Object.assign(new WebSocket(address), { onopen: () => resolve(true), onerror: () => resolve(false) }));
  assert.equal(await page.evaluate(reconnects, socket.url()), false);
});

test("Vite swaps a changed file into the open page", async (t) => {
  const site = mkdtempSync(join(tmpdir(), "edge-vite-"));
  const show = (text) =>
    writeFileSync(join(site, "main.js"), `document.body.textContent = "${text}"; import.meta.hot.accept();`);
  writeFileSync(join(site, "index.html"), '<!doctype html><script type="module" src="/main.js"></script><body>');
  show("before");
  const opening = openBehindEdge(t, "tests/browser/node_modules/.bin/vite", [site, "--host", "127.0.0.1", "--port"]);
  const { page, url, sockets } = await opening.finally(() => t.after(() => rmSync(site, { recursive: true })));
  await page.getByText("before").waitFor();
  const isConnected = async () => (await page.consoleMessages()).some((line) => line.text() === "[vite] connected.");
  await until("Vite's socket", isConnected);

  await page.evaluate(() => (window.isFirstLoad = true));
  show("after");
  await page.getByText("after").waitFor();
  assert.equal(await page.evaluate(() => window.isFirstLoad), true);
  // If its socket is refused, Vite's client goes straight to Vite's own port.
  assertAllPassTheEdge(sockets, url);
});
