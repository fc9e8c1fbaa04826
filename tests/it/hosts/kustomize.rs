//! As a kustomize function, validator and legacy plugin, and as patches.

use serde_json::json;

use super::rig::*;
use crate::support::*;

pub const BUILD: &str = "kustomize build --enable-alpha-plugins --enable-exec";

pub fn shipped_entry() -> String {
    std::fs::read_to_string(in_repository("krm/entries/strip.yaml")).unwrap()
}

/// With another `spec`, or none.
fn entry(spec: &str) -> String {
    shipped_entry().split("\nspec:").next().unwrap().to_owned() + "\n" + spec
}

#[test]
#[ignore = "needs kustomize"]
fn the_examples_are_repaired_and_their_renders_are_current() {
    for (example, installed) in [("pytorch-operator", "base"), ("jobset", "installed")] {
        let path = in_repository("examples").join(example);
        let run = |line: &str| Run::of(Folder::new().command(line).current_dir(&path), b"").exits(0).stdout;
        let file = |name| std::fs::read_to_string(path.join(name)).unwrap();
        assert_eq!(run(&format!("kustomize build {installed}")), file("running.yaml"));
        let unguarded = "cp -r . \"$HOME/copy\" && cd \"$HOME/copy/overlay\" && : > selector-guard.yaml && kustomize build";
        let folder = Folder::new();
        assert_eq!(
            Run::of(folder.command("bash -c").arg(unguarded).current_dir(&path), b"").exits(0).stdout,
            file("rendered.yaml")
        );
        let selectors = |text: &str| {
            objects(text).iter().map(|object| object["spec"]["selector"].clone()).collect::<Vec<_>>()
        };
        assert_eq!(selectors(&run(&format!("{BUILD} overlay"))), selectors(&file("running.yaml")));
    }
}

fn layered() -> Folder {
    let peers = json!([{"namespaceSelector": {}, "podSelector": matching("app=prometheus")}]);
    let base = [
        deployment("web", "app=web", ""),
        deployment("own", "app=own,overlay=mine", ""),
        service("web", "app=web"),
        policy("p", matching("app=web"), peers),
    ];
    let transformer = "apiVersion: builtin\nkind: LabelTransformer\nmetadata: {name: l}\nlabels: {transformer: x}\nfieldSpecs:\n- {kind: Deployment, path: spec/selector/matchLabels}\n- {kind: Deployment, path: spec/template/metadata/labels}\n";
    Folder::new()
        .with("base/all.yaml", stream(&base))
        .with("base/kustomization.yaml", "resources: [all.yaml]\nnamePrefix: a-\ncommonLabels: {base: x}\n")
        .with("part/kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nlabels: [{pairs: {part: x}, includeSelectors: true}]\n")
        .with("overlay/labels.yaml", transformer)
        .with("overlay/guard.yaml", entry(""))
        .with("overlay/kustomization.yaml", "resources: [../base]\ncomponents: [../part]\nnamePrefix: b-\ncommonLabels: {overlay: mine}\ntransformers: [labels.yaml, guard.yaml]\n")
}

fn assert_only_source_keys_are_left(run: &Run) {
    assert_eq!(run.selector("Deployment", "b-a-web"), matching("app=web"));
    assert_eq!(run.selector("Deployment", "b-a-own"), matching("app=own,overlay=mine"));
    assert_eq!(run.selector("Service", "b-a-web"), labels("app=web"));
    assert_eq!(
        run.pod_labels("Deployment", "b-a-web"),
        labels("app=web,base=x,part=x,overlay=mine,transformer=x")
    );
    assert_eq!(
        run.object("NetworkPolicy", "b-a-p")["spec"]["ingress"][0]["from"][0]["podSelector"],
        matching("app=prometheus")
    );
}

#[test]
#[ignore = "needs kustomize"]
fn injected_keys_are_found_through_bases_components_and_transformers() {
    assert_only_source_keys_are_left(
        &layered().sh(&format!("{BUILD} overlay")).exits(0).says("strip-unconfirmed"),
    );
}

#[test]
#[ignore = "needs kustomize"]
fn it_runs_as_a_legacy_plugin_under_kubectl() {
    let folder = layered().with("overlay/guard.yaml", stream(&[config(json!(null))]));
    let home = "plugins/selector-guard.dev/v1alpha1/selectorguard";
    let install = format!("mkdir -p {home} && ln -s \"$(command -v selector-guard)\" {home}/SelectorGuard");
    assert_only_source_keys_are_left(&folder.sh(&format!("{install} && KUSTOMIZE_PLUGIN_HOME=$PWD/plugins kubectl kustomize --enable-alpha-plugins overlay")).exits(0));
}

