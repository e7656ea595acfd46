// The cart in Express, with Passport. Only the set-up of its session knows of the edge.

import { Edge, session } from "edge-session";
import express from "express";
import passport from "passport";

const { EDGE_URL = "http://127.0.0.1:3000", ORIGIN_SECRET, PORT = 4002 } = process.env;

passport.deserializeUser((/** @type {string} */ name, done) => done(null, name));

const app = express();
app.use(session(new Edge({ url: EDGE_URL, secret: ORIGIN_SECRET })));
app.use(passport.session(), express.urlencoded());

app.get("/express/", (req, res) => {
  res.send(`<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<link rel="icon" href="data:,">
<title>Cart in Express</title>
<nav><a href="/cart">Spring</a> · <a href="/django/">Django</a> · Express · <a href="/go/">Go</a></nav>
<p>Express shows ${html(`${req.user ?? "a stranger"}`)}: ${html(req.session.cart?.join(", ") || "nothing yet")}</p>
<form method="post"><label>Item <input name="item" required></label> <button>Add</button></form>
${req.user ? '<form method="post" action="/express/logout"><p><button>Log out</button></form>' : ""}`);
});

app.post("/express/", (req, res) => {
  req.session.cart ??= [];
  req.session.cart.push(String(req.body.item));
  res.redirect(303, "/express/");
});

app.post("/express/logout", (req, res, next) => {
  req.logout((error) => (error ? next(error) : res.redirect(303, "/express/")));
});

/** @param {string} text */
function html(text) {
  return text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

app.listen(Number(PORT), "127.0.0.1");
