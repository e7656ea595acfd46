//! A hurried user gives only `origin` and `redis_url`, and then does what the log and the doctor say.

use edge_support::{Request, Setup};
use serde_json::{Value, json};

use crate::browser::Via;
use crate::cell::{Boot, Cell};
use crate::rig::Rig;

/// Starts the edge with only these `[store]` lines. Its routes give the tests a second origin.
fn restart(rig: &mut Rig, lines: &str) {
    let config = format!("{}\n[store]\ntimeout = 20\n{lines}", crate::rig::ROUTES);
    rig.edge =
        Setup::new("").on(&rig.edge.redis).variable("origin", &rig.spring.url()).variable("config", &config).start();
}

fn findings(rig: &Rig, check: &str) -> Vec<Value> {
    let mut findings = rig.edge.admin("GET", "doctor")["findings"].as_array().unwrap().clone();
    findings.retain(|finding| finding["check"] == check && finding["status"] != "ok");
    findings
}

/// Empties Redis first. Under a JSON serializer, Spring's listeners fail on the default edge's own session, and
/// WebFlux's stop for good, so no scenario that needs them can follow.
pub(crate) fn leads_a_default_edge_to_the_right_settings(rig: &mut Rig) {
    assert_eq!(rig.spring.take_log(), "");
    rig.edge.redis.node().exec("FLUSHALL");
    restart(rig, "");
    rig.browser().update(json!({"set": {"the edge's own": 1}}));
    let (mut visitor, cart) = (rig.browser(), json!({"cart": [7]}));
    for _ in 0..2 {
        visitor.send(Via::Edge, Request::post("/session").header("content-type", "application/json").body(&cart)).ok();
    }
    let Cell { layout, namespace, .. } = rig.cell;
    let expected = [
        ("namespace", namespace, "spring:session"),
        ("layout", layout, "indexed"),
        ("encoding", rig.cell.encoding(), "jdk"),
    ];
    let expected: Vec<_> = expected
        .iter()
        .filter(|(_, real, default)| real != default)
        .map(|(key, real, _)| format!("{key} = \"{real}\""))
        .collect();

    let advice =
        findings(rig, "sessions").pop().map_or(String::new(), |finding| finding["toml"].as_str().unwrap().to_owned());
    assert_eq!(advice.lines().collect::<Vec<_>>(), expected);
    if let Some(first) = expected.first() {
        rig.edge.edge.process.await_output(&first.replace('"', "\\\""));
        assert_eq!(rig.edge.edge.process.log().matches("spring-differs").count(), 1);
    }
    restart(rig, &advice);
    assert_eq!(findings(rig, "sessions"), [json!(null); 0]);
    visitor.move_to(rig);
    assert_eq!(visitor.context().unwrap()["data"], cart);
    let mut newcomer = rig.browser();
    newcomer.update(json!({"set": cart}));
    assert_eq!(newcomer.spring_session().unwrap()["data"], cart);
    assert_eq!(findings(rig, "sessions"), [json!(null); 0]);
    if rig.cell.encoding() != "jdk" {
        // What a JSON parser makes of a JDK stream's first byte, and what its listeners then say.
        let expected = ["0xac", "(code 172)", " at [Source:", "message listener failed", "onErrorDropped"];
        let log = rig.spring.take_log();
        assert!(log.lines().all(|line| line.is_empty() || expected.iter().any(|part| line.contains(part))), "{log}");
    }
}

#[test]
fn a_custom_namespace_and_an_own_principal_class() {
    for boot in [Boot::Three, Boot::Four] {
        let mut rig = Rig::new(Cell { namespace: "shop:sessions", ..Cell::new(boot, "indexed", "jdk") }, &[]);
        leads_a_default_edge_to_the_right_settings(&mut rig);
        rig.set("");
        let mut member = rig.browser();
        member.log_in(Via::Edge, "carol@example.com", &[]);
        assert!(findings(&rig, "names")[0]["message"].as_str().unwrap().contains("store.principal_field"));
        rig.set("store.principal_field = 'email'");
        member.move_to(&rig);
        assert_eq!(member.context().unwrap()["user"], "carol@example.com");
        assert_eq!(findings(&rig, "names"), [json!(null); 0]);
    }
}
