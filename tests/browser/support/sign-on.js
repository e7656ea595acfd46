// The programs of examples/sign-on, with a real provider.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { newPage } from "./browser.js";
import { ROOT, Server, freePort } from "./process.js";
import { ALICE, startProvider } from "./providers.js";
import { Stack } from "./stack.js";

const SHOP = join(ROOT, "examples/move-a-path/shop/target");
const EXAMPLE = readFileSync(join(ROOT, "examples/sign-on/edge-session.toml"), "utf8");

/** The provider, the file server, and a function that starts an edge with the example's settings. `options.publicUrl`
 * is that of a proxy in front. */
export async function start(t, options) {
  const stack = await Stack.start((stop) => t.after(stop));
  const [port, filesPort] = [await freePort(), await freePort()];
  const url = options?.publicUrl ?? `http://127.0.0.1:${port}`;
  const provider = await startProvider(stack, url, options);
  await stack.run(new Server(filesPort, "python3", ["-m", "http.server", "--bind", "127.0.0.1", "--directory", "docs", filesPort]));
  const config = EXAMPLE.replace("http://localhost:9000", provider.issuer).replace(":8003", `:${filesPort}`).replace("[store]", "[store]\ntimeout = 20");
  const more = { CLIENT_SECRETS: "company=demo-secret", ENCRYPTION_KEY: "ab".repeat(32) };
  const addEdge = (origin, change = (same) => same, where = { port }) => stack.addEdge({ origin, config: change(config), more, ...where });
  return { stack, provider, url, port, addEdge };
}

export async function startShop(stack, classpath, properties = []) {
  const port = await freePort();
  const java = ["-XX:TieredStopAtLevel=1", "-cp", `${SHOP}/classes:${readFileSync(join(SHOP, classpath), "utf8")}`, "shop.Shop"];
  const all = [`server.port=${port}`, `spring.data.redis.port=${stack.redis.port}`, ...properties];
  return stack.run(new Server(port, "java", [...java, ...all.map((property) => `--${property}`)]));
}

export async function loggedIn(t, provider, address, name = ALICE) {
  const page = await newPage(t);
  await page.goto(address);
  await provider.logIn(page, name);
  return page;
}

export const sessions = async (stack, edge) => (await stack.admin(edge, "sessions")).sessions.filter((session) => session.user);
