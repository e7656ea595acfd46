//! What earlier releases stored opens whole: before its migration, halfway through and after it.

mod format_1;
mod format_2;
mod recording;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use edge_support::{Rig, Server};

/// A webhook's receiver, and the ids of the events that it has had.
fn receiver() -> (Server, Arc<Mutex<BTreeSet<String>>>) {
    let received = Arc::new(Mutex::new(BTreeSet::new()));
    let list = Arc::clone(&received);
    let server = Server::start(move |call| {
        let call = call.read_body()?;
        list.lock().unwrap().insert(call.request.header("webhook-id")?.to_owned());
        call.answer(204, b"", "")
    });
    (server, received)
}

fn count(rig: &Rig, list: &str) -> usize {
    rig.admin("GET", list)["sessions"].as_array().unwrap().len()
}

/// Redis cuts the migration short between a step's records and its users, and the edge is killed.
fn kill_halfway(rig: &mut Rig) {
    // Nothing but the migration may need the command that Redis is about to refuse.
    for bucket in rig.keys("expirations:*") {
        rig.redis.run::<()>("DEL", rig.key(&bucket));
    }
    let redis = Arc::clone(&rig.redis);
    let allow = |rule| redis.nodes.iter().for_each(|node| node.run::<()>("ACL SETUSER default", rule));
    allow("-srandmember");
    rig.edge.admin("POST", "sweep", "").problem(503, "store-unavailable");
    rig.edge = rig.another_edge();
    allow("+srandmember");
}
