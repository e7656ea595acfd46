import { createServer } from "node:http";
import { pipeline } from "node:stream/promises";
import { setImmediate } from "node:timers/promises";
import { withSession } from "edge-session";
import { changeLate, edge, run } from "./common.js";

const handler = withSession(edge, async (request, session) => {
  if (request.method === "GET") {
    const chunks = async function* () {
      yield Buffer.from("head,");
      await setImmediate();
      changeLate(session.data, request.url.endsWith("nested"));
      yield Buffer.from("end");
    };
    return new Response(ReadableStream.from(chunks()));
  }
  const own = {
    login: (name) => session.login(name),
    logout: () => session.logout(),
    user: () => session.user,
    remember: (seconds) => session.remember() ?? session.setTimeout(seconds),
  };
  return Response.json(await run(await request.json(), session, own));
});

createServer(async (req, res) => {
  if (req.url === "/health") return res.end("ok");
  try {
    const body = req.method === "POST" ? req : null;
    const response = await handler(new Request(`http://app${req.url}`, { method: req.method, headers: req.headers, body, duplex: "half" }));
    await pipeline(response.body, res.writeHead(response.status, [...response.headers].flat()));
  } catch (error) {
    console.error(error);
    if (!res.headersSent) res.writeHead(error.status ?? 500).end();
  }
}).listen(process.env.PORT, "127.0.0.1");
