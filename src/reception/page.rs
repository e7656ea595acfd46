//! An error as a page: what happened, whether the person's change was kept, and a way on. It never
//! shows the problem's `detail`, which is for the operator.

use askama::Template;
use http::Uri;
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, REFERER};

use crate::header::Headers;
use crate::message::{self, Head, Reply, With};
use crate::problem::Kind;
use crate::trace::Trace;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'";

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{{ title }}</title>
<link rel="icon" href="data:,">
<style>
body { max-width: 34rem; margin: 12vh auto; padding: 0 1.25rem; font: 1.05rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.25 }
a { display: inline-block; margin-right: 1.5rem; padding: 0.5rem 0 }
</style>
<main>
<h1>{{ title }}</h1>
<p>{{ advice }}</p>
<p>{{ change }}</p>
<p>{% if let Some((address, label)) = way_on %}<a href="{{ address }}">{{ label }}</a> {% endif %}<a href="/">Go to the home page</a></p>
<p><small>If you ask for help, give this reference: <code>{{ request_id }}</code></small></p>
</main>
</html>
"#
)]
struct Page<'a> {
    title: &'a str,
    advice: &'a str,
    change: &'a str,
    way_on: Option<(&'a str, &'a str)>,
    request_id: &'a str,
}

/// What the page needs to know of the navigation.
pub struct Reader {
    sent_form: bool,
    /// The path of the page that it came from, if that is on this host.
    came_from: Option<String>,
}

impl Reader {
    pub fn of(head: &Head) -> Self {
        let host = head.uri.authority().map(|authority| authority.as_str()).or(head.headers.text(HOST));
        let is_here = |page: &Uri| {
            head.headers.text("sec-fetch-site") == Some("same-origin")
                || page.authority().is_some_and(|at| Some(at.as_str()) == host)
        };
        let page = head.headers.text(REFERER).and_then(|page| page.parse().ok()).filter(is_here);
        let came_from = page.and_then(|page| Some(message::on_this_host(page.path_and_query()?.as_str())));
        Self { sent_form: !message::is_safe(&head.method), came_from }
    }

    /// The reply with the page for a body. Its status and its other headers stay.
    pub fn explain(&self, kind: Kind, trace: &Trace, reply: Reply) -> Reply {
        let (title, advice, may_pass) = words(kind);
        let way_on = match self.came_from.as_deref() {
            // An empty address is this page's own.
            _ if may_pass && !self.sent_form => Some(("", "Try again")),
            page => page.map(|page| (page, "Go back")),
        };
        let change = self.change(kind, trace.at_origin.total().is_some());
        let html = Page { title, advice, change, way_on, request_id: &trace.id }.to_string();
        reply.with(CONTENT_TYPE, "text/html; charset=utf-8").with(CONTENT_SECURITY_POLICY, POLICY).map(|_| html.into())
    }

    fn change(&self, kind: Kind, was_forwarded: bool) -> &'static str {
        match kind {
            Kind::SessionEnded | Kind::BadUpdate if self.sent_form => {
                "The change to your session, such as to a cart or a login, was not kept. If you also placed an order or \
                 sent a message, check whether that went through before you repeat it."
            }
            Kind::SessionEnded | Kind::BadUpdate => "What this page changed in your session was not kept.",
            _ if !was_forwarded || kind == Kind::OriginBusy => "Nothing was changed.",
            _ if self.sent_form => "Your change may or may not have been kept. Check before you repeat it.",
            _ => "What you did before this page is not affected.",
        }
    }
}

/// A title, some advice, and whether the same request may pass later.
fn words(kind: Kind) -> (&'static str, &'static str, bool) {
    match kind {
        Kind::SessionEnded => (
            "Your session has changed",
            "You logged in or out in another tab, or your session ran out. Try again in a few seconds.",
            true,
        ),
        Kind::LoginRequired | Kind::Unauthorized => (
            "You need to log in",
            "This page is only for people who are logged in. Your login may have run out.",
            false,
        ),
        Kind::RoleRequired => {
            ("You don’t have access", "You are logged in, but your account may not open this page.", false)
        }
        Kind::CrossSite => {
            ("This came from another site", "For your safety, it has to be done from this site’s own pages.", false)
        }
        Kind::BadLogin => (
            "The login could not be finished",
            "It took too long, was finished already, or began in another browser. Allow cookies, and start again.",
            false,
        ),
        Kind::LoginRefused => {
            ("You were not logged in", "The login was cancelled, or your account may not use this site.", false)
        }
        Kind::ProviderUnavailable => ("The login service is not available right now", "Try again in a moment.", true),
        Kind::NotFound => ("There is no such page", "Check the address.", false),
        Kind::BadRequest
        | Kind::AmbiguousPath
        | Kind::MethodNotAllowed
        | Kind::LengthRequired
        | Kind::TooLarge
        | Kind::UpgradeUnsupported => ("The site can’t take this request", "Check the address, or start again.", false),
        Kind::OriginTooSlow => ("The site took too long to answer", "Try again in a moment.", true),
        Kind::OriginFailed | Kind::OriginBusy | Kind::Overloaded | Kind::Stopping | Kind::StoreUnavailable => {
            ("The site is not available right now", "Try again in a moment.", true)
        }
        Kind::BadConfiguration | Kind::BadUpdate | Kind::Internal => {
            ("Something went wrong", "The fault is the site’s, not yours. Try again later.", true)
        }
    }
}
