//! Records what Spring stores for the samples and the kinds of login, which tests/codec reads.

use std::collections::BTreeMap;

use edge_support::{Redis, Request};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Serializer, Value, json};

use crate::cell::{Boot, Cell};
use crate::login::{KINDS, is_storable};
use crate::rig::start_spring;

#[test]
#[ignore = "it rewrites tests/data/spring"]
fn record() {
    for boot in [Boot::Three, Boot::Four] {
        for serializer in ["jdk", "json", "typed", "security"] {
            record_cell(Cell::new(boot, "plain", serializer));
        }
    }
}

fn record_cell(cell: Cell) {
    let path = format!("tests/data/spring/{}-{}.json", cell.boot.name(), cell.serializer);
    let mut dumps: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let redis = Redis::single("");
    let spring = start_spring(&redis, 0, cell, &[]);
    let kinds = KINDS.iter().map(|(kind, ..)| *kind).filter(|kind| is_storable(cell, kind));
    for (scenario, route) in kinds.map(|kind| (kind, format!("login/{kind}"))).chain([("samples", "samples".into())]) {
        redis.node().exec("FLUSHALL");
        Request::post(&format!("/session/{route}")).send(spring.port).ok();
        let key = redis.keys("*").pop().unwrap();
        let hash: BTreeMap<String, Vec<u8>> = redis.run("HGETALL", &key);
        let text =
            |bytes| if cell.serializer == "jdk" { hex::encode(bytes) } else { String::from_utf8(bytes).unwrap() };
        let hash: BTreeMap<_, _> = hash.into_iter().map(|(field, bytes)| (field, text(bytes))).collect();
        dumps[scenario] = json!({key: hash});
    }
    let mut text = Vec::new();
    let mut writer = Serializer::with_formatter(&mut text, PrettyFormatter::with_indent(b" "));
    dumps.serialize(&mut writer).unwrap();
    text.push(b'\n');
    std::fs::write(path, text).unwrap();
}
