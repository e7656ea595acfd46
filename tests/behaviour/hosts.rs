//! Routes by host and by method, stripped prefixes, and the return URL from a login on another host.

use edge_support::{Mode, Request, Rig, Setup, in_parallel};
use serde_json::json;

#[test]
fn no_spelling_of_a_host_gets_past_its_guard() {
    let rig = Rig::new(
        "route = [{host = 'Admin.Example', require = 'login'}, {host = '*.staff.example', require = 'login'}, \
        {prefix = '/', require = 'none'}]",
    );
    let status = |request: Request| request.send(rig.edge.port).status;
    for host in [
        "admin.example",
        "ADMIN.example:8443",
        "admin.example.",
        "admin.example.:80",
        "a.staff.example",
        "b.a.STAFF.example.",
    ] {
        assert_eq!(
            status(Request::get("/").header("host", host).header("x-forwarded-host", "www.example")),
            401,
            "{host}"
        );
    }
    let passed = |request: Request| {
        let response = request.try_send(rig.edge.port);
        // Spin refuses some of these itself, by closing the connection.
        assert!(response.is_ok() || !Mode::current().is_native());
        response.ok().filter(|response| response.status == 200)
    };
    for host in ["%61dmin.example", "admin.example:", "x@admin.example", "admin.example, www.example"] {
        assert!(passed(Request::get("/").header("host", host)).is_none(), "{host}");
    }
    // The origin is told the host whose guard applied, whichever that is.
    for (target, host) in [("http://admin.example/", "www.example"), ("http://www.example/", "admin.example")] {
        if let Some(response) = passed(Request::get(target).header("host", host)) {
            assert_eq!(response.seen().header("x-forwarded-host"), Some("www.example"));
        }
    }
    for host in ["www.example", "staff.example", "notadmin.example"] {
        assert_eq!(status(Request::get("/").header("host", host)), 200, "{host}");
    }
}

#[test]
fn no_override_of_the_method_gets_past_its_guard() {
    let rig = Rig::new("[[route]]\nprefix = '/notes'\nmethods = ['delete', 'GET']\nrequire_any_role = ['A', 'B']");
    let status = |request: Request| request.send(rig.edge.port).status;
    assert_eq!(
        ["DELETE", "delete", "GET", "HEAD", "POST"].map(|method| status(Request::new(method, "/notes/1"))),
        [401, 401, 401, 401, 200]
    );
    for name in ["x-http-method-override", "X_HTTP_Method", "x-method-override"] {
        assert_eq!(
            ["Delete", "PUT", "PUT, DELETE"].map(|method| status(Request::post("/notes").header(name, method))),
            [400, 200, 400]
        );
    }
    assert_eq!(status(Request::post("/notes?a=1&%5Fmethod=DELETE")), 400);
    let with_roles = |roles| rig.browser_with(json!({"login": {"user": "ann", "roles": [roles]}})).get("/notes").status;
    assert_eq!(["A", "B", "C"].map(with_roles), [200, 200, 403]);
}

#[test]
fn a_form_meets_the_guards_of_each_method_that_it_could_stand_for() {
    let rig = Rig::new(
        "route = [{prefix = '/notes', methods = ['DELETE'], require_roles = ['A']}, \
        {prefix = '/notes/new', methods = ['POST']}, {prefix = '/tags', methods = ['PUT'], csrf = true}]",
    );
    let post = |path, kind: &str| Request::post(path).header("content-type", kind).body("_method=DELETE");
    let untyped = Request::post("/notes/1").body("_method=DELETE");
    let form = "application/x-www-form-urlencoded";
    let mut editor = rig.browser_with(json!({"login": {"user": "ann", "roles": ["A"]}}));
    for request in [post("/notes/1", form), post("/notes/1", "Multipart/Form-Data; boundary=a"), untyped] {
        rig.browser().send(request.clone()).problem(401, "login-required");
        rig.logged_in("bob").send(request.clone()).problem(403, "role-required");
        assert_eq!(editor.send(request).ok().seen().body, "_method=DELETE");
    }
    rig.browser().send(post("/notes/1", "application/json")).ok();
    rig.browser().send(post("/notes/new", form)).ok();
    editor.send(post("/tags", form).header("sec-fetch-site", "cross-site")).problem(403, "cross-site");
}

