//! Refuses routes that drop a protection without saying so.
//!
//! - A route that takes requests from another must have each protection of that other, or state that it has not.
//! - So must a route by which a guarded route's origin can be reached under another host or path.
//! - Where a provider guards a route, no origin gets the session's cookie unasked, since it opens every tool.
//!
//! Routes differ only at the hosts, prefixes and methods that they name, so those are the requests that are tried.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr;

use super::{CookieConfig, Error, Origin, Route, Routes, SessionUse, StoreConfig, ensure};

/// Stands for the hosts or methods that no route names.
const OTHER: &str = "";

/// Stops at the first route that lacks a line.
pub(super) fn check(routes: &Routes, cookie: &CookieConfig, store: &StoreConfig) -> Result<(), Error> {
    if !routes.any_is_guarded {
        return Ok(());
    }
    let hosts: BTreeSet<_> = routes.iter().map(host_of).collect();
    let mut in_use = Vec::new();
    for host in hosts {
        in_use.push(check_host(routes, host)?);
    }
    check_other_names(routes)?;

    let all = in_use.concat();
    let under_one_cookie = if cookie.domain.is_some() { std::slice::from_ref(&all) } else { &in_use };
    under_one_cookie.iter().try_for_each(|sharers| check_cookie(sharers))?;
    let Some(guarded) = all.iter().find(|route| route.login_provider.is_some()) else {
        return Ok(());
    };
    ensure(
        !store.writes_security_context || all.iter().any(|route| route.forwards_id() && has_origin(route, guarded)),
        &format!(
            "store.identity = \"security-context\" is for Spring apps, but no origin gets the session's cookie: \
            add forward_cookie = true to each route of a Spring app, such as \"{}\"",
            guarded.name
        ),
    )
}

fn host_of(route: &Route) -> &str {
    route.host.as_deref().unwrap_or(OTHER)
}

fn methods(routes: &Routes) -> impl Iterator<Item = &str> {
    routes.methods.iter().map(String::as_str).chain([OTHER])
}

/// Compares the winner of each request to this host with the runner-up. Gives the routes that win any.
fn check_host<'a>(routes: &'a Routes, host: &str) -> Result<Vec<&'a Route>, Error> {
    let paths: BTreeSet<_> = routes.of_host(host).into_iter().chain([&routes.default]).map(|r| &r.prefix).collect();
    let mut winners = BTreeMap::new();
    for path in paths {
        let near = routes.near(host, path);
        for method in methods(routes) {
            let mut covering = near.iter().copied().filter(|route| route.takes(method) && route.covers(path));
            let winner = covering.next().unwrap_or(&routes.default);
            winners.insert(&winner.name, winner);
            if let Some(other) = covering.next() {
                let lines = [lacks_of_access(winner, other), lacks_of_trust(winner, other)].concat();
                demand(winner, "takes requests from", other, &lines)?;
            }
        }
    }
    Ok(winners.into_values().collect())
}

/// A protection that a route lacks, and the line by which it would do without.
type Lack = (&'static str, &'static str);

