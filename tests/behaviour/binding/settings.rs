//! Settings under which a binding would lock its owner out, or let a copy in, are refused.

use edge_session::config::{Config, Variables};

fn mistake(config: String) -> Option<String> {
    let variables =
        Variables { origin: "http://app".into(), gateway_token: "t".into(), config, ..Variables::default() };
    Config::parse(variables).err().map(|error| error.to_string())
}

#[test]
fn each_names_its_cause() {
    let bearer = "bearer = [{name = 'b', issuer = 'https://b.example', audiences = 'api', allow = 'anyone'}]";
    let nested = |inner| format!("route = [{{prefix = '/a', require_bound = true}}, {{prefix = '/a/b', {inner}}}]");
    let cases = [
        ("cookie.domain = 'a.example'", "remove cookie.domain"),
        ("cookie.path = '/app'", "cookie.path"),
        ("cookie.secure = false", "HTTPS"),
        ("cookie.partitioned = true", "cookie.partitioned"),
        ("cookie.header = 'X-Id'", "also_cookie"),
        ("cookie.header = 'X-Id'\ncookie.also_cookie = true", "gateway"),
        ("route = [{prefix = '/a', session = 'off', forward_cookie = true}]", "session = \"peek\""),
        ("route = [{prefix = '/a', require = 'none', require_bound = true}]", "require_bound"),
        (&format!("{bearer}\nroute = [{{prefix = '/a', bearer = 'b', require_bound = true}}]"), "nobody could pass"),
        (&nested("require = 'login'"), "require_bound = false"),
    ];
    let with_binding = |settings: &str| mistake(format!("session.device_binding = true\n{settings}"));
    for (settings, words) in cases {
        let message = with_binding(settings).unwrap_or_else(|| panic!("not refused: {settings}"));
        assert!(message.contains(words), "{settings}: {message}");
    }
    for inner in ["require = 'login', require_bound = false", "require = 'none'"] {
        assert_eq!(with_binding(&nested(inner)), None);
    }
    assert!(mistake(nested("require = 'none'")).unwrap().contains("needs session.device_binding"));
}
