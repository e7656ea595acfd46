// The browser holds only the session's cookie, which no script can read. The edge adds the access token to API calls.
export {};

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} status
 * @param {boolean} isLoggedIn
 */
function show(status, isLoggedIn) {
  element("status").textContent = status;
  element("answer").textContent = "";
  element("log-in").hidden = isLoggedIn;
  element("call").hidden = element("log-out").hidden = !isLoggedIn;
}

/**
 * An outage is no logout, so any failure but a 401 is an error.
 * @param {string} path
 * @param {RequestInit} [options]
 */
async function request(path, options) {
  const response = await fetch(path, options);
  if (!response.ok && response.status !== 401) throw new Error(`${path} answered ${response.status}`);
  return response;
}

async function showUser() {
  /** @type {{ authenticated: boolean, user: string | null, claims?: { email?: string } }} */
  const me = await (await request("/.edge-session/me")).json();
  show(me.authenticated ? `Logged in as ${me.claims?.email ?? me.user}.` : "You are not logged in.", me.authenticated);
}

/** A login needs a navigation, since the provider shows its own pages. */
function logIn() {
  const here = location.pathname + location.search + location.hash;
  location.assign(`/.edge-session/oidc/company/login?next=${encodeURIComponent(here)}`);
}

async function callApi() {
  const response = await request("/api/me");
  if (response.status === 401) show("Your session has ended.", false);
  else element("answer").textContent = JSON.stringify(await response.json(), null, 2);
}

/** The session ends here, and the browser then goes to the provider's logout, if the answer names one. */
async function logOut() {
  const response = await request("/.edge-session/logout", { method: "POST" });
  /** @type {{ logout_url?: string }} */
  const answer = response.status === 204 ? {} : await response.json();
  show("You are not logged in.", false);
  if (answer.logout_url) location.assign(answer.logout_url);
}

/** @param {Error} error */
function showError(error) {
  element("answer").textContent = `That did not work: ${error.message}. Try again in a moment.`;
}

element("log-in").addEventListener("click", logIn);
element("call").addEventListener("click", () => callApi().catch(showError));
element("log-out").addEventListener("click", () => logOut().catch(showError));
// This also runs after Back, which may bring the page out of the browser's cache.
addEventListener("pageshow", () => showUser().catch(showError));
