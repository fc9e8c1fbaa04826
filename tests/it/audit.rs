//! `audit` on dumps and renders. `hosts/audit.rs` has it read a cluster.

use serde_json::{Value, json};

use crate::support::*;

fn audit(objects: &[Value]) -> Run {
    Folder::new().with("dump.yaml", stream(objects)).guard("audit --format json dump.yaml", "").exits(0)
}

fn dumped(objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
    objects
        .into_iter()
        .map(|object| object.with("/metadata/namespace", "shop").with("/metadata/uid", "1"))
        .collect()
}

fn owned(object: Value) -> Value {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "controller": true});
    object.with("/metadata/ownerReferences", json!([owner]))
}

#[test]
fn each_problem_is_found_and_the_worst_come_first() {
    let dump = dumped([
        deployment("by-version", "app=v,app.kubernetes.io/version=1.4.2", ""),
        deployment("by-commit", "app=c,git-sha=9f8e7d6", ""),
        stateful_set("db", "app=db", "helm.sh/chart=db-2.1.0", "1Gi"),
        deployment("charted", "app=charted", "chart=charted-1.0.0"),
        service("by-chart", "app=charted,chart=charted-1.0.0"),
        deployment("wide", "app=shop", ""),
        deployment("narrow", "app=shop,part=worker", ""),
        service_monitor("scrape", "app=gone"),
        deployment("api", "app=api", ""),
        job("schema", "app=api"),
        service("api", "app=api"),
        service("empty", "app=gone"),
        budget("empty", matching("app=gone")),
        policy("empty", matching("app=gone"), json!([])),
        deployment("web", "app=web", ""),
        service("cut-off", "app=web,team=a"),
    ]);
    let expected = [
        "half-applied Service cut-off",
        "consumer-selects-nothing Service empty",
        "consumer-selects-nothing PodDisruptionBudget empty",
        "consumer-selects-nothing NetworkPolicy empty",
        "service-too-wide Service api",
        "selector-overlap Deployment wide",
        "monitor-selects-nothing ServiceMonitor scrape",
        "volatile-selector Deployment by-version",
        "volatile-selector Deployment by-commit",
        "volatile-claim-label StatefulSet db",
        "volatile-service-selector Service by-chart",
    ];
    assert_eq!(audit(&dump).results(), expected);
}

#[test]
fn a_healthy_namespace_is_quiet() {
    let cron_job = json!({"jobTemplate": {"spec": {"template": template("app=report")}}});
    let finished = json!([{"type": "Complete", "status": "True"}]);
    let dump = dumped([
        deployment("web", "app=web", "")
            .with("/spec/template/spec/containers/0/ports", json!([{"name": "http"}])),
        pod_of("web", "a1", "app=web"),
        service("web", "app=web")
            .with("/spec/ports/0/targetPort", "http")
            .with("/metadata/labels", labels("app=web")),
        job("has-no-such-port", "app=web"),
        service_monitor("web", "app=web"),
        policy("open-to-pods-to-come", matching("app=web"), json!([{"podSelector": matching("app=later")}])),
        policy("deny-all", json!({}), json!([])),
        policy("by-the-mesh", matching("service.istio.io/canonical-name=web"), json!([])),
        service("no-selector", ""),
        service("alias", "app=gone").with("/spec/type", "ExternalName"),
        deployment("idle", "app=web,part=idle", "").with("/spec/replicas", 0),
        budget("idle", matching("part=idle")),
        object("batch/v1", "CronJob", "report", cron_job),
        policy("report", matching("app=report"), json!([])),
        deployment("api", "app=api", ""),
        job("finished", "app=api").with("/status/conditions", finished),
        service("api", "app=api"),
        owned(object("v1", "Pod", "db-1", json!({})))
            .with("/metadata/labels", labels("db=main,role=primary")),
        service("db", "db=main,role=primary"),
        owned(service("db-replicas", "db=main,role=replica")),
        deployment("cache", "app=cache", ""),
        pod_of("cache", "b2", "app=cache,shard=a"),
        service("cache-b", "app=cache,shard=b"),
        workload("StatefulSet", "queue", "app=queue", ""),
        service("queue-leader", "app=queue,queue-role=leader"),
        service("queue-0", "app=queue,statefulset.kubernetes.io/pod-name=queue-0"),
        deployment("proxy-1-24-0", "app=proxy,version=1.24.0", ""),
        deployment("reviews", "app=reviews,version=v1", ""),
    ]);
    assert_eq!(audit(&dump).results(), [""; 0]);
}

