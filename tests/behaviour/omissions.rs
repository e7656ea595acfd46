//! Settings that would drop a protection by omission are refused, with both routes and the line to add.

use edge_session::config::{Config, Variables};
use edge_support::Setup;

const PROVIDERS: &str = "provider = [{name = 'p', issuer = 'https://p.example', client_id = 'c', allow = 'anyone'}, \
    {name = 'q', issuer = 'https://q.example', client_id = 'c', allow = 'anyone'}]\n\
    bearer = [{name = 'b', issuer = 'https://b.example', audiences = 'api', allow = 'anyone'}]";

/// What is wrong with these routes, where `origin` is that of the requests which no route covers.
fn mistake(origin: &str, settings: &str, routes: &str) -> Option<String> {
    let config = format!("{settings}\nroute = [{routes}]\n{PROVIDERS}");
    let variables = Variables { origin: origin.into(), config, ..Variables::default() };
    Config::parse(variables).err().map(|error| error.to_string())
}

#[track_caller]
fn assert_names(mistake: Option<String>, words: &[&str]) {
    let message = mistake.unwrap_or_else(|| panic!("not refused: {words:?}"));
    assert!(words.iter().all(|word| message.contains(word)), "{message} lacks one of {words:?}");
}

#[test]
fn a_route_that_takes_anothers_requests_has_its_protections_or_says_that_it_has_not() {
    // The outer route's protection, what the inner route has, and the line that it lacks.
    let table = [
        ("require = 'login'", "head_timeout = '5s'", r#"require = "none""#),
        ("require_roles = ['A']", "session = 'off'", r#"require = "none""#),
        ("login_provider = 'p'", "forward_cookie = false", r#"require = "none""#),
        ("require_roles = ['A']", "require = 'login'", "require_roles = []"),
        ("require_any_role = ['A']", "require = 'login'", "require_roles = []"),
        ("login_provider = 'p'", "require = 'login', forward_cookie = false", "other_logins = true"),
        ("login_provider = 'p', max_auth_age = '5m'", "login_provider = 'p'", r#"max_auth_age = "off""#),
        ("login_provider = 'p', max_auth_age = '5m'", "bearer = 'b'", r#"max_auth_age = "off""#),
        ("login_provider = 'p'", "bearer = 'b', require = 'login', forward_cookie = false", "other_logins = true"),
        ("require = 'login', require_roles = ['A']", "bearer = 'b'", "require_roles = []"),
        ("bearer = 'b'", "head_timeout = '5s'", r#"require = "none""#),
        ("bearer = 'b', require_roles = ['B']", "require_roles = ['A']", r#"require = "login""#),
        ("csrf = true", "require = 'none'", "csrf = false"),
        ("vault = ['sid']", "require = 'none'", "vault = []"),
        ("allow = ['set']", "forward_cookie = false", r#"allow = "all""#),
        ("attributes = ['a']", "forward_cookie = false", r#"attributes = "all""#),
        ("forward_cookie = false", "session = 'peek'", "forward_cookie = true"),
        ("login_provider = 'p'", "require = 'none'", "forward_cookie = true"),
    ];
    // By prefix, by method and by host: the outer route's place and name, and the inner one's.
    let places = [
        ("prefix = '/a'", "/a", "prefix = '/a/b'", "/a/b"),
        ("prefix = '/a'", "/a", "prefix = '/a', methods = ['GET']", "GET /a"),
        ("prefix = '/a'", "/a", "host = 'h.example'", "h.example/"),
        ("host = '*.example'", "*.example/", "host = 'h.example', prefix = '/b'", "h.example/b"),
    ];
    for (protection, own, line) in table {
        for (outer, outer_name, inner, inner_name) in places {
            let with = |more: &str| {
                let origin = "origin = 'http://app'";
                mistake("", "", &format!("{{{outer}, {origin}, {protection}}}, {{{inner}, {origin}, {own}{more}}}"))
            };
            assert_names(with(""), &[&format!("\"{inner_name}\""), &format!("\"{outer_name}\""), line]);
            assert_eq!(with(&format!(", {line}")), None, "{protection} at {outer}, and {inner}");
        }
    }
}

#[test]
fn another_protection_of_the_same_kind_will_do_and_another_origin_needs_no_word_on_trust() {
    let table = [
        ("require_roles = ['A']", "require_any_role = ['B']"),
        ("login_provider = 'p'", "login_provider = 'q'"),
        ("login_provider = 'p', attributes = ['a']", "bearer = 'b'"),
        ("login_provider = 'p', max_auth_age = '5m'", "login_provider = 'p', max_auth_age = '1h'"),
        ("login_provider = 'p', require_roles = ['A']", "require = 'none', forward_cookie = false"),
        ("vault = ['sid'], allow = ['set'], attributes = ['a']", "origin = 'http://other'"),
    ];
    for (outer, inner) in table {
        let inner = if inner.contains("origin") { inner.to_owned() } else { format!("origin = 'http://app', {inner}") };
        let routes = format!("{{prefix = '/a', origin = 'http://app', {outer}}}, {{prefix = '/a/b', {inner}}}");
        assert_eq!(mistake("", "", &routes), None, "{routes}");
    }
    assert_names(mistake("", "", "{prefix = '/a', require = 'none', require_roles = ['A']}"), &["require", "none"]);
}

#[test]
fn a_guarded_origin_is_not_open_under_another_name() {
    let guarded = "{host = 'a.example', require = 'login'}";
    assert_names(mistake("http://app", "", guarded), &["\"default\"", "\"a.example/\"", r#"require = "none""#]);
    assert_eq!(mistake("http://app", "", &format!("{guarded}, {{prefix = '/', require = 'none'}}")), None);

    let guarded = "{host = 'a.example', prefix = '/admin', origin = 'http://app', require_roles = ['A']}";
    let table = [
        ("host = 'b.example', origin = 'http://app'", Some(r#"require = "none""#)),
        ("host = 'b.example', origin = 'http://app', require = 'login'", Some("require_roles = []")),
        ("prefix = '/old', strip_prefix = true, origin = 'http://app'", Some(r#"require = "none""#)),
        ("host = 'b.example', origin = 'http://app/admin'", Some(r#"require = "none""#)),
        ("host = 'b.example', origin = 'http://app', require = 'none'", None),
        ("host = 'b.example', origin = 'http://app', prefix = '/shop'", None),
        ("host = 'b.example', origin = 'http://other'", None),
    ];
    for (other, line) in table {
        let found = mistake("", "", &format!("{guarded}, {{{other}}}"));
        match line {
            Some(line) => assert_names(found, &["\"a.example/admin\"", line]),
            None => assert_eq!(found, None, "{other}"),
        }
    }
}

#[test]
fn no_origin_gets_the_cookie_that_opens_a_providers_route_unasked() {
    let tool = "{host = 'tool.example', origin = 'http://tool', login_provider = 'p'}";
    let beside = |settings, route: &str| mistake("", settings, &format!("{tool}, {{origin = 'http://shop', {route}}}"));
    let words = ["\"tool.example/\"", "forward_cookie = false"];
    assert_eq!(beside("", "host = 'shop.example'"), None, "that host has a cookie of its own");
    assert_names(beside("cookie.domain = 'example'", "host = 'shop.example'"), &words);
    assert_names(beside("", "host = 'tool.example', prefix = '/shop', require = 'none'"), &words);
    for stated in [true, false] {
        let route = format!("host = 'shop.example', forward_cookie = {stated}");
        assert_eq!(beside("cookie.domain = 'example'", &route), None);
    }
    let by_prefix = "{prefix = '/tool', origin = 'http://tool', login_provider = 'p'}";
    assert_names(mistake("http://shop", "", by_prefix), &["\"default\"", "\"/tool\"", "forward_cookie"]);

    let for_spring = "store.identity = 'security-context'";
    assert_names(mistake("", for_spring, tool), &["security-context", "forward_cookie = true"]);
    assert_eq!(mistake("", for_spring, &tool.replace('}', ", forward_cookie = true}")), None);
}

#[test]
fn the_host_refuses_them_with_that_message() {
    let routes =
        "route = [{host = 'a.example', require = 'login'}, {host = 'a.example', prefix = '/api', head_timeout = 5}]";
    for message in Setup::new(routes).mistake(&["/api", "/.edge-session/ready"]) {
        assert_names(Some(message), &["\"a.example/api\"", "\"a.example/\"", r#"require = "none""#]);
    }
}
