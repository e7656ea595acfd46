//! Many clients work through two edges while faults are injected, and a checker reads the record.
//!
//! `HISTORY_OPERATIONS` and `HISTORY_SEED` set the length and the seed of the long run. The seed
//! fixes what each client chooses and the order of the faults, not how the threads interleave.

mod check;
mod load;
mod near;

use std::sync::Arc;
use std::time::{Duration, Instant};

use edge_support::{LAYOUTS, Redis, Rig, Setup, until};

use self::check::Verdict;
pub use self::load::{Load, under_load};
use crate::faults::{self, Fault};
use crate::replica::{PRIMARY, Replica};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// The last part of a run. Once Redis evicts, a session may vanish, but an ended one must stay ended.
fn while_redis_evicts(rig: &Rig, seed: u64, operations: u64) {
    let verdict = under_load(rig, seed, |load| {
        load.expect_evictions();
        load.skew_a_clock();
        while load.operations() < operations {
            faults::evict_some(rig);
            load.await_successes(100);
        }
    });
    let evicted =
        rig.redis.masters().map(|node| node.info("evicted_keys").unwrap().parse::<u64>().unwrap()).sum::<u64>();
    eprintln!("seed {seed}, {evicted} keys evicted: {verdict}");
    assert!(evicted > 0);
    verdict.assert_clean();
}

#[test]
fn nothing_is_lost_revived_leaked_or_ended_twice() {
    let (operations, seed) = (setting("HISTORY_OPERATIONS", 7500), setting("HISTORY_SEED", 1));
    let mut random = fastrand::Rng::with_seed(seed);
    let (rig, relay) = faults::rig(LAYOUTS[seed as usize % 5], "");
    let verdict = under_load(&rig, seed, |load| {
        while load.operations() < operations * 4 / 5 {
            let fault = random.choice(Fault::ALL).unwrap();
            eprintln!("after {} operations: {fault:?}", load.operations());
            fault.inflict(&rig, &relay, load, || ());
            load.await_successes(operations / 250);
        }
    });
    eprintln!("seed {seed}: {verdict}");
    verdict.assert_clean();
    while_redis_evicts(&rig, seed, operations / 5);
}

#[test]
fn the_same_holds_on_a_cluster_while_its_slots_move() {
    let (operations, seed) = (setting("HISTORY_OPERATIONS", 3750), setting("HISTORY_SEED", 1));
    let setup = Setup::new(faults::SETTINGS).form(LAYOUTS[seed as usize % 5], "jdk");
    let rig = setup.on(&Arc::new(Redis::cluster())).without_reaper().start();
    // A million operations see every slot move, and with that every shard of the ledger.
    let (slots, mut moved) = (operations * 16384 / 1_000_000, 0);
    let before_evictions = operations * 4 / 5;
    let verdict = under_load(&rig, seed, |load| {
        while moved < slots || load.operations() < before_evictions {
            rig.redis.move_slot((moved * 5471 % 16384) as u16, |_| ());
            moved += 1;
            if moved % 200 == 20 {
                load.skew_a_clock();
                faults::while_full(&rig, || load.await_successes(50));
            }
            if moved > slots || moved * before_evictions > load.operations() * slots {
                load.await_successes(20);
            }
        }
    });
    eprintln!("seed {seed}, {moved} slots moved: {verdict}");
    verdict.assert_clean();
    while_redis_evicts(&rig, seed, operations / 5);
}

/// Two edges, each with a replica of its own, are set to `max_staleness`. The checker allows `allowed`.
fn with_faulty_replicas(max_staleness: &str, allowed: Duration, operations: u64) -> (Verdict, usize) {
    let seed = setting("HISTORY_SEED", 1);
    let redis = Arc::new(Redis::single(PRIMARY));
    let replicas = [Replica::of(&redis), Replica::of(&redis)];
    let setup = Setup::new(&format!("{}store.max_staleness = '{max_staleness}'", faults::SETTINGS));
    let mut rig = setup.on(&redis).variable("redis_read_url", &replicas[0].url()).without_reaper().start();
    rig.variables.insert("redis_read_url", replicas[1].url());
    let mut random = fastrand::Rng::with_seed(seed);
    let verdict = load::with_replicas(&rig, rig.another_edge(), allowed, seed, |load| {
        let work_for = |length: Duration| {
            let began = Instant::now();
            while began.elapsed() < length {
                load.await_successes(10);
            }
        };
        for round in (0..).take_while(|round| *round < 3 || load.operations() < operations) {
            let replica = &replicas[random.usize(..2)];
            // It may still be loading its master's snapshot after the last round.
            until("the replica has saved", || replica.node.try_run::<()>("SAVE", None::<&str>).ok());
            replica.link.hold(true);
            // It lags, or is cut off, or comes back with old data while it is cut off.
            work_for(if round % 3 == 0 { allowed / 2 } else { allowed * 3 });
            if round % 3 == 2 {
                replica.node.kill();
                load.await_successes(20);
                replica.node.revive();
                work_for(allowed * 2);
            }
            replica.link.hold(false);
            work_for(allowed);
        }
    });
    eprintln!("seed {seed}: {verdict}");
    (verdict, replicas.iter().map(|replica| replica.node.calls("hgetall")).sum())
}

#[test]
fn replicas_that_lag_are_cut_off_and_restart_show_nothing_older_than_the_bound() {
    let operations = setting("HISTORY_OPERATIONS", 2000);
    let (verdict, near_reads) = with_faulty_replicas("500ms", Duration::from_millis(500), operations);
    verdict.assert_clean();
    assert!(near_reads > 0);
}

#[test]
fn the_checker_notices_a_replica_that_is_believed_for_too_long() {
    // An old cookie must happen to come while a replica is cut off, and a busy machine sends few in that time.
    let is_noticed =
        |operations| !with_faulty_replicas("10m", Duration::from_millis(500), operations).0.violations.is_empty();
    assert!([1500, 4000, 10_000].into_iter().any(is_noticed));
}

#[test]
fn the_checker_notices_a_session_that_comes_back() {
    let redis = Arc::new(Redis::single(""));
    let rig = Setup::new("").on(&redis).without_reaper().start();
    let verdict = under_load(&rig, 1, |load| {
        load.await_successes(500);
        // Undoes each logout, as a write without a guard would.
        let alive = edge_session::codec::Encoding::Jdk.int(1800);
        let revive = "for _, key in ipairs(redis.call('KEYS', 'spring:session:sessions:????????-*')) do \
            redis.call('HSET', key, 'maxInactiveInterval', ARGV[1]) end";
        redis.node().run::<()>("EVAL", (revive, 0, alive));
        load.await_successes(100);
    });
    assert!(verdict.violations.iter().any(|violation| violation.contains("came back")), "{verdict}");
}
