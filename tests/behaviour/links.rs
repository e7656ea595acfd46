//! An origin reads what did not fit in its header by the context's `link`.

use edge_support::{Browser, Message, Request, Rig, Setup, each_form, eventually};
use serde_json::{Value, json};

fn link_at(browser: &Browser, target: &str) -> String {
    browser.context_at(target).unwrap()["link"].as_str().unwrap().to_owned()
}

fn follow(port: u16, link: &str) -> Message {
    Request::get("/.edge-session/session").header("authorization", format!("Bearer {link}")).send(port)
}

fn with_large_cart(rig: &Rig) -> Browser {
    rig.browser_with(json!({"login": {"user": "ann"}, "set": {"cart": "x".repeat(7500)}}))
}

#[test]
fn an_origin_reads_what_it_wrote_at_any_size() {
    each_form(|rig| {
        let data = json!({"cart": "x".repeat(7500), "note": "你".repeat(1000), "small": 1});
        let mut browser = rig.browser_with(json!({"set": data}));
        let seen = browser.get("/").seen();
        let context = seen.context().unwrap();
        assert!(seen.header("edge-session").unwrap().len() <= 6000);
        assert_eq!(context["omitted"], json!(["cart", "note"]));
        let link = context["link"].as_str().unwrap();
        let session = follow(rig.edge.port, link).ok().json();
        assert_eq!((&session["data"], &session["handle"]), (&data, &context["handle"]));

        browser.update(json!({"remove": ["cart", "note"], "set": {"cart": [7]}}));
        assert_eq!(follow(rig.edge.port, link).ok().json()["data"], json!({"cart": [7], "small": 1}));
        rig.put(&browser.id(), "sessionAttr:damaged", b"\xac\xed\x00\x05\x73\xff{");
        assert_eq!((browser.member("omitted"), browser.member("link")), (json!(["damaged"]), Value::Null));
    });
}

#[test]
fn it_shows_only_what_its_route_may_read() {
    let rig = Rig::new("context.roles = ['shown']\n[[route]]\nprefix = '/cart'\nattributes = ['cart']");
    let mut browser = with_large_cart(&rig);
    browser.update(json!({"login": {"user": "ann", "roles": ["shown", "hidden"]}, "set": {"other": 1}}));
    let [narrow, wide] = ["/cart", "/"].map(|target| follow(rig.edge.port, &link_at(&browser, target)).ok().json());
    assert_eq!((narrow["data"].as_object().unwrap().len(), &narrow["roles"]), (1, &json!(["shown"])));
    assert_eq!(wide["data"]["other"], 1);
}

#[test]
fn it_outlasts_a_change_of_id_and_dies_with_the_login() {
    let rig = Rig::new("");
    for ending in [json!({"logout": true}), json!({"login": {"user": "ann"}}), json!({"login": {"user": "bob"}})] {
        let mut browser = with_large_cart(&rig);
        let link = link_at(&browser, "/");
        browser.update(json!({"rotate": true}));
        follow(rig.edge.port, &link).ok();
        browser.update(ending);
        follow(rig.edge.port, &link).problem(401, "unauthorized");
    }
    let mut stranger = rig.browser_with(json!({"set": {"cart": "x".repeat(7500)}}));
    let link = link_at(&stranger, "/");
    stranger.log_in("ann");
    follow(rig.edge.port, &link).problem(401, "unauthorized");
}

#[test]
fn any_replica_takes_it_and_nothing_else_and_no_log_or_event_has_it() {
    let rig = Rig::new("log.access = true");
    let (browser, other) = (with_large_cart(&rig), rig.another_edge());
    let link = link_at(&browser, "/");
    follow(other.port, &link).ok();
    let (hour, sealed) = link.split_once('.').unwrap();
    let forged = [
        String::new(),
        browser.id(),
        format!("{hour}.{}", browser.handle()),
        format!("1.{sealed}"),
        format!("{hour}.{}", &sealed[4..]),
        format!("99999999999999999999.{sealed}"),
    ];
    forged.iter().for_each(|link| drop(follow(rig.edge.port, link).problem(401, "unauthorized")));
    rig.edge.admin("GET", "session", "").problem(401, "unauthorized");
    let as_operator = Request::get("/.edge-session/sessions").header("authorization", format!("Bearer {link}"));
    as_operator.send(rig.edge.port).problem(401, "unauthorized");
    assert!(!format!("{} {:?}", rig.edge.process.log(), rig.events()).contains(sealed));
}

#[test]
fn it_expires() {
    let rig = Setup::new("").native(&[]).start();
    let link = link_at(&with_large_cart(&rig), "/");
    let [soon, late] = [200, 400].map(|seconds| rig.edge_with_clock_ahead(seconds));
    assert_eq!([&soon, &late].map(|edge| follow(edge.port, &link).status), [200, 401]);
}

#[test]
fn new_ones_work_after_redis_has_lost_their_key() {
    let rig = Rig::new("");
    let browser = with_large_cart(&rig);
    let link = link_at(&browser, "/");
    rig.keys("edge:key:*").iter().for_each(|key| rig.redis.run::<()>("DEL", rig.key(key)));
    follow(rig.edge.port, &link).problem(401, "unauthorized");
    eventually("a new link works", || follow(rig.edge.port, &link_at(&browser, "/")).status == 200);
}
