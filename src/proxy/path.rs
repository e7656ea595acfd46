//! Chooses a request's route.
//!
//! Servers disagree about escapes, dot segments, backslashes, `;` parameters and letter case. So
//! a path is read twice: by the standard, and as loosely as any server might. Where a guarded
//! route lies between the two readings, the request is refused. So is one that names a second
//! method, which a server might obey, if that would take a guarded route. A form may name one in its
//! body, which the edge does not read, so it meets the guards of each method.

use std::borrow::Cow;
use std::ptr;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use percent_encoding::percent_decode_str;

use crate::config::{Route, Routes};
use crate::header::{Headers, is_like};
use crate::message::Head;
use crate::problem::{Kind, Problem};

const OWN_PREFIX: &str = ".edge-session";
const METHOD_HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

/// The route of a request to this host, which is in normal form.
pub fn route_of<'a>(routes: &'a Routes, host: &str, request: &Head) -> Result<&'a Route, Problem> {
    let path = request.uri.path();
    let chosen = route(routes, host, request.method.as_str(), path)?;
    if !routes.any_is_guarded || routes.methods.is_empty() {
        return Ok(chosen);
    }
    let headers =
        request.headers.iter().filter(|(name, _)| METHOD_HEADERS.iter().any(|other| is_like(name.as_str(), other)));
    let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    let parameters = query.filter(|(name, _)| name.eq_ignore_ascii_case("_method")).map(|(_, method)| method);
    let mut others = headers.map(|(_, method)| String::from_utf8_lossy(method.as_bytes())).chain(parameters);
    let Some(other) = others.next() else {
        return Ok(chosen);
    };
    let is_one_method = others.all(|more| more == other) && !other.contains(',');
    match route(routes, host, other.trim(), path)? {
        other if is_one_method && (ptr::eq(other, chosen) || !other.is_guarded()) => Ok(chosen),
        _ => {
            Err(Kind::AmbiguousPath
                .because("the request names a second method, which may take a route with other guards"))
        }
    }
}

/// For a `POST`: the guarded routes that it would take if its body named another method. A `chosen` route that
/// names `POST` has the last word, except over closer ones.
pub fn overridable<'a>(
    routes: &'a Routes,
    host: &str,
    request: &Head,
    chosen: &Route,
) -> Result<Vec<&'a Route>, Problem> {
    let mut found: Vec<&Route> = Vec::new();
    let is_other_type = request.headers.contains_key(CONTENT_TYPE) && !has_form_type(request);
    if is_other_type
        || !routes.any_is_guarded
        || routes.methods.is_empty()
        || !request.method.as_str().eq_ignore_ascii_case("POST")
    {
        return Ok(found);
    }
    for method in &routes.methods {
        let other = route(routes, host, method, request.uri.path())?;
        let is_new = !found.iter().chain([&chosen]).any(|known| ptr::eq(*known, other));
        if is_new && (other.require_login || other.csrf) && (chosen.methods.is_empty() || chosen.is_wider_than(other)) {
            found.push(other);
        }
    }
    Ok(found)
}

/// Whether an origin may read the body as a form. Rack does so with one that has no type too.
pub fn is_form(request: &Head) -> bool {
    let headers = &request.headers;
    let has_body =
        headers.contains_key(TRANSFER_ENCODING) || headers.lines(CONTENT_LENGTH).any(|length| length != b"0");
    has_form_type(request) || (has_body && !headers.contains_key(CONTENT_TYPE))
}

fn has_form_type(request: &Head) -> bool {
    request.headers.lines(CONTENT_TYPE).any(|line| {
        let line = String::from_utf8_lossy(line).to_ascii_lowercase();
        line.trim().is_empty() || line.contains("form-urlencoded") || line.contains("multipart/")
    })
}

/// The route that wins among those that cover the host, the method and the path.
pub fn route<'a>(routes: &'a Routes, host: &str, method: &str, path: &str) -> Result<&'a Route, Problem> {
    if !path.starts_with('/') {
        return Err(Kind::BadRequest.because("the request's target must be a path"));
    }
    let is_plain = !path.contains(['%', '\\', ';']) && !path.contains("/.");
    if is_plain && routes.is_empty() {
        return Ok(&routes.default);
    }
    let standard = standard(path);
    if standard.first().is_some_and(|first| first.eq_ignore_ascii_case(OWN_PREFIX)) {
        return Err(Kind::NotFound.because("paths under /.edge-session/ are never forwarded"));
    }
    let route = routes.choose(host, method, &standard);

    let has_base = route.origin.as_ref().is_some_and(|origin| !origin.base_path().is_empty());
    if !routes.any_is_guarded && (is_plain || !(has_base || route.strip_prefix)) {
        return Ok(route);
    }
    let ambiguous = || Kind::AmbiguousPath.because("servers would not agree on what this path means");
    let loose = loose(path).ok_or_else(ambiguous)?;
    // Every reading takes a route that covers the bytes as they are, or one that wins over it.
    let literal: Vec<_> = path.split('/').skip(1).collect();
    let is_sure = |other: &Route| {
        let mut pairs = other.prefix.iter().zip(&literal);
        other.covers(&standard) && pairs.all(|(ours, raw)| !ours.is_ascii() || ours == raw)
    };
    let candidates: Vec<_> = routes.near(host, &loose).into_iter().filter(|other| other.takes(method)).collect();
    let sure = candidates.iter().position(|other| is_sure(other));
    let is_possible = |(place, other): &(usize, &&Route)| {
        let differs_in_case = |sure: &Route| {
            (&other.host, other.prefix.len()) == (&sure.host, sure.prefix.len()) && other.prefix != sure.prefix
        };
        sure.is_none_or(|sure| *place <= sure || differs_in_case(candidates[sure]))
    };
    match candidates
        .iter()
        .enumerate()
        .filter(is_possible)
        .any(|(_, other)| other.is_guarded() && !ptr::eq(*other, route))
    {
        true => Err(ambiguous()),
        false => Ok(route),
    }
}

