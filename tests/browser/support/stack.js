// A private Redis with edges and shops on it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT, Server, freePort } from "./process.js";

const HOST = process.env.EDGE_HOST ?? join(ROOT, "tests/host/target/release/edge-host");
const SERVER = process.env.EDGE_SERVER ?? join(ROOT, "target/debug/edge-session");

export class Stack {
  originSecret = randomBytes(16).toString("hex");
  adminToken = randomBytes(16).toString("hex");
  webhookKey = randomBytes(24);
  #servers = [];
  directory = mkdtempSync(join(tmpdir(), "edge-browser-"));

  /** `after` registers the clean-up, which also covers a start that fails halfway. */
  static async start(after) {
    const stack = new Stack();
    after(() => stack.#stop());
    const port = await freePort();
    const args = ["--bind", "127.0.0.1", "--port", `${port}`, "--save", "", "--dir", stack.directory];
    stack.redis = await stack.run(new Server(port, "redis-server", args));
    return stack;
  }

  /** On the native server if asked, or if EDGE_MODE is `native`. Else the manifest runs on EDGE_HOST. `more` is variables. */
  async addEdge({ origin, config = "", manifest = "spin.toml", port, more = {}, native = process.env.EDGE_MODE === "native", flags = [] }) {
    port ??= await freePort();
    const variables = {
      ...more,
      ORIGIN: origin,
      CONFIG: config,
      REDIS_URL: `redis://127.0.0.1:${this.redis.port}`,
      ORIGIN_SECRET: this.originSecret,
      ADMIN_TOKEN: this.adminToken,
      WEBHOOK_SECRET: `whsec_${this.webhookKey.toString("base64")}`,
    };
    const [program, args, prefix] = native
      ? [SERVER, ["serve", "--drain-delay", "0", ...flags], "EDGE_SESSION_"]
      : [HOST, ["up", "--state-dir", "", "-f", manifest], "SPIN_VARIABLE_"];
    const env = Object.fromEntries(Object.entries(variables).map(([name, value]) => [prefix + name, value]));
    const edge = new Server(port, program, [...args, "--listen", `127.0.0.1:${port}`], env);
    await this.run(edge);
    await this.admin(edge, "ready");
    return edge;
  }

  /** A shop behind an edge of its own, set up as scripts/run does it, after any further `settings`. */
  async addShop(settings = "") {
    const [port, edgePort] = [await freePort(), await freePort()];
    const shop = new Server(port, join(ROOT, "target/debug/edge-shop"), [], {
      SHOP_PORT: `${port}`,
      SHOP_DATA_DIR: this.directory,
      SHOP_EDGE_URL: `http://127.0.0.1:${edgePort}`,
      SHOP_ORIGIN_SECRET: this.originSecret,
      SHOP_ADMIN_TOKEN: this.adminToken,
      SHOP_WEBHOOK_SECRET: `whsec_${this.webhookKey.toString("base64")}`,
    });
    await this.run(shop);
    const config = settings + readFileSync(join(ROOT, "examples/shop/edge-session.toml"), "utf8").replace(":4000", `:${port}`);
    return { shop, edge: await this.addEdge({ origin: shop.url, config, port: edgePort }) };
  }

  async admin(edge, path, options = {}) {
    const headers = { authorization: `Bearer ${this.adminToken}` };
    const response = await fetch(`${edge.url}/.edge-session/${path}`, { headers, ...options });
    const text = await response.text();
    assert.ok(response.ok, `${path}: ${text}\n${edge.log}`);
    return text && JSON.parse(text);
  }

  redisCli(...command) {
    return execFileSync("redis-cli", ["-p", `${this.redis.port}`, ...command], { encoding: "utf8" });
  }

  /** Starts a server that ends with the stack. */
  run(server) {
    this.#servers.push(server);
    return server.start();
  }

  async #stop() {
    for (const server of this.#servers.toReversed()) await server.stop();
    rmSync(this.directory, { recursive: true });
  }
}
