//! The settings that readers copy, judged by `edge-session check`.

use std::fs::read_to_string;
use std::process::Command;

use edge_support::server_program;

fn tracked(pattern: &str) -> Vec<String> {
    let listing = Command::new("git").args(["ls-files", pattern]).output().unwrap().stdout;
    String::from_utf8(listing).unwrap().lines().map(str::to_owned).collect()
}

fn check(place: &str, settings: &str) {
    let mut command = Command::new(server_program());
    command.args(["check", "--origin", "http://127.0.0.1:8080"]).env("EDGE_SESSION_CONFIG", settings);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{place}:\n{settings}\n{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn each_block_of_settings_in_the_manual_is_valid() {
    let mut count = 0;
    for path in tracked("*.md") {
        let page = read_to_string(&path).unwrap();
        let blocks: Vec<_> = page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
        for (place, block) in blocks.iter().enumerate() {
            // That page's later blocks add to its first, which has the provider.
            let base = if path == "docs/sign-on.md" && place > 0 { blocks[0] } else { "" };
            check(&path, &[base, block].concat());
        }
        count += blocks.len();
    }
    assert!(count > 15, "only {count} blocks were found");
}

#[test]
fn the_settings_of_each_example_and_template_are_valid() {
    let paths = tracked("*/edge-session.toml");
    assert!(paths.len() > 5, "{paths:?}");
    paths.iter().for_each(|path| check(path, &read_to_string(path).unwrap()));
}
