//! Applications that are set up otherwise than the edge, or otherwise than Boot's defaults.

use base64::prelude::{BASE64_STANDARD, Engine};
use edge_support::Request;
use serde_json::json;

use crate::browser::{Browser, Via};
use crate::cell::{Boot, Cell};
use crate::rig::Rig;

const BOOTS: [Boot; 2] = [Boot::Three, Boot::Four];

/// Logs in at Spring, has the edge write and change the id, and checks that Spring goes along.
fn outlive_a_change_of_id(rig: &Rig) -> Browser {
    let mut browser = rig.browser();
    browser.log_in(Via::Edge, "alice", &[]);
    assert_eq!(browser.user().as_deref(), Some("alice"));
    let mut before = browser.clone();
    browser.update(json!({"rotate": true, "set": {"cart": [7]}}));
    assert_ne!(browser.cookie(), before.cookie());
    assert_eq!(browser.get(Via::Edge, "/private").ok().json()["name"], "alice");
    assert_eq!(browser.spring_session().unwrap()["data"], json!({"cart": [7]}));
    assert_eq!(before.get(Via::Spring, "/private").status, 302);
    browser
}

#[test]
fn login_works_behind_a_base_path() {
    for boot in BOOTS {
        let mut rig = Rig::new(Cell::new(boot, "plain", "jdk"), &["server.servlet.context-path=/app"]);
        rig.base_path = "/app";
        rig.set("");
        let mut browser = rig.browser();
        let refused = browser.get(Via::Edge, "/private");
        assert_eq!(rig.public_path(&refused), "/login");
        let accepted = browser.log_in(Via::Edge, "alice", &[]);
        assert!(rig.public_path(&accepted).starts_with("/private"), "{accepted:?}");
        // A browser would not send a cookie for `/app` to these pages.
        for response in [refused, accepted] {
            assert!(response.session_cookie().unwrap().split("; ").any(|part| part == "Path=/"), "{response:?}");
        }
        assert_eq!(browser.get(Via::Edge, "/private").ok().json()["name"], "alice");
        assert_eq!(browser.user().as_deref(), Some("alice"));
    }
}

#[test]
fn a_jdk_session_goes_on_under_an_edge_set_to_json() {
    let mut rig = Rig::new(Cell::new(Boot::Four, "indexed", "jdk"), &[]);
    rig.cell.serializer = "security";
    rig.set("");
    let mut browser = outlive_a_change_of_id(&rig);
    assert_eq!(rig.found_by_spring("alice"), [browser.id().unwrap()].into());
    assert_eq!(rig.edge.admin("DELETE", "users/alice/sessions")["revoked"], 1);
    assert_eq!(browser.get(Via::Spring, "/private").status, 302);
    assert!(rig.found_by_spring("alice").is_empty());
}

#[test]
fn a_default_webflux_app_stays_logged_in_behind_a_default_edge() {
    for boot in BOOTS {
        let mut rig = Rig::new(Cell::new(boot, "reactive", "jdk"), &[]);
        rig.cell.layout = "indexed";
        rig.set("");
        outlive_a_change_of_id(&rig);
    }
}

#[test]
fn custom_ids_a_jvm_route_and_a_tagged_namespace() {
    let cell = Cell { namespace: "{shop}:session", ..Cell::new(Boot::Four, "indexed", "jdk") };
    let rig = Rig::new(cell, &["app.id-prefix=q+Zx/", "app.jvm-route=node1"]);
    let mut browser = outlive_a_change_of_id(&rig);
    let id = browser.spring_session().unwrap()["id"].as_str().unwrap().to_owned();
    assert_eq!(BASE64_STANDARD.decode(browser.cookie()).unwrap(), format!("{id}.node1").into_bytes());

    let handle = browser.handle();
    browser.send(Via::Edge, Request::post("/session/rotate")).ok();
    assert!(browser.id().unwrap().starts_with("q+Zx/"));
    assert_eq!(browser.handle(), handle);
}

/// The steps of docs/spring.md. One browser has passed the edge before them, one does after, and one never.
#[test]
fn nobody_is_logged_out_on_the_way_from_plain_to_indexed_or_from_jdk_to_json() {
    for (boot, layout, serializer) in
        BOOTS.into_iter().flat_map(|boot| [(boot, "indexed", "jdk"), (boot, "plain", "moving")])
    {
        let mut rig = Rig::new(Cell::new(boot, "plain", "jdk"), &[]);
        let mut browsers = [(); 2].map(|()| rig.browser());
        for browser in &mut browsers {
            browser.log_in(Via::Spring, "alice", &[]);
            browser.spring_sets(json!({"cart": [7]}));
        }
        assert_eq!(browsers[0].user().as_deref(), Some("alice"));
        rig.browser().log_in(Via::Spring, "alice", &[]);
        rig.edge.admin("POST", "sweep");

        rig.cell = Cell::new(boot, layout, serializer);
        rig.spring = rig.another_spring();
        rig.set("");
        for browser in &mut browsers {
            browser.move_to(&rig);
            assert_eq!(browser.get(Via::Edge, "/private").ok().json()["name"], "alice");
            browser.spring_sets(json!({"new": [1]}));
            browser.update(json!({"append": {"cart": [8], "new": [2]}, "rotate": true}));
            assert_eq!(browser.spring_session().unwrap()["data"], json!({"cart": [7, 8], "new": [1, 2]}));
        }
        outlive_a_change_of_id(&rig);
        assert!(!rig.cell.is_indexed() || rig.found_by_spring("alice").len() == 3);
        let findings = rig.edge.admin("GET", "doctor")["findings"].take();
        assert!(findings.as_array().unwrap().iter().all(|finding| finding["status"] != "error"), "{findings}");
        assert_eq!(rig.edge.admin("DELETE", "users/alice/sessions")["revoked"], 4);
    }
}
