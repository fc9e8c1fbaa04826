//! Tests the migration planner on small made-up clusters, without an API server.

use serde_json::{Value, json};

use super::{Consent, Impact, Migration, NextApply, WantedSelector};
use crate::input::Stream;
use crate::model::{Kinds, Object};
use crate::yaml::{self, Source};

use crate::model::testing::{labels, selector};

fn object(api_version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "shop", "uid": name}, "spec": spec})
}

fn deployment(name: &str, own: &str) -> Value {
    object(
        "apps/v1",
        "Deployment",
        name,
        &json!({"selector": selector(own), "template": {"metadata": {"labels": labels(own)}}}),
    )
}

fn service(own: &str) -> Value {
    object("v1", "Service", "front", &json!({"selector": labels(own)}))
}

fn policy(namespaces: &str, pods: &str) -> Value {
    let peer = json!({"namespaceSelector": selector(namespaces), "podSelector": selector(pods)});
    object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "p",
        &json!({"podSelector": {}, "ingress": [{"from": [peer]}]}),
    )
}

fn planned(live: &[Value], render: &[Value]) -> Result<Migration, String> {
    planned_with(Consent::default(), live, render)
}

fn planned_with(consent: Consent, live: &[Value], render: &[Value]) -> Result<Migration, String> {
    let render = read(render);
    Migration::plan(&WantedSelector::all_in(&render), &render, &read(live), &Kinds::with(&[]), consent)
        .map_err(|refusal| refusal.reason)
}

fn read(items: &[Value]) -> Vec<Object> {
    let kinds = Kinds::with(&[]);
    let source = Source::from_text("test", json!({"kind": "List", "items": items}).to_string()).ok().unwrap();
    Stream::read(source, &kinds).unwrap().contents(&kinds).unwrap().objects
}

/// Returns the interim and the final value of each edited selector, with a bridge label's key shown as `BRIDGE`.
fn switches(live: &[Value], render: &[Value]) -> Vec<[String; 2]> {
    let migration = planned(live, render).unwrap();
    let bridge = migration.moves[0].bridge.keys().next().map_or("BRIDGE", String::as_str);
    let shown = |value: &Value| yaml::to_flow(value).replace(bridge, "BRIDGE");
    migration.switches.iter().map(|switch| [shown(&switch.meanwhile), shown(&switch.after)]).collect()
}

#[test]
fn an_added_key_reaches_the_service_only_after_the_rollout() {
    let release = |own| [deployment("web", own), service(own)];
    assert_eq!(
        switches(&release("app=web"), &release("app=web,team=a")),
        [["{app: web}", "{app: web, team: a}"]]
    );
    assert!(planned(&release("app=web"), &release("app=web")).unwrap().moves.is_empty());
}

#[test]
fn a_run_time_label_stays_throughout_whether_or_not_the_render_has_the_service() {
    let live = [deployment("db", "app=db"), service("app=db,role=primary")];
    let expected = [["{role: primary, BRIDGE: \"true\"}", "{app: pg, role: primary}"]];
    assert_eq!(switches(&live, &[deployment("db", "app=pg"), service("app=pg,role=primary")]), expected);
    assert_eq!(switches(&live, &[deployment("db", "app=pg")]), expected);
}

#[test]
fn a_pod_disruption_budget_takes_both_values_and_needs_no_bridge() {
    let budget = object("policy/v1", "PodDisruptionBudget", "b", &json!({"selector": selector("app=web")}));
    assert_eq!(
        switches(&[deployment("web", "app=web"), budget], &[deployment("web", "app=shop")]),
        [[
            "{matchExpressions: [{key: app, operator: In, values: [web, shop]}]}",
            "{matchLabels: {app: shop}}"
        ]]
    );
}

#[test]
fn someone_elses_grant_gets_a_peer_for_this_namespace_only_if_it_reaches_it() {
    let mut namespace = object("v1", "Namespace", "shop", &json!({}));
    namespace["metadata"]["labels"] = json!({"team": "retail"});
    let after = |team| {
        switches(
            &[namespace.clone(), deployment("web", "app=web"), policy(team, "app=web")],
            &[deployment("web", "app=shop")],
        )
    };
    assert!(after("team=billing").is_empty());
    let peers = "[{namespaceSelector: {matchLabels: {team: retail}}, podSelector: {matchLabels: {app: web}}}, \
        {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop, team: retail}}, podSelector: {matchLabels: {app: shop}}}]";
    assert_eq!(after("team=retail"), [[peers, peers]]);
}

#[test]
fn a_service_is_not_handed_to_a_workload_that_only_the_render_has() {
    let render = [deployment("web", "app=web,team=a"), deployment("next", "app=next"), service("app=next")];
    assert!(switches(&[deployment("web", "app=web"), service("app=web")], &render).is_empty());
}

#[test]
fn what_cannot_be_kept_is_refused() {
    let live =
        [deployment("web", "app=web,track=a"), deployment("canary", "app=web,part=b"), service("app=web")];
    let refusal = |own| planned(&live, &[deployment("web", own)]).err().unwrap();
    assert_eq!(
        refusal("app=shop,track=a"),
        "no selector keeps `spec.selector` of Service shop/front on the same pods throughout the migration. To migrate anyway and leave it unchanged, pass `--accept Service/front`"
    );
    assert!(refusal("app=web").contains("would take the pods of Deployment shop/canary"));
}

