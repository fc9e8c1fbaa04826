//! `migrate`.

mod many;
mod overlaps;
mod releases;
mod stateful;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::helm::{helm_rig, write_chart};
use super::rig::*;
use super::terminal::at_a_terminal;
use crate::support::*;

const MIGRATE: &str = "selector-guard migrate new.yaml --yes --timeout 90s";

fn prepare(kind: &str, old: &str, new: &str) -> Rig {
    let rig = Rig::new();
    rig.apply(&app(kind, old, "1")).exits(0);
    rig.settle(&format!("{kind}/web"));
    rig.folder.write("new.yaml", stream(&app(kind, new, "1")));
    rig
}

fn plural(kind: &str) -> String {
    kind.to_lowercase() + "s"
}

/// In the order of the objects' names.
fn uids(rig: &Rig, plural: &str) -> Vec<Value> {
    rig.list(plural).iter().map(|object| object["metadata"]["uid"].clone()).collect()
}

/// A workload's cells in the plan's table, after its name.
#[track_caller]
fn row(run: &Run, name: &str) -> String {
    let line = run.stdout.lines().find(|line| line.contains(&format!("/{name}  "))).expect(&run.stdout);
    Vec::from_iter(line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).skip(1)).join(" | ")
}

/// What a rollout of `app` may take away.
fn floor(kind: &str) -> usize {
    if kind == "Deployment" { REPLICAS } else { REPLICAS - 1 }
}

/// The names of the Secrets that hold a journal.
fn journals(rig: &Rig) -> Vec<Value> {
    let secrets =
        rig.list("secrets").into_iter().filter(|secret| secret["type"] == "selector-guard.dev/migration");
    secrets.map(|secret| secret["metadata"]["name"].clone()).collect()
}

#[track_caller]
fn assert_arrived(rig: &Rig, kind: &str, selector: &str) {
    rig.settle(&format!("{kind}/web"));
    eventually("no pod is left over", || rig.list("pods").len() == REPLICAS);
    let workload = rig.get(&format!("{}/web", plural(kind)));
    assert_eq!(
        (&workload["spec"]["selector"], &rig.get("services/web")["spec"]["selector"]),
        (&matching(selector), &labels(selector))
    );
    let children: Vec<_> =
        ["replicasets", "controllerrevisions", "pods"].iter().flat_map(|plural| rig.list(plural)).collect();
    let present: Vec<_> =
        children.iter().chain([&workload]).map(|object| &object["metadata"]["uid"]).collect();
    for child in &children {
        assert!(
            present.contains(&&child["metadata"]["ownerReferences"][0]["uid"]),
            "{} is an orphan",
            child["metadata"]["name"]
        );
    }
    let mut everything = children
        .iter()
        .chain([&workload])
        .map(|object| object.clone().with("/metadata/managedFields", json!(null)));
    assert_eq!(
        everything.find(|object| object.to_string().contains("selector-guard")),
        None,
        "a bridge label is left"
    );
    assert!(journals(rig).is_empty());
}

