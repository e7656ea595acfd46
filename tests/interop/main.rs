//! Real Spring applications judge the edge. scripts/interop builds them and runs this.
//!
//! Starting an application is the slow part, so one test runs every scenario of one cell.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod binding;
mod browser;
mod cell;
mod deployments;
mod doctor;
mod example;
mod factors;
mod guard;
mod instances;
mod listeners;
mod login;
mod record;
mod revocations;
mod rig;
mod sharing;
mod spring;
mod values;

use std::sync::Arc;

use edge_support::{Crowd, Redis, eventually};
use serde_json::json;

use self::cell::{Boot, Cell};
use self::rig::Rig;

fn share_both_ways(rig: &Rig) {
    sharing::spring_makes_it_and_the_edge_takes_over(rig);
    sharing::the_edge_makes_it_and_spring_takes_over(rig);
    sharing::both_sides_write_at_once(rig);
    sharing::a_principal_name_set_by_spring_is_the_user(rig);
    if rig.cell.is_indexed() {
        listeners::spring_finds_the_edges_logins(rig);
    }
}

fn run(cell: Cell) {
    let mut rig = Rig::new(cell, &[]);
    share_both_ways(&rig);
    sharing::use_on_one_side_extends_it_for_the_other(&rig);
    values::json_becomes_the_documented_classes(&rig);
    values::the_longest_and_deepest_values_reach_java(&rig);
    values::a_class_member_stays_data_or_is_refused(&rig);
    if cell.is_indexed() {
        listeners::springs_events_fire(&rig);
    }
    if cell.is_indexed() && !cell.is_reactive() {
        listeners::springs_registry_ends_a_session(&rig);
    }
    if cell.serializer == "jdk" {
        values::what_has_no_json_form_is_omitted_and_kept(&rig);
    }
    if matches!(cell.serializer, "jdk" | "typed") && !cell.is_reactive() {
        values::springs_casts_hold_after_an_origin_writes(&rig);
    }
    if cell.has_form_login() {
        share_logins(&mut rig);
    }
    doctor::leads_a_default_edge_to_the_right_settings(&mut rig);
}

fn share_logins(rig: &mut Rig) {
    login::form_login_and_logout_pass_through(rig);
    login::every_kind_of_login_is_read(rig);
    login::other_roles_for_springs_user_are_refused(rig);
    login::an_unnamed_principal_is_authenticated_and_logged(rig);
    login::a_principal_name_is_no_login_in_spring_security(rig);
    login::an_operator_logs_a_user_out_of_spring(rig);
    if !rig.cell.is_reactive() {
        login::remember_me_outlives_a_change_of_id_by_the_edge(rig);
    }
    rig.set("store.identity = 'security-context'\nstore.principal_field = 'email'\ncontext.csrf = 'masked'");
    login::a_setting_names_an_own_principal(rig);
    login::another_origins_login_passes_has_role(rig);
    login::other_roles_for_springs_user_reach_spring(rig);
    login::another_origins_form_posts_to_spring(rig);
}

fn run_with_other_settings(boot: Boot, layout: &'static str) {
    let cell = Cell { namespace: "shop:sessions", ..Cell::new(boot, layout, "jdk") };
    let mut rig = Rig::on(&Arc::new(Redis::single("")), 5, cell, &["app.id-header=X-Auth-Token"]);
    rig.set("cookie.header = 'X-Auth-Token'");
    rig.id_header = Some("x-auth-token");
    share_both_ways(&rig);
    if cell.is_indexed() {
        listeners::springs_events_fire(&rig);
    }
}

macro_rules! matrix {
    ($($name:ident $boot:ident),*) => {$(
        mod $name {
            matrix!(@layouts $boot: plain "plain", indexed "indexed", indexed_sorted "indexed-sorted",
                reactive "reactive", reactive_indexed "reactive-indexed");
        }
    )*};
    (@layouts $boot:ident: $($name:ident $layout:literal),*) => {$(
        mod $name {
            matrix!(@serializers $boot $layout: jdk, json, typed, security);

            #[test]
            fn namespace_database_and_header() {
                crate::run_with_other_settings(crate::Boot::$boot, $layout);
            }
        }
    )*};
    (@serializers $boot:ident $layout:literal: $($name:ident),*) => {$(
        #[test]
        fn $name() {
            crate::run(crate::Cell::new(crate::Boot::$boot, $layout, stringify!($name)));
        }
    )*};
}

matrix!(boot3 Three, boot4 Four);

#[test]
fn springs_remember_me_cookie_and_an_unmasked_token() {
    for boot in [Boot::Three, Boot::Four] {
        let mut rig = Rig::new(Cell::new(boot, "indexed", "jdk"), &["app.remember-cookie=true", "app.plain-csrf=true"]);
        rig.set("context.csrf = 'plain'\nsession.browser_routes = true");
        login::springs_remember_me_cookie_starts_a_session(&rig);
        login::the_edges_logout_is_not_undone_by_springs_remember_me_cookie(&rig);
        login::another_origins_form_posts_to_spring(&rig);
    }
}

#[test]
fn spring_on_the_same_cluster() {
    const WARNING: &str = "Unable to publish SessionDestroyedEvent";
    let mut rig = Rig::on(&Arc::new(Redis::cluster()), 0, Cell::new(Boot::Four, "indexed", "jdk"), &[]);
    // Spring hears one shard in three, so it takes many ids to show that the edge's changes are silent.
    for _ in 0..20 {
        sharing::spring_makes_it_and_the_edge_takes_over(&rig);
    }
    assert_eq!(rig.spring.take_log(), "");

    // Spring changes an id across slots by deleting the old keys, and takes that for an ending.
    let mut without_the_edge = rig.browser();
    without_the_edge.spring_sets(json!({"a": 1}));
    eventually("Spring warns of its own change of id", || {
        without_the_edge.spring_does("/session/rotate");
        rig.spring.take_log().contains(WARNING)
    });
    rig.spring.own_warning = Some(WARNING);

    share_both_ways(&rig);
    login::form_login_and_logout_pass_through(&rig);
    login::an_operator_logs_a_user_out_of_spring(&rig);
}

#[test]
fn each_of_a_crowd_ends_once_while_spring_nodes_listen_and_clean() {
    for (layout, size) in [("indexed", 10_000), ("indexed-sorted", 1000), ("reactive-indexed", 1000)] {
        let mut rig = Rig::new(Cell::new(Boot::Four, layout, "jdk"), &[]);
        let _second_node = rig.another_spring();
        rig.edge =
            edge_support::Setup::new("events.sweep_interval = '1s'").form(layout, "jdk").on(&rig.edge.redis).start();
        Crowd::gather(&rig.edge, size).check();
    }
}