/// A raw path or target that the route covers, without the route's prefix: empty, or from a `/` or `?` on.
pub fn after_prefix<'a>(route: &Route, target: &'a str) -> &'a str {
    route.prefix.iter().fold(target, |rest, _| {
        let rest = rest.trim_start_matches('/');
        &rest[rest.find(['/', '?']).unwrap_or(rest.len())..]
    })
}

/// Segments decoded once, without empty and dot segments.
fn standard(path: &str) -> Vec<Cow<'_, str>> {
    let mut segments = Vec::new();
    for segment in path.split('/').map(|raw| percent_decode_str(raw).decode_utf8_lossy()) {
        match segment.as_ref() {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments
}

/// None for a path on which even the order of the steps below would matter.
fn loose(path: &str) -> Option<Vec<String>> {
    let mut segments = Vec::new();
    for raw in path.split('/') {
        let mut decoded = raw.to_owned();
        for _ in 0..3 {
            decoded = percent_decode_str(&decoded).decode_utf8_lossy().into_owned();
        }
        let cuts = [';', '?', '#'];
        let slashes = ['/', '\\'];
        let has_both = decoded.contains(cuts) && decoded.contains(slashes);
        if has_both || decoded.contains(|c: char| c.is_ascii_control()) {
            return None;
        }
        for part in decoded.split(cuts).next()?.split(slashes) {
            if matches!(part.trim(), "." | "..") {
                return None;
            }
            let part = part.trim_start().trim_end_matches([' ', '.']);
            segments.extend((!part.is_empty()).then(|| part.to_owned()));
        }
    }
    Some(segments)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, Variables};

    fn check(routes: &str, cases: &[(&str, Result<&str, Kind>)]) {
        let config = Config::parse(Variables { config: format!("route = [{routes}]"), ..Variables::default() });
        let config = config.expect("valid settings");
        for (request, expected) in cases {
            let [method, host, path] = request.split(' ').collect::<Vec<_>>()[..] else { panic!("{request}") };
            let found = route(&config.routes, host, method, path);
            assert_eq!(found.map(|route| &*route.name).map_err(|problem| problem.kind), *expected, "{request}");
        }
    }

    #[test]
    fn a_path_has_one_route_or_is_refused() {
        let cases = [
            ("GET a /administrator", Ok("default")),
            ("GET a /a;v=1/admin", Ok("default")),
            ("GET a /admin/", Ok("/admin")),
            ("GET a //%61dmin/x", Ok("/admin")),
            ("GET a /admin/help/x", Ok("/admin/help")),
            ("GET a /admin/%68elp", Err(Kind::AmbiguousPath)),
            ("GET a /admin;x", Err(Kind::AmbiguousPath)),
            ("GET a /ADMIN", Err(Kind::AmbiguousPath)),
            ("GET a /x/..;/admin", Err(Kind::AmbiguousPath)),
            ("GET a /x/../.edge-session/health", Err(Kind::NotFound)),
            ("GET a *", Err(Kind::BadRequest)),
        ];
        check("{prefix = '/admin', require = 'login'}, {prefix = '/admin/help', require = 'none'}", &cases);
    }

    #[test]
    fn the_closest_host_wins_and_then_the_longest_prefix_and_then_the_method() {
        let routes = "{prefix = '/x/y'}, {host = '*.example'}, {host = '*.b.example', prefix = '/x'}, {host = 'A.example.'}, \
            {host = 'a.example', prefix = '/x', methods = ['get'], require = 'none'}, \
            {host = 'a.example', prefix = '/x', require = 'login', origin = 'http://x'}";
        let cases = [
            ("GET example /x/y", Ok("/x/y")),
            ("GET notexample /", Ok("default")),
            ("GET b.example /x/y", Ok("*.example/")),
            ("GET d.c.b.example /x", Ok("*.b.example/x")),
            ("GET c.b.example /", Ok("*.example/")),
            ("GET a.example /", Ok("a.example/")),
            ("HEAD a.example /x/y", Ok("GET a.example/x")),
            ("POST a.example /x/y", Ok("a.example/x")),
            ("POST a.example /X", Err(Kind::AmbiguousPath)),
        ];
        check(routes, &cases);
    }
}
