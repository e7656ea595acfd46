//! `increment`, `append` and `merge` apply to what is stored, and not to what the request saw.

use edge_support::{Browser, Held, Request, Rig, each_form, in_parallel};
use serde_json::{Value, json};

use crate::encoding;

#[test]
fn they_start_from_nothing_and_apply_after_set() {
    each_form(|rig| {
        let mut browser = rig.browser_with(
            json!({"increment": {"n": 2}, "append": {"seen": [7]}, "merge": {"cart": {"mug": 1, "no": null}}}),
        );
        assert_eq!(browser.data(), json!({"n": 2, "seen": [7], "cart": {"mug": 1}}));
        browser.update(json!({"merge": {"cart": {"mug": null, "lamp": 2}}, "increment": {"n": -0.5}, "set": {"n": 10}, "append": {"seen": [[8]]}}));
        assert_eq!(browser.data(), json!({"n": 9.5, "seen": [7, [8]], "cart": {"lamp": 2}}));
        let lines = r#"{"append":{"seen":[1]}},{"set":{"seen":[2]}},{"append":{"seen":[3]}},{"merge":{"cart":null}},{"append":{"n2":[1]}},{"remove":["n2"]}"#;
        browser.try_update(lines).ok();
        assert_eq!(browser.data(), json!({"n": 9.5, "seen": [2, 3]}));
        browser.try_update(r#"{"append":{"seen":[4]}},{"logout":true,"append":{"seen":[5]}}"#).ok();
        assert_eq!(browser.data(), json!({"seen": [5]}));
    });
}

#[test]
fn a_hundred_at_once_through_two_edges_all_count_once() {
    let rig = Rig::new("");
    let (browser, other) = (rig.logged_in("busy"), rig.another_edge());
    let hold = |n: usize| {
        let tab = Browser { port: [rig.edge.port, other.port][n % 2], ..browser.clone() };
        tab.hold_update(json!({"increment": {"n": 1}, "append": {"list": [n]}, "merge": {"map": {n.to_string(): n}}}))
    };
    let waiting: Vec<_> = in_parallel(100, hold).into_iter().map(Held::let_go).collect();
    waiting.into_iter().for_each(|mut client| drop(client.message().unwrap().ok()));
    let data = browser.data();
    let mut list: Vec<_> = data["list"].as_array().unwrap().iter().filter_map(Value::as_u64).collect();
    list.sort_unstable();
    assert_eq!((&data["n"], list, data["map"].as_object().unwrap().len()), (&json!(100), (0..100).collect(), 100));
}

#[test]
fn they_follow_a_change_of_id_and_revive_nothing() {
    each_form(|rig| {
        let mut browser = rig.logged_in("mover");
        let [first, second] = [(); 2].map(|()| browser.hold_update(json!({"increment": {"n": 1}})));
        browser.update(json!({"increment": {"n": 1}, "rotate": true}));
        first.release().ok();
        assert_eq!(browser.data(), json!({"n": 2}));
        browser.update(json!({"logout": true}));
        second.release().problem(409, "session-ended");
    });
}

#[test]
fn a_value_of_another_kind_is_named_and_nothing_is_stored() {
    each_form(|rig| {
        let before = json!({"text": "1", "list": [1], "map": {"a": 1}, "most": i64::MAX});
        let mut browser = rig.browser_with(json!({"set": before}));
        let cases = [
            ("increment", "text", json!(1)),
            ("increment", "list", json!(1)),
            ("increment", "most", json!(1)),
            ("increment", "new", json!("1")),
            ("append", "map", json!([1])),
            ("append", "list", json!(1)),
            ("merge", "list", json!({})),
            ("merge", "map", json!([])),
            ("increment", "edge.handle", json!(1)),
        ];
        for (member, name, value) in cases {
            let detail =
                browser.try_update(json!({"set": {"other": 1}, member: {name: value}})).problem(502, "bad-update");
            assert!(detail.contains(&format!("\"{name}\"")), "{detail}");
        }
        assert_eq!(browser.data(), before);
    });
}

#[test]
fn they_keep_a_long_and_work_in_the_api() {
    each_form(|rig| {
        let browser = rig.browser_with(json!({"set": {"a": 1}}));
        rig.put(&browser.id(), "sessionAttr:n", &encoding(rig).long(5));
        let patch = json!({"increment": {"n": 2}, "append": {"list": [1]}, "merge": {"map": {"a": 1}}});
        let shown = rig.edge.admin("PATCH", &format!("sessions/{}", browser.handle()), &patch.to_string()).ok().json();
        assert_eq!(shown["data"], json!({"a": 1, "n": 7, "list": [1], "map": {"a": 1}}));
        assert_eq!(rig.hash(&browser.id())["sessionAttr:n"], encoding(rig).long(7));
        rig.edge
            .admin("PATCH", &format!("sessions/{}", browser.handle()), r#"{"append":{"n":[1]}}"#)
            .problem(400, "bad-request");
    });
}

#[test]
fn they_obey_the_route_and_the_limits_and_need_no_sight_of_the_value() {
    let rig = Rig::new("[[route]]\nprefix = '/less'\nallow = ['append']\nattributes = ['log']");
    let mut browser = rig.browser_with(json!({"set": {"log": ["x".repeat(9000)]}}));
    let mut send = |update: Value| browser.send(Request::post("/less").update(update));
    assert_eq!(send(json!({"append": {"log": ["y"]}})).ok().seen().context().unwrap()["omitted"], json!(["log"]));
    send(json!({"append": {"other": [1]}})).problem(502, "bad-update");
    send(json!({"merge": {"log": null}})).problem(502, "bad-update");
    let statuses: Vec<_> = (0..27).map(|_| send(json!({"append": {"log": ["z".repeat(40_000)]}})).status).collect();
    assert_eq!(statuses, [[200; 25].as_slice(), &[502; 2]].concat());
    assert_eq!(
        rig.admin("GET", &format!("sessions/{}", browser.handle()))["data"]["log"].as_array().unwrap().len(),
        27
    );
}
