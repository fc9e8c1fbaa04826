//! A marker is planted in every field that the guard has no need to read, and looked for in all that it writes.

use serde_json::{Value, json};

use crate::support::*;

const MARKER: &str = "hunter2";

/// An upgrade from `old` to any other word changes every kind of immutable field.
fn release(word: &str) -> Vec<Value> {
    let secret = format!("{MARKER}-{word}");
    let pod = |workload: Value| {
        workload
            .with("/spec/template/spec/containers/0/env", json!([{"name": "PASSWORD", "value": secret}]))
            .with("/spec/template/spec/containers/0/args", json!([secret]))
            .with("/spec/template/metadata/annotations/token", MARKER)
    };
    let top = |api_version: &str, kind: &str, fields: Value| {
        let mut made = object(api_version, kind, "one", json!(null));
        made.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        made
    };
    let selector = format!("app={word}");
    let csi = json!({"driver": "d", "volumeHandle": word, "volumeAttributes": {"password": secret}});
    let objects = [
        pod(deployment("web", &selector, "")),
        pod(stateful_set("db", "app=db", "", "1Gi")).with("/spec/serviceName", word),
        pod(job("seed", "")),
        service("web", &selector),
        policy("fence", matching(&selector), json!([{"podSelector": matching(&selector)}])),
        object("v1", "Pod", "debug", json!({"containers": [{"name": "main", "args": [secret]}]})),
        object("v1", "PersistentVolume", "disk", json!({"csi": csi})),
        object(
            "v1",
            "PersistentVolume",
            "flex",
            json!({"flexVolume": {"driver": "d", "options": {"password": secret}}}),
        ),
        top(
            "storage.k8s.io/v1",
            "StorageClass",
            json!({"provisioner": "p", "parameters": {"password": secret}}),
        ),
        top("v1", "Secret", json!({"immutable": true, "type": word, "stringData": {"key": secret}})),
        top(
            "v1",
            "ConfigMap",
            json!({"immutable": true, "data": {"query": format!("up{{app=\"{word}\"}} {secret}")}}),
        ),
        object(
            "example.com/v1",
            "Backup",
            "nightly",
            json!({"podSelector": matching(&selector), "password": secret}),
        ),
    ];
    objects.map(|object| object.with("/metadata/annotations/token", MARKER)).into()
}

#[test]
fn no_report_or_lock_repeats_a_field_that_is_not_read() {
    let on_one_line =
        |objects: &[Value]| json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    let with_comments =
        |objects: &[Value]| stream(objects).replace("app: new\n", &format!("app: new # {MARKER}\n"));
    for write in [&on_one_line as &dyn Fn(&[Value]) -> String, &with_comments] {
        let folder =
            Folder::new().with("old.yaml", write(&release("old"))).with("new.yaml", write(&release("new")));
        folder.guard("lock --output lock.yaml old.yaml", "").exits(0);
        assert!(!folder.read("lock.yaml").contains(MARKER), "{}", folder.read("lock.yaml"));
        for baseline in ["old.yaml", "lock.yaml"] {
            for format in ["text", "json", "sarif", "github", "markdown"] {
                for command in ["check", "patches --for kustomize"] {
                    let line =
                        format!("{command} --verbose --format {format} --baseline {baseline} new.yaml");
                    let run = folder.guard(&line, "").exits(1).says("immutable-field");
                    let said = run.stdout + &run.stderr;
                    assert!(!said.contains(MARKER), "{line}:\n{said}");
                }
            }
        }
    }
}

#[test]
fn an_error_in_the_input_gives_its_place_and_none_of_its_text() {
    for input in [
        "kind: Deployment\npassword: [hunter2\nspec: {}\n",
        "kind: Deployment\nspec: *hunter2\n",
        "apiVersion: v1\nmetadata: {name: db}\ndata: {password: hunter2}\n",
        "- password: hunter2\n",
        "kind: Deployment\npassword: {{ hunter2 }}\n",
    ] {
        let run = Folder::new().guard("", input).rejects("stdin:");
        assert!(!run.stderr.contains(MARKER), "{}", run.stderr);
    }
}

#[test]
fn an_immutable_field_of_a_custom_workload_is_named_and_not_quoted() {
    let worker = |password: &str| {
        let spec =
            json!({"selector": matching("app=web"), "template": template("app=web"), "login": password});
        stream(&[object("example.com/v1", "Worker", "web", spec)])
    };
    let kind = json!({"group": "example.com", "kind": "Worker", "template": "spec.template", "selector": "spec.selector", "immutable": ["spec.login"]});
    let folder = Folder::new()
        .with("old.yaml", worker("old"))
        .with("config.yaml", config(json!({"kinds": [kind]})).to_string());
    let run = folder
        .guard("check --config config.yaml --baseline old.yaml --format json", worker(MARKER))
        .exits(1)
        .says("spec.login");
    assert!(!run.stdout.contains(MARKER), "{}", run.stdout);
}
