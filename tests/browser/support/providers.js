// Real OpenID Connect providers, and how a person uses their pages. KEYCLOAK names a directory with Keycloak.
import assert from "node:assert/strict";
import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { button } from "./browser.js";
import { Server, freePort, until } from "./process.js";

export const [ALICE, BOB] = ["alice@example.com", "bob@example.com"];
/** `allow` lets the first in, with no role, and leaves the second out. */
export const [GUEST, OUTSIDER] = ["guest@example.com", "mallory@elsewhere.test"];
const STAFF = { [ALICE]: ["ROLE_STAFF"], [BOB]: ["ROLE_STAFF"] };

async function oidcProvider(stack, edgeUrl, { tokenSeconds, algorithm }) {
  const port = await freePort();
  const [groups, file] = [{ ...STAFF }, join(stack.directory, "groups.json")];
  writeFileSync(file, JSON.stringify(groups));
  const env = { PORT: port, EDGE_URL: edgeUrl, TOKEN_SECONDS: tokenSeconds, ALGORITHM: algorithm, GROUPS_FILE: file };
  const server = await stack.run(new Server(port, "node", ["examples/sign-on/provider/server.js"], env));
  const issuer = `http://localhost:${port}`;
  const logins = (page) => page.locator("[name=login]");
  return {
    issuer,
    server,
    logins,
    refreshes: () => server.log.split("grant.success refresh_token").length - 1,
    setStaff(name, isStaff) {
      groups[name] = isStaff ? ["ROLE_STAFF"] : [];
      writeFileSync(`${file}.new`, JSON.stringify(groups));
      renameSync(`${file}.new`, file);
    },
    async logIn(page, name) {
      await logins(page).fill(name);
      await page.locator("[name=password]").fill("password");
      await button(page, "Sign-in").click();
      await this.agree(page);
    },
    /** Logs in where the provider may still know someone else. `asked` runs when it asks. */
    async switchTo(page, name, asked) {
      await logins(page).waitFor();
      await asked?.();
      await this.logIn(page, name);
    },
    async agree(page) {
      const isBack = () => page.url().startsWith(edgeUrl);
      await until("the provider to let go", async () => isBack() || void (await button(page, "Continue").click({ timeout: 1000 }).catch(() => {})), 60_000);
    },
    confirmLogout: (page) => button(page, "Yes, sign me out").click(),
    async logOut(page) {
      await page.goto(`${issuer}/session/end`);
      await this.confirmLogout(page);
      await page.waitForURL(/success/);
    },
  };
}

function realm(edgeUrl, { tokenSeconds, algorithm }) {
  const groups = { "claim.name": "groups", multivalued: "true", "id.token.claim": "true" };
  const client = (clientId, callback, signature) => ({
    clientId,
    secret: "demo-secret",
    redirectUris: [edgeUrl + callback],
    frontchannelLogout: false,
    attributes: {
      "post.logout.redirect.uris": `${edgeUrl}/`,
      "backchannel.logout.url": `${edgeUrl}/.edge-session/oidc/company/backchannel-logout`,
      "backchannel.logout.session.required": "true",
      "id.token.signed.response.alg": signature,
    },
    protocolMappers: [{ name: "groups", protocol: "openid-connect", protocolMapper: "oidc-usermodel-realm-role-mapper", config: groups }],
  });
  const user = (email) => ({
    ...{ email, username: email, emailVerified: true, enabled: true, firstName: "Test", lastName: "User", realmRoles: STAFF[email] ?? [] },
    credentials: [{ type: "password", value: "password" }],
  });
  return {
    ...{ realm: "company", enabled: true, accessTokenLifespan: tokenSeconds, revokeRefreshToken: true, eventsEnabled: true },
    roles: { realm: [{ name: "ROLE_STAFF" }] },
    clients: [client("edge", "/.edge-session/oidc/company/callback", algorithm), client("spring", "/login/oauth2/code/company", "RS256")],
    users: [ALICE, BOB, GUEST, OUTSIDER].map(user),
  };
}

async function keycloak(stack, edgeUrl, options) {
  const [port, data] = [await freePort(), join(process.env.KEYCLOAK, "data")];
  rmSync(data, { recursive: true, force: true });
  mkdirSync(join(data, "import"), { recursive: true });
  writeFileSync(join(data, "import/company-realm.json"), JSON.stringify(realm(edgeUrl, options)));
  const args = `start-dev --import-realm --http-host=127.0.0.1 --http-port=${port} --log-level=info,org.keycloak.events:debug`;
  const env = { KC_BOOTSTRAP_ADMIN_USERNAME: "admin", KC_BOOTSTRAP_ADMIN_PASSWORD: "password" };
  const server = await stack.run(new Server(port, join(process.env.KEYCLOAK, "bin/kc.sh"), args.split(" "), env));
  const issuer = `http://localhost:${port}/realms/company`;
  await until("Keycloak's realm", async () => (await fetch(issuer)).ok);
  const logins = (page) => page.locator("#username");
  async function administer(method, path, json) {
    const login = new URLSearchParams({ grant_type: "password", client_id: "admin-cli", username: "admin", password: "password" });
    const tokens = await (await fetch(`${server.url}/realms/master/protocol/openid-connect/token`, { method: "POST", body: login })).json();
    const headers = { authorization: `Bearer ${tokens.access_token}`, "content-type": "application/json" };
    const response = await fetch(`${server.url}/admin/realms/company/${path}`, { method, headers, body: JSON.stringify(json) });
    assert.ok(response.ok, `${method} ${path}: ${response.status}`);
    return method === "GET" ? response.json() : null;
  }
  return {
    issuer,
    server,
    logins,
    refreshes: () => server.log.split('type="REFRESH_TOKEN"').length - 1,
    async setStaff(name, isStaff) {
      const [[user], role] = [await administer("GET", `users?username=${name}`), await administer("GET", "roles/ROLE_STAFF")];
      await administer(isStaff ? "POST" : "DELETE", `users/${user.id}/role-mappings/realm`, [role]);
    },
    async logIn(page, name) {
      await logins(page).fill(name);
      await page.locator("#password").fill("password");
      await page.locator("#kc-login").click();
      await this.agree(page);
    },
    async switchTo(page, name, asked) {
      await page.locator("#password").waitFor();
      await asked?.();
      // While it knows someone, it asks for their password, beside a button that starts again.
      if (!(await logins(page).isVisible())) await page.locator("#reset-login").click();
      await this.logIn(page, name);
    },
    agree: (page) => page.waitForURL(`${edgeUrl}/**`),
    // With the ID token as a hint, it asks nothing.
    confirmLogout: () => {},
    async logOut(page) {
      await page.goto(`${issuer}/protocol/openid-connect/logout`);
      await page.locator("#kc-logout").click();
      await page.getByRole("heading", { name: "You are logged out" }).waitFor();
    },
  };
}

export const startProvider = (stack, edgeUrl, options) =>
  (process.env.KEYCLOAK ? keycloak : oidcProvider)(stack, edgeUrl, { tokenSeconds: 300, algorithm: "RS256", ...options });
