//! The recipes of docs/providers.md, as they are written there, against a mock with each provider's documented habits.

use std::collections::BTreeMap;

use edge_support::{Browser, Provider, Rig, Setup, parameters};
use serde_json::{Value, json};

use super::{KEY, LOGOUT, REFRESH, ROUTES, after_recheck, begin, findings, form, location, try_login};

type Parameters = BTreeMap<String, String>;

/// How a provider treats the user Ann.
struct Habits {
    /// The heading above its recipe.
    heading: &'static str,
    id_token: Value,
    /// None if it refuses the access token.
    user_info: Option<Value>,
    /// Whether it takes this authorization request, and gives a refresh token for it.
    is_content: fn(&Parameters) -> bool,
    /// Its answer to a refresh token that is dead.
    dead_grant: (u16, &'static str),
    /// What its logout needs. None if it has no logout.
    logout: Option<&'static [&'static str]>,
    /// The user, the roles and the claims that an app must get.
    expected: Value,
}

fn has_scope(asked: &Parameters, scope: &str) -> bool {
    asked["scope"].split(' ').any(|one| one == scope)
}

fn is_offline(asked: &Parameters) -> bool {
    has_scope(asked, "offline_access")
}

/// The recipe under that heading, with the mock's address in place of the provider's host.
fn recipe(heading: &str) -> (Provider, String) {
    let page = std::fs::read_to_string("docs/providers.md").unwrap();
    let section = page.split_once(&format!("# {heading}\n")).unwrap().1;
    let block = section.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let issuer = block.split_once("issuer = \"").unwrap().1.split('"').next().unwrap();
    let provider = Provider::start_at(&issuer[issuer.match_indices('/').nth(2).map_or(issuer.len(), |(at, _)| at)..]);
    provider.state().lacks = vec!["authorization_response_iss_parameter_supported"];
    let settings =
        block.replace(issuer, &provider.issuer).replace("\"company\"", "'corp'").replace("CLIENT_ID", "edge");
    (provider, settings)
}

fn start(settings: &str) -> Rig {
    Setup::new(&[ROUTES, settings].concat())
        .variable("encryption_key", KEY)
        .variable("client_secrets", "corp=s3cret")
        .start()
}

/// A login, a recheck that confirms it, one that ends it, and a logout.
fn run(habits: &Habits) {
    let (provider, settings) = recipe(habits.heading);
    let rig = start(&settings);
    provider.state().user_info = habits.user_info.clone().map_or((401, json!({})), |claims| (200, claims));
    provider.state().refreshed_claims = Some(habits.id_token.clone());
    provider.state().lacks.extend(habits.logout.is_none().then_some("end_session_endpoint"));
    assert!(!findings(&rig).iter().any(|finding| finding.starts_with("error")), "{:?}", findings(&rig));
    let log_in = || {
        let mut browser = rig.browser();
        let address = begin(&mut browser, "/tool");
        assert!((habits.is_content)(&parameters(&address)), "{address}");
        assert_eq!(location(browser.get(&provider.visit(&address, habits.id_token.clone()))), "/tool");
        browser
    };
    let told = |context: Value| json!([context["user"], context["roles"], context["claims"]]);

    let browser = log_in();
    assert_eq!(told(browser.context_at("/tool").unwrap()), habits.expected);
    assert_eq!(told(after_recheck(&rig, &browser).ok().seen().context().unwrap()), habits.expected);
    assert_eq!(provider.calls(REFRESH).len(), 1);
    provider.state().token_error = Some(habits.dead_grant);
    after_recheck(&rig, &browser).problem(401, "login-required");

    provider.state().token_error = None;
    let onward = location(log_in().send(form(LOGOUT)));
    match habits.logout {
        None => assert_eq!(onward, LOGOUT),
        Some([client, back, others @ ..]) => {
            let sent = parameters(&onward);
            assert_eq!((&*sent[*client], &sent[*back]), ("edge", &format!("http://127.0.0.1:{}/", rig.edge.port)));
            assert!(others.iter().all(|name| sent.contains_key(*name)), "{onward}");
        }
        Some(_) => unreachable!("a logout needs the client and the address to return to"),
    }
}

const STANDARD_LOGOUT: Option<&[&str]> = Some(&["client_id", "post_logout_redirect_uri", "id_token_hint"]);

#[test]
fn entra_sends_no_email_verified_no_empty_roles_and_refuses_userinfo() {
    let ann =
        json!({"sub": "s", "oid": "o", "tid": "TENANT_ID", "name": "Ann", "preferred_username": "ann@example.com"});
    for roles in [json!(["Admin"]), Value::Null] {
        let mut id_token = ann.clone();
        id_token["roles"] = roles.clone();
        let claims = json!({"name": "Ann", "preferred_username": "ann@example.com"});
        run(&Habits {
            heading: "Microsoft Entra ID",
            id_token,
            user_info: None,
            is_content: |asked| is_offline(asked) && has_scope(asked, "profile"),
            dead_grant: (400, "interaction_required"),
            logout: STANDARD_LOGOUT,
            expected: json!(["o", roles.as_array().cloned().unwrap_or_default(), claims]),
        });
    }
}

