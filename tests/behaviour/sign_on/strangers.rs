//! The calls to a provider that anyone can cause are shared, bounded, and paused after a failure.

use std::collections::BTreeMap;

use edge_support::{Mode, Request, Wire, in_parallel, now, until};
use serde_json::json;

use super::{begin, forget_provider, location, logged_in, start, try_login};

const LOGIN: &str = "/.edge-session/oidc/corp/login";
const DISCOVERY: &str = "/openid-configuration";

/// Sends the requests of many strangers, and reads no answer yet. Each costs Spin an instance.
fn crowd(ports: [u16; 2]) -> Vec<Wire> {
    let size = if Mode::current().is_native() { 300 } else { 40 };
    (0..size).map(|index| Request::get(LOGIN).open(ports[index % 2]).unwrap()).collect()
}

/// One fetch may begin in each 5 s.
fn most_fetches_since(start: i64) -> usize {
    1 + (now() - start) as usize / 5000
}

#[test]
fn strangers_on_two_replicas_share_a_slow_discovery_even_if_the_first_of_them_leaves() {
    let (provider, rig) = start();
    let other = rig.another_edge();
    let began = now();
    let held = provider.hold(DISCOVERY);
    let first = Request::get(LOGIN).open(rig.edge.port).unwrap();
    let release = held();
    drop(first);
    let strangers = crowd([rig.edge.port, other.port]);
    rig.browser().get("/").ok();
    drop(release);
    for mut stranger in strangers {
        assert!(location(stranger.message().unwrap()).starts_with(&provider.issuer));
    }
    assert!(provider.calls(DISCOVERY).len() <= most_fetches_since(began));
}

#[test]
fn a_discovery_that_answers_429_is_left_alone_for_a_while() {
    let (provider, rig) = start();
    let other = rig.another_edge();
    let mut user = logged_in(&provider, &rig, json!({"sub": "ann"}));
    provider.state().discovery_error = Some(429);
    provider.state().calls.clear();
    forget_provider(&rig);
    let began = now();
    for mut stranger in crowd([rig.edge.port, other.port]) {
        assert!(stranger.message().unwrap().problem(503, "provider-unavailable").contains("429"));
    }
    assert!(provider.calls(DISCOVERY).len() <= most_fetches_since(began));
    user.get("/tool").ok();

    provider.state().discovery_error = None;
    until("the pause is over", || (rig.browser().get(LOGIN).status == 302).then_some(()));
}

#[test]
fn one_state_reaches_the_provider_once_whatever_its_codes() {
    let (provider, rig) = start();
    for (round, error) in [None, Some((400, "invalid_request")), Some((500, "server_error"))].into_iter().enumerate() {
        let mut browser = rig.browser();
        let callback = provider.visit(&begin(&mut browser, "/tool"), json!({"sub": "ann"}));
        provider.state().token_error = error;
        in_parallel(5, |thread| {
            for code in 0..10 {
                let response = browser.clone().get(&callback.replace("code=code-", &format!("code={thread}{code}")));
                assert!(response.status >= 400, "{response:?}");
            }
        });
        assert_eq!(provider.calls("/token").len(), round + 1, "{error:?}");
    }
    provider.state().token_error = None;
    logged_in(&provider, &rig, json!({"sub": "ann"}));
}

#[test]
fn refused_states_that_share_a_slot_leave_one_mark() {
    let (provider, rig) = start();
    let mut browser = rig.browser();
    let mut by_slot = BTreeMap::new();
    let pair = loop {
        let url = begin(&mut browser, "/tool");
        let slot = url.split_once("&nonce=").unwrap().1[..2].to_owned();
        if let Some(earlier) = by_slot.insert(slot, url.clone()) {
            break [earlier, url];
        }
    };
    for (calls, url) in (1..).zip(pair) {
        let callback = provider.decline(&url, "x&code=invented");
        for _ in 0..2 {
            assert!(browser.clone().get(&callback).status >= 400);
        }
        assert_eq!(provider.calls("/token").len(), calls);
        assert_eq!(["edge:state:*", "edge:refused:*"].map(|keys| rig.keys(keys).len()), [1, 1]);
    }
}

#[test]
fn a_token_endpoint_that_answers_429_gets_one_code_a_second() {
    let (provider, rig) = start();
    let mut browser = rig.browser();
    let callbacks = [(); 20].map(|()| provider.decline(&begin(&mut browser, "/tool"), "x&code=invented"));
    provider.state().token_error = Some((429, "slow_down"));
    let began = now();
    callbacks.iter().for_each(|callback| drop(browser.get(callback).problem(503, "provider-unavailable")));
    assert!(provider.calls("/token").len() as i64 <= 1 + (now() - began) / 1000);

    provider.state().token_error = None;
    until("the pause is over", || try_login(&provider, &mut browser, json!({"sub": "ann"})).session_cookie().map(drop));
}
