//! The `Edge-Session` header: one JSON object in pure ASCII, within `context.max_bytes`.

use std::fmt::Write;
use std::ops::Not;
use std::rc::Rc;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::signing::{Claims, Signer};
use super::visitor::Device;
use super::{Exchange, Next, Visitor, link};
use crate::cache::Cache;
use crate::codec::{Encoding, security};
use crate::config::{CsrfToken, Origin, SessionUse};
use crate::oidc::bearer::Caller;
use crate::problem::{Kind, Problem};
use crate::redis::Driver;
use crate::session::{Session, attribute};
use crate::store::Store;
use crate::time::{self, Millis};
use crate::warn_once;

const DATA: &str = r#","data":{"#;
const OMITTED: &str = r#","omitted":["#;
const TRUNCATED: &str = r#"],"truncated":true"#;
/// What a thread keeps of attributes and their JSON.
const RENDERED_BYTES: usize = 8_000_000;

/// What an origin is told of a session.
#[derive(Default)]
pub struct Context {
    pub header: Option<String>,
    /// The attributes that the origin could not be shown.
    pub omitted: Vec<String>,
}

/// An attribute's name, and `"name":value` if it has a JSON form.
type Member<'a> = (&'a str, Option<Rc<str>>);

/// All but the attributes.
#[derive(Clone, Default, Serialize)]
struct Head<'a> {
    /// None for a bearer token, as `created` is.
    handle: Option<&'a str>,
    user: Option<&'a str>,
    roles: Vec<&'a str>,
    #[serde(skip_serializing_if = "Not::not")]
    roles_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    claims: Option<Map<String, Value>>,
    created: Option<Millis>,
    authenticated_at: Option<Millis>,
    expires: Option<Millis>,
    /// Only with `session.device_binding`.
    #[serde(skip_serializing_if = "Option::is_none")]
    bound: Option<bool>,
    /// For a login whose user has no name.
    #[serde(skip_serializing_if = "Not::not")]
    authenticated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    csrf: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<String>,
    /// A gateway carries the response, so no update reaches the edge.
    #[serde(skip_serializing_if = "Not::not")]
    read_only: bool,
    #[serde(flatten)]
    signed: Option<Claims>,
}

/// Fails only where `max_bytes` is too small even for the members that are always there.
pub async fn of<H: Driver>(
    store: &Store<H>,
    exchange: &Exchange<'_>,
    visitor: &Visitor,
    signer: Option<&Signer>,
) -> Result<Context, Problem> {
    let session = visitor.session.as_deref().filter(|_| exchange.route.session != SessionUse::Off);
    let (mut head, members) = match (session, &visitor.caller) {
        (Some(session), _) => (head(exchange, session, visitor), members(exchange, session)),
        (None, Some(caller)) => (callers_head(exchange, caller), Vec::new()),
        // The signature alone tells the origin that the request has passed the edge.
        (None, None) if signer.is_some() => (Head::default(), Vec::new()),
        (None, None) => return Ok(Context::default()),
    };
    head.read_only = exchange.next == Next::Gateway;
    let mut budget = exchange.config.context.max_bytes;
    if let Some(signer) = signer {
        let audience = match exchange.route.origin.as_ref().map(Origin::instances) {
            None => exchange.client.base_url().into(),
            Some([only]) => only.to_string().into(),
            Some(instances) => instances.iter().map(ToString::to_string).collect(),
        };
        head.signed = Some(Claims::new(audience, time::now()));
        budget = signer.room_for_claims(budget);
    }
    let too_small = || Kind::BadConfiguration.because("context.max_bytes is too small for any context");
    let mut json = fit(&head, &members, budget).ok_or_else(too_small)?;
    if let Some(session) = session.filter(|_| must_leave_out_data(&json, &members, budget)) {
        head.link = Box::pin(link::issue(store, session, exchange.route)).await;
        json = fit(&head, &members, budget).ok_or_else(too_small)?;
    }
    let (json, omitted) = with_data(json, members, budget);
    let header = match signer {
        Some(signer) => signer.sign(json),
        None => json,
    };
    Ok(Context { header: Some(header), omitted })
}

