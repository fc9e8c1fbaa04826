//! What cannot be used is named, with its file and line, and nothing is handed on.

use crate::support::*;

const DEPLOYMENT: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n";

#[test]
fn the_message_names_the_cause_in_a_render_and_in_a_baseline() {
    for (text, line, cause) in [
        (format!("{DEPLOYMENT}  name: [web\n").into_bytes(), 4, "invalid YAML"),
        (format!("{DEPLOYMENT}  name: *nowhere\n").into(), 4, "invalid YAML"),
        (format!("{DEPLOYMENT}  name: {{{{ .Values.name }}}}\n").into(), 4, "unrendered template"),
        (format!("{{{{- if .Values.on }}}}\n{DEPLOYMENT}").into(), 1, "unrendered template"),
        (format!("{DEPLOYMENT}<<<<<<< ours\n  name: a\n").into(), 4, "merge conflict"),
        ("NAME   READY   AGE\nweb    1/1     5d\n".into(), 1, "the table that `kubectl get` prints"),
        ("Error: release: not found\n".into(), 1, "an error message"),
        ("Error: no such chart\n".into(), 1, "an error message"),
        ("No resources found in shop namespace.\n".into(), 1, "a message from `kubectl get`"),
        ("# values\nreplicas: 3\n".into(), 2, "no `kind`"),
        ("- kind: Deployment\n".into(), 1, "bare list"),
        ("{\"kind\": \"Role\"}\n{\"kind\": \"Deployment\",\n".into(), 2, "invalid YAML"),
        ("kind: Role\r---\rkind: Deployment\r".into(), 1, "a carriage return alone"),
        (b"k\0i\0n\0d\0:\0 \0R\0".to_vec(), 1, "UTF-16 with no byte-order mark"),
    ] {
        let folder = Folder::new().with("old.yaml", &text);
        folder.guard("", &text).rejects(cause).says(&format!("stdin:{line}:"));
        folder.guard("--baseline old.yaml", "").rejects(cause).says(&format!("old.yaml:{line}:"));
    }
}

#[test]
fn broken_yaml_in_an_object_of_no_interest_passes() {
    let render = "kind: ConfigMap\ndata:\n  a: [\n";
    assert_eq!(Folder::new().guard("", render).exits(0).stdout, render);
}

#[test]
fn a_missing_or_empty_baseline_is_no_first_install() {
    let folder =
        Folder::new().with("empty.yaml", "").with("first.yaml", "apiVersion: v1\nkind: List\nitems: []\n");
    let render = stream(&[deployment("web", "app=web", "")]);
    folder.guard("--baseline missing.yaml", &render).rejects("cannot read missing.yaml");
    folder.guard("--baseline empty.yaml", &render).rejects("empty.yaml is empty");
    assert_eq!(folder.guard("--baseline first.yaml", &render).exits(0).stderr, "");
}

#[test]
fn a_config_or_a_misspelt_lock_is_no_first_install() {
    for kind in ["SelectorGuard", "selectorlock", "SelectorLock."] {
        let folder = Folder::new()
            .with("old.yaml", format!("apiVersion: selector-guard.dev/v1alpha1\nkind: {kind}\n"));
        folder.guard("--baseline old.yaml", "").rejects("this is no baseline").says("old.yaml:2");
    }
}

#[test]
fn a_mistake_in_the_config_is_pointed_at() {
    for (spec, line, cause) in [
        ("  namespace: a\n  basline: [a]", 4, "did you mean `baseline`"),
        ("  strip:\n    key: [a]", 4, "did you mean `keys`"),
        ("  baseline: a.yaml", 3, "expected a list"),
        ("  pins:\n  - kind: Deploymnt\n    name: a", 4, "did you mean `Deployment`"),
        ("  pins:\n  - kind: Deployment\n    name: a\n    selector: {app: a}", 6, "unknown field `app`"),
        (
            "  pins:\n  - kind: Deployment\n    name: a\n    selector: {matchLabels: {a: 1.5}}",
            6,
            "needs quotes",
        ),
        ("  pins:\n  - kind: Deployment\n    name: a\n    selector: {}", 6, "it is empty"),
        ("  kinds:\n  - {kind: Worker, selector: spec.selector}", 4, "needs a `template`"),
    ] {
        let folder = Folder::new().with("c.yaml", format!("kind: SelectorGuard\nspec:\n{spec}\n"));
        folder.guard("--config c.yaml", "").rejects(cause).says(&format!("c.yaml:{line}:"));
    }
}

#[test]
fn an_empty_render_passes_the_filter_and_no_other_command() {
    for render in ["", "\n", "---\n# nothing\n", "Pulled: example.com/chart:1\nDigest: sha256:00\n"] {
        assert_eq!(Folder::new().guard("", render).exits(0).stdout, render);
        Folder::new().guard("check", render).rejects("the render is empty");
        Folder::new().guard("lock", render).rejects("the render is empty");
    }
}

#[test]
fn options_that_would_be_ignored_are_refused() {
    Folder::new().guard("--context prod", "").rejects("without `--live`");
    Folder::new().guard("chekc", "").rejects("check");
    Folder::new().guard("explain selector-pined", "").rejects("did you mean `selector-pinned`");
}

#[test]
fn an_invalid_label_in_the_baseline_is_never_copied_into_the_output() {
    let old = [deployment("web", "app=web", ""), service("dns", "app=dns,a b=c")];
    let new = [deployment("web", "app=web,team=a", ""), service("dns", "app=dns,team=a")];
    assert_eq!(upgrade(&old, &new).exits(0).selector("Service", "dns"), labels("app=dns,team=a"));
}
