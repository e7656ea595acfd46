//! What users are handed works outside the checkout.

use std::process::Command;

use edge_support::{Browser, Edge, Setup};

#[test]
fn the_unpacked_archive_serves_sessions() {
    let directory = tempfile::tempdir().unwrap();
    assert!(Command::new("scripts/package").arg(directory.path()).output().unwrap().status.success());
    let unpack = "shasum -c *.sha256 && tar -xzf *.tar.gz --strip-components 1 && shasum -c SHA256SUMS && ! grep -r cargo *.toml deploy";
    assert!(Command::new("sh").args(["-c", unpack]).current_dir(&directory).output().unwrap().status.success());

    let rig = Setup::new("").without_reaper().start();
    for manifest in ["spin.toml", "deploy/hosted.toml"] {
        let plain = Edge::start(directory.path().join(manifest).to_str().unwrap(), &rig.variables, &[]);
        for edge in [plain, Edge::up(directory.path(), manifest, &rig.variables, &[])] {
            let mut browser = Browser::new(edge.port);
            browser.log_in("unpacked");
            assert_eq!(browser.member("user"), "unpacked");
        }
    }
}

#[test]
fn the_middleware_example_counts_visits() {
    let rig = Setup::new("").without_reaper().start();
    let edge = Edge::start("examples/middleware/spin.toml", &rig.variables, &[]);
    let mut browser = Browser::new(edge.port);
    assert_eq!([browser.get("/").body, browser.get("/").body], ["Visit 1\n", "Visit 2\n"]);
    assert_eq!(Browser::new(edge.port).get("/").body, "Visit 1\n");
}