/// The head as JSON that leaves room for the data. Under pressure the roles get half of the budget
/// at most. If that is not enough they go, then the claims, the CSRF token, the link, and then the user's name.
fn fit(head: &Head, members: &[Member], budget: usize) -> Option<String> {
    let text = |head: &Head| escape(serde_json::to_string(head).unwrap_or_default());
    let whole = text(head);
    let shown: Option<usize> = members.iter().map(|(_, text)| Some(text.as_ref()?.len() + 1)).sum();
    if shown.is_some_and(|shown| whole.len() + DATA.len() + shown.max(1) <= budget) {
        return Some(whole);
    }
    let least_data = DATA.len() + 1 + OMITTED.len() + TRUNCATED.len();
    let all_data: usize = members.iter().map(|(name, text)| 1 + text.as_deref().map_or(name.len() + 2, str::len)).sum();
    if whole.len() + least_data + all_data <= budget {
        return Some(whole);
    }
    let mut head = head.clone();
    let roles = std::mem::take(&mut head.roles);
    head.roles_truncated = !roles.is_empty();
    let room = |head: &Head| budget.checked_sub(text(head).len() + least_data);
    if room(&head).is_none() {
        head.claims = None;
    }
    if room(&head).is_none() {
        head.csrf = None;
    }
    if room(&head).is_none() {
        head.link = None;
    }
    if room(&head).is_none() {
        head.authenticated |= head.user.take().is_some();
    }
    let mut room = room(&head)?.min(budget / 2);
    let fits = |role: &&str| room.checked_sub(quoted(role).len() + 1).map(|left| room = left).is_some();
    head.roles = roles.iter().copied().take_while(fits).collect();
    head.roles_truncated = head.roles.len() < roles.len();
    Some(text(&head))
}

fn head<'a>(exchange: &Exchange, session: &'a Session, visitor: &Visitor) -> Head<'a> {
    let identity = &session.identity;
    let is_unnamed = identity.logged_in && identity.user.is_none();
    if is_unnamed {
        let advice = "a login's principal has no name that the edge knows of: name its field in store.principal_field";
        warn_once!("unnamed-principal", advice);
    } else if let Some(error) = identity.unreadable {
        warn_once!("unreadable-security-context", error);
    }
    let accessed = if visitor.is_extended { time::now() } else { session.accessed };
    Head {
        handle: Some(session.handle.as_str()),
        user: identity.user.as_deref(),
        roles: shown_roles(exchange, &identity.roles),
        roles_truncated: false,
        claims: visitor.claims(exchange.config),
        created: Some(session.created),
        authenticated_at: visitor.grant.as_ref().and_then(|grant| grant.auth_time).or(session.authenticated_at()),
        expires: session.expires_if_accessed(accessed, &exchange.config.session),
        bound: exchange.config.session.device_binding.then_some(visitor.device == Device::Proven),
        authenticated: is_unnamed,
        csrf: csrf(exchange, session),
        link: None,
        read_only: false,
        signed: None,
    }
}

fn callers_head<'a>(exchange: &Exchange, caller: &'a Caller) -> Head<'a> {
    let roles = shown_roles(exchange, &caller.roles);
    Head { user: Some(&caller.user), roles, expires: Some(caller.expires), ..Head::default() }
}

fn shown_roles<'a>(exchange: &Exchange, roles: &'a [String]) -> Vec<&'a str> {
    roles.iter().map(String::as_str).filter(|role| exchange.config.context.shows_role(role)).collect()
}

fn csrf(exchange: &Exchange, session: &Session) -> Option<Value> {
    let config = exchange.config;
    // With the token an origin could forge posts to the Spring app.
    if config.context.csrf == CsrfToken::Off || exchange.route.is_restricted() {
        return None;
    }
    let field = attribute::field(security::csrf_attribute(config.store.layout.is_reactive()));
    let stored = session.bytes(&field)?;
    let mut csrf = security::read_csrf(session.encoding_of(stored), stored)?;
    if config.context.csrf == CsrfToken::Masked {
        let random = std::iter::repeat_with(|| uuid::Uuid::new_v4().into_bytes()).flatten();
        csrf.token = security::mask_csrf(&csrf.token, &random.take(csrf.token.len()).collect::<Vec<_>>());
    }
    Some(json!({"header": csrf.header, "parameter": csrf.parameter, "token": csrf.token}))
}

fn members<'a>(exchange: &Exchange, session: &'a Session) -> Vec<Member<'a>> {
    thread_local!(static RENDERED: Cache<Option<Rc<str>>> = Cache::new(RENDERED_BYTES));
    let member = |(name, bytes): (&'a str, &[u8])| {
        let encoding = session.encoding_of(bytes);
        let key = [&[encoding as u8], name.as_bytes(), bytes];
        let size = |text: &Option<Rc<str>>| text.as_deref().map_or(0, str::len);
        let text = RENDERED.with(|cache| cache.get_or_make(key, size, || render(name, bytes, encoding)));
        let tells_id = |text: &Rc<str>| exchange.route.hide_id && text.contains(session.id.reveal());
        (name, text.filter(|text| !tells_id(text)))
    };
    let data = attribute::data(session.fields()).filter(|(name, _)| exchange.config.shows(exchange.route, name));
    data.map(member).filter(|(_, text)| text.as_deref() != Some("")).collect()
}

