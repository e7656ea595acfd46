//! The shape of the plans, which decides what a crash between two of their phases leaves behind.

use super::arguments::Call;
use super::*;
use crate::config::Variables;

/// Each phase that has operations, with their names.
fn shape(settings: &str, make: impl Fn(&Planner, &Session, &mut Session) -> Plan) -> String {
    let config = Config::parse(Variables { config: settings.into(), ..Variables::default() }).expect("valid settings");
    let keys = Keys::new(&config.store);
    let before = Session::new(SessionId::random(), 0, &config);
    let plan = make(&Planner::new(&config, &keys, 1, false), &before, &mut before.clone().stored());
    let name = |operation: &Operation| match operation.call() {
        Call::Redis(command) => command.name,
        Call::Function(function, _) => function,
    };
    let blocks: Vec<_> = plan.blocks.iter().filter(|block| !block.operations.is_empty()).collect();
    let phases = blocks.chunk_by(|one, other| one.phase == other.phase).map(|blocks| {
        let names: Vec<_> = blocks.iter().flat_map(|block| &block.operations).map(name).collect();
        format!("{:?}: {}", blocks[0].phase, names.join(" "))
    });
    phases.collect::<Vec<_>>().join("; ")
}

#[test]
fn a_write_of_attributes_stays_in_the_slot_of_the_hash() {
    let write = |planner: &Planner, before: &Session, next: &mut Session| {
        next.put_text("sessionAttr:a", "1");
        planner.change(before, next)
    };
    assert_eq!(shape("", write), "Guarded: write_fields");
    assert_eq!(shape("store.topology = 'cluster'", write), "Guarded: write_fields");
}

#[test]
fn an_ending_is_spelled_as_each_layouts_spring_spells_it() {
    let cases = [
        ("plain", Reason::Logout, "Guarded: DEL"),
        ("indexed", Reason::Logout, "Guarded: HSET PEXPIRE; Unindex: DEL SREM"),
        ("indexed", Reason::Idle, "Guarded: HSET PEXPIRE; Unindex: SET SREM"),
        ("indexed-sorted", Reason::Revoked, "Guarded: HSET PEXPIRE; Unindex: DEL ZREM"),
    ];
    for (layout, reason, expected) in cases {
        let shape = shape(&format!("store.layout = '{layout}'"), |planner, session, _| planner.end(session, reason));
        assert_eq!(shape, format!("{expected}; Ledger: XADD count DEL ZREM ZREM drop_snapshot"), "{layout} {reason:?}");
    }
}

#[test]
fn a_new_record_keeps_its_intent_if_the_guard_fails() {
    let shape = shape("store.topology = 'cluster'", |planner, session, _| {
        planner.create(&mut session.clone(), LoginAge::Fresh)
    });
    assert!(shape.starts_with("Prepare: ZADD write_record") && !shape.contains("Undo"), "{shape}");
}

#[test]
fn a_new_id_is_confirmed_with_no_guard_and_expires_a_copy_only_where_there_is_a_vault() {
    for (settings, expected) in [("", "HDEL"), ("[[route]]\nprefix = '/'\nvault = '*'", "PEXPIRE HDEL")] {
        let variables = Variables { config: settings.into(), origin: "http://app".into(), ..Variables::default() };
        let config = Config::parse(variables).expect("valid settings");
        let keys = Keys::new(&config.store);
        let mut session = Session::new(SessionId::random(), 0, &config);
        session.set_previous_id(&SessionId::random(), 0);
        let commands = Planner::new(&config, &keys, 0, false).confirm_id(&session.stored());
        assert_eq!(Vec::from_iter(commands.iter().map(|command| command.name)).join(" "), expected);
    }
}

#[test]
fn no_key_is_given_so_little_time_that_redis_might_delete_it() {
    assert_eq!(Command::expire("key", 1).arguments, [b"20"]);
}

#[test]
fn on_a_cluster_the_reason_for_an_ending_stands_or_falls_with_it() {
    let settings = "store.topology = 'cluster'\nstore.layout = 'plain'";
    let shape = shape(settings, |planner, session, _| planner.end(session, Reason::Logout));
    assert!(shape.starts_with("Prepare: ZADD; Guarded: DEL SET; Undo: ZREM; Ledger:"), "{shape}");
}