#[test]
fn entra_for_several_tenants_lets_in_those_that_allow_names() {
    let (provider, settings) = recipe("Several tenants");
    let issuer = |tenant: &str| format!("{}/{tenant}/v2.0", provider.base);
    provider.state().discovery = json!({"issuer": issuer("{tenantid}")});
    let claims = |named: &str, tid: &str| json!({"iss": issuer(named), "tid": tid, "sub": "s", "oid": "o"});
    let log_in = |browser: &mut Browser, named, tid| try_login(&provider, browser, claims(named, tid));

    let rig = start(&settings);
    let mut browser = rig.browser();
    log_in(&mut browser, "STRANGERS", "STRANGERS").problem(403, "login-refused");
    log_in(&mut browser, "STRANGERS", "PARTNER_ID").problem(400, "bad-login");
    log_in(&mut browser, "PARTNER_ID", "PARTNER_ID");
    provider.state().refreshed_claims = Some(claims("PARTNER_ID", "PARTNER_ID"));
    assert_eq!(after_recheck(&rig, &browser).ok().seen().context().unwrap()["user"], "o");

    let allow = settings.lines().find(|line| line.starts_with("allow")).unwrap();
    assert_eq!(log_in(&mut start(&settings.replace(allow, "allow = 'anyone'")).browser(), "X", "X").status, 303);
    for unsafe_rules in ["allow = { groups = 'staff' }", "allow = 'anyone'\ntrust_email = true"] {
        let rig = start(&settings.replace(allow, unsafe_rules));
        assert!(rig.browser().get("/.edge-session/oidc/corp/login").problem(500, "bad-configuration").contains("tid"));
        assert!(findings(&rig)[0].starts_with("error") && findings(&rig)[0].contains("many tenants"));
    }
}

#[test]
fn google_wants_access_type_and_has_no_logout() {
    let ann =
        json!({"sub": "1", "email": "ann@example.com", "email_verified": true, "hd": "example.com", "name": "Ann"});
    run(&Habits {
        heading: "Google",
        id_token: ann.clone(),
        user_info: Some(ann),
        is_content: |asked| {
            asked["access_type"] == "offline" && asked["prompt"].contains("consent") && !is_offline(asked)
        },
        dead_grant: (400, "invalid_grant"),
        logout: None,
        expected: json!(["ann@example.com", [], {"name": "Ann"}]),
    });
}

#[test]
fn okta_has_groups_in_userinfo_and_needs_the_hint() {
    run(&Habits {
        heading: "Okta",
        id_token: json!({"sub": "00u", "email": "ann@example.com", "preferred_username": "ann@example.com"}),
        user_info: Some(json!({
            "sub": "00u", "name": "Ann", "email": "ann@example.com", "email_verified": true, "groups": ["staff"],
        })),
        is_content: |asked| is_offline(asked) && has_scope(asked, "groups"),
        dead_grant: (400, "invalid_grant"),
        logout: STANDARD_LOGOUT,
        expected: json!(["00u", ["staff"], {"name": "Ann", "email": "ann@example.com"}]),
    });
}

#[test]
fn auth0_wants_an_audience_and_has_roles_under_a_url() {
    let ann = json!({
        "sub": "auth0|1", "name": "Ann", "email": "ann@example.com", "email_verified": true,
        "https://example.com/roles": ["admin"],
    });
    run(&Habits {
        heading: "Auth0",
        id_token: ann.clone(),
        user_info: Some(ann),
        is_content: |asked| is_offline(asked) && asked["audience"] == "https://api.example.com",
        dead_grant: (403, "invalid_grant"),
        logout: STANDARD_LOGOUT,
        expected: json!(["auth0|1", ["admin"], {"name": "Ann", "email": "ann@example.com"}]),
    });
}

#[test]
fn cognito_refuses_offline_access_and_wants_logout_uri() {
    run(&Habits {
        heading: "Amazon Cognito",
        id_token: json!({"sub": "c1", "token_use": "id", "cognito:groups": ["staff"]}),
        user_info: Some(json!({"sub": "c1", "email": "ann@example.com", "email_verified": "true"})),
        is_content: |asked| !is_offline(asked),
        dead_grant: (400, "invalid_grant"),
        logout: Some(&["client_id", "logout_uri"]),
        expected: json!(["c1", ["staff"], {"email": "ann@example.com"}]),
    });
}

#[test]
fn keycloak_has_a_clients_roles_under_its_id() {
    let ann = json!({
        "sub": "k1", "typ": "ID", "name": "Ann", "email": "ann@example.com", "email_verified": true,
        "resource_access": {"wiki.example.com": {"roles": ["editor"]}},
    });
    run(&Habits {
        heading: "Keycloak",
        id_token: ann.clone(),
        user_info: Some(ann),
        // With that scope its refresh token would outlive a logout.
        is_content: |asked| !is_offline(asked),
        dead_grant: (400, "invalid_grant"),
        logout: STANDARD_LOGOUT,
        expected: json!(["ann@example.com", ["editor"], {"name": "Ann"}]),
    });
}

#[test]
fn authentik_says_that_no_email_is_verified() {
    let ann =
        json!({"sub": "a1", "name": "Ann", "email": "ann@example.com", "email_verified": false, "groups": ["staff"]});
    run(&Habits {
        heading: "Authentik",
        id_token: ann.clone(),
        user_info: Some(ann),
        is_content: |asked| is_offline(asked) && has_scope(asked, "profile"),
        dead_grant: (400, "invalid_grant"),
        logout: STANDARD_LOGOUT,
        expected: json!(["a1", ["staff"], {"name": "Ann", "email": "ann@example.com"}]),
    });
}

#[test]
fn dex_calls_a_dead_grant_an_invalid_request() {
    let ann =
        json!({"sub": "Cg", "name": "Ann", "email": "ann@example.com", "email_verified": true, "groups": ["staff"]});
    run(&Habits {
        heading: "Dex",
        id_token: ann.clone(),
        user_info: Some(ann),
        is_content: |asked| is_offline(asked) && has_scope(asked, "groups"),
        dead_grant: (400, "invalid_request"),
        logout: None,
        expected: json!(["ann@example.com", ["staff"], {"name": "Ann"}]),
    });
}
