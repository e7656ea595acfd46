//! The console: one page, with its style and script inline and allowed by their digests.
//!
//! It shares a host with users' applications. The `sandbox` directive gives it an origin of its
//! own, so their scripts can't reach into its window, and it has no cookies or storage to leak.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use sha2::{Digest, Sha256};

use crate::message::{self, Reply, With};

const STYLE: &str = include_str!("console/console.css");
/// The files share one scope, and each uses only those before it.
const SCRIPT: &str = concat!(
    "'use strict';\n",
    include_str!("console/api.js"),
    include_str!("console/dom.js"),
    include_str!("console/format.js"),
    include_str!("console/panel.js"),
    include_str!("console/confirm.js"),
    include_str!("console/plot.js"),
    include_str!("console/logouts.js"),
    include_str!("console/overview.js"),
    include_str!("console/detail.js"),
    include_str!("console/search.js"),
    include_str!("console/sessions.js"),
    include_str!("console/events.js"),
    include_str!("console/webhooks.js"),
    include_str!("console/doctor.js"),
    include_str!("console/main.js"),
);

pub fn page() -> Reply {
    let html = include_str!("console/index.html")
        .replace("<style></style>", &format!("<style>{STYLE}</style>"))
        .replace("<script></script>", &format!("<script>{SCRIPT}</script>"));
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    let policy = format!(
        "sandbox allow-scripts allow-forms; default-src 'none'; style-src 'sha256-{style}'; \
         script-src 'sha256-{script}'; connect-src 'self'; img-src data:; form-action 'none'; \
         base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    );
    message::reply(StatusCode::OK, "text/html; charset=utf-8", html)
        .with("content-security-policy", policy)
        .with("referrer-policy", "no-referrer")
}
