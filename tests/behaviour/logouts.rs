//! An operator's logout reaches every session, also those that only Spring has seen, however many there are.

use edge_session::codec::security;
use edge_support::{Browser, Mode, Request, Rig, Setup, each_layout, in_parallel, layouts, until};
use serde_json::json;

use crate::stored::logged_in_by_spring;
use crate::{age, encoding};

/// What one walk through the keys must find. Only a cluster gets more tries, since a walk can miss a slot that moves.
#[track_caller]
pub fn by_one_walk<T>(what: &str, mut walk: impl FnMut() -> Option<T>) -> T {
    match Mode::current() {
        Mode::Cluster | Mode::NativeCluster => until(what, walk),
        _ => walk().expect(what),
    }
}

/// A login that Spring made and indexed, and that has never passed the edge.
pub fn unseen(rig: &Rig, id: &str, user: &str) -> Browser {
    let browser = logged_in_by_spring(rig, id, user, &["ROLE_USER"]);
    let index = match rig.layout {
        "reactive-indexed" => "sessions:index:",
        _ => "index:org.springframework.session.FindByIndexNameSessionRepository.",
    };
    if rig.is_indexed() {
        let key = rig.key(&format!("{index}PRINCIPAL_NAME_INDEX_NAME:{user}"));
        rig.redis.run::<()>("SADD", (key, encoding(rig).string(id)));
    }
    browser
}

/// Whether Spring would still take the session.
fn lives(rig: &Rig, id: &str) -> bool {
    rig.hash(id).get("maxInactiveInterval").is_some_and(|bytes| encoding(rig).read_integer(bytes) != Some(0))
}

fn await_jobs(rig: &Rig) {
    rig.with_sweeps("no job is left", || (rig.admin("GET", "stats")["revocations_pending"] == 0).then_some(()));
}

fn on_each_layout(settings: &str, test: impl Fn(&Rig) + Sync) {
    // Spring can't read a security context in plain JSON.
    in_parallel(layouts().len(), |n| {
        test(&Setup::new(settings).form(layouts()[n], ["jdk", "json-typed"][n % 2]).start())
    });
}

#[test]
fn a_users_logout_reaches_what_only_spring_has_seen() {
    on_each_layout("", |rig| {
        let seen = unseen(rig, "seen", "alice");
        assert_eq!(seen.member("user"), "alice");
        let _ = [unseen(rig, "unseen", "alice"), unseen(rig, "other", "bob")];
        let reply = rig.admin("DELETE", "users/alice/sessions");
        assert!(reply == json!({"revoked": 2, "finished": true}) || reply["finished"] == false, "{reply}");
        await_jobs(rig);
        assert_eq!(["seen", "unseen", "other"].map(|id| lives(rig, id)), [false, false, true]);
        assert_eq!(rig.logged_in("alice").member("user"), "alice");
    });
}

#[test]
fn revoke_all_ends_every_login_and_no_anonymous_session() {
    on_each_layout("[[route]]\nprefix = '/app'\nvault = '*'", |rig| {
        let (own, cart, mut kept) =
            (rig.logged_in("own"), rig.browser_with(json!({"set": {"cart": 1}})), rig.browser());
        kept.send(Request::get("/app").answer("Set-Cookie", "sid=1"));
        let (handle, _) = (own.handle(), unseen(rig, "unseen", "alice"));
        let reply = rig.admin("POST", "revoke-all");
        assert!(reply["revoked"].is_u64() && reply["finished"].is_boolean(), "{reply}");
        await_jobs(rig);
        assert_eq!([&own, &kept, &cart].map(|browser| browser.context().is_some()), [false, false, true]);
        assert!(!lives(rig, "unseen"));
        assert_eq!(rig.history(&handle), ["created", "login", "deleted/revoked"]);
    });
}

#[test]
fn a_job_of_format_2_spares_later_logins_and_no_earlier_one() {
    let rig = Setup::new("").form("plain", "jdk").without_reaper().start();
    let sly = rig.browser_with(json!({"set": {"a": 1}}));
    rig.put(&sly.id(), "sessionAttr:SPRING_SECURITY_CONTEXT", &security::write(encoding(&rig), "alice", &[]));
    let given = edge_support::now() + 1;
    edge_support::eventually("the job's time has passed", || edge_support::now() > given);
    // So it is when a call has run out of time.
    rig.redis.run::<()>("ZADD", (rig.key("{edge}:revocations"), given, "user:alice"));

    // Spring moves the last access, which is all that the edge can take for the time of this login.
    rig.put(&sly.id(), "lastAccessedTime", &encoding(&rig).long(edge_support::now()));
    assert!(sly.member("authenticated_at").as_i64() > Some(given));
    let later = rig.logged_in("alice");
    await_jobs(&rig);
    assert_eq!([sly.context().is_some(), later.context().is_some()], [false, true]);
}

#[test]
fn a_sweep_leaves_only_an_operators_job_to_its_call_and_says_that_it_is_unfinished() {
    let rig = Setup::new("").form("plain", "jdk").without_reaper().start();
    let [alice, bob] = ["alice", "bob"].map(|user| rig.logged_in(user));
    // So it is while an operator's call for alice is at work. The key has a digest of the job's text.
    let lease = rig.key("edge:revoking:dabd1db8d35ab13106274f61f1bf9778");
    rig.redis.run::<()>("SET", (&lease, ""));
    for (queue, job) in [("backlog", "user:alice"), ("revocations", "user:alice"), ("backlog", "user:bob")] {
        rig.redis.run::<()>("ZADD", (rig.key(&format!("{{edge}}:{queue}")), edge_support::now(), job));
    }
    let swept = rig.admin("POST", "sweep");
    assert_eq!((&swept["ended"], &swept["finished"]), (&json!(1), &json!(false)));
    assert_eq!([alice.context().is_some(), bob.context().is_some()], [true, false]);
    rig.redis.run::<()>("DEL", lease);
    await_jobs(&rig);
    assert_eq!(alice.context(), None);
}

