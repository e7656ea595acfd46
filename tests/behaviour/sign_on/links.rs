//! A link comes back whole from a login. tests/browser has a browser that tells its fragment.

use serde_json::json;

use super::{begin, link, location, page, start};

#[test]
fn a_long_link_in_any_script_comes_back_byte_for_byte() {
    let (provider, rig) = start();
    for letters in ["%C3%A9".repeat(260), "%C3%A9".repeat(490), "%E4%BD%A0".repeat(320), "%c3%a9%FF%25".repeat(9)] {
        for target in [format!("/tool/{letters}"), format!("/tool?q={letters}")] {
            let mut browser = rig.browser();
            let address = begin(&mut browser, &target);
            assert!(address.len() < 2048, "some providers take no longer address: {}", address.len());
            assert_eq!(location(browser.send(page(&provider.visit(&address, json!({"sub": "ann"}))))), target);
        }
    }
}

#[test]
fn a_tab_is_asked_for_its_fragment_and_any_fragment_stays_one() {
    let (provider, rig) = start();
    let tab = |target: &str| page(target).header("sec-fetch-dest", "document");
    let cases = [
        (None, "/tool/a?b"),
        (Some("%23%2Finbox%3Fq%3D%C3%A9".to_owned()), "/tool/a?b#/inbox?q=%C3%A9"),
        (Some("%23%0D%0Aset-cookie:a=1".to_owned()), "/tool/a?b#%0D%0Aset-cookie:a=1"),
        (Some("@else.example".to_owned()), "/tool/a?b"),
        (Some(format!("%23{}", "x".repeat(2000))), "/tool/a?b"),
    ];
    for (fragment, expected) in cases {
        let mut browser = rig.browser();
        let login = location(browser.send(tab("/tool/a?b")));
        let question = browser.send(tab(&login)).ok();
        let address = match fragment {
            None => link(&question, "Log in"),
            Some(fragment) => location(browser.send(tab(&format!("{login}&fragment={fragment}")))),
        };
        assert_eq!(location(browser.send(tab(&provider.visit(&address, json!({"sub": "ann"}))))), expected);
    }
}
