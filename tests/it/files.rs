//! Paths, outputs and options.

use serde_json::json;

use crate::support::*;

fn release(name: &str, selector: &str) -> String {
    stream(&[deployment(name, selector, "")])
}

#[test]
fn a_secrets_data_is_never_quoted() {
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"key": "c2VjcmV0"}});
    let workload = object(
        "apps/v1",
        "Deployment",
        "web",
        json!({"template": {"metadata": {}}, "selector": matching("app=new")}),
    );
    let folder =
        Folder::new().with("old.yaml", release("web", "app=old")).with("secret.json", secret.to_string());
    for (options, input, code) in [
        ("", format!("{workload}{secret}"), 0),
        (
            "",
            json!({"kind": "List", "items": [secret, workload.clone().with("/spec", json!({})), secret]})
                .to_string(),
            0,
        ),
        ("", "{kind: Secret, data: {key: c2VjcmV0]}".to_owned(), 2),
        ("", "data:\n  key: \"c2VjcmV0\" x\n\"kind\": Secret\n".to_owned(), 2),
        ("--config secret.json", String::new(), 2),
    ] {
        let run = folder
            .guard(&format!("--verbose --baseline old.yaml --report report.json {options}"), &input)
            .exits(code)
            .says("--> ");
        assert!(!(run.stderr.clone() + &folder.read("report.json")).contains("c2VjcmV0"), "{}", run.stderr);
    }
}

#[test]
fn runs_that_add_to_one_lock_at_once_lose_nothing() {
    let folder = Folder::new();
    let names: Vec<_> = (0..8).map(|index| format!("w{index}")).collect();
    std::thread::scope(|threads| {
        for name in &names {
            threads.spawn(|| {
                folder
                    .guard("lock --output lock.yaml", release(name, &format!("app={}", name.as_str())))
                    .exits(0)
            });
        }
    });
    let lock = documents(&folder.read("lock.yaml")).remove(0);
    assert_eq!(
        lock["workloads"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["name"].as_str().unwrap())
            .collect::<Vec<_>>(),
        names
    );
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1, "something was left beside the lock");
}

#[test]
fn an_option_is_honoured_or_refused() {
    let folder = Folder::new()
        .with("old.yaml", release("db", "app=db"))
        .with("new.yaml", release("db", "app=db") + &release("web", "app=web,chart=web-1.0.0"));
    for (line, cause) in [
        ("explain --baseline old.yaml", "unexpected argument '--baseline'"),
        ("migrate --strip team new.yaml", "unexpected argument '--strip'"),
        ("migrate --report report.json new.yaml", "unexpected argument '--report'"),
        ("--no-dry-run lock new.yaml", "unexpected argument '--no-dry-run'"),
        ("lock --update new.yaml", "needs `--output FILE`"),
        ("lock --check --output - new.yaml", "needs `--output FILE`"),
        ("--report -", "would be mixed into the output"),
        ("check --baseline old.yaml --report ./old.yaml new.yaml", "would overwrite old.yaml"),
    ] {
        folder.guard(line, "").rejects(cause);
    }
    assert_eq!(
        folder.guard("check --baseline old.yaml new.yaml", "").exits(0).rules(),
        ["volatile-selector"]
    );
    assert_eq!(
        folder.guard("check --baseline old.yaml --strip chart new.yaml", "").exits(0).rules(),
        [""; 0]
    );
}

#[test]
fn a_file_that_only_goes_with_manifests_is_no_baseline_and_no_render() {
    let folder = Folder::new()
        .with("web.yaml", release("web", "app=web"))
        .with(
            "overlay/kustomization.yaml",
            "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: [../base]\n",
        )
        .with("kubeconfig.yaml", "apiVersion: v1\nkind: Config\nclusters: []\n")
        .with("chart/values.yaml", "replicas: 2\n");
    for (path, cause) in [
        ("overlay/kustomization.yaml", "it is a kustomization"),
        ("overlay", "it is a kustomization"),
        ("kubeconfig.yaml", "it is a kubeconfig"),
    ] {
        folder
            .guard(&format!("check --baseline {path} web.yaml"), "")
            .rejects(&format!("no baseline: {cause}"));
        folder.guard(&format!("check {path}"), "").rejects(&format!("no render: {cause}"));
    }
    folder.guard("check --baseline chart web.yaml", "").rejects("has no Kubernetes object");
    let flux = stream(&[object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", json!({}))]);
    assert_eq!(folder.guard("", &flux).exits(0).stdout, flux);
}

#[test]
fn a_dash_as_the_output_is_stdout() {
    let folder = Folder::new().with("old.yaml", release("web", "app=old"));
    for command in ["lock", "patches --for kustomize"] {
        let print = |output| {
            folder
                .guard(&format!("{command} --baseline old.yaml {output}"), release("web", "app=new"))
                .exits(0)
                .stdout
        };
        assert_eq!([print("--output -"), print("--output /dev/stdout")], [print(""), print("")]);
    }
    assert!(!folder.path("-").exists());
}

#[cfg(unix)]
#[test]
fn a_folder_follows_links_and_a_loop_is_an_error() {
    let folder = Folder::new()
        .with("old.yaml", release("web", "app=old"))
        .with("shared/web.yaml", release("web", "app=new"))
        .with("render/db.yaml", release("db", "app=db"));
    folder
        .sh("ln -s ../shared render/one && ln -s ../shared render/two && ln -s nowhere render/broken")
        .exits(0);
    assert_eq!(folder.guard("check --baseline old.yaml render", "").exits(1).rules(), ["selector-changed"]);
    folder
        .sh("ln -s ../render shared/back && selector-guard check render")
        .rejects("render/one/back is a link to a folder that it lies in");
}

#[test]
fn a_lock_is_known_for_the_same_file_by_any_path() {
    for named in ["../locks/lock.yaml", "../locks"] {
        let folder = Folder::new()
            .with("config/c.yaml", format!("spec: {{baseline: [{named}]}}"))
            .with("locks/README", "");
        folder.guard("lock --output locks/lock.yaml", release("web", "app=old")).exits(0);
        folder
            .guard("lock --config config/c.yaml --update --output locks/lock.yaml", release("web", "app=new"))
            .exits(0);
        assert_eq!(
            documents(&folder.read("locks/lock.yaml"))[0]["workloads"][0]["selector"],
            matching("app=new")
        );
    }
}
