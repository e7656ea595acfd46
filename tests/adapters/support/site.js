// One edge in front of every app, twice: directly and with a secret, and behind nginx and with a signature.
import { execFileSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { copyFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { ROOT, Server, freePort } from "../../browser/support/process.js";
import { Stack } from "../../browser/support/stack.js";
import { blocksOf } from "./visitor.js";

const APPS = join(ROOT, "tests/adapters/apps");
const BIN = join(ROOT, "target/venv/adapters/bin");
const gunicorn = (app) => (port) => [`${BIN}/gunicorn`, [`--bind=127.0.0.1:${port}`, "--threads=8", "--graceful-timeout=1", "--no-control-socket", app]];
const uvicorn = (app) => (port) => [`${BIN}/uvicorn`, [`--port=${port}`, "--no-access-log", app]];
const node = (file) => () => [process.execPath, [join(APPS, file)]];

/** `has` names what a framework offers beyond the rest. `lazy` is fetching a large value only when it is read. */
export const FRAMEWORKS = [
  { name: "django", command: gunicorn("django_app:wsgi"), has: ["lazy", "null", "flash", "accounts", "key", "django"] },
  { name: "django-asgi", command: uvicorn("django_app:asgi"), has: ["lazy", "null", "flash", "accounts", "key", "django"] },
  { name: "flask", command: gunicorn("flask_app:app"), has: ["lazy", "null", "flash", "accounts"] },
  { name: "fastapi", command: uvicorn("fastapi_app:app"), has: ["null"] },
  { name: "express", command: node("express.js"), has: ["null", "flash", "accounts", "key", "express", "rounding"] },
  { name: "fetch", command: node("fetch.js"), has: ["null", "rounding"] },
  { name: "go", command: () => [join(ROOT, "target/adapters/conformance"), []], has: ["lazy"] },
];

export async function startSite(after) {
  const stack = await Stack.start(after);
  const edgePort = await freePort();
  const edgeUrl = `http://127.0.0.1:${edgePort}`;
  const apps = [];
  const helper = await startHelper(after, edgeUrl, apps);
  const database = join(stack.directory, "django.sqlite");
  const shared = { PYTHONPATH: APPS, DATABASE: database, EDGE_URL: edgeUrl, SECRET: stack.originSecret };
  execFileSync(`${BIN}/python`, [join(APPS, "django_app.py")], { env: { ...process.env, ...shared } });

  for (const framework of FRAMEWORKS) {
    for (const isSigned of [false, true]) {
      const name = framework.name + (isSigned ? "-nginx" : "");
      const port = await freePort();
      const origin = `http://127.0.0.1:${isSigned ? await freePort() : port}`;
      const env = { ...shared, PORT: `${port}`, DATABASE: `${database}.${name}`, EDGE_URL: `${helper}/${name}` };
      if (isSigned) Object.assign(env, { SECRET: "", AUDIENCE: origin });
      copyFileSync(database, env.DATABASE);
      const server = new Server(port, ...framework.command(port), env);
      apps.push({
        ...framework, name, isSigned, origin, server,
        url: `${edgeUrl}/${name}`,
        links: [],
        get log() {
          return server.log;
        },
      });
    }
  }

  const routes = apps.map((app) => `[[route]]\nprefix = "/${app.name}"\nstrip_prefix = true\norigin = "${app.origin}"\nsign = ${app.isSigned}\n`);
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const more = { SIGNING_KEY: privateKey.export({ type: "pkcs8", format: "pem" }) };
  const config = `[store]\nlayout = "indexed"\ntimeout = 20\n[log]\naccess = true\n${routes.join("")}`;
  const started = await Promise.allSettled([
    stack.addEdge({ origin: helper, config, more, port: edgePort }),
    startNginx(stack, apps.filter((app) => app.isSigned)),
    ...apps.map((app) => stack.run(app.server)),
  ]);
  const failure = started.find(({ status }) => status === "rejected");
  if (failure) throw failure.reason;
  return { stack, apps, helper, privateKey, edge: started[0].value };
}

/** nginx, as docs/adapters.md sets it up. */
function startNginx(stack, apps) {
  const [location] = blocksOf("docs/adapters.md", "nginx");
  const servers = apps.map((app) => `server { listen ${new URL(app.origin).host}; ${location.replace("http://127.0.0.1:8000", app.server.url)} }`);
  const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${name};`);
  const file = join(stack.directory, "nginx.conf");
  writeFileSync(file, `daemon off; master_process off; pid nginx.pid; events {} http { access_log off; ${paths.join(" ")} ${servers.join("\n")} }`);
  return stack.run(new Server(Number(new URL(apps[0].origin).port), "nginx", ["-p", stack.directory, "-c", file, "-e", "stderr"]));
}

/**
 * A server with three jobs.
 * - /update is an origin that sends its request's body as the update.
 * - /meet/NAME/COUNT answers when that many requests have arrived.
 * - /APP/.edge-session/… passes an app's calls to the edge, and notes each link. While the app has a `fault` or `keys`,
 *   that function answers for the link or the public keys instead.
 */
async function startHelper(after, edgeUrl, apps) {
  const waiting = {};
  const server = createServer(async (request, response) => {
    const [, first, ...rest] = request.url.split("/");
    if (first === "update") return response.setHeader("edge-session-update", (await request.toArray()).join("")).end();
    if (first === "meet") {
      if ((waiting[request.url] ??= []).push(response) === Number(rest[1])) for (const one of waiting[request.url]) one.end();
      return;
    }
    const app = apps.find(({ name }) => name === first);
    const { authorization } = request.headers;
    if (authorization) app.links.push(authorization.replace("Bearer ", ""));
    if (authorization && app.fault) return app.fault(response);
    if (!authorization && app.keys) return app.keys(response);
    const answer = await fetch(`${edgeUrl}/${rest.join("/")}`, { headers: authorization && { authorization } });
    response.writeHead(answer.status).end(await answer.text());
  });
  await once(server.listen(await freePort(), "127.0.0.1"), "listening");
  after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
