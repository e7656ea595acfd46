// Starting and stopping servers, and waiting for conditions.
import { spawn } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../../../", import.meta.url));
/** Only so that a failure ends. It is long because a busy machine compiles the components on first use. */
export const PATIENCE = 300_000;

export async function until(what, condition, patience = PATIENCE) {
  for (const deadline = Date.now() + patience; Date.now() < deadline; await sleep(100)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`gave up waiting for ${what}`);
}

const FIRST_PORT = 12_000;
const BLOCK_SIZE = 100;
const BLOCKS = 100;

/** A server on that port, or null if the port is taken. */
function tryListen(port) {
  const server = net.createServer().listen(port, "127.0.0.1");
  return once(server, "listening").then(() => server, () => null);
}

/** Reserves blocks of ports by listening on the first of each. tests/support/src/port.rs gives the reasons. */
async function* unusedPorts() {
  for (let step = 0; step < BLOCKS; step++) {
    const first = FIRST_PORT + ((process.pid + step) % BLOCKS) * BLOCK_SIZE;
    const reservation = await tryListen(first);
    if (!reservation) continue;
    reservation.unref();
    for (let port = first + 1; port < first + BLOCK_SIZE; port++) {
      const probe = await tryListen(port);
      if (!probe) continue;
      await once(probe.close(), "close");
      yield port;
    }
  }
}

const ports = unusedPorts();

/** A port that no other test gets. */
export async function freePort() {
  const { value } = await ports.next();
  if (!value) throw new Error(`every block of ports from ${FIRST_PORT} up is reserved`);
  return value;
}

export function isListening(port) {
  const socket = net.connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(() => true, () => false)
    .finally(() => socket.destroy());
}

export class Server {
  log = "";

  constructor(port, program, args = [], env = {}) {
    Object.assign(this, { port, program, args, env, url: `http://127.0.0.1:${port}` });
  }

  async start() {
    const child = spawn(this.program, this.args, { cwd: ROOT, env: { ...process.env, ...this.env } });
    for (const output of [child.stdout, child.stderr]) output.on("data", (text) => (this.log += text));
    await once(child, "spawn");
    this.child = child;
    const logEnded = new Promise((resolve) => child.once("close", resolve));
    await until(`${this.program} to listen`, async () => {
      if (!this.isRunning()) {
        // A child that outlives the program keeps its output open.
        await Promise.race([logEnded, sleep(10_000, null, { ref: false })]);
        throw new Error(`${this.program} ended (${child.exitCode ?? child.signalCode}):\n${this.log}`);
      }
      return isListening(this.port);
    });
    return this;
  }

  isRunning() {
    return this.child?.exitCode === null && this.child.signalCode === null;
  }

  async stop() {
    if (!this.isRunning()) return;
    this.child.kill();
    await once(this.child, "exit");
  }

  async restart() {
    await this.stop();
    await this.start();
  }
}