#[test]
fn with_no_layout_in_the_settings_a_logout_reaches_springs_default_sessions() {
    let mut rig = Setup::new("").without_reaper().start();
    let config = rig.variables.get_mut("config").unwrap();
    *config = config.replace("store.layout = 'indexed'\n", "");
    rig.edge = rig.another_edge();
    for (id, user) in [("a", "alice"), ("b", "bob"), ("c", "carol")] {
        logged_in_by_spring(&rig, id, user, &[]);
    }
    let reply = rig.admin("DELETE", "users/alice/sessions");
    assert!(reply == json!({"revoked": 1, "finished": true}) || reply["finished"] == false, "{reply}");
    rig.logged_in("bob").update(json!({"revoke": "others"}));
    await_jobs(&rig);
    assert_eq!(["a", "b", "c"].map(|id| lives(&rig, id)), [false, false, true]);
}

#[test]
fn an_index_is_not_relied_on_once_spring_is_seen_to_keep_none() {
    let rig = Setup::new("").without_reaper().start();
    assert_eq!(logged_in_by_spring(&rig, "seen", "bob", &[]).member("user"), "bob");
    logged_in_by_spring(&rig, "unseen", "alice", &[]);
    rig.admin("DELETE", "users/alice/sessions");
    await_jobs(&rig);
    assert_eq!(["seen", "unseen"].map(|id| lives(&rig, id)), [true, false]);
}

#[test]
fn logins_with_no_name_are_counted_and_end_once_the_edge_is_told_where_it_is() {
    let mut rig = Setup::new("").form("plain", "json-typed").start();
    logged_in_by_spring(&rig, "nameless", "PRINCIPAL", &[]);
    let context = r#"{"@class":"org.springframework.security.core.context.SecurityContextImpl","authentication":{
        "@class":"org.springframework.security.authentication.UsernamePasswordAuthenticationToken","authenticated":true,
        "authorities":["java.util.ArrayList",[]],"principal":{"@class":"shop.Member","badge":"alice"}}}"#;
    rig.put("nameless", "sessionAttr:SPRING_SECURITY_CONTEXT", context.as_bytes());
    let reply = by_one_walk("a search has counted the login", || {
        rig.admin("DELETE", "users/alice/sessions");
        await_jobs(&rig);
        Some(rig.admin("DELETE", "users/alice/sessions")).filter(|reply| reply["unnamed"] == 1)
    });
    assert_eq!(reply["revoked"], 0);
    assert!(reply["advice"].as_str().unwrap().contains("store.principal_field") && lives(&rig, "nameless"));
    by_one_walk("the doctor has sampled it", || {
        let report = rig.admin("GET", "doctor").to_string();
        report.contains("1 sampled login has no name: set store.principal_field").then_some(())
    });
    await_jobs(&rig);

    rig.variables.get_mut("config").unwrap().insert_str(0, "store.principal_field = 'badge'\n");
    (rig.edge, rig.has_reaper) = (rig.another_edge(), false);
    rig.admin("DELETE", "users/alice/sessions");
    await_jobs(&rig);
    assert!(!lives(&rig, "nameless"));
}

#[test]
fn a_user_with_more_sessions_than_one_step_takes_is_listed_capped_and_revoked() {
    let mut rig = Setup::new("").without_reaper().start();
    let crowd =
        |rig: &Rig| in_parallel(4, |_| (0..60).map(|_| rig.logged_in("robot").handle()).collect::<Vec<_>>()).concat();
    let listed = |rig: &Rig| {
        let (mut handles, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = rig.admin("GET", &format!("users/robot/sessions?limit=90&cursor={cursor}"));
            handles
                .extend(page["sessions"].as_array().unwrap().iter().map(|s| s["handle"].as_str().unwrap().to_owned()));
            let Some(next) = page["next"].as_str() else { return handles };
            cursor = next.to_owned();
        }
    };
    let mut handles = crowd(&rig);
    handles.sort_by(|one, other| other.cmp(one));
    assert_eq!(listed(&rig), handles);

    let mut own = rig.logged_in("robot");
    own.update(json!({"revoke": [handles[239]]}));
    assert_eq!(listed(&rig).len(), 240);
    own.update(json!({"revoke": "others"}));
    await_jobs(&rig);
    assert_eq!(listed(&rig), [own.handle()]);

    crowd(&rig);
    rig.variables.get_mut("config").unwrap().insert_str(0, "session.max_per_user = 1\n");
    rig.edge = rig.another_edge();
    let last = rig.logged_in("robot");
    await_jobs(&rig);
    assert_eq!(listed(&rig), [last.handle()]);
}

#[test]
fn a_login_on_an_edge_whose_clock_is_behind_does_not_evict_itself() {
    each_layout(Setup::new("session.max_per_user = 2"), |rig| {
        let others = [rig.logged_in("skewed"), rig.logged_in("skewed")];
        others.iter().for_each(|other| age(rig, other, "lastAccessedTime", -60_000));
        let lone = rig.logged_in("skewed");
        assert_eq!([&others[0], &others[1], &lone].map(|browser| browser.context().is_some()), [false, true, true]);
    });
}