fn migrates(kind: &str) {
    for (old, new) in [
        ("app=web", "app=web,team=a"),
        ("app=web,team=a", "app=web"),
        ("app=web", "app=shop"),
        ("app=web,tier=a", "app=web,tier=b"),
    ] {
        let rig = prepare(kind, old, new);
        let claims = || uids(&rig, "persistentvolumeclaims");
        rig.apply(&[budget("outside-the-render", matching(old))]).exits(0);
        let (claims_before, mut watch) = (claims(), rig.watch("web"));
        rig.sh(MIGRATE).exits(0).says("Done.");
        assert_arrived(&rig, kind, new);
        assert_eq!(
            (claims(), claims_before.len()),
            (claims_before, if kind == "StatefulSet" { REPLICAS } else { 0 })
        );
        let budget =
            rig.get("poddisruptionbudgets/outside-the-render")["spec"]["selector"]["matchLabels"].clone();
        let pairs = budget
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| format!("{key}={}", value.as_str().unwrap()));
        let selected = rig.sh(&format!(
            "kubectl get pods --output name --selector {}",
            pairs.collect::<Vec<_>>().join(",")
        ));
        assert_eq!(
            selected.exits(0).stdout.lines().count(),
            REPLICAS,
            "{old} to {new}: the budget has {budget}"
        );

        rig.sh("kubectl apply -f new.yaml").exits(0);
        rig.apply(&app(kind, new, "2")).exits(0);
        assert_arrived(&rig, kind, new);
        assert!(
            rig.list("pods").iter().all(|pod| pod["spec"]["containers"][0]["image"] == "example.com/app:2")
        );
        assert!(watch.fewest() >= floor(kind), "{old} to {new}: down to {}", watch.fewest());
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_deployment_moves() {
    migrates("Deployment");
}

#[test]
#[ignore = "needs a cluster"]
fn a_stateful_set_moves() {
    migrates("StatefulSet");
}

#[test]
#[ignore = "needs a cluster"]
fn a_daemon_set_moves() {
    migrates("DaemonSet");
}

#[test]
#[ignore = "needs a cluster"]
fn a_service_is_not_handed_to_a_workload_that_does_not_exist_yet() {
    let rig = prepare("Deployment", "app=web", "app=web,team=a");
    let moved = app("Deployment", "app=web,team=a", "1").remove(1);
    rig.folder
        .write("new.yaml", stream(&[moved, deployment("next", "app=next", ""), service("web", "app=next")]));
    let mut watch = rig.watch("web");
    rig.sh(MIGRATE).exits(0);
    assert_eq!(
        (&rig.get("services/web")["spec"]["selector"], watch.fewest()),
        (&labels("app=web"), REPLICAS)
    );
}

fn is_write(request: &str) -> bool {
    !request.starts_with("GET")
        && !request.contains("dryRun")
        && !request.contains("selfsubjectaccessreviews")
}

#[test]
#[ignore = "needs a cluster"]
fn it_only_plans_until_it_is_told_to_act() {
    let rig = prepare("Deployment", "app=web", "app=shop");
    let proxy = Proxy::start(&rig, |_| Reaction::Forward);
    let line = "selector-guard migrate --kubeconfig proxied < new.yaml";
    rig.sh(line).exits(0).says("1. roll out the temporary pod label").says("Nothing was changed");
    at_a_terminal(&rig.folder, line, "n\n").exits(0).says("Go ahead?").says("Nothing was changed");
    assert!(!proxy.requests().iter().any(|request| is_write(request)));
    at_a_terminal(&rig.folder, line, "y\n").exits(0).says("Done.");
    rig.sh(line).exits(0).says("Nothing to migrate");
}

/// Runs `line` until it ends by itself. A run is killed as soon as the server has taken one change from it, so there
/// is a kill after every change to the cluster. Returns the number of those changes.
#[track_caller]
fn kill_after_each_write(rig: &Rig, line: &str) -> usize {
    let running = Arc::new(Mutex::new(None::<std::process::Child>));
    let victim = running.clone();
    // A run that was killed every time would never get further, in two places. Each run begins by claiming the
    // journal, so only the first write to the journal after a change is fatal. And a resumed run sends the last
    // creation again, to learn that the object exists.
    let (mut has_written_the_journal, mut last_change) = (false, String::new());
    let proxy = Proxy::start(rig, move |request| {
        if !is_write(request) {
            return Reaction::Forward;
        }
        let is_fatal = if request.contains("/secrets") {
            !std::mem::replace(&mut has_written_the_journal, true)
        } else {
            has_written_the_journal = false;
            std::mem::replace(&mut last_change, request.to_owned()) != request || !request.starts_with("POST")
        };
        let victim = victim.clone();
        let kill = move || victim.lock().unwrap().as_mut().unwrap().kill().unwrap();
        if is_fatal { Reaction::ForwardThen(Box::new(kill)) } else { Reaction::Forward }
    });
    let mut kills = 0;
    let status = loop {
        let mut command = rig.folder.command(&format!("{line} --kubeconfig proxied"));
        running.lock().unwrap().replace(command.stdout(std::process::Stdio::null()).spawn().unwrap());
        let mut ended = None;
        eventually("it ends", || {
            ended = running.lock().unwrap().as_mut().unwrap().try_wait().unwrap();
            ended.is_some()
        });
        match ended.unwrap().code() {
            None if kills < 120 => kills += 1,
            code => break code,
        }
    };
    let mut changes = proxy.requests();
    changes.retain(|request| is_write(request) && !request.contains("/secrets"));
    assert_eq!(status, Some(0), "after {kills} kills: {changes:#?}");
    changes.len()
}

#[test]
#[ignore = "needs a cluster"]
fn killed_after_each_write_it_resumes() {
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        for new in ["app=web,team=a", "app=shop"] {
            let rig = prepare(kind, "app=web", new);
            let mut watch = rig.watch("web");
            let kills = kill_after_each_write(&rig, MIGRATE);
            assert_arrived(&rig, kind, new);
            assert!(
                kills > 4 && watch.fewest() >= floor(kind),
                "{kind} to {new}: {kills} kills, down to {}",
                watch.fewest()
            );
        }
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_operators_loop_succeeds_afterwards() {
    for (kind, new) in [
        ("Deployment", "app=web,team=a"),
        ("Deployment", "app=shop"),
        ("StatefulSet", "app=web,team=a"),
        ("DaemonSet", "app=web,team=a"),
    ] {
        let rig = prepare(kind, "app=web", new);
        let owner = rig.get("services/web");
        let owners =
            json!([{"apiVersion": "v1", "kind": "Service", "name": "web", "uid": owner["metadata"]["uid"]}]);
        let wanted = app(kind, new, "1").remove(1).with("/metadata/ownerReferences", owners.clone());
        let url = format!("/apis/apps/v1/namespaces/{}/{}", rig.namespace, plural(kind));
        api().call("PATCH", &format!("{url}/web"), json!({"metadata": {"ownerReferences": owners}}));
        let complaint = rig.apply(std::slice::from_ref(&wanted)).exits(1).stderr;
        rig.folder.write("complaint", complaint.split_once("spec.selector: ").map_or(new, |(_, rest)| rest));
        let (stop, successes) = (AtomicBool::new(false), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !stop.load(Ordering::SeqCst) {
                    let applied = [("POST", url.clone()), ("PUT", format!("{url}/web"))]
                        .map(|(method, url)| api().call(method, &url, wanted.clone()));
                    successes.fetch_add(
                        applied.iter().filter(|answer| answer["kind"] == kind).count(),
                        Ordering::SeqCst,
                    );
                    std::thread::sleep(std::time::Duration::from_millis(20));
                }
            });
            let run = rig.sh(&format!(
                "selector-guard migrate {kind}/web --selector \"$(cat complaint)\" --yes --timeout 90s"
            ));
            stop.store(true, Ordering::SeqCst);
            run.exits(0);
        });
        assert!(successes.into_inner() > 0);
        rig.settle(&format!("{kind}/web"));
        let workload = rig.get(&format!("{}/web", plural(kind)));
        assert_eq!(
            (&workload["spec"]["selector"], &workload["metadata"]["ownerReferences"]),
            (&matching(new), &owners)
        );
        assert!(
            rig.list("replicasets")
                .iter()
                .chain(&rig.list("pods"))
                .all(|child| child["metadata"]["ownerReferences"].is_array())
        );
    }
}

