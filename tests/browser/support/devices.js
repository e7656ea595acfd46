// Chromium with device-bound sessions, behind HTTPS. With REAL_TIME set, ten minutes take ten minutes, and the browser
// keeps its quota of signatures.
import { X509Certificate, createHash, createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { LAUNCH } from "./browser.js";
import { certificate } from "./link.js";

export const { REAL_TIME } = process.env;
const TEN_MINUTES = 600_000;
const PEM = certificate();
const SPKI = createHash("sha256").update(new X509Certificate(PEM.cert).publicKey.export({ type: "spki", format: "der" })).digest("base64");
const FEATURES = `DeviceBoundSessions${REAL_TIME ? "" : ":RefreshQuota/false"},EnableBoundSessionCredentialsSoftwareKeysForManualTesting`;

/** A page in a browser with a profile and keys of its own. */
export async function newDevice(t) {
  const profile = mkdtempSync(join(tmpdir(), "edge-device-"));
  const args = [...LAUNCH.args, `--enable-features=${FEATURES}`, `--ignore-certificate-errors-spki-list=${SPKI}`];
  const context = await chromium.launchPersistentContext(profile, { ...LAUNCH, args, viewport: { width: 1280, height: 860 } });
  context.setDefaultTimeout(60_000);
  t.after(() => context.close().then(() => rmSync(profile, { recursive: true })));
  return context.pages()[0];
}

/** Ends TLS on `port` for the edge on `edgePort`. It holds registrations back, so that the first page wins its race. */
export async function startFront(t, port, edgePort) {
  const answers = [];
  const server = https.createServer(PEM, async (request, response) => {
    if (request.url.endsWith("/device/register")) await sleep(500);
    const { method, url: path } = request;
    const headers = { ...request.headers, "x-forwarded-proto": "https" };
    const onward = http.request({ host: "127.0.0.1", port: edgePort, method, path, headers, agent: false }, (answer) => {
      answers.push(`${answer.statusCode} ${path}`);
      answer.pipe(response.writeHead(answer.statusCode, answer.rawHeaders));
    });
    request.pipe(onward.on("error", () => response.destroy()));
  });
  server.on("upgrade", (request, client) => {
    const lines = Object.entries({ ...request.headers, "x-forwarded-proto": "https" }).map((pair) => `${pair.join(": ")}\r\n`);
    const edge = net.connect(edgePort, "127.0.0.1");
    edge.write(`GET ${request.url} HTTP/1.1\r\n${lines.join("")}\r\n`);
    client.on("error", () => edge.destroy()).pipe(edge.on("error", () => client.destroy())).pipe(client);
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  /** How often `device/<route>` has succeeded. */
  return (route) => answers.filter((answer) => answer === `200 /.edge-session/device/${route}`).length;
}

/** Copies the cookies for that address as malware would, which keeps them for as long as it likes. Gives a function
 * that puts that copy back. */
export async function steal(victim, thief, url) {
  const cookies = await victim.context().cookies(url);
  const copy = cookies.filter(({ name }) => name.startsWith("SESSION")).map((cookie) => ({ ...cookie, expires: -1 }));
  const putBack = () => thief.context().addCookies(copy);
  await putBack();
  return putBack;
}

/** Lets ten minutes pass for the short cookies of these pages, or else makes the cookies as they would be by then. */
export async function tenMinutesPass(stack, ...pages) {
  if (REAL_TIME) return sleep(TEN_MINUTES);
  for (const context of pages.map((page) => page.context())) {
    const cookies = await context.cookies();
    const id = atob(cookies.find(({ name }) => name === "SESSION").value);
    for (const cookie of cookies.filter(({ name }) => name.startsWith("SESSION.bound."))) {
      const [, secret] = stack.redisCli("HGET", `spring:session:sessions:${id}`, "sessionAttr:edge.binding").match(/"secret":"(\w+)"/);
      const issued = parseInt(cookie.value) - TEN_MINUTES;
      const value = `${issued}.${createHmac("sha256", secret).update(`cookie.${issued}`).digest("base64url")}`;
      await context.addCookies([{ ...cookie, value, expires: cookie.expires < 0 ? -1 : 1 }]);
    }
  }
}
