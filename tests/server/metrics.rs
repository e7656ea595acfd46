//! What the server counts of its requests.

use edge_support::{Request, Rig, eventually};

use crate::{Socket, metric, rig};

fn value(rig: &Rig, series: &str) -> Option<f64> {
    metric(&rig.edge, series)
}

#[test]
fn requests_refusals_times_and_sockets_are_counted_under_bounded_labels() {
    let rig = rig("[[route]]\nhost = '*.example'\nrequire = 'login'\n[[route]]\nprefix = '/'\nrequire = 'none'", &[]);
    let mut browser = rig.logged_in("ann");
    for n in 0..5 {
        Request::get(&format!("/page{n}"))
            .header("host", format!("name{n}.example"))
            .send(rig.edge.port)
            .problem(401, "login-required");
    }
    browser.send(Request::get("/").answer_status(418));
    let held = browser.hold(Request::get("/"));
    std::thread::sleep(std::time::Duration::from_millis(300));
    held.release().ok();
    let counts = [
        (r#"requests_total{route="*.example/",status="401"}"#, 5.0),
        (r#"requests_total{route="/",status="418"}"#, 1.0),
        (r#"refusals_total{problem="login-required"}"#, 5.0),
        ("origin_duration_seconds_count", 3.0),
    ];
    counts.iter().for_each(|(series, count)| assert_eq!(value(&rig, series), Some(*count), "{series}"));
    assert!(
        value(&rig, "origin_duration_seconds_sum") >= Some(0.3)
            && value(&rig, "redis_duration_seconds_count") >= Some(3.0)
    );
    let text = rig.edge.admin("GET", "metrics", "").body;
    assert!(!text.contains("page1") && !text.contains("name1"));

    let socket = Socket::open(&browser);
    eventually("the socket counts", || value(&rig, "open_sockets") == Some(1.0));
    drop(socket);
    eventually("it counts no more", || value(&rig, "open_sockets") == Some(0.0));
}

#[test]
fn they_are_served_while_redis_is_down() {
    let rig = rig("", &[]);
    let mut browser = rig.logged_in("ann");
    assert_eq!(value(&rig, "store_up"), Some(1.0));
    rig.redis.node().kill();
    browser.get("/").problem(503, "store-unavailable");
    assert_eq!(
        [value(&rig, "store_up"), value(&rig, r#"refusals_total{problem="store-unavailable"}"#)],
        [Some(0.0), Some(1.0)]
    );
}