#[test]
fn pods_that_a_stalled_rollout_left_behind_are_cut_off() {
    let dump = dumped([
        deployment("web", "app=web", "team=a"),
        pod_of("web", "a1", "app=web"),
        service("web", "app=web,team=a"),
    ]);
    assert_eq!(audit(&dump).results(), ["half-applied Service web"]);
}

#[test]
fn findings_are_grouped_by_namespace_and_release() {
    let of = |release: &str, object: Value| {
        object.with("/metadata/annotations/meta.helm.sh~1release-name", release)
    };
    let dump = dumped([
        of("blue", deployment("blue", "app=web,instance=blue,version=1.0", "")),
        of("green", deployment("green", "app=web,instance=green,version=1.0", "")),
        of("green", service("green", "app=web")),
    ]);
    let text = Folder::new()
        .guard("audit", stream(&dump))
        .exits(0)
        .says("Deployment blue, of another release")
        .stdout;
    let outline = text
        .lines()
        .filter(|line| line.starts_with(['=', 'w', 'a']))
        .map(|line| line.split(':').next().unwrap());
    let expected = [
        "== namespace shop, Helm release green",
        "warning[service-too-wide]",
        "warning[volatile-selector]",
        "== namespace shop, Helm release blue",
        "warning[volatile-selector]",
        "audited 2 workloads",
    ];
    assert_eq!(Vec::from_iter(outline), expected);
}

#[test]
fn drift_from_the_last_apply_is_named_without_the_values() {
    let with_password = |password: &str| {
        deployment("web", "app=web", "")
            .with("/spec/template/spec/containers/0/env", json!([{"name": "PASSWORD", "value": password}]))
    };
    let applied_as = |applied: &Value, live: Value| {
        dumped([live.with(
            "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
            applied.to_string(),
        )])
    };
    let applied = with_password("planted-1").with("/spec/replicas", 2);
    let scaled_and_restarted = applied
        .clone()
        .with("/spec/replicas", 5)
        .with("/spec/template/metadata/annotations/restartedAt", "now");
    assert_eq!(audit(&applied_as(&applied, scaled_and_restarted)).results(), [""; 0]);

    let run = audit(&applied_as(&applied, with_password("planted-2")))
        .says("`spec.template.spec.containers[0].env[0].value` differs");
    assert!(!run.stdout.contains("planted"), "{}", run.stdout);
    audit(&applied_as(&applied, deployment("web", "app=shop", "")))
        .says("`spec.selector` differs")
        .says("would be refused");
}

#[test]
fn what_a_render_cannot_show_is_named_and_not_warned_of() {
    let render = [
        deployment("operator", "app=operator", "").with("/metadata/namespace", "monitoring"),
        object("monitoring.coreos.com/v1", "Prometheus", "main", json!({})),
        service("prometheus", "prometheus=main").with("/metadata/namespace", "monitoring"),
        service("dns-metrics", "k8s-app=kube-dns").with("/metadata/namespace", "kube-system"),
    ];
    let run = audit(&render).says("Service monitoring/prometheus, Service kube-system/dns-metrics");
    assert_eq!(run.results(), ["not-compared"]);
}

#[test]
fn a_release_secret_that_cannot_be_read_is_named() {
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "sh.helm.release.v1.web.v1"},
        "type": "helm.sh/release.v1", "data": {"release": "cGxhbnRlZA=="},
    });
    let run = audit(&dumped([deployment("web", "app=web", ""), secret]));
    assert_eq!(run.results(), ["not-compared Secret sh.helm.release.v1.web.v1"]);
    assert!(!run.stdout.contains("cGxhbnRlZA"), "{}", run.stdout);
}

#[test]
fn a_raised_rule_fails_the_audit_and_misuse_is_rejected() {
    let folder = Folder::new()
        .with("dump.yaml", stream(&[deployment("web", "app=web,version=1.0", "")]))
        .with("strict.yaml", stream(&[config(json!({"rules": {"volatile-selector": "error"}}))]));
    folder.guard("audit --config strict.yaml dump.yaml", "").exits(1).says("error[volatile-selector]");
    folder.guard("audit --baseline dump.yaml dump.yaml", "").rejects("unexpected argument '--baseline'");
    folder.guard("audit --live dump.yaml", "").rejects("either files or a cluster");
    folder.guard("audit -A -n shop", "").rejects("cannot be used with");
    folder.guard("audit --report dump.yaml dump.yaml", "").rejects("would overwrite");
    folder.guard("audit", "").rejects("empty");
}
