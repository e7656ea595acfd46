// A slow link in front of the edge, which can end TLS and lose an answer.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const ONE_WAY = 100;
/** Chromium sends it to this machine. Unlike plain `localhost`, it gets a `Secure` cookie. */
const HTTPS_HOST = "shop.localhost";

export function certificate() {
  const flags = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${HTTPS_HOST} -keyout -`;
  const pem = execFileSync("openssl", flags.split(" "), { stdio: "pipe" });
  return { key: pem, cert: pem };
}

/** Gives its `url`. `lose(path)` has the next answer for that path go missing, and tells when it has. */
export async function slowLink(t, edge, { secure = false } = {}) {
  let doomed = null;
  async function carry(request, response) {
    const body = await buffer(request);
    await sleep(ONE_WAY);
    const { method, headers, url } = request;
    const [answer] = await once(http.request(edge.url + url, { method, headers, agent: false }).end(body), "response");
    const page = await buffer(answer);
    await sleep(ONE_WAY);
    // It stays silent, since Chromium would send the request again if the connection broke.
    if (doomed?.path !== url) return response.writeHead(answer.statusCode, answer.rawHeaders).end(page);
    doomed.tell();
    doomed = null;
  }
  const handle = (request, response) => carry(request, response).catch(() => response.destroy());
  const server = secure ? https.createServer(certificate(), handle) : http.createServer(handle);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return {
    url: `${secure ? `https://${HTTPS_HOST}` : "http://127.0.0.1"}:${server.address().port}`,
    lose: (path) => new Promise((tell) => (doomed = { path, tell })),
  };
}
