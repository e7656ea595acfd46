//! Chooses a request's route. The origin always gets the raw path.
//!
//! Servers disagree about escapes, dot segments, backslashes, `;` parameters and letter case. So
//! a path is read twice: by the standard, and as loosely as any server might. Where a guarded
//! route lies between the two readings, the request is refused.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use crate::config::{Config, Route};
use crate::problem::{Kind, Problem};

const OWN_PREFIX: &str = ".edge-session";

/// The route with the longest prefix that covers the path.
pub fn route<'a>(config: &'a Config, path: &str) -> Result<&'a Route, Problem> {
    if !path.starts_with('/') {
        return Err(Kind::BadRequest.because("the request's target must be a path"));
    }
    let is_plain = !path.contains(['%', '\\', ';']) && !path.contains("/.");
    let default = &config.default_route;
    if is_plain && config.routes.is_empty() {
        return Ok(default);
    }
    let standard = standard(path);
    let route = config.routes.iter().find(|route| route.covers(&standard)).unwrap_or(default);
    if standard.first().is_some_and(|first| first.eq_ignore_ascii_case(OWN_PREFIX)) {
        return Err(Kind::NotFound.because("paths under /.edge-session/ are never forwarded"));
    }

    let is_guarded = config.routes.iter().any(Route::is_guarded);
    let has_base = route.origin.as_ref().is_some_and(|origin| !origin.base_path().is_empty());
    if !is_guarded && (is_plain || !has_base) {
        return Ok(route);
    }
    let ambiguous = || Kind::AmbiguousPath.because("servers would not agree on what this path means");
    let loose = loose(path).ok_or_else(ambiguous)?;
    let covers = |other: &&Route| {
        let mut pairs = other.prefix.iter().zip(&loose);
        other.prefix.len() <= loose.len() && pairs.all(|(ours, given)| fold(ours) == *given)
    };
    // The shortest reading is of the bytes as they are, with no decoding at all.
    let literal: Vec<_> = path.split('/').skip(1).collect();
    let decoded_alike = |other: &&Route| {
        let mut pairs = other.prefix.iter().zip(&literal);
        other.covers(&standard) && pairs.all(|(ours, raw)| !ours.is_ascii() || ours == raw)
    };
    let least = config.routes.iter().find(decoded_alike).map_or(0, |route| route.prefix.len());
    let mut possible = config.routes.iter().filter(covers).filter(|other| other.prefix.len() >= least);
    match possible.any(|other| other.is_guarded() && !std::ptr::eq(other, route)) {
        true => Err(ambiguous()),
        false => Ok(route),
    }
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
        let (cuts, slashes) = ([';', '?', '#'], ['/', '\\']);
        let has_both = decoded.contains(cuts) && decoded.contains(slashes);
        if has_both || decoded.contains(|c: char| c.is_ascii_control()) {
            return None;
        }
        for part in decoded.split(cuts).next()?.split(slashes) {
            if matches!(part.trim(), "." | "..") {
                return None;
            }
            let part = part.trim_start().trim_end_matches([' ', '.']);
            segments.extend((!part.is_empty()).then(|| fold(part)));
        }
    }
    Some(segments)
}

/// Some letters outside ASCII have an ASCII capital. These two capitals have an ASCII small letter.
fn fold(segment: &str) -> String {
    let capitals = segment.chars().flat_map(char::to_uppercase);
    capitals
        .map(|capital| match capital {
            '\u{130}' => 'I',
            '\u{212a}' => 'K',
            other => other,
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Variables;

    #[test]
    fn a_path_has_one_route_or_is_refused() {
        let config = "[[route]]\nprefix = '/admin'\nrequire = 'login'\n[[route]]\nprefix = '/admin/help'".into();
        let config = Config::parse(Variables { config, ..Variables::default() }).expect("valid settings");
        let cases = [
            ("/administrator", Ok("")),
            ("/a;v=1/admin", Ok("")),
            ("/admin/", Ok("admin")),
            ("//%61dmin/x", Ok("admin")),
            ("/admin/help/x", Ok("admin/help")),
            ("/admin/%68elp", Err(Kind::AmbiguousPath)),
            ("/admin;x", Err(Kind::AmbiguousPath)),
            ("/ADMIN", Err(Kind::AmbiguousPath)),
            ("/x/..;/admin", Err(Kind::AmbiguousPath)),
            ("/x/../.edge-session/health", Err(Kind::NotFound)),
            ("*", Err(Kind::BadRequest)),
        ];
        for (path, expected) in cases {
            let found = route(&config, path).map(|route| route.prefix.join("/")).map_err(|problem| problem.kind);
            assert_eq!(found, expected.map(str::to_owned), "{path}");
        }
    }
}
