//! A route's `host`: one name, or all the names under a domain.

/// A request's host as routes name it: in lower case, with no final dot. It must have no port.
pub fn normal_form(host: &str) -> String {
    host.trim_end_matches('.').to_ascii_lowercase()
}

/// A setting's value in normal form, if it is a name, an address, or `*.` and a domain.
pub(super) fn pattern(text: &str) -> Option<String> {
    let text = normal_form(text);
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    text.strip_prefix("*.").unwrap_or(&text).split('.').all(is_label).then_some(text)
}

/// The keys of the patterns that match a host in normal form, the closest first.
pub(super) fn keys(host: &str) -> impl Iterator<Item = &str> {
    [host].into_iter().chain(host.match_indices('.').map(|(at, _)| &host[at..]))
}

/// The name itself, or for a wildcard its domain with the dot in front.
pub(super) fn key(pattern: &str) -> &str {
    pattern.trim_start_matches('*')
}
