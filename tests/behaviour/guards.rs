//! A route's checks hold against odd paths and header spellings.

use std::sync::LazyLock;

use edge_support::{Request, Rig};
use serde_json::json;

static RIG: LazyLock<Rig> = LazyLock::new(|| {
    Rig::new(
        "[[route]]\nprefix = '/account'\nrequire = 'login'\nlogin_url = '/login'\n\
         trusted_origins = ['https://partner.example']\n\
         [[route]]\nprefix = '/account/help'\nrequire = 'none'\n\
         [[route]]\nprefix = '/admin'\nrequire_roles = ['ROLE_USER', 'ROLE_ADMIN']\n\
         [[route]]\nprefix = '/forms'\ncsrf = true\ntrusted_origins = ['https://partner.example']\n\
         [[route]]\nprefix = '/wiki'\nuser_header = 'X-WebAuth-User'\nroles_header = 'X-WebAuth-Roles'\n\
         [[route]]\nprefix = '/strict'\nrequire = 'login'\npreflight = 'guard'\n\
         [[route]]\nprefix = '/app'\nvault = ['sid']\n[[route]]\nprefix = '/hidden'\nforward_cookie = false\n\
         [[route]]\nprefix = '/less'\nallow = ['set']\n[[route]]\nprefix = '/few'\nattributes = ['a']\n\
         [[route]]\nprefix = '/static'\nsession = 'off'",
    )
});

#[test]
fn a_page_is_redirected_with_a_safe_return_url_and_anything_else_gets_401() {
    let mut browser = RIG.browser_with(json!({"set": {"anonymous": true}}));
    let page = |target| Request::get(target).header("accept", "text/html,*/*");
    for (target, return_url) in [("/account/a?b=c&d", "%2Faccount%2Fa%3Fb%3Dc%26d"), ("//account/x", "%2Faccount%2Fx")]
    {
        let response = browser.send(page(target));
        assert_eq!(
            (response.status, response.header("location").unwrap()),
            (302, &*format!("/login?next={return_url}"))
        );
    }
    let fetch = page("/account").header("sec-fetch-mode", "cors");
    for request in
        [Request::get("/account"), fetch, Request::post("/account").header("accept", "text/html"), page("/admin")]
    {
        let response = browser.send(request);
        assert_eq!(response.status, 401);
        assert_eq!(response.header("www-authenticate"), Some("Session realm=\"edge-session\""));
    }
    let from_service_worker = |request: Request| request.header("sec-fetch-mode", "same-origin").send(RIG.edge.port);
    assert_eq!(
        [page("/account"), Request::get("/account")].map(|request| from_service_worker(request).status),
        [302, 401]
    );
    browser.get("/account/help").ok();
    browser.log_in("member");
    assert_eq!(browser.get("/account//a%2Db").seen().target, "/account//a%2Db");
}

#[test]
fn a_long_address_leads_to_the_login_page_by_a_redirect_that_a_gateway_takes() {
    for (target, next) in [
        (format!("/account/a?q={}", "%C3%A9".repeat(1000)), "%2Faccount%2Fa"),
        (format!("/account/{}", "x".repeat(6000)), "%2F"),
    ] {
        let response = RIG.browser().send(Request::get(&target).header("accept", "text/html"));
        assert_eq!(response.header("location"), Some(&*format!("/login?next={next}")));
        assert!(response.headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum::<usize>() < 4000);
    }
}

#[test]
fn a_trusted_sites_script_can_read_that_a_login_is_needed() {
    for (origin, is_trusted) in [("https://partner.example", true), ("https://other.example", false)] {
        let response = RIG.browser().send(Request::get("/account").header("origin", origin));
        response.problem(401, "login-required");
        let shared = ["origin", "credentials"].map(|name| response.header(&format!("access-control-allow-{name}")));
        assert_eq!(shared, if is_trusted { [Some(origin), Some("true")] } else { [None, None] });
    }
}

#[test]
fn a_preflight_passes_a_guard_with_no_session_and_brings_back_no_page() {
    let preflight = |path| {
        Request::new("OPTIONS", path)
            .header("origin", "https://app.example")
            .header("access-control-request-method", "PUT")
    };
    let user = RIG.logged_in("preflight");
    let request =
        preflight("/admin").answer("Access-Control-Allow-Origin", "https://app.example").answer("X-Page", "1");
    let held = user.hold(request.update(json!({"logout": true})));
    assert_eq!((held.origin.request.context(), held.origin.request.header("cookie")), (None, None));
    let response = held.release().ok();
    assert_eq!(response.header("access-control-allow-origin"), Some("https://app.example"));
    assert_eq!((response.body.as_str(), response.header("x-page"), response.session_cookie()), ("", None, None));

    for request in [preflight("/strict"), preflight("/admin").body("{}"), Request::new("OPTIONS", "/admin")] {
        request.send(RIG.edge.port).problem(401, "login-required");
    }
}