#[test]
#[ignore = "needs a cluster"]
fn helm_keeps_its_release_and_the_live_replica_count_stays() {
    for major in [3, 4] {
        let rig = helm_rig(major);
        let chart = |selector, tag| {
            let mut objects = app("Deployment", selector, tag);
            objects[1]["spec"].as_object_mut().unwrap().remove("replicas");
            write_chart(&rig.folder, &objects);
        };
        chart("app=web", "1");
        rig.sh("helm install web chart && kubectl scale deployment/web --replicas 3").exits(0);
        rig.settle("deployment/web");
        chart("app=shop", "2");
        rig.sh("helm template web chart | selector-guard migrate --namespace $NS --yes && helm upgrade web chart").exits(0);
        assert_arrived(&rig, "Deployment", "app=shop");
        // A conflict here would mean that the migration had kept the field for itself.
        write_chart(&rig.folder, &[service("web", "app=other")]);
        rig.sh("helm upgrade web chart").exits(0);
        assert!(rig.list("deployments").is_empty());
    }
}

#[test]
#[ignore = "needs a cluster"]
fn it_refuses_before_any_change() {
    let rig = prepare("Deployment", "app=web,team=a", "app=web");
    // A Service has no generation, and a Deployment's version also changes with its status.
    let versions = || {
        let pods: Vec<_> =
            rig.list("replicasets").iter().map(|set| set["metadata"]["labels"].clone()).collect();
        let version = |resource, field: &str| rig.get(resource)["metadata"][field].to_string();
        (version("deployments/web", "generation"), version("services/web", "resourceVersion"), pods)
    };
    let is_refused = |reason| {
        let before = (versions(), rig.get("deployments/web")["metadata"]["uid"].clone());
        rig.sh(MIGRATE).exits(1).says(reason);
        assert_eq!((versions(), rig.get("deployments/web")["metadata"]["uid"].clone()), before);
        assert!(journals(&rig).is_empty());
    };
    rig.apply(&[deployment("other", "app=web,team=b", "").with("/spec/replicas", 0)]).exits(0);
    eventually("the other Deployment has its ReplicaSet", || rig.list("replicasets").len() == 2);
    is_refused("would take the pods of Deployment");
    rig.sh("kubectl delete deployment other --cascade=foreground").exits(0);
    rig.apply(&app("Deployment", "app=web,team=a", BROKEN)).exits(0);
    eventually("the rollout has begun", || rig.list("replicasets").len() == 2);
    is_refused("rollout under way");
    rig.apply(&app("Deployment", "app=web,team=a", "1")).exits(0);
    rig.settle("deployment/web");
    rig.restrict_to(
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "patch", "delete"]}]),
    );
    is_refused("may not create deployments");
}

