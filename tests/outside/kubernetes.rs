//! The Kustomize base, under the overlay in docs/deployment.md: Kubernetes's schemas take it, and its pod works.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use edge_support::{Browser, Process, Redis, Request, Server, eventually, free_port, server_program};
use serde_json::{Value, json};

use crate::formats::{judge, pipe};

fn check(text: &str) -> Result<Value, String> {
    judge("manifests", json!({"text": text, "versions": ["1.30", "1.37"]}))
}

fn build(origin: &str) -> String {
    let page = fs::read_to_string("docs/deployment.md").unwrap();
    let overlay = page.split("```yaml\n# kustomization.yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let directory = tempfile::tempdir_in("target").unwrap();
    let overlay = overlay.replace("../edge-session/", "../../").replace("http://shop:8080", origin);
    fs::write(directory.path().join("kustomization.yaml"), overlay).unwrap();
    pipe(Command::new("target/kustomize/bin/kustomize").arg("build").arg(directory.path()), "").unwrap()
}

/// Writes a volume as the kubelet does: each key is a link through `..data`, which is swapped for a new directory.
fn mount(path: &Path, version: &str, keys: &Value) {
    fs::create_dir_all(path.join(version)).unwrap();
    for (key, value) in keys.as_object().unwrap() {
        fs::write(path.join(version).join(key), value.as_str().unwrap()).unwrap();
    }
    symlink(version, path.join("..data_tmp")).unwrap();
    fs::rename(path.join("..data_tmp"), path.join("..data")).unwrap();
    keys.as_object().unwrap().keys().for_each(|key| drop(symlink(format!("..data/{key}"), path.join(key))));
}

#[test]
fn the_pod_starts_with_its_own_arguments_passes_its_probes_follows_its_secret_and_drains() {
    let (redis, origin, root) = (Redis::single(""), Server::echoing(), tempfile::tempdir().unwrap());
    let text = build(&origin.url());
    assert!(check(&text.replace("readOnlyRootFilesystem", "readOnlyRoot")).is_err());
    let resources = check(&text).unwrap();
    let of_kind = |kind: &'static str| resources.as_array().unwrap().iter().filter(move |it| it["kind"] == kind);
    let [deployment, settings] = ["Deployment", "ConfigMap"].map(|kind| of_kind(kind).next().unwrap());
    let (pod, labels) =
        (&deployment["spec"]["template"]["spec"], &deployment["spec"]["template"]["metadata"]["labels"]);
    let container = &pod["containers"][0];
    assert_eq!(of_kind("PodDisruptionBudget").next().unwrap()["spec"]["selector"]["matchLabels"], *labels);
    assert_eq!(of_kind("NetworkPolicy").next().unwrap()["spec"]["podSelector"]["matchLabels"], *labels);
    assert_eq!(of_kind("Service").filter(|service| service["spec"]["selector"] == *labels).count(), 2);

    // As under a container runtime, only the volumes and the ports are mapped to this machine's.
    let list = |value: &Value| value.as_array().unwrap().clone();
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    let ports: Vec<_> = list(&container["ports"]).into_iter().map(|port| (port, free_port())).collect();
    let port_named = |name: &Value| ports.iter().find(|(port, _)| port["name"] == *name).unwrap().1;
    let secret = |token: &str| json!({"redis_url": redis.url(), "operator_tokens": format!("ada admin {token}\n")});
    let (mut arguments, mut secrets): (Vec<_>, _) = (list(&container["args"]).iter().map(word).collect(), None);
    for (port, mapped) in &ports {
        let inside = format!("0.0.0.0:{}", port["containerPort"]);
        arguments.iter_mut().for_each(|it| *it = it.replace(&inside, &format!("127.0.0.1:{mapped}")));
    }
    for (volume, at) in list(&pod["volumes"]).iter().zip(list(&container["volumeMounts"])) {
        assert_eq!(volume["name"], at["name"]);
        let path = root.path().join(word(&at["name"]));
        arguments.iter_mut().for_each(|it| *it = it.replace(&word(&at["mountPath"]), path.to_str().unwrap()));
        if volume["configMap"]["name"] == settings["metadata"]["name"] {
            mount(&path, "..1", &settings["data"]);
        } else {
            mount(&path, "..1", &secret("the-first-s3cret-token"));
            secrets = Some(path);
        }
    }
    let variables = list(&container["env"]).into_iter().map(|variable| {
        let source = &variable["valueFrom"]["configMapKeyRef"];
        assert_eq!(source["name"], settings["metadata"]["name"]);
        (word(&variable["name"]), word(&settings["data"][word(&source["key"])]))
    });
    let server = Process::spawn(Command::new(server_program()).args(arguments).env_clear().envs(variables));
    server.await_output("Serving");

    let probe = |name: &str| {
        let asked = &container[name]["httpGet"];
        Request::get(&word(&asked["path"])).send(port_named(&asked["port"])).status
    };
    assert_eq!(["startupProbe", "readinessProbe", "livenessProbe"].map(probe), [200; 3]);
    let [public, admin] = ["http", "admin"].map(|name| port_named(&name.into()));
    let mut browser = Browser::new(public);
    browser.log_in("ann");
    assert_eq!(browser.member("user"), "ann");
    let status = |token: &str, port| {
        Request::get("/.edge-session/stats").header("authorization", format!("Bearer {token}")).send(port).status
    };
    assert_eq!([public, admin].map(|port| status("the-first-s3cret-token", port)), [404, 200]);
    mount(&secrets.unwrap(), "..2", &secret("the-second-s3cret-token"));
    eventually("the new secret is in use", || status("the-second-s3cret-token", admin) == 200);

    let held = browser.hold(Request::get("/"));
    redis.node().kill();
    assert_eq!(["startupProbe", "readinessProbe", "livenessProbe"].map(probe), [503, 200, 200]);
    server.signal("TERM");
    held.release().ok();
    assert!(server.wait().success() && !server.log().contains("drain-cut-short"));
    let settings: toml::Table = word(&settings["data"]["edge-session.toml"]).parse().unwrap();
    let drain = settings["proxy"]["drain_timeout"].as_str().unwrap().trim_end_matches('s').parse().ok();
    assert!(drain.is_some() && drain < pod["terminationGracePeriodSeconds"].as_u64());
}
