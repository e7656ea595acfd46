//! An OpenID Connect provider that misbehaves on request. The browser tests have a real one.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::wait::PATIENCE;
use crate::{Call, Message, Server, Wire, now};

static KEYS: LazyLock<[NamedTempFile; 2]> = LazyLock::new(|| {
    [(); 2].map(|()| {
        let file = NamedTempFile::new().unwrap();
        openssl(&["genrsa", "-out", file.path().to_str().unwrap(), "2048"], "");
        file
    })
});

fn openssl(arguments: &[&str], input: &str) -> Vec<u8> {
    let mut command = Command::new("openssl");
    let mut child = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap().stdout
}

/// The parameters of an address, or of a form.
pub fn parameters(text: &str) -> BTreeMap<String, String> {
    form_urlencoded::parse(text.rsplit('?').next().unwrap().as_bytes()).into_owned().collect()
}

/// What a test may change and look at.
#[derive(Default)]
pub struct ProviderState {
    pub is_down: bool,
    /// The status with which it answers for its discovery document, if that is not 200.
    pub discovery_error: Option<u16>,
    /// Members that replace or add to those of its discovery document.
    pub discovery: Value,
    /// Its answers' `Date`.
    pub date: Option<String>,
    /// Which of its two keys it publishes and signs with.
    pub key: usize,
    /// An access token's, in seconds.
    pub life: u32,
    /// Those that are valid. Each works once.
    pub refresh_tokens: Vec<String>,
    /// Members that it leaves out of its discovery document and its token answers, such as `refresh_token`.
    pub lacks: Vec<&'static str>,
    /// The status and the error code with which its token endpoint answers.
    pub token_error: Option<(u16, &'static str)>,
    /// If set, its token endpoint takes the client `edge` only with this secret.
    pub client_secret: Option<String>,
    /// The claims of the ID token that a refresh gives, if it gives one.
    pub refreshed_claims: Option<Value>,
    /// The status and the body with which userinfo answers.
    pub user_info: (u16, Value),
    pub calls: Vec<Message>,
    /// The ID token that each code gives.
    codes: BTreeMap<String, String>,
    issued: usize,
    /// What its issuer has after the host.
    path: String,
    holder: Option<(&'static str, Sender<Sender<()>>)>,
}

/// Every token that it issues has `s3cret` in it, which no log may hold.
pub struct Provider {
    pub issuer: String,
    /// Its scheme, host and port.
    pub base: String,
    state: Arc<Mutex<ProviderState>>,
}

impl Provider {
    pub fn start() -> Self {
        Self::start_at("")
    }

    /// With an issuer that has this path.
    pub fn start_at(path: &str) -> Self {
        let state =
            ProviderState { path: path.into(), life: 3600, user_info: (401, json!({})), ..ProviderState::default() };
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::clone(&state);
        let base = Server::start(move |call| answer(&shared, call.read_body()?)).url();
        Self { issuer: format!("{base}{path}"), base, state }
    }

    pub fn state(&self) -> MutexGuard<'_, ProviderState> {
        self.state.lock().unwrap()
    }

    /// The calls so far whose path or form has this text.
    pub fn calls(&self, text: &str) -> Vec<Message> {
        let has_text = |call: &&Message| call.target.contains(text) || call.body.contains(text);
        self.state().calls.iter().filter(has_text).cloned().collect()
    }

    /// Holds the next answer of the token endpoint. The function waits for that call, and dropping its result lets go.
    pub fn hold_tokens(&self) -> impl FnOnce() -> Sender<()> + use<> {
        self.hold("/token")
    }

    /// As [`Self::hold_tokens`], for the next call whose path ends so.
    pub fn hold(&self, path: &'static str) -> impl FnOnce() -> Sender<()> + use<> {
        let (sender, receiver): (_, Receiver<Sender<()>>) = mpsc::channel();
        self.state().holder = Some((path, sender));
        move || receiver.recv_timeout(PATIENCE).expect("the provider was not called")
    }

    /// A fresh token for the client `edge`, with these claims over the usual ones. Null removes one.
    pub fn sign(&self, claims: Value) -> String {
        let key = self.state().key;
        self.sign_with(key, claims)
    }

    pub fn sign_with(&self, key: usize, claims: Value) -> String {
        sign(&self.issuer, key, json!({}), &claims)
    }

    /// As [`Self::sign`], with these members over the usual ones of the header.
    pub fn sign_as(&self, header: Value, claims: Value) -> String {
        let key = self.state().key;
        sign(&self.issuer, key, header, &claims)
    }

    /// Plays the user's visit to `address`, and gives the target of the callback. `id_token` is given the nonce.
    pub fn authorize(&self, address: &str, id_token: impl FnOnce(&str) -> String) -> String {
        assert!(address.starts_with(&format!("{}/authorize?", self.base)), "{address}");
        let asked = parameters(address);
        let (code, id_token) = (format!("code-{}", asked["nonce"]), id_token(&asked["nonce"]));
        self.state().codes.insert(code.clone(), id_token);
        self.callback(address, &format!("code={code}"))
    }

    /// As [`Self::authorize`], as the user with these claims.
    pub fn visit(&self, address: &str, mut claims: Value) -> String {
        self.authorize(address, |nonce| {
            claims.as_object_mut().unwrap().entry("nonce").or_insert(json!(nonce));
            self.sign(claims)
        })
    }

    /// The target of the callback after a visit to `address` that ends in this error, such as `login_required`.
    pub fn decline(&self, address: &str, error: &str) -> String {
        self.callback(address, &format!("error={error}"))
    }

    fn callback(&self, address: &str, outcome: &str) -> String {
        let asked = parameters(address);
        let path = asked["redirect_uri"].splitn(4, '/').nth(3).unwrap();
        format!("/{path}?{outcome}&state={}&iss={}", asked["state"], self.issuer)
    }
}

fn sign(issuer: &str, key: usize, more_header: Value, claims: &Value) -> String {
    let mut all = json!({"iss": issuer, "aud": "edge", "iat": now() / 1000, "exp": now() / 1000 + 300});
    let members = all.as_object_mut().unwrap();
    members.extend(claims.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    let mut header = json!({"alg": "RS256", "kid": key.to_string()});
    header.as_object_mut().unwrap().extend(more_header.as_object().unwrap().clone());
    let digest = header["alg"].as_str().unwrap().replace("RS", "-sha");
    let signed = [header, all].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = openssl(&["dgst", &digest, "-sign", KEYS[key].path().to_str().unwrap()], &signed);
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

fn answer(state: &Mutex<ProviderState>, call: Call) -> Option<Wire> {
    let (request, mut state) = (&call.request, state.lock().unwrap());
    state.calls.push(request.clone());
    let base = format!("http://{}", request.header("host")?);
    let issuer = format!("{base}{}", state.path);
    let (status, mut body) = match request.target.as_str() {
        _ if state.is_down => (503, json!("down")),
        path if path.ends_with("/.well-known/openid-configuration") => {
            (state.discovery_error.unwrap_or(200), discovery(&issuer, &base, &state.discovery))
        }
        "/keys" => (200, json!({"keys": [public_key(state.key)]})),
        "/token" if !state.knows_client(request) => (401, json!({"error": "invalid_client"})),
        "/token" => match state.token_error {
            Some((status, code)) => (status, json!({"error": code})),
            None => match state.tokens(&issuer, &parameters(&request.body)) {
                Some(tokens) => (200, tokens),
                None => (400, json!({"error": "invalid_grant"})),
            },
        },
        "/userinfo" => state.user_info.clone(),
        "/revoke" => (200, json!({})),
        _ => (404, json!({})),
    };
    if let Some(members) = body.as_object_mut() {
        members.retain(|name, _| !state.lacks.contains(&name.as_str()));
    }
    let holder = state.holder.take_if(|(path, _)| request.target.ends_with(*path));
    let date = state.date.as_ref().map(|date| format!("date: {date}\r\n")).unwrap_or_default();
    drop(state);
    if let Some((_, holder)) = holder {
        let (release, released) = mpsc::channel();
        holder.send(release).ok()?;
        let _ = released.recv();
    }
    call.answer(status, format!("{date}content-type: application/json\r\n").as_bytes(), &body.to_string())
}

fn discovery(issuer: &str, base: &str, more: &Value) -> Value {
    let mut document = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{base}/authorize"),
        "token_endpoint": format!("{base}/token"),
        "userinfo_endpoint": format!("{base}/userinfo"),
        "revocation_endpoint": format!("{base}/revoke"),
        "end_session_endpoint": format!("{base}/logout"),
        "jwks_uri": format!("{base}/keys"),
        "authorization_response_iss_parameter_supported": true,
        "backchannel_logout_supported": true,
    });
    more.as_object().into_iter().flatten().for_each(|(name, value)| document[name] = value.clone());
    document
}

fn public_key(key: usize) -> Value {
    let output = openssl(&["rsa", "-noout", "-modulus", "-in", KEYS[key].path().to_str().unwrap()], "");
    let modulus = hex::decode(output.trim_ascii().strip_prefix(b"Modulus=").unwrap()).unwrap();
    json!({"kty": "RSA", "kid": key.to_string(), "e": "AQAB", "n": BASE64_URL_SAFE_NO_PAD.encode(modulus)})
}

impl ProviderState {
    fn knows_client(&self, request: &Message) -> bool {
        let basic = |secret| format!("Basic {}", BASE64_STANDARD.encode(format!("edge:{secret}")));
        self.client_secret.as_ref().is_none_or(|secret| request.header("authorization") == Some(&basic(secret)))
    }

    fn tokens(&mut self, issuer: &str, form: &BTreeMap<String, String>) -> Option<Value> {
        let id_token = match form.get("refresh_token") {
            Some(token) => {
                self.refresh_tokens.remove(self.refresh_tokens.iter().position(|valid| valid == token)?);
                let mut claims = self.refreshed_claims.clone();
                claims.iter_mut().for_each(|claims| claims["jti"] = self.issued.into());
                claims.map(|claims| sign(issuer, self.key, json!({}), &claims))
            }
            None => Some(self.codes.remove(&form["code"])?),
        };
        self.issued += 1;
        let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-s3cret-{}", self.issued));
        self.refresh_tokens.push(refresh.clone());
        Some(json!({"access_token": access, "refresh_token": refresh, "id_token": id_token, "expires_in": self.life}))
    }
}
