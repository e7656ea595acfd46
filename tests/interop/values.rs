//! An origin's JSON is the same data in Java, and never a class of the origin's choosing.

use serde_json::json;

use crate::browser::Via;
use crate::rig::Rig;

pub(crate) fn json_becomes_the_documented_classes(rig: &Rig) {
    let data = json!({
        "string": "Zoë \"日本\" 😀 \0\n",
        "boolean": true,
        "integer": i32::MIN,
        "long": 5_000_000_000_i64,
        "double": 1.0,
        "list": [null, [], {}, 5_000_000_000_i64, -2.5, "a", "a"],
        "map": {"z": {"y": [1]}, "": null, "😀": false},
        "likeHint": ["java.net.URL", "http://example.com/"],
        "likeHints": [["java.lang.Long", 1], {"a": ["java.util.Date", 0]}],
    });
    let mut browser = rig.browser();
    browser.update(json!({"set": data}));
    let session = browser.spring_session().unwrap();
    assert_eq!(session["data"], data);
    for (name, class) in [
        ("string", "java.lang.String"),
        ("boolean", "java.lang.Boolean"),
        ("integer", "java.lang.Integer"),
        ("long", "java.lang.Long"),
        ("double", "java.lang.Double"),
        ("list", "java.util.ArrayList"),
        ("map", "java.util.LinkedHashMap"),
        ("likeHint", "java.util.ArrayList"),
    ] {
        assert_eq!(session["classes"][name], class);
    }
}

pub(crate) fn the_longest_and_deepest_values_reach_java(rig: &Rig) {
    let deep = (0..32).fold(json!(1), |inner, _| json!([inner]));
    // Past the 65,535 bytes of a short string in a Java stream, where each takes six.
    let data = json!({"deep": deep, "long": "😀".repeat(11_000)});
    let mut browser = rig.browser();
    browser.update(json!({"set": {"deep": 0}}));
    let path = format!("sessions/{}", browser.handle());
    rig.edge.edge.admin("PATCH", &path, &json!({"set": data}).to_string()).ok();
    assert!(browser.spring_session().unwrap()["data"] == data);
}

pub(crate) fn a_class_member_stays_data_or_is_refused(rig: &Rig) {
    let data = json!({"a": {"@class": "java.util.TreeMap", "k": "v"}});
    let mut browser = rig.browser();
    browser.update(json!({"set": {"a": 0}}));
    let status = browser.try_update(&json!({"set": data})).status;
    let session = browser.spring_session().unwrap();
    if matches!(rig.cell.serializer, "typed" | "security") {
        assert_eq!((status, &session["data"]), (502, &json!({"a": 0})));
    } else {
        assert_eq!((status, &session["data"]), (200, &data));
        assert_eq!(session["classes"]["a"], "java.util.LinkedHashMap");
    }
}

/// tests/codec checks each sample's value. This checks what the edge does round an omitted one.
pub(crate) fn what_has_no_json_form_is_omitted_and_kept(rig: &Rig) {
    let mut browser = rig.browser();
    browser.spring_does("/session/samples");
    let id = browser.id().unwrap();
    let before = rig.attributes(&id);

    browser.update(json!({"set": {"added": 1}}));
    let context = browser.context().unwrap();
    let mut omitted: Vec<String> = serde_json::from_value(context["omitted"].clone()).unwrap();
    omitted.sort();
    let secrets = ["secretLogin", "secretMember", "secretToken", "secretUser"];
    assert_eq!(
        omitted,
        [&["bitSet", "builder", "cycle", "jmxList", "key", "keyInside", "notFinite"][..], &secrets].concat()
    );
    assert_eq!(context["data"]["cart"]["lines"][1]["price"], 4.5);
    assert!(!context.to_string().contains("s3cret"));

    let after = rig.attributes(&id);
    for (field, bytes) in before {
        assert!(after[&field] == bytes, "{field} was rewritten");
    }
}

pub(crate) fn springs_casts_hold_after_an_origin_writes(rig: &Rig) {
    let mut browser = rig.browser();
    browser.spring_does("/session/basket");
    let id = browser.id().unwrap();
    let (before, shown) = (rig.attributes(&id), browser.context().unwrap()["data"].take());
    browser.update(json!({"set": shown}));
    assert_eq!(rig.attributes(&id), before);

    let parcel = json!({"boxes": -2, "grams": 900, "litres": 0.1, "metres": 2, "barcode": "-18446744073709551617"});
    browser.update(json!({"set": {
        "customerId": 42,
        "orderIds": [1, 255],
        "prices": {"tea": 4.5, "mug": 12, "tip": 0, "coupon": -0.25},
        "parcel": parcel,
    }}));
    for (name, value) in [
        ("items", json!([{"sku": "tea", "count": 2}, {"sku": "mug", "count": 1}])),
        ("orderIds", json!([1, "2"])),
        ("prices", json!([])),
    ] {
        let refusal = browser.try_update(&json!({"set": {name: value}}));
        let detail = refusal.problem(502, "bad-update");
        assert!(detail.contains(name) && detail.contains("`remove`"), "{detail}");
    }
    let expected = json!({
        "count": 2,
        "orderIds": ["1", "ff"],
        "total": "16.25",
        "parcel": ["-2", "900", "0.1", "2.0", "-18446744073709551617"],
    });
    assert_eq!(browser.get(Via::Edge, "/session/basket").ok().json(), expected);
    // Under JSON, Spring reads even its own small `Long` as an `Integer`.
    if rig.cell.serializer == "jdk" {
        assert_eq!(browser.get(Via::Edge, "/session/customer").ok().json(), 42);
    }

    browser
        .update(json!({"increment": {"customerId": 1}, "append": {"orderIds": [16]}, "merge": {"prices": {"jam": 3}}}));
    let basket = browser.get(Via::Edge, "/session/basket").ok().json();
    assert_eq!((&basket["orderIds"], &basket["total"]), (&json!(["1", "ff", "10"]), &json!("19.25")));
    assert!(rig.cell.serializer != "jdk" || browser.get(Via::Edge, "/session/customer").ok().json() == 43);

    browser.update(json!({"remove": ["items"], "set": {"items": "none"}}));
    assert_eq!(browser.spring_session().unwrap()["data"]["items"], "none");
}