const ALL: Consent = Consent { accepted: &[], to_overlap: true, to_expand_claims: true };

fn stateful_set(claim: &Value) -> Value {
    let mut object = deployment("db", "app=db");
    object["kind"] = "StatefulSet".into();
    object["spec"]["volumeClaimTemplates"] = json!([claim]);
    object
}

fn claim(size: &str, class: &str, own_labels: &str) -> Value {
    let spec = json!({"storageClassName": class, "resources": {"requests": {"storage": size}}});
    json!({"metadata": {"name": "data", "labels": labels(own_labels)}, "spec": spec})
}

fn impact(live: &[Value], render: &[Value]) -> Impact {
    Impact::of(&planned_with(ALL, live, render).unwrap().moves[0], read(render).first())
}

#[test]
fn a_pvc_grows_only_with_consent_and_never_shrinks_or_changes_class() {
    let live = [stateful_set(&claim("2Gi", "fast", "v=1"))];
    let plan =
        |consent, size, class| planned_with(consent, &live, &[stateful_set(&claim(size, class, "v=1"))]);
    assert!(plan(ALL, "2048Mi", "fast").unwrap().moves.is_empty());
    assert_eq!(plan(ALL, "3Gi", "fast").unwrap().moves[0].claim_sizes["data"], "3Gi");
    for (consent, size, class, reason) in [
        (Consent::default(), "3Gi", "fast", "grows the volume claim template `data` from 2Gi to 3Gi"),
        (ALL, "1Gi", "fast", "no PVC can shrink"),
        (ALL, "3Gi", "slow", "changes `storageClassName`"),
    ] {
        assert!(plan(consent, size, class).err().unwrap().contains(reason), "{reason}");
    }
}

#[test]
fn the_plan_says_what_changes_and_counts_the_rollouts() {
    let release = |size, own| [stateful_set(&claim(size, "fast", own))];
    let claims = impact(&release("1Gi", "v=1"), &release("2Gi", "v=2"));
    assert_eq!(
        claims.changes,
        ["volume claim template data 1Gi to 2Gi", "volume claim template data labels -v=1 +v=2"]
    );
    assert_eq!((claims.rollouts.len(), claims.downtime, claims.next_apply), (0, None, NextApply::Keeps));

    let release = |own| [deployment("web", own), service(own)];
    let renamed = impact(&release("app=web"), &release("name=web"));
    assert_eq!(renamed.changes, ["selector -app=web +name=web"]);
    assert_eq!((renamed.rollouts, renamed.next_apply), (vec!["pod labels"], NextApply::Rolls("pod labels")));
    assert_eq!(impact(&release("app=web"), &release("app=shop")).rollouts.len(), 3);
}

#[test]
fn removing_a_key_leaves_a_topology_spread_term_for_the_next_apply() {
    let release = |own| {
        let mut web = deployment("web", own);
        web["spec"]["template"]["metadata"]["labels"] = json!(labels("app=web,team=a"));
        web["spec"]["template"]["spec"] =
            json!({"topologySpreadConstraints": [{"labelSelector": selector(own)}]});
        [web]
    };
    let removed = impact(&release("app=web,team=a"), &release("app=web"));
    assert_eq!((removed.rollouts.len(), removed.next_apply), (0, NextApply::Rolls("affinity terms")));
}

#[test]
fn an_outsider_on_a_label_that_the_next_apply_drops_is_told_from_one_that_is_safe() {
    let outsider = |own| {
        let (live, render) =
            ([deployment("web", "app=web,team=a"), service(own)], [deployment("web", "name=web,team=a")]);
        let found = planned(&live, &render).unwrap().outsiders(&read(&render), &read(&live));
        found.iter().map(|outsider| outsider.loses_on.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(outsider("app=web,team=a,role=primary"), ["app=web"]);
    assert_eq!(outsider("team=a"), ["(empty)"]);
    assert!(outsider("team=a,app=other").is_empty());
}

#[test]
fn workloads_with_one_selector_are_separated_and_the_service_keeps_only_its_own() {
    let live = [deployment("hook", "app=main"), deployment("main", "app=main"), service("app=main")];
    let render = [deployment("hook", "app=hook"), deployment("main", "app=main"), service("app=hook")];
    assert!(planned(&live, &render).unwrap().moves[0].has_rivals);
    assert_eq!(switches(&live, &render), [["{BRIDGE: \"true\"}", "{app: hook}"]]);
}

#[test]
fn only_an_overlap_that_the_render_has_can_be_consented_to() {
    let live = [deployment("web", "app=web"), deployment("main", "app=main")];
    let render = [deployment("web", "app=main"), deployment("main", "app=main")];
    assert!(planned(&live, &render).is_err());
    assert!(planned_with(ALL, &live, &render).unwrap().moves[0].has_rivals);
    assert!(planned_with(ALL, &live, &render[..1]).is_err());
}

#[test]
fn a_service_that_was_cut_off_is_restored_first() {
    for (new, meanwhile) in [("app=web,team=a", "{app: web}"), ("app=shop", "{BRIDGE: \"true\"}")] {
        let (live, render) = ([deployment("web", "app=web"), service(new)], [deployment("web", new)]);
        let migration = planned(&live, &render).unwrap();
        assert!(migration.describe(migration.steps()[0]).contains("to {app: web}, since it is cut off"));
        assert_eq!(switches(&live, &render), [[meanwhile.to_owned(), yaml::to_flow(&json!(labels(new)))]]);
    }
}
