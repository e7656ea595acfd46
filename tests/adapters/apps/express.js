import { promisify } from "node:util";
import flash from "connect-flash";
import { session } from "edge-session";
import express from "express";
import passport from "passport";
import { changeLate, edge, run } from "./common.js";

passport.serializeUser((user, done) => done(null, user.name));
passport.deserializeUser((name, done) => done(null, !name.startsWith("unknown") && { name }));

const app = express();
app.get("/health", (req, res) => res.send("ok"));
app.use(express.json({ limit: "1mb" }), session(edge), passport.session(), flash());

app.post("/run", async (req, res) => {
  const own = {
    login: (name, keepSessionInfo = true) => promisify(req.login).call(req, { name }, { keepSessionInfo }),
    logout: (keepSessionInfo) => promisify(req.logout).call(req, { keepSessionInfo }),
    user: () => req.user?.name,
    flash: (text) => void req.flash("info", text),
    flashes: () => req.flash("info"),
    remember: (seconds) => void (req.session.cookie.maxAge = seconds * 1000),
    key: () => req.sessionID,
  };
  const results = await run(req.body, req.edgeSession, own);
  // An exception in a callback would end the process.
  setImmediate(() => res.json(results));
});

app.get("/late", (req, res) => {
  res.write("head,");
  changeLate(req.session, "nested" in req.query);
  res.end("end");
});

app.listen(process.env.PORT, "127.0.0.1");