#[test]
#[ignore = "needs a cluster"]
fn an_account_that_may_not_write_secrets_keeps_the_journal_in_a_file() {
    let rig = prepare("Deployment", "app=web", "app=web,team=a");
    let settings = object("v1", "ConfigMap", "settings", json!(null)).with("/immutable", true);
    rig.folder
        .write("new.yaml", stream(&[app("Deployment", "app=web,team=a", "1"), vec![settings]].concat()));
    let rule = |resources: &[&str], verbs: &[&str]| json!({"apiGroups": ["*"], "resources": resources, "verbs": verbs});
    rig.restrict_to(json!([
        rule(&["deployments"], &["get", "list", "create", "patch", "delete"]),
        rule(&["replicasets", "pods"], &["list", "patch"]),
        rule(&["services"], &["get", "list", "patch"]),
        rule(&["statefulsets", "daemonsets", "poddisruptionbudgets", "networkpolicies"], &["list"]),
    ]));
    rig.sh(MIGRATE).exits(1).says("pass `--journal FILE`");
    rig.sh(&format!("{MIGRATE} --journal journal.json")).exits(0);
    rig.edit_kubeconfig(|config| config);
    assert_arrived(&rig, "Deployment", "app=web,team=a");
}

#[test]
#[ignore = "needs a cluster"]
fn a_timeout_says_how_things_stand_and_the_same_command_goes_on() {
    let rig = prepare("Deployment", "app=web", "app=web,team=a");
    let mut watch = rig.watch("web");
    rig.sh(&format!("kubectl create quota full --hard pods={REPLICAS}")).exits(0);
    rig.sh("selector-guard migrate new.yaml --yes --timeout 5s")
        .exits(1)
        .says("timed out after 5s")
        .says("The same command goes on from here");
    rig.sh("selector-guard audit -n $NS").says("warning[migration-unfinished]");
    rig.sh("selector-guard --live < new.yaml").refuses("migration-unfinished");
    rig.sh("kubectl delete quota full").exits(0);
    rig.sh(MIGRATE).exits(0).says("Resuming");
    assert_arrived(&rig, "Deployment", "app=web,team=a");
    assert_eq!(watch.fewest(), REPLICAS);
}

/// The fixture is never to be rewritten: every later release must finish it.
#[test]
#[ignore = "needs a cluster"]
fn a_journal_of_the_first_format_restores_a_deleted_workload() {
    let rig = Rig::new();
    rig.apply(&app("Deployment", "app=web", "1")[..1]).exits(0);
    rig.folder.write("new.yaml", stream(&app("Deployment", "app=web,team=a", "1")));
    let journal: Value = serde_json::from_str(
        &include_str!("../../../fixtures/journal-v1alpha1.json").replace("NAMESPACE", &rig.namespace),
    )
    .unwrap();
    let journal = journal.with(
        "/server",
        format!("{}/", api().kubeconfig["clusters"][0]["cluster"]["server"].as_str().unwrap()),
    );
    rig.folder
        .write("journal.json", journal.clone().with("/apiVersion", "selector-guard.dev/v2").to_string());
    rig.sh(&format!("{MIGRATE} --journal journal.json")).exits(2).says("this release reads only");
    rig.folder.write("journal.json", journal.to_string());
    rig.sh(&format!("{MIGRATE} --journal journal.json")).exits(0).says("Resuming");
    assert_arrived(&rig, "Deployment", "app=web,team=a");
}

