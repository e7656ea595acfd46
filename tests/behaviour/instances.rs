//! Several instances of one app behind one route.

use std::collections::BTreeSet;
use std::process::Command;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use edge_support::{Browser, Request, Rig, Server, Setup, eventually, free_port};
use serde_json::{Value, json};

fn behind(instances: &[Server], settings: &str) -> Setup {
    Setup::new(settings).variable("origin", &instances.iter().map(Server::url).collect::<Vec<_>>().join(", "))
}

#[test]
fn requests_spread_over_the_instances_and_none_shows_its_address() {
    let instances = [(); 3].map(|()| Server::echoing());
    let rig = behind(&instances, "").start();
    let (mut browser, mut reached) = (rig.logged_in("roamer"), BTreeSet::new());
    eventually("each has had a request", || {
        let seen = browser.send(Request::post("/").body("a body")).ok().seen();
        assert_eq!((&seen.context().unwrap()["user"], &*seen.body), (&json!("roamer"), "a body"));
        reached.insert(format!("http://{}", seen.header("host").unwrap()));
        reached.len() == instances.len()
    });
    assert_eq!(reached, instances.iter().map(Server::url).collect());
    for instance in instances {
        let request = Request::get("/").header("host", "shop.example").answer("location", instance.url() + "/next");
        assert_eq!(request.send(rig.edge.port).header("location"), Some("http://shop.example/next"));
    }
}

#[test]
fn an_instance_that_is_down_is_passed_over_and_the_doctor_names_it() {
    let down = format!("http://127.0.0.1:{}", free_port());
    let rig = Rig::new(&format!("[[route]]\nprefix = '/app'\norigin = ['{down}', 'ORIGIN']"));
    for _ in 0..10 {
        Request::get("/app").send(rig.edge.port).ok();
        Request::post("/app").send(rig.edge.port).ok();
    }
    let findings = rig.admin("GET", "doctor")["findings"].to_string();
    assert!(findings.contains(&format!("{down} does not answer")), "{findings}");
    assert!(findings.contains(&format!("{} answers 200", rig.origin.url())), "{findings}");
}

#[test]
fn kept_cookies_outlive_the_replacement_of_an_instance() {
    let ([a, b, c], settings) = ([(); 3].map(|()| Server::echoing()), "[[route]]\nprefix = '/'\nvault = ['sid']");
    let rig = behind(&[a, b], settings).start();
    let beside = |instances: &[Server]| behind(instances, settings).on(&rig.redis).namespace(&rig.namespace).start();
    let kept = |browser: &Browser, rig: &Rig| {
        let seen = Browser { port: rig.edge.port, ..browser.clone() }.get("/").ok().seen();
        seen.header("cookie").unwrap().split("; ").filter(|pair| pair.starts_with("sid=")).collect::<String>()
    };
    let mut browser = rig.browser();
    browser.send(Request::post("/").answer("set-cookie", "sid=1")).ok();
    let (replaced, stranger) = (beside(&[c, b]), beside(&[c]));
    assert_eq!([&rig, &replaced, &stranger].map(|rig| kept(&browser, rig)), ["sid=1", "sid=1", ""]);

    browser.port = replaced.edge.port;
    browser.send(Request::post("/").answer("set-cookie", "sid=2")).ok();
    assert_eq!([&rig, &replaced].map(|rig| kept(&browser, rig)), ["sid=2", "sid=2"]);
    browser.send(Request::post("/").answer("set-cookie", "sid=; Max-Age=0")).ok();
    assert_eq!(kept(&browser, &replaced), "");
}

#[test]
fn the_signed_context_is_for_each_instance() {
    let key = Command::new("openssl").args(["ecparam", "-name", "prime256v1", "-genkey"]).output().unwrap().stdout;
    let instances = [(); 2].map(|()| Server::echoing());
    let rig = behind(&instances, "").variable("signing_key", str::from_utf8(&key).unwrap()).start();
    let seen = rig.logged_in("signed").get("/").ok().seen();
    let claims = BASE64_URL_SAFE_NO_PAD.decode(seen.header("edge-session").unwrap().split('.').nth(1).unwrap());
    let claims: Value = serde_json::from_slice(&claims.unwrap()).unwrap();
    assert_eq!(claims["aud"], json!(instances.iter().map(Server::url).collect::<BTreeSet<_>>()));
}

#[test]
fn a_list_must_be_one_app_and_none_of_its_instances_may_be_open_elsewhere() {
    let guarded = "[[route]]\nhost = 'a.example'\nrequire = 'login'\norigin = ['http://127.0.0.1:1', 'ORIGIN']";
    for (settings, words) in [
        ("[[route]]\nprefix = '/a'\norigin = []", "route.origin"),
        ("[[route]]\nprefix = '/a'\norigin = ['ORIGIN/x', 'ORIGIN/y']", "the same path"),
        (guarded, "reaches the origin of"),
    ] {
        let details = Setup::new(settings).mistake(&["/"]);
        assert!(details.iter().all(|detail| detail.contains(words)), "{details:?}");
    }
}

#[test]
fn a_request_with_no_body_reaches_the_origin_with_none() {
    let rig = Rig::new("");
    for request in ["DELETE", "OPTIONS", "PUT"].map(|method| Request::new(method, "/")) {
        let seen = request.send(rig.edge.port).ok().seen();
        assert_eq!((seen.header("transfer-encoding"), seen.header("content-length").unwrap_or("0")), (None, "0"));
    }
}
