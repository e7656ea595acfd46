//! The shape of the plans, which decides what a crash between two of their phases leaves behind.

use super::*;
use crate::config::Variables;

/// Each phase that has commands, with their names.
fn shape(settings: &str, make: impl Fn(&Planner, &Session, &mut Session) -> Plan) -> String {
    let config = Config::parse(Variables { config: settings.into(), ..Variables::default() }).expect("valid settings");
    let (keys, before) = (Keys::new(&config.store), Session::new(SessionId::random(), 0, &config));
    let plan = make(&Planner::new(&config, &keys, 0), &before, &mut before.clone().stored());
    let blocks: Vec<_> = plan.blocks.iter().filter(|block| !block.commands.is_empty()).collect();
    let phases = blocks.chunk_by(|one, other| one.phase == other.phase).map(|blocks| {
        let names: Vec<_> = blocks.iter().flat_map(|block| &block.commands).map(|command| command.name).collect();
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
    assert_eq!(shape("", write), "Guarded: HSET @snapshot");
    assert_eq!(shape("store.topology = 'cluster'", write), "Guarded: HSET @snapshot");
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
        assert_eq!(shape, format!("{expected}; Ledger: XADD @count DEL ZREM ZREM DEL DEL"), "{layout} {reason:?}");
    }
}

#[test]
fn a_new_record_keeps_its_mark_if_the_guard_fails() {
    let shape = shape("store.topology = 'cluster'", |planner, session, _| planner.create(&mut session.clone()));
    assert!(shape.starts_with("Prepare: ZADD HSET") && !shape.contains("Undo"), "{shape}");
}

#[test]
fn only_another_change_of_id_can_stop_a_new_id_from_being_confirmed() {
    let config = Config::parse(Variables::default()).expect("valid settings");
    let (keys, mut session) = (Keys::new(&config.store), Session::new(SessionId::random(), 0, &config));
    session.set_previous_id(&SessionId::random(), 0);
    let session = session.stored();
    let plan = Planner::new(&config, &keys, 0).confirm_id(&session);
    let conditions: Vec<_> = plan.guard.iter().map(|test| &test.condition).collect();
    assert!(matches!(conditions[..], [Condition::Fields(fields)] if *fields == as_loaded(&session, [PREVIOUS])));
}

#[test]
fn on_a_cluster_the_reason_for_an_ending_stands_or_falls_with_it() {
    let settings = "store.topology = 'cluster'\nstore.layout = 'plain'";
    let shape = shape(settings, |planner, session, _| planner.end(session, Reason::Logout));
    assert!(shape.starts_with("Prepare: ZADD; Guarded: DEL SET; Undo: ZREM; Ledger:"), "{shape}");
}
