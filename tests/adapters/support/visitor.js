// A browser, as far as its cookies go.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../browser/support/process.js";

/** The blocks of code in one language on a page of the manual. */
export function blocksOf(page, language) {
  return readFileSync(join(ROOT, page), "utf8").split(`\`\`\`${language}\n`).slice(1).map((rest) => rest.split("```")[0]);
}

export class Visitor {
  /** `app` has the `url` at which the edge serves it, and its server's `log`. */
  constructor(app, cookies = new Map()) {
    Object.assign(this, { app, cookies });
  }

  get id() {
    return this.cookies.get("SESSION");
  }

  /** The same browser at another app. */
  at(app) {
    return new Visitor(app, this.cookies);
  }

  /** Someone who has copied the cookies. */
  copy() {
    return new Visitor(this.app, new Map(this.cookies));
  }

  async fetch(path, { headers, ...options } = {}) {
    const cookie = [...this.cookies].map((pair) => pair.join("=")).join("; ");
    const response = await fetch(this.app.url + path, { redirect: "manual", headers: { cookie, ...headers }, ...options });
    assert.deepEqual([...response.headers.keys()].filter((name) => name.startsWith("edge-session")), []);
    for (const line of response.headers.getSetCookie()) {
      const [, name, value] = /^([^=]*)=([^;]*)/.exec(line);
      if (/max-age=0/i.test(line)) this.cookies.delete(name);
      else this.cookies.set(name, value);
    }
    return response;
  }

  post(steps, headers) {
    return this.fetch("/run", { method: "POST", headers: { "content-type": "application/json", ...headers }, body: JSON.stringify(steps) });
  }

  /** Has the app take the steps in one request, and gives the result of each. */
  async run(...steps) {
    const response = await this.post(steps);
    const text = await response.text();
    assert.equal(response.status, 200, `${text.slice(0, 500)}\n${this.app.log.slice(-1500)}`);
    return JSON.parse(text);
  }

  async get(name) {
    return (await this.run(["get", name]))[0];
  }

  async user() {
    return (await this.run(["user"]))[0];
  }

  /** Asserts that the app itself fails the request, and not the edge. */
  async fails(...steps) {
    const response = await this.post(steps);
    assert.ok([500, 503].includes(response.status), `${response.status}: ${(await response.text()).slice(0, 300)}`);
  }
}