#[test]
fn a_login_by_spring_ends_on_the_page_that_was_asked_for() {
    for (springs_choice, expected) in [
        ("/login?next=%2Faccount%2Fb&continue", "/account/b"),
        ("/", "/account/a?b=%20;c"),
        ("/welcome", "/welcome"),
        ("/login?next=%2F%09%2Fother.example", "/%09/other.example"),
        ("/login?next=%2F%2Fother.example", "/other.example"),
    ] {
        let mut browser = RIG.browser();
        browser.send(Request::get("/account/a?b=%20;c").header("accept", "text/html"));
        let line = format!("SESSION={}; Path=/", RIG.logged_in("returner").cookies["SESSION"]);
        let login = Request::post("/login").answer_status(302).answer("Location", springs_choice);
        assert_eq!(browser.send(login.answer("Set-Cookie", line)).header("location"), Some(expected));
        assert_eq!(browser.cookies.keys().collect::<Vec<_>>(), ["SESSION"]);
    }
    let not_found = |target| Request::get(target).answer_status(404).send(RIG.edge.port);
    assert_eq!(not_found("/login?next=%2Faccount").header("location"), Some("/login"));
    assert_eq!(["/login", "/other?next=%2F"].map(|target| not_found(target).status), [404, 404]);
}

#[test]
fn no_spelling_gets_round_a_vault_or_a_restriction() {
    for prefix in ["/app", "/hidden", "/less", "/few"] {
        for path in [format!("{prefix};x/login"), prefix.to_uppercase(), format!("{prefix}%2Flogin")] {
            Request::get(&path).send(RIG.edge.port).problem(400, "ambiguous-path");
        }
    }
}

#[test]
fn every_role_is_needed() {
    RIG.logged_in("user").get("/admin/x").problem(403, "role-required");
    RIG.browser_with(json!({"login": {"user": "boss", "roles": ["ROLE_ADMIN", "ROLE_USER"]}})).get("/admin/x").ok();
}

#[test]
fn no_spelling_of_a_guarded_path_reaches_the_origin() {
    let paths = [
        "/public/../admin",
        "/static/../admin",
        "/public/%2e%2e/admin",
        "/public/..%2fadmin",
        "/public/..;/admin",
        "/public/%252e%252e/admin",
        "/public\\..\\admin",
        "/admin/../public",
        "/./admin",
        "//admin",
        "/%61dmin",
        "/ADMIN",
        "/admin;x=1",
        "/admin%2Fx",
        "/admin%5Cx",
        "/admin.",
        "/admin%20",
        "/admin%00",
        "/admin%3Fx",
        "/;/admin",
        "/%2561dmin",
        "/adm%C4%B1n",
        "/account/help/..",
        "/account/help/%2e%2e/x",
        "/account/%68elp",
        "/account//help",
        "/account/help%2F..%2Fx",
        "http://shop.example/admin",
    ];
    for path in paths {
        let response = Request::get(path).header("host", "shop.example").send(RIG.edge.port);
        assert!(matches!(response.status, 400 | 401), "{path}: {response:?}");
    }
    for path in ["/administrator", "/public/admin", "/api/%2F/x", "/a%20b;v=1", "/public?next=/../admin"] {
        let seen = RIG.browser().send(Request::get(path).header("X-Original-URL", "/admin")).ok().seen();
        assert_eq!((&*seen.target, seen.header("x-original-url")), (path, None));
    }
}

#[test]
fn a_cross_site_request_may_read_but_not_change() {
    for (site, origin, passes) in [
        (Some("same-origin"), Some("https://shop.example"), true),
        (Some("none"), None, true),
        (None, None, true),
        (None, Some("https://shop.example"), true),
        (Some("cross-site"), Some("https://partner.example"), true),
        (Some("cross-site"), Some("https://other.example"), false),
        (Some("cross-site"), Some("http://partner.example"), false),
        (Some("same-site"), Some("https://a.shop.example"), false),
        (None, Some("https://shop.example.other.example"), false),
        (None, Some("https://shop.example:8443"), false),
        (None, Some("null"), false),
    ] {
        let send = |method, path| {
            let headers = [("Sec-Fetch-Site", site), ("Origin", origin), ("host", Some("shop.example"))];
            let present = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
            present
                .fold(Request::new(method, path), |request, (name, value)| request.header(name, value))
                .send(RIG.edge.port)
                .status
        };
        let expected = if passes { 200 } else { 403 };
        let statuses = [
            send("POST", "/forms/a"),
            send("DELETE", "/forms"),
            send("GET", "/forms/a"),
            send("POST", "/other"),
            send("POST", "/FORMS"),
        ];
        assert_eq!(statuses, [expected, expected, 200, 200, 400], "{site:?} {origin:?}");
    }
}

#[test]
fn the_user_header_is_the_edges_alone() {
    let names = ["X-WebAuth-User", "x_webauth_user", "X-WEBAUTH_USER", "x.webauth.user", "X_WebAuth-Roles"];
    for path in ["/wiki", "/", "/static/a"] {
        let request = names.iter().fold(Request::get(path), |request, name| request.header(name, "forged"));
        assert!(!RIG.browser().send(request).ok().body.contains("webauth"));
    }
    let mut browser = RIG.browser_with(json!({"login": {"user": "Zoë\r\n%41", "roles": ["a,b", "c"]}}));
    let response =
        browser.send(Request::get("/wiki").header("X-WebAuth-User", "forged").answer("Vary", "X-WebAuth-User"));
    let seen = response.seen();
    assert_eq!(
        (seen.header("x-webauth-user"), seen.header("x-webauth-roles")),
        (Some("Zo%C3%AB%0D%0A%2541"), Some("a%2Cb,c"))
    );
    assert_eq!((response.header("vary"), browser.get("/").seen().header("x-webauth-user")), (Some("Cookie"), None));
    assert_eq!(RIG.logged_in("admin ").get("/wiki").seen().header("x-webauth-user"), Some("admin%20"));
}
