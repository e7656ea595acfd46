//! The edge's own pages. An error's says what happened, whether the person's change was kept, and a way on.
//! It never shows the problem's `detail`, which is for the operator.

use askama::Template;
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, REFERER};
use http::{StatusCode, Uri};

use crate::header::Headers;
use crate::message::{self, Head, Reply, With};
use crate::problem::Kind;
use crate::trace::Trace;

const HTML: &str = "text/html; charset=utf-8";
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'";

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{{ page.title }}</title>
<link rel="icon" href="data:,">
<style>
body { max-width: 34rem; margin: 12vh auto; padding: 0 1.25rem; font: 1.05rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.25 }
a, form { display: inline-block; margin-right: 1.5rem; padding: 0.5rem 0 }
button { padding: 0.4rem 1rem; font: inherit }
</style>
<main>
<h1>{{ page.title }}</h1>
{% for paragraph in page.paragraphs %}<p>{{ paragraph }}</p>
{% endfor %}<nav>
{% for action in page.actions %}{% if action.posts %}<form method="post" action="{{ action.address }}"><button>{{ action.label }}</button></form>
{% else %}<a href="{{ action.address }}">{{ action.label }}</a>
{% endif %}{% endfor %}</nav>
{% if let Some(id) = request_id %}<p><small>If you ask for help, give this reference: <code>{{ id }}</code></small></p>
{% endif %}</main>
</html>
"#
)]
struct Document<'a> {
    page: &'a Page,
    request_id: Option<&'a str>,
}

/// What a page says and offers.
#[derive(Clone, Default)]
pub struct Page {
    title: String,
    paragraphs: Vec<String>,
    actions: Vec<Action>,
    hides_reference: bool,
    /// Where the edge serves the same page, for a gateway that can pass on no more than a redirect.
    pub address: Option<String>,
}

#[derive(Clone)]
struct Action {
    label: String,
    address: String,
    posts: bool,
}

impl Page {
    /// A page with only a heading.
    pub fn new(title: &str) -> Self {
        Self { title: title.to_owned(), ..Self::default() }
    }

    /// A page with the usual words for that kind of problem.
    pub fn about(kind: Kind) -> Self {
        let (title, advice, _) = words(kind);
        Self::new(title).say(advice)
    }

    /// For a refusal that is no error to its reader, who needs no reference to ask for help with.
    pub fn without_reference(self) -> Self {
        Self { hides_reference: true, ..self }
    }

    /// Adds a paragraph.
    pub fn say(mut self, text: impl Into<String>) -> Self {
        self.paragraphs.push(text.into());
        self
    }

    /// Adds a link.
    pub fn link(mut self, label: impl Into<String>, address: impl Into<String>) -> Self {
        self.actions.push(Action { label: label.into(), address: address.into(), posts: false });
        self
    }

    /// Adds a button that posts to that address.
    pub fn button(mut self, label: impl Into<String>, address: impl Into<String>) -> Self {
        self.actions.push(Action { label: label.into(), address: address.into(), posts: true });
        self
    }

    /// Adds a link to `/`.
    pub fn link_home(self) -> Self {
        self.link("Go to the home page", "/")
    }

    /// Has a person see this page in place of the usual one for the reply's problem.
    pub fn instead_of(self, mut problem: Reply) -> Reply {
        problem.extensions_mut().insert(self);
        problem
    }

    /// The page as an answer of its own, which no other site may frame.
    pub fn reply(&self) -> Reply {
        let html = Document { page: self, request_id: None }.to_string();
        message::reply(StatusCode::OK, HTML, html)
            .with(CONTENT_SECURITY_POLICY, format!("{POLICY}; frame-ancestors 'self'"))
    }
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
    pub fn explain(&self, kind: Kind, trace: &Trace, mut reply: Reply) -> Reply {
        let page: Page = reply.extensions_mut().remove().unwrap_or_else(|| self.usual_page(kind, trace));
        let request_id = if page.hides_reference { None } else { Some(trace.id.as_str()) };
        let html = Document { page: &page, request_id }.to_string();
        reply.with(CONTENT_TYPE, HTML).with(CONTENT_SECURITY_POLICY, POLICY).map(|_| html.into())
    }

    fn usual_page(&self, kind: Kind, trace: &Trace) -> Page {
        let (.., may_pass) = words(kind);
        let mut page = Page::about(kind);
        page.paragraphs.extend(self.change(kind, trace.at_origin.total().is_some()).map(str::to_owned));
        match &self.came_from {
            // An empty address is this page's own.
            _ if may_pass && !self.sent_form => page.link("Try again", ""),
            Some(last) => page.link("Go back", last),
            None => page,
        }
        .link_home()
    }

    /// A page that is no form may be the redirect after one that was stored, so it denies nothing.
    fn change(&self, kind: Kind, was_forwarded: bool) -> Option<&'static str> {
        let was_refused = matches!(kind, Kind::SessionEnded | Kind::BadUpdate);
        match self.sent_form {
            false if was_refused => {
                Some("If you have just sent a form, it may have gone through. Check before you repeat it.")
            }
            false => None,
            true if was_refused => Some(
                "The change to your session, such as to a cart or a login, was not kept. If you also placed an order or \
                 sent a message, check whether that went through before you repeat it.",
            ),
            true if !was_forwarded || kind == Kind::OriginBusy => Some("Nothing was changed."),
            true => Some("Your change may or may not have been kept. Check before you repeat it."),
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
        Kind::FreshLoginRequired => {
            ("You need to log in again", "This page is only for people who have just logged in.", false)
        }
        Kind::LoginRequired | Kind::Unauthorized | Kind::InvalidToken => (
            "You need to log in",
            "This page is only for people who are logged in. Your login may have run out.",
            false,
        ),
        Kind::RoleRequired => {
            ("You don’t have access", "You are logged in, but your account may not open this page.", false)
        }
        Kind::BindingRequired => (
            "This page needs a login that is tied to your device",
            "Your browser has not tied this login to your device, so a copy of it would work elsewhere.",
            true,
        ),
        Kind::DeviceUnconfirmed => (
            "Your device could not be confirmed",
            "Your browser could not prove just now that this login belongs to your device. Try again in a moment.",
            true,
        ),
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
        | Kind::BadProof
        | Kind::Forbidden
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