/// Those that decide who may take a route.
fn lacks_of_access(route: &Route, other: &Route) -> Vec<Lack> {
    if !route.require_login {
        return Vec::from_iter(
            (other.require_login && !route.states("require")).then_some(("login", r#"require = "none""#)),
        );
    }
    let mut lacks = Vec::new();
    if other.requires_roles() && !route.requires_roles() && !route.states("require_roles") {
        lacks.push(("roles", "require_roles = []"));
    }
    let takes_any_login = route.login_provider.is_none() && !route.takes_only_tokens;
    if other.login_provider.is_some() && takes_any_login && !route.other_logins {
        lacks.push(("login_provider", "other_logins = true"));
    }
    if other.takes_only_tokens && takes_any_login && !route.states("require") {
        lacks.push(("bearer", r#"require = "login""#));
    }
    if other.max_auth_age.is_some() && !route.states("max_auth_age") {
        lacks.push(("max_auth_age", r#"max_auth_age = "off""#));
    }
    if other.require_bound && !route.states("require_bound") {
        lacks.push(("require_bound", "require_bound = false"));
    }
    lacks
}

/// Those that decide which sites may use a route, and what its origin gets.
fn lacks_of_trust(route: &Route, other: &Route) -> Vec<Lack> {
    let is_same_origin = route.shares_origin_with(other);
    let shows_session = is_same_origin && route.session != SessionUse::Off && !route.takes_only_tokens;
    let protections = [
        (other.csrf, "csrf", "csrf = false"),
        (other.reads_primary && route.session != SessionUse::Off, "read", r#"read = "near""#),
        (is_same_origin && !other.vault.is_empty(), "vault", "vault = []"),
        (shows_session && other.allow.is_some(), "allow", r#"allow = "all""#),
        (shows_session && other.attributes.is_some(), "attributes", r#"attributes = "all""#),
        (is_same_origin && other.hide_id && route.forwards_id(), "forward_cookie", "forward_cookie = true"),
    ];
    let lacked = protections.into_iter().filter(|(applies, key, _)| *applies && !route.states(key));
    lacked.map(|(_, key, line)| (key, line)).collect()
}

fn demand(route: &Route, relation: &str, other: &Route, lacks: &[Lack]) -> Result<(), Error> {
    if lacks.is_empty() {
        return Ok(());
    }
    let (protections, lines): (Vec<_>, Vec<_>) = lacks.iter().copied().unzip();
    Err(Error(format!(
        "the route \"{}\" {relation} the route \"{}\" without its {}. Give it the same, or to do without, add {}",
        route.name,
        other.name,
        protections.join(" and "),
        to_add(route, &lines.join(" and ")),
    )))
}

/// The default route has no table to add lines to.
fn to_add(route: &Route, lines: &str) -> String {
    match route.is_default() {
        true => format!(
            r#"a [[route]] with prefix = "/" and {lines}, or leave the variable origin empty and give each route its own"#
        ),
        false => format!("{lines} to it"),
    }
}

/// Routes with no origin count as having the same one, which a gateway or the wrapped component stands for.
fn check_other_names(routes: &Routes) -> Result<(), Error> {
    let mut by_server: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for route in routes.iter() {
        let servers = match &route.origin {
            Some(origin) => origin.instances().iter().map(|url| Some((url.https, &url.authority))).collect(),
            None => vec![None],
        };
        for server in servers {
            by_server.entry(server).or_default().push((route, path_at_origin(route)));
        }
    }
    for sharers in by_server.values() {
        for (guarded, guarded_path) in sharers.iter().filter(|(route, _)| route.require_login) {
            for (route, path) in sharers {
                let lacks = lacks_of_access(route, guarded);
                if !lacks.is_empty() && reach_one_page(routes, (route, path), (guarded, guarded_path)) {
                    demand(route, "reaches the origin of", guarded, &lacks)?;
                }
            }
        }
    }
    Ok(())
}

/// The segments that the origin sees of a request for the route's bare prefix.
fn path_at_origin(route: &Route) -> Vec<&str> {
    let base = route.origin.as_ref().map_or("", Origin::base_path).split('/').filter(|segment| !segment.is_empty());
    let kept = if route.strip_prefix { &[] } else { route.prefix.as_slice() };
    base.chain(kept.iter().map(String::as_str)).collect()
}

/// Whether each route wins a request that comes to the same page at their origin, unless the open one lies under
/// a route that has opened that origin.
fn reach_one_page(routes: &Routes, open: (&Route, &[&str]), guarded: (&Route, &[&str])) -> bool {
    let page = if open.1.len() > guarded.1.len() { open.1 } else { guarded.1 };
    let public = |(route, path): (&Route, &[&str])| -> Option<Vec<String>> {
        Some(
            route
                .prefix
                .iter()
                .cloned()
                .chain(page.strip_prefix(path)?.iter().map(|rest| (*rest).to_owned()))
                .collect(),
        )
    };
    let (Some(open_path), Some(guarded_path)) = (public(open), public(guarded)) else {
        return false;
    };
    let open = open.0;
    let guarded = guarded.0;
    let wins = |route: &Route, method, path: &[String]| ptr::eq(routes.choose(host_of(route), method, path), route);
    let is_opened = |method| {
        let opens = |route: &&Route| route.states("require") && !route.require_login && route.shares_origin_with(open);
        let covers = |route: &Route| route.takes(method) && route.covers(&open_path);
        !open.require_login && routes.near(host_of(open), &open_path).into_iter().filter(opens).any(covers)
    };
    methods(routes)
        .any(|method| wins(open, method, &open_path) && wins(guarded, method, &guarded_path) && !is_opened(method))
}

/// `sharers` are the routes to which browsers send one cookie.
fn check_cookie(sharers: &[&Route]) -> Result<(), Error> {
    let Some(guarded) = sharers.iter().find(|route| route.login_provider.is_some()) else {
        return Ok(());
    };
    let getters = sharers.iter().filter(|route| route.forwards_id() && has_origin(route, guarded));
    let (stated, silent): (Vec<&&Route>, Vec<_>) = getters.partition(|route| route.states("forward_cookie"));
    let trusted: BTreeSet<_> = stated.iter().filter_map(|route| route.origin.as_ref()).map(Origin::name).collect();
    // With no look at the session, the edge can't hold back the cookie of a login that no longer counts.
    let has_asked = |route: &Route| {
        route.session != SessionUse::Off && route.origin.as_ref().is_some_and(|origin| trusted.contains(origin.name()))
    };
    match silent.into_iter().find(|route| !has_asked(route)) {
        None => Ok(()),
        Some(route) => Err(Error(format!(
            "the route \"{}\" would give its origin the session's cookie, which opens the route \"{}\". Add {}",
            route.name,
            guarded.name,
            to_add(route, "forward_cookie = false (true for a Spring app)"),
        ))),
    }
}

/// If even a guarded route names no origin, a gateway or a component takes every route's requests.
fn has_origin(route: &Route, guarded: &Route) -> bool {
    route.origin.is_some() || guarded.origin.is_none()
}