#[test]
#[ignore = "needs kustomize"]
fn a_validator_fails_the_build_only_on_a_change() {
    for (selector, code) in [("app=web", 0), ("app=new", 1)] {
        let folder = Folder::new()
            .with("old.yaml", stream(&[deployment("web", "app=web", "")]))
            .with("new.yaml", stream(&[deployment("web", selector, "")]))
            .with("guard.yaml", entry("spec: {baseline: [old.yaml], validateOnly: true}"))
            .with("kustomization.yaml", "resources: [new.yaml]\nvalidators: [guard.yaml]\n");
        folder.sh(BUILD).exits(code).says(if code == 0 {
            "kind: Deployment"
        } else {
            "error[selector-changed]"
        });
    }
}

#[test]
#[ignore = "needs kustomize"]
fn patches_repair_with_no_plugin_and_refuse_to_hit_another_item() {
    let release = |app: &str, peers: &[&str]| {
        let peers = peers.iter().map(|peer| json!({"podSelector": matching(peer)})).collect();
        let knative = service("web", "app=new").with("/apiVersion", "serving.knative.dev/v1");
        vec![
            service("web", app),
            stateful_set("web", app, app, "1Gi"),
            knative,
            policy("p", matching(app), peers),
        ]
    };
    let (old, new) = (release("app=old", &["app=old"]), release("app=new", &["app=new"]));
    let folder = Folder::new().with("old.yaml", stream(&old)).with("new.yaml", stream(&new));
    folder.guard("patches --for kustomize --baseline old.yaml --output patches.yaml new.yaml", "").exits(0);
    // Flux hands its post-renderers' patches to kustomize's `patches:`.
    let flux =
        documents(&folder.guard("patches --for flux --baseline old.yaml new.yaml", "").exits(0).stdout)
            .remove(0);
    for listing in
        [json!({"transformers": ["patches.yaml"]}), flux["spec"]["postRenderers"][0]["kustomize"].clone()]
    {
        folder.write("kustomization.yaml", listing.with("/resources", json!(["new.yaml"])).to_string());
        folder.write("new.yaml", stream(&new));
        let built = objects(&folder.sh("kubectl kustomize .").exits(0).stdout);
        assert!(old.iter().all(|object| built.contains(object)), "{built:#?}");
        folder.write("new.yaml", stream(&release("app=new", &["app=other", "app=new"])));
        folder.sh("kubectl kustomize .").exits(1).says("testing value /spec/ingress/0/from/0 failed");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_upgrade_that_the_server_refuses_goes_through() {
    let rig = Rig::new();
    let render = |tag, more: &str| {
        rig.folder.write("app.yaml", stream(&app("Deployment", "app=web", tag)));
        rig.folder.write("kustomization.yaml", format!("resources: [app.yaml]\n{more}"));
    };
    let deploy = || rig.sh(&format!("{BUILD} | kubectl apply -f -")).exits(0);
    render("1", "");
    deploy();
    rig.settle("deployment/web");
    let (uid, mut watch) = (rig.get("deployments/web")["metadata"]["uid"].clone(), rig.watch("web"));

    render("2", "commonLabels: {team: a}");
    rig.sh("kustomize build | kubectl apply --dry-run=server -f -").exits(1).says("field is immutable");
    rig.folder.write("guard.yaml", shipped_entry());
    for tag in [BROKEN, BROKEN, "2", "3"] {
        render(tag, "commonLabels: {team: a}\ntransformers: [guard.yaml]");
        deploy();
        if tag == BROKEN {
            eventually("the rollout stalls", || rig.list("pods").len() > REPLICAS);
        } else {
            rig.settle("deployment/web");
        }
    }
    assert_eq!((&rig.get("deployments/web")["metadata"]["uid"], watch.fewest()), (&uid, REPLICAS));
    assert!(rig.list("pods").iter().all(|pod| pod["metadata"]["labels"]["team"] == "a"));
}

/// Builds `top`, a kustomization with the guard and these fields over the folder `base`.
fn guarded(folder: &Folder, base: &[serde_json::Value], fields: &str) -> Run {
    folder.write("base/all.yaml", stream(base));
    folder.write("base/kustomization.yaml", "resources: [all.yaml]");
    folder.write("top/guard.yaml", shipped_entry());
    folder.write("top/kustomization.yaml", format!("transformers: [guard.yaml]\n{fields}"));
    folder.sh(&format!("{BUILD} --enable-helm --helm-command $HELM3 top")).exits(0)
}

#[test]
#[ignore = "needs kustomize"]
fn a_kustomization_is_read_as_kustomize_reads_it() {
    let base = [deployment("web", "app=web,team=a", "")];
    let folder = Folder::new()
        .with("top/fields.yaml", "templateLabels: [{kind: Deployment, path: spec/selector/matchLabels}]")
        .with("library/linked/kustomization.yaml", "resources: [../../base]");
    folder.sh("ln -s ../library/linked top/link").exits(0);
    for fields in [
        "Bases: [../base]\ncommonlabels: {team: a, Added: x}",
        "resources: [link]\ncommonLabels: {team: a, Added: x}",
        "resources: [../base]\nconfigurations: [fields.yaml]\nlabels: [{pairs: {Added: x}, includeTemplates: true}]",
    ] {
        let run = guarded(&folder, &base, fields);
        assert_eq!(
            (run.selector("Deployment", "web"), run.pod_labels("Deployment", "web")),
            (matching("app=web,team=a"), labels("app=web,team=a,Added=x")),
            "{fields}"
        );
    }
}

#[test]
#[ignore = "needs kustomize"]
fn what_only_a_function_sees_does_not_fail_the_build() {
    let settings = object("apps/v1", "Deployment", "settings", json!({"replicas": 2}))
        .with("/metadata/annotations", json!({"config.kubernetes.io/local-config": "true"}));
    let run = guarded(
        &Folder::new(),
        &[settings, deployment("web", "site=${SITE}", ""), service("web", "site=$(SITE)")],
        "resources: [../base]",
    );
    assert_eq!(
        (objects(&run.stdout).len(), run.selector("Deployment", "web")),
        (2, matching("site=${SITE}"))
    );
}

#[test]
#[ignore = "needs Helm"]
fn a_key_that_may_be_a_charts_own_is_named() {
    let folder = Folder::new()
        .with("top/charts/store/Chart.yaml", "{apiVersion: v2, name: store, version: 1.0.0}")
        .with("top/charts/store/values.yaml", "{}");
    folder.write("top/charts/store/templates/all.yaml", stream(&[deployment("web", "app=web", "")]));
    for chart in [
        "helmCharts: [{name: store}]",
        "helmChartInflationGenerator: [{chartName: store, chartHome: charts}]",
    ] {
        let run = guarded(&folder, &[], &format!("{chart}\ncommonLabels: {{team: a}}"))
            .says("the Helm chart store cannot be read, so `team`");
        assert_eq!(run.selector("Deployment", "web"), matching("app=web"));
    }
}

#[test]
#[ignore = "needs kustomize"]
fn an_overwritten_value_comes_back_unless_it_meant_this_builds_pods() {
    let near = |app| json!([{"topologyKey": "zone", "labelSelector": matching(app)}]);
    const TERMS: &str =
        "/spec/template/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution";
    let peers = |own| json!([{"podSelector": matching("app=gateway")}, {"podSelector": matching(own)}]);
    let base = [
        deployment("web", "app=web", "").with(TERMS, near("app=cache")),
        service("web", "app=web"),
        policy("p", json!({}), peers("app=web")),
    ];
    let run = guarded(&Folder::new(), &base, "resources: [../base]\ncommonLabels: {app: shop, team: a}");
    assert_eq!(run.object("Deployment", "web").pointer(TERMS), Some(&near("app=cache")));
    assert_eq!(run.object("NetworkPolicy", "p")["spec"]["ingress"][0]["from"], peers("app=shop"));
    assert_eq!(run.selector("Service", "web"), labels("app=shop"));
}

#[test]
#[ignore = "needs kustomize"]
fn the_key_that_parts_two_overlays_stays_and_one_that_may_is_named() {
    let outcome = |sibling: &str, fields: &str| {
        let folder =
            Folder::new().with("other/kustomization.yaml", format!("resources: [../base]\n{sibling}"));
        let base = [deployment("web", "app=web", ""), service("web", "app=web")];
        let run =
            guarded(&folder, &base, &format!("resources: [../base]\ncommonLabels: {{track: a}}\n{fields}"));
        let selectors: Vec<_> =
            objects(&run.stdout).iter().map(|object| object["spec"]["selector"].to_string()).collect();
        (
            selectors.iter().filter(|selector| selector.contains("track")).count(),
            run.rules().contains(&"overlays-merged"),
        )
    };
    assert_eq!(outcome("commonLabels: {track: b}", "nameSuffix: -canary"), (2, false));
    assert_eq!(outcome("nameSuffix: -canary", ""), (2, false));
    assert_eq!(outcome("nameSuffix: -canary", "nameSuffix: -canary"), (0, true));
    assert_eq!(outcome("", ""), (0, false));
    assert_eq!(outcome("namespace: b", "namespace: a\nnamePrefix: a-"), (0, false));
    assert_eq!(outcome("namePrefix: b-\ncommonLabels: {track: a}", ""), (0, false));
}