#[test]
fn routes_that_make_no_sense_are_refused() {
    let cases = [
        ("{host = 'a.example'}, {host = 'A.example.', prefix = '/'}", "twice"),
        ("{methods = ['GET', 'PUT']}, {methods = ['head']}", "told apart"),
        ("{host = 'https://a.example'}", "route.host"),
        ("{host = 'a.example:8443'}", "route.host"),
        ("{host = 'a.*.example'}", "route.host"),
        ("{prefix = '/a', methods = []}", "route.methods"),
        ("{prefix = '/a', require_any_role = []}", "route.require_any_role"),
        ("{require = 'login'}", "route.prefix"),
        ("{host = 'a.example', require = 'login', login_url = '/login'}", "itself requires"),
        (
            "{host = 'a.example', require = 'login', login_url = 'https://b.example/'}, {host = 'b.example'}",
            "cookie.domain",
        ),
    ];
    in_parallel(cases.len(), |index| {
        let (routes, words) = cases[index];
        let message = Setup::new(&format!("route = [{routes}]")).mistake(&["/"]).remove(0);
        assert!(message.contains(words), "{message}");
    });
}

#[test]
fn a_stripped_prefix_comes_back_in_redirects_and_cookies() {
    let rig = Rig::new(
        "[[route]]\nprefix = '/tools/a'\nstrip_prefix = true\n[[route]]\nprefix = '/b'\nstrip_prefix = true\norigin = 'ORIGIN/base'",
    );
    let target = |public| rig.browser().get(public).ok().seen().target;
    assert_eq!(
        ["/tools/a", "/tools/a?q=/", "/tools/a/", "//tools/%61/x%2Fy//z?q"].map(target),
        ["/", "/?q=/", "/", "/x%2Fy//z?q"]
    );
    rig.browser().get("/tools/a/x/../y").problem(400, "ambiguous-path");
    let first_page = Request::get("/tools/a?q").header("sec-fetch-mode", "navigate").send(rig.edge.port);
    assert_eq!((first_page.status, first_page.header("location")), (307, Some("/tools/a/?q")));
    if Mode::current() == Mode::Middleware {
        return;
    }
    assert_eq!(target("/b/base/x"), "/base/base/x");

    let answer = |path, name: &str, value: &str| {
        Request::get(path)
            .header("host", "pub.example")
            .answer(name, value)
            .send(rig.edge.port)
            .header(name)
            .unwrap()
            .to_owned()
    };
    let own = rig.origin.url();
    let redirects = [
        ("/tools/a/", "/", "/tools/a/"),
        ("/tools/a/", "/login?next=/", "/tools/a/login?next=/"),
        ("/tools/a/", "next", "next"),
        ("/tools/a/", &own, "http://pub.example/tools/a/"),
        ("/tools/a/", "http://pub.example/x", "http://pub.example/tools/a/x"),
        ("/tools/a/", "//other.example/x", "//other.example/x"),
        ("/b/", "/base/x", "/b/x"),
    ];
    redirects.iter().for_each(|(path, sent, public)| assert_eq!(answer(path, "location", sent), *public));
    let cookies = [
        ("a=1; Path=/", "a=1; Path=/tools/a"),
        ("a=1; Path=/x", "a=1; Path=/tools/a/x"),
        ("__Host-a=1; Path=/", "__Host-a=1; Path=/"),
        ("SESSION=; Path=/", "SESSION=; Path=/"),
    ];
    cookies.iter().for_each(|(sent, public)| assert_eq!(answer("/tools/a/", "set-cookie", sent), *public));
}

#[test]
fn a_login_on_another_host_leads_back_to_a_named_host_only() {
    let guard = "require = 'login', login_url = 'https://login.example/in'";
    let rig = Rig::new(&format!(
        "cookie.domain = 'example'\nroute = [{{host = '*.tools.example', {guard}}}, {{prefix = '/p', {guard}}}, \
        {{prefix = '/', require = 'none'}}]"
    ));
    let page = |host| Request::get("/p?a=1").header("host", host).header("accept", "text/html");
    let mut browser = rig.browser();
    assert_eq!(browser.send(page("other.test")).header("location"), Some("https://login.example/in?next=%2Fp%3Fa%3D1"));
    let sent = browser.send(page("a.tools.example"));
    assert_eq!(sent.header("location"), Some("https://login.example/in?next=http%3A%2F%2Fa.tools.example%2Fp%3Fa%3D1"));

    let login = Request::post("/in").header("host", "login.example").update(json!({"login": {"user": "ann"}}));
    let login = login.answer_status(303).answer("location", "/");
    assert_eq!(browser.send(login.clone()).header("location"), Some("http://a.tools.example/p?a=1"));
    for planted in [
        "https://other.test/",
        "https://a.tools.example@other.test/",
        "https://other.test%5C.tools.example/",
        "https://other.test#.tools.example",
        "javascript:a",
    ] {
        let response = login.clone().header("cookie", format!("SESSION.next={planted}")).send(rig.edge.port);
        assert_eq!(response.header("location"), Some("/"), "{planted}");
    }
}
