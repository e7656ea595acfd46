//! A config file works as people save it, or gets a message that names the cause.

use edge_support::{Setup, in_parallel};
use serde_json::json;

#[test]
fn a_file_from_another_editor_works_like_a_clean_one() {
    let durations = ["'45m'", "2700", "'PT45M'", "'45M'", "'2700'"];
    in_parallel(durations.len(), |index| {
        let mut rig = Setup::new("").without_reaper().start();
        let saved = format!(
            "\u{feff}{}\r\n[session]\r\n\tcreate = \"ON_WRITE\" # née\r\nidle_timeout = {}\r\n[cookie]\r\nsame_site = 'Strict'",
            rig.variables["config"].replace("'indexed'", "'Indexed'").replace('\n', "\r\n"),
            durations[index],
        );
        rig.variables.insert("config", saved);
        rig.edge = rig.another_edge();
        let mut browser = rig.browser();
        assert!(browser.update(json!({"set": {"a": 1}})).session_cookie().unwrap().contains("SameSite=Strict"));
        assert_eq!(rig.admin("GET", &format!("sessions/{}", browser.handle()))["timeout"], 2700);
    });
}

#[test]
fn a_mistake_names_the_key_the_value_and_what_is_allowed() {
    let cases: [(&str, &[&str]); 11] = [
        ("[store]\nlayout = 'bucket'", &["store.layout", "'bucket'", "indexed-sorted"]),
        ("[session]\nidle_timout = '30m'", &["session.idle_timout", "idle_timeout"]),
        ("[session]\nidle_timeout = 'soon'", &["session.idle_timeout", "'soon'", "PT30M"]),
        ("[sesion]", &["sesion", "session"]),
        ("[store]\n\nlayout = plain", &["line 3"]),
        ("[store]\nlayout\u{a0}= 'plain'", &["line 2", "U+00A0"]),
        ("[store]\nlayout = “plain”", &["line 2", "U+201C"]),
        ("edge-session.toml", &["config=@FILE"]),
        ("[route]\nprefix = '/a'", &["[[route]]"]),
        ("[[route]]\nprefix = '/a'\norigin = 'http://user:s3cret@a.example'", &["route.origin", "no credentials"]),
        ("[cookie]\nsame_site = 'none'\nsecure = false", &["cookie.secure", "same_site"]),
    ];
    in_parallel(cases.len(), |index| {
        let (config, words) = cases[index];
        for detail in Setup::new("").variable("config", config).mistake(&["/", "/.edge-session/ready"]) {
            assert!(words.iter().all(|word| detail.contains(word)) && !detail.contains("s3cret"), "{detail}");
        }
    });
}