#[test]
#[ignore = "needs a cluster"]
fn a_run_time_label_stays_and_only_a_grant_that_reaches_the_namespace_follows() {
    let (rig, other) = (prepare("Deployment", "app=web", "app=shop"), Rig::new());
    rig.sh("kubectl label namespace $NS team=retail").exits(0);
    rig.apply(&[service("primary", "app=web,role=primary")]).exits(0);
    let peer = |team: &str, app| json!({"namespaceSelector": matching(team), "podSelector": matching(app)});
    let grant = |team: &str| policy(team, json!({}), json!([peer(&format!("team={team}"), "app=web")]));
    other.apply(&[grant("billing"), grant("retail")]).exits(0);

    rig.sh(MIGRATE).exits(0).says("role: primary, selector-guard.dev/bridge-");
    assert_eq!(rig.get("services/primary")["spec"]["selector"], labels("app=shop,role=primary"));
    let peers = |name| other.get(&format!("networkpolicies/{name}"))["spec"]["ingress"][0]["from"].clone();
    assert_eq!(peers("billing"), json!([peer("team=billing", "app=web")]));
    let here = format!("team=retail,kubernetes.io/metadata.name={}", rig.namespace);
    assert_eq!(peers("retail"), json!([peer("team=retail", "app=web"), peer(&here, "app=shop")]));
}

#[test]
#[ignore = "needs a cluster"]
fn a_second_run_keeps_off_a_journal_that_is_in_use() {
    for option in ["--journal journal.json", ""] {
        let rig = prepare("Deployment", "app=web", "app=web,team=a");
        rig.sh(&format!("kubectl create quota full --hard pods={REPLICAS}")).exits(0);
        let line = format!("{MIGRATE} {option}");
        std::thread::scope(|threads| {
            let first = threads.spawn(|| rig.sh(&line));
            eventually("the first run has begun", || {
                rig.folder.path("journal.json").exists() || !journals(&rig).is_empty()
            });
            // With another temporary folder, it is as if on another machine.
            let second = rig.sh(&format!("TMPDIR=$PWD {line}"));
            rig.sh("kubectl delete quota full").exits(0);
            assert!(!second.exits(2).says("another run is carrying out").stdout.contains("[1/"));
            first.join().unwrap().exits(0).says("Done.");
        });
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_signal_at_the_deletion_and_a_creation_that_fails_once_still_leave_a_workload() {
    let rig = prepare("Deployment", "app=web", "app=web,team=a");
    let (process, mut has_failed) = (rig.folder.path("process"), false);
    let _proxy = Proxy::start(&rig, move |request| {
        let is_real = request.contains("/deployments") && !request.contains("dryRun");
        if is_real && request.starts_with("POST") && !std::mem::replace(&mut has_failed, true) {
            let id = std::fs::read_to_string(&process).unwrap();
            Run::of(std::process::Command::new("sh").args(["-c", &format!("kill -TERM {id}")]), b"").exits(0);
            return Reaction::Answer(500);
        }
        Reaction::Forward
    });
    rig.sh(&format!("echo $$ >process; exec {MIGRATE} --kubeconfig proxied"))
        .exits(1)
        .says("trying again")
        .says("No workload is left deleted");
    assert_eq!(rig.get("deployments/web")["spec"]["selector"], matching("app=web,team=a"));

    // Nor does the resumed run bring back a workload that somebody has deleted since.
    rig.sh(&format!("kubectl delete deployment web && {MIGRATE}")).exits(0).says("it stays deleted");
    assert!(rig.list("deployments").is_empty() && journals(&rig).is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn it_refuses_to_race_argo_cd_until_that_is_accepted() {
    let rig = prepare("Deployment", "app=web", "app=web,team=a");
    rig.sh("kubectl annotate deployment web argocd.argoproj.io/tracking-id=shop:apps/Deployment:shop/web")
        .exits(0);
    rig.settle("deployment/web");
    rig.sh(MIGRATE).exits(1).says("argocd app set shop --sync-policy none");
    rig.sh(&format!("{MIGRATE} --accept Deployment/web")).exits(0);
}
