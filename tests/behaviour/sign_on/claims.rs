//! What a login takes from the provider's claims, and what tools are told of it.

use edge_support::{GATEWAY_TOKEN, Provider, Request, gateway_question};
use serde_json::{Value, json};

use super::{LOGOUT, after_recheck, assert_page, begin, form, location, logged_in, page, setup, try_login};

const WIKI: &str = "[[route]]\nprefix = '/wiki'\nlogin_provider = 'corp'\n\
    claim_headers = { X-Name = 'name', X-Email = 'email', X-Teams = 'org.teams' }";
const CLAIMS: &str = "allow = 'anyone'\nclaims = ['name', 'email', 'org.teams']";

fn group(number: usize) -> String {
    format!("{number:08}-aaaa-bbbb-cccc-dddddddddddd")
}

#[test]
fn a_tool_gets_claims_as_text_in_headers_that_no_client_can_forge() {
    let provider = Provider::start();
    let rig = setup(&provider, WIKI, CLAIMS).variable("gateway_token", GATEWAY_TOKEN).start();
    let name = "Zoë\r\nX-Admin: 1, <b>100%";
    provider.state().user_info = (200, json!({"sub": "1", "org": {"teams": ["a,b", "c"]}, "phone": "7"}));
    let claims = json!({"sub": "1", "name": name, "email": "zoe@a.example", "email_verified": true});
    let mut browser = logged_in(&provider, &rig, claims);

    let expected = [Some("Zo%C3%AB%0D%0AX-Admin: 1, <b>100%25"), Some("zoe@a.example"), Some("a%2Cb,c"), None, None];
    let forged = Request::get("/wiki").header("x-name", "Eve").header("x_email", "eve@a.example");
    let seen = browser.send(forged.clone()).ok().seen();
    let checked = browser.send(gateway_question("forward-auth", GATEWAY_TOKEN, "GET", "/wiki")).ok();
    for message in [&seen, &checked] {
        assert_eq!(["x-name", "x-email", "x-teams", "x_email", "x-admin"].map(|name| message.header(name)), expected);
    }
    let kept = json!({"name": name, "email": "zoe@a.example", "org.teams": ["a,b", "c"]});
    assert_eq!(
        (&seen.context().unwrap()["claims"], &browser.get("/.edge-session/me").json()["claims"]),
        (&kept, &kept)
    );
    assert_eq!(browser.send(Request::get("/").header("x-name", "Eve")).seen().header("x-name"), None);
    let question = gateway_question("forward-auth", GATEWAY_TOKEN, "GET", "/").header("x_name", "Eve");
    browser.send(question).problem(400, "bad-request");

    // A recheck replaces them. One that is gone, unverified or too large leaves no header, and no forged one either.
    provider.state().user_info = (200, json!({"sub": "1"}));
    for (name, header) in [("Zoe B".to_owned(), Some("Zoe B")), ("x".repeat(3000), None)] {
        provider.state().refreshed_claims = Some(json!({"sub": "1", "name": name, "email": "boss@a.example"}));
        after_recheck(&rig, &browser).ok();
        let seen = browser.send(forged.clone()).ok().seen();
        assert_eq!(["x-name", "x-email", "x-teams"].map(|name| seen.header(name)), [header, None, None]);
    }
    rig.edge.process.await_output("provider.trust_email");
    rig.edge.process.await_output("with name, provider.claims pass 2048 bytes");

    browser.log_in("bob");
    assert_eq!(browser.context().unwrap().get("claims"), None, "an origin's login has none");
}

#[test]
fn an_email_counts_if_it_is_verified_or_trusted_and_the_refusal_names_the_setting() {
    let provider = Provider::start();
    let rules = "user_claim = 'email'\nallow = { email = '*@a.example' }";
    let [wary, trusting] =
        ["", "\ntrust_email = true"].map(|more| setup(&provider, "", &[rules, more].concat()).start());
    for verified in [Value::Null, json!(false)] {
        let claims = json!({"sub": "1", "email": "ann@a.example", "email_verified": verified});
        let mut browser = wary.browser();
        let callback = provider.visit(&begin(&mut browser, "/tool"), claims.clone());
        assert_page(&browser.send(page(&callback)), 403, &["ann@a.example", "has not confirmed its email"]);
        assert_eq!(logged_in(&provider, &trusting, claims).member("user"), "ann@a.example");
    }
    wary.edge.process.await_output("set provider.trust_email = true");
    let outsider = json!({"sub": "2", "email": "eve@b.example"});
    assert!(
        try_login(&provider, &mut trusting.browser(), outsider)
            .problem(403, "login-refused")
            .contains("provider.allow")
    );
}

#[test]
fn a_user_with_200_group_ids_is_judged_by_the_last_of_them_too() {
    let provider = Provider::start();
    let routes = format!(
        "[[route]]\nprefix = '/last'\nlogin_provider = 'corp'\nrequire_roles = ['{}']\n\
        [[route]]\nprefix = '/other'\nlogin_provider = 'corp'\nrequire_roles = ['{}']",
        group(199),
        group(200)
    );
    let rules = format!("roles_claim = 'groups'\nallow = {{ groups = '{}' }}", group(198));
    let claims = |count| json!({"sub": "ann", "groups": (0..count).map(group).collect::<Vec<_>>()});
    for identity in ["", "store.identity = 'security-context'\n"] {
        let rig = setup(&provider, &[identity, &routes].concat(), &rules).start();
        let mut browser = logged_in(&provider, &rig, claims(200));
        assert_eq!(browser.context_at("/last").unwrap()["roles_truncated"], true);
        browser.get("/other").problem(403, "role-required");

        provider.state().refreshed_claims = Some(claims(400));
        after_recheck(&rig, &browser).ok();
        browser.get("/other").ok();
        let logout = location(browser.send(form(LOGOUT)));
        assert!(logout.starts_with(&provider.issuer) && logout.len() < 8000, "servers refuse a longer address");
    }
}

#[test]
fn groups_that_the_provider_left_out_give_a_page_and_a_log_line() {
    let provider = Provider::start();
    let claims = json!({"sub": "ann", "_claim_names": {"groups": "src1"}});
    for rules in ["allow = { groups = 'staff' }", "allow = 'anyone'\nroles_claim = 'groups'"] {
        let rig = setup(&provider, "", rules).start();
        provider.state().user_info = (200, json!({"sub": "ann"}));
        let mut browser = rig.browser();
        let callback = provider.visit(&begin(&mut browser, "/tool"), claims.clone());
        assert_page(&browser.send(page(&callback)), 403, &["too many groups"]);
        rig.edge.process.await_output("left the claim groups out because the user has too many groups");

        provider.state().user_info = (200, json!({"sub": "ann", "groups": ["staff"]}));
        logged_in(&provider, &rig, claims.clone()).get("/tool").ok();
    }
}