/// `"name":value`, or nothing for a null. None if the value has no JSON form.
fn render(name: &str, bytes: &[u8], encoding: Encoding) -> Option<Rc<str>> {
    let mut text = Vec::with_capacity(name.len() + bytes.len().min(4096));
    serde_json::to_writer(&mut text, name).ok()?;
    text.push(b':');
    encoding.append_json(bytes, &mut text).ok()?;
    if text.ends_with(b"null") {
        text.clear();
    }
    Some(escape(String::from_utf8(text).ok()?).into())
}

fn quoted(name: &str) -> String {
    escape(attribute::quoted(name))
}

/// What a member takes in `data`, or its name in `omitted`, with the comma or the bracket behind it.
fn cost((name, text): &Member) -> usize {
    1 + text.as_deref().map_or_else(|| quoted(name).len(), str::len)
}

/// Whether [`with_data`] would omit an attribute that has a JSON form.
fn must_leave_out_data(head: &str, members: &[Member], budget: usize) -> bool {
    let list = if members.iter().any(|(_, text)| text.is_none()) { OMITTED.len() + 1 } else { 0 };
    head.len() + DATA.len() + list + members.iter().map(cost).sum::<usize>() > budget
        && members.iter().any(|(_, text)| text.is_some())
}

/// Leaves out the largest attributes until the rest fit.
fn with_data(mut json: String, mut members: Vec<Member>, budget: usize) -> (String, Vec<String>) {
    json.pop();
    json.push_str(DATA);
    let mut size = json.len() + 1 + members.iter().map(cost).sum::<usize>();
    if size > budget || members.iter().any(|(_, text)| text.is_none()) {
        size += OMITTED.len() + 1;
        let lengths = members.iter().map(|(_, text)| text.as_deref().map_or(0, str::len));
        let mut by_size: Vec<_> = lengths.zip(0..).collect();
        by_size.sort_unstable();
        while size > budget
            && let Some((_, place)) = by_size.pop()
        {
            let largest = &mut members[place];
            size -= cost(largest);
            largest.1 = None;
            size += cost(largest);
        }
    }
    json.reserve(size.min(budget));
    for text in members.iter().filter_map(|(_, text)| text.as_deref()) {
        json.push_str(text);
        json.push(',');
    }
    json.truncate(json.trim_end_matches(',').len());
    json.push('}');

    let omitted: Vec<_> =
        members.iter().filter(|(_, text)| text.is_none()).map(|(name, _)| (*name).to_owned()).collect();
    if !omitted.is_empty() {
        // Even the names may be too many.
        let end = if size > budget { TRUNCATED } else { "]" };
        let mut room = budget.saturating_sub(json.len() + OMITTED.len() + end.len());
        let names = omitted
            .iter()
            .map(|name| quoted(name))
            .take_while(|name| room.checked_sub(name.len() + 1).map(|left| room = left).is_some());
        let _ = write!(json, "{OMITTED}{}{end}", names.collect::<Vec<_>>().join(","));
    }
    json.push('}');
    (json, omitted)
}

/// JSON with escapes for all that a header can't hold, or that frameworks would decode as Latin-1.
fn escape(json: String) -> String {
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => escaped.push(byte.into()),
            _ => drop(write!(escaped, "\\u{unit:04x}")),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn every_attribute_is_shown_or_omitted_within_the_budget(
            data in prop::collection::btree_map(".{1,12}", prop::option::of(".{0,40}"), 0..20),
            budget in 60..900usize,
        ) {
            let text = |name: &str, value: &str| escape(format!("{}:{}", json!(name), json!(value)));
            let members = data.iter().map(|(name, value)| (name.as_str(), value.as_ref().map(|v| text(name, v).into())));
            let members: Vec<_> = members.collect();
            let needs_link = must_leave_out_data(r#"{"user":null}"#, &members, budget);
            let (json, omitted) = with_data(r#"{"user":null}"#.into(), members, budget);
            prop_assert_eq!(needs_link, omitted.iter().any(|name| data[name].is_some()));
            prop_assert!(json.is_ascii() && json.len() <= budget, "{} > {budget}", json.len());
            let parsed: Value = serde_json::from_str(&json)?;
            for (name, value) in &data {
                let expected = if omitted.contains(name) { None } else { value.as_deref() };
                prop_assert_eq!(parsed["data"][name].as_str(), expected);
                prop_assert!(value.is_some() || omitted.contains(name));
            }
            let listed = parsed["omitted"].as_array().map_or(0, Vec::len);
            prop_assert!(listed == omitted.len() || parsed["truncated"] == true);
        }
    }
}
