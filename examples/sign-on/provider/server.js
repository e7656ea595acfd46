// Stands in for a company's provider. Any name and any password log in, and groups.json has the groups.
import { generateKeyPair, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import Provider from "oidc-provider";

const { PORT = "9000", EDGE_URL = "http://127.0.0.1:3000", TOKEN_SECONDS = "300", ALGORITHM = "RS256" } = process.env;
const GROUPS_FILE = process.env.GROUPS_FILE ?? new URL("groups.json", import.meta.url);

/**
 * The file is read each time, so that a change in it counts at once.
 * @param {string} name
 * @returns {import("oidc-provider").AccountClaims}
 */
function claimsOf(name) {
  const email = name.includes("@") ? name : `${name}@example.com`;
  return { sub: name, email, email_verified: true, groups: JSON.parse(readFileSync(GROUPS_FILE, "utf8"))[email] ?? [] };
}

/**
 * A client whose logouts go to the edge.
 * @param {string} id
 * @param {string} callback
 * @returns {import("oidc-provider").ClientMetadata}
 */
function client(id, callback) {
  return {
    client_id: id,
    client_secret: "demo-secret",
    grant_types: ["authorization_code", "refresh_token"],
    redirect_uris: [EDGE_URL + callback],
    post_logout_redirect_uris: [`${EDGE_URL}/`],
    backchannel_logout_uri: `${EDGE_URL}/.edge-session/oidc/company/backchannel-logout`,
    backchannel_logout_session_required: true,
  };
}

const algorithm = /** @type {"RS256" | "PS256" | "ES256"} */ (ALGORITHM);
// Node 20 can deadlock when it exports a key from generateKeyPairSync as a JWK.
const generate = promisify(generateKeyPair);
const keys = [await generate("rsa", { modulusLength: 2048 }), await generate("ec", { namedCurve: "P-256" })];

const provider = new Provider(`http://localhost:${PORT}`, {
  clients: [
    { ...client("edge", "/.edge-session/oidc/company/callback"), id_token_signed_response_alg: algorithm },
    client("spring", "/login/oauth2/code/company"),
  ],
  jwks: { keys: keys.map((pair) => pair.privateKey.export({ format: "jwk" })) },
  cookies: { keys: [randomBytes(32).toString("hex")] },
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  findAccount: (_, name) => ({ accountId: name, claims: () => claimsOf(name) }),
  features: { backchannelLogout: { enabled: true }, revocation: { enabled: true } },
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  ttl: { AccessToken: Number(TOKEN_SECONDS) },
  // The library's own dispatcher calls no client on this machine, and here the edge is one.
  fetch: (url, options) => fetch(url, /** @type {RequestInit} */ ({ ...options, dispatcher: undefined })),
});
provider.on("grant.success", (context) => console.log("grant.success", context.oidc.params?.grant_type));
provider.listen(Number(PORT), "127.0.0.1");
