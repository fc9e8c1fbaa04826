//! Labels, pods, namespaces and selectors that the manifests do not show.

use serde_json::{Value, json};

use crate::support::*;

fn in_shop(old: &[Value], new: &[Value]) -> Run {
    Folder::new()
        .with("old.yaml", stream(old))
        .guard("--verbose --baseline old.yaml --namespace shop", stream(new))
}

fn peers(run: &Run) -> Value {
    run.object("NetworkPolicy", "p")["spec"]["ingress"][0]["from"].clone()
}

fn admitting(peer: Value) -> Value {
    policy("p", json!({}), json!([peer]))
}

fn seen(object: Value) -> Value {
    object.with("/metadata/uid", "1")
}

#[test]
fn a_service_for_the_leader_keeps_asking_for_it() {
    let release = |app: &str| {
        [workload("StatefulSet", "kv", app, ""), service("leader", &format!("{app},leader=yes-it-is"))]
    };
    let run = in_shop(&release("app=kv"), &release("app=store")).exits(0);
    assert_eq!(run.selector("Service", "leader"), labels("app=kv,leader=yes-it-is"));
    assert_eq!(run.rules(), ["selector-pinned", "label-overridden", "consumer-adjusted"]);

    let new_service = in_shop(&release("app=kv")[..1], &release("app=store")).exits(0);
    assert_eq!(new_service.selector("Service", "leader"), labels("app=kv,leader=yes-it-is"));
    new_service.says("warning[consumer-uncertain]").says("assuming that they get `leader` at run time");
}

#[test]
fn a_service_for_an_operators_pods_is_not_taken_for_one_of_ours() {
    let operators =
        object("v1", "Pod", "cache-0", json!({})).with("/metadata/labels", labels("app=store,part=cache"));
    let new = [deployment("kv", "app=store", ""), service("cache", "app=store,part=cache")];
    let run = in_shop(&[deployment("kv", "app=kv", ""), operators], &new).exits(0);
    assert_eq!((run.selector("Service", "cache"), run.rules().len()), (labels("app=store,part=cache"), 2));
}

#[test]
fn a_jobs_name_and_a_rollouts_hash_are_the_controllers_to_set() {
    let with_job =
        |app: &str| [job("seed", app), service("seed", &format!("{app},batch.kubernetes.io/job-name=seed"))];
    let run = in_shop(&with_job("app=a")[..1], &with_job("app=b")).exits(0);
    assert_eq!((run.object("Service", "seed"), run.rules().len()), (with_job("app=a")[1].clone(), 2));

    let rollout = |app| workload("Rollout", "web", app, "").with("/apiVersion", "argoproj.io/v1alpha1");
    let running = [rollout("app=a"), service("web", "app=a,rollouts-pod-template-hash=5d8")];
    assert_eq!(
        in_shop(&running, &[rollout("name=a"), service("web", "name=a")]).exits(0).selector("Service", "web"),
        labels("app=a")
    );
}

#[test]
fn a_rollout_is_refused_where_the_template_that_it_borrows_is_held_back() {
    let spec = json!({"selector": matching("app=new"), "workloadRef": {"kind": "Deployment", "name": "web"}});
    let new = [object("argoproj.io/v1alpha1", "Rollout", "web", spec), deployment("web", "app=new", "")];
    in_shop(&[deployment("web", "app=old", "")], &new).refuses("selector-mismatch").says("Rollout web");
}

#[test]
fn a_peer_for_every_namespace_is_never_rewritten_to_let_strangers_in() {
    let anywhere = |app| json!({"namespaceSelector": {}, "podSelector": matching(app)});
    let new = [deployment("api", "app=gateway", ""), admitting(anywhere("app=gateway"))];
    let confined = json!({"namespaceSelector": matching("kubernetes.io/metadata.name=shop"), "podSelector": matching("app=api")});
    let was_local = admitting(json!({"podSelector": matching("app=api")}));
    for old in [vec![], vec![was_local]] {
        let old = [old, vec![deployment("api", "app=api", "")]].concat();
        assert_eq!(peers(&in_shop(&old, &new).exits(0)), json!([anywhere("app=gateway"), confined]));
    }
    // With no namespace known, the policy's own is the workload's.
    assert_eq!(
        peers(&upgrade(&[deployment("api", "app=api", "")], &new).exits(0))[1],
        json!({"podSelector": matching("app=api")})
    );

    let old = [deployment("api", "app=api", ""), admitting(anywhere("app=api"))];
    let folder = Folder::new();
    folder.guard("lock --output lock.yaml", stream(&old)).exits(0);
    assert_eq!(
        peers(&folder.guard("--baseline lock.yaml", stream(&new)).exits(0)),
        json!([anywhere("app=api")])
    );
}

#[test]
fn the_baselines_namespace_labels_count() {
    let namespace =
        |team| seen(object("v1", "Namespace", "shop", json!({})).with("/metadata/labels", labels(team)));
    let new = [
        deployment("api", "app=gateway", ""),
        admitting(
            json!({"namespaceSelector": matching("zone=edge"), "podSelector": matching("app=gateway")}),
        ),
    ];
    let count = |team| {
        peers(&in_shop(&[deployment("api", "app=api", ""), namespace(team)], &new).exits(0))
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!((count("zone=edge"), count("zone=core")), (2, 1));
}

#[test]
fn holding_back_what_the_author_meant_is_said() {
    let release =
        |own, peer| [deployment("api", own, "db=reader"), admitting(json!({"podSelector": matching(peer)}))];
    let run = in_shop(&release("app=api", "app=api"), &release("app=api,team=a", "app=api,team=a,db=reader"))
        .exits(0);
    run.says("warning[consumer-held-back]").says("does not require db=reader yet");

    let twin = |name, own| [deployment(name, own, ""), service(name, own)];
    let run = in_shop(
        &[twin("one", "app=api"), twin("two", "app=api")].concat(),
        &twin("two", "app=api,release=two"),
    )
    .exits(0);
    run.says("warning[consumer-held-back]: Service two").says("goes on selecting those of Deployment one");
}

#[test]
fn an_injected_label_is_taken_off_what_points_outside() {
    let release = |added: &str| {
        let peer = json!({"namespaceSelector": matching("kubernetes.io/metadata.name=mesh"), "podSelector": matching(&format!("app=proxy,{added}"))});
        vec![
            deployment("api", &format!("app=api,{added}"), ""),
            admitting(peer),
            service("queue", &format!("cluster=mq,{added}")),
            service("manual", added),
        ]
    };
    let run = in_shop(&release(""), &release("owner=ops")).exits(0);
    assert_eq!(objects(&run.stdout)[1..3], release("")[1..3]);
    assert_eq!(run.selector("Service", "manual"), json!(null));
    assert_eq!(
        run.rules(),
        ["selector-pinned", "consumer-restored", "consumer-restored", "consumer-adjusted"]
    );
}

#[test]
fn a_consumer_outside_the_render_is_named_if_a_cluster_shows_it() {
    let old = |consumer| {
        [
            seen(
                deployment("api", "app=api", "tier=edge")
                    .with("/metadata/annotations", json!({"meta.helm.sh/release-name": "r"})),
            ),
            consumer,
        ]
    };
    let rules = |consumer| {
        in_shop(&old(consumer), &[deployment("api", "app=api", "tier=core")]).exits(0).rules().join(" ")
    };
    assert_eq!(rules(seen(service("edge", "tier=edge,leader=it"))), "outside-consumer");
    assert_eq!(rules(seen(budget("core", matching("tier=core")))), "outside-consumer");
    for quiet in [
        seen(service("api", "app=api")),
        service("only-rendered-once", "tier=edge"),
        seen(service("ours", "tier=edge"))
            .with("/metadata/annotations", json!({"meta.helm.sh/release-name": "r"})),
    ] {
        assert_eq!(rules(quiet), "");
    }
}

#[test]
fn a_kind_in_no_table_is_named_and_the_row_that_is_printed_works() {
    let old = [deployment("api", "app=api", "")];
    let with = |kind, spec| {
        [
            deployment("api", "app=gateway", ""),
            object("example.com/v1", kind, "x", spec).with("/metadata/labels", labels("app=gateway")),
        ]
    };
    let expression = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["gateway"]}]});
    for spec in [
        json!({"rules": [{"pods": matching("app=gateway")}]}),
        json!({"target": labels("app=gateway")}),
        json!({"who": expression}),
    ] {
        let run =
            in_shop(&old, &with("Shield", spec.clone())).exits(0).says("warning[unknown-selector]: Shield x");
        let row = run.stderr.split("has it repaired: ").nth(1).unwrap().lines().next().unwrap();
        let folder =
            Folder::new().with("old.yaml", stream(&old)).with("c.yaml", format!("spec: {{kinds: [{row}]}}"));
        let known = folder
            .guard("--baseline old.yaml --config c.yaml", stream(&with("Shield", spec.clone())))
            .exits(0);
        assert_eq!(
            known.object("Shield", "x")["spec"].to_string(),
            spec.to_string().replace("gateway", "api")
        );
    }
    let in_a_list = resource_list(
        &[&with("Shield", json!({"query": "app in (gateway)"}))[..], &[service("last", "")]].concat(),
        json!(null),
    );
    Folder::new()
        .with("old.yaml", stream(&old))
        .guard("--baseline old.yaml", in_a_list)
        .exits(0)
        .says("`spec.query` seems to select");
    for (kind, spec) in [
        (
            "Shield",
            json!({"note": "for the gateway app", "name": "gateway", "podMetadata": {"labels": labels("app=gateway")}}),
        ),
        ("ServiceMonitor", json!({"selector": matching("app=gateway")})),
    ] {
        assert_eq!(
            in_shop(&old, &with(kind, spec)).exits(0).rules(),
            ["selector-pinned", "label-overridden"]
        );
    }
}

#[test]
fn own_label_keys_are_kept_out_of_a_placement_term_and_narrow_it() {
    let avoiding = |name, own: &str, term: Value| {
        deployment(name, own, "").with(
            "/spec/template/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution",
            json!([term]),
        )
    };
    let old = avoiding("api", "app=api,slot=a", json!({"labelSelector": matching("app=api,slot=a")}));
    let term = |own| json!({"labelSelector": matching(own), "matchLabelKeys": ["slot"]});
    // Another slot's pods are no concern of this term, so they are no obstacle either.
    let run = in_shop(
        &[old],
        &[avoiding("api", "name=api,slot=a", term("name=api")), deployment("other", "app=api,slot=b", "")],
    )
    .exits(0);
    assert_eq!(
        run.object("Deployment", "api")["spec"]["template"]["spec"],
        avoiding("api", "", term("app=api"))["spec"]["template"]["spec"]
    );

    // Rendered, the two share a tenant. Pinned they would not, and so would shun each other.
    let apart = avoiding(
        "api",
        "app=api,tenant=new",
        json!({"labelSelector": matching("app=db"), "mismatchLabelKeys": ["tenant"]}),
    );
    in_shop(
        &[deployment("api", "app=api,tenant=old", "")],
        &[apart, deployment("db", "app=db,tenant=new", "")],
    )
    .refuses("consumer-conflict")
    .says("would select the pods of Deployment db");
}

#[test]
fn stripping_leaves_exclusions_and_widens_no_grant() {
    let excluding = json!({"matchLabels": labels("app=api"), "matchExpressions": [{"key": "stage", "operator": "DoesNotExist"}]});
    let unowned = json!([{"podSelector": excluding}, {"podSelector": matching("tier=edge,stage=live")}]);
    let render = [
        deployment("api", "app=api,stage=live", "tier=edge"),
        policy("p", json!({}), unowned.clone()),
        service("leader", "app=api,stage=live,leader=it"),
    ];
    let run = Folder::new().guard("--strip stage", stream(&render)).exits(0);
    assert_eq!((peers(&run), run.selector("Service", "leader")), (unowned, labels("app=api,leader=it")));
}

#[test]
fn a_service_that_its_author_has_narrowed_in_other_ways_keeps_the_pinned_out_label() {
    let running = [deployment("web", "app=web", ""), service("alerts", "app=alerts")];
    let selector_after = |rendered: &str| {
        upgrade(&running, &[deployment("web", "app=web,team=a", ""), service("alerts", rendered)])
            .exits(0)
            .selector("Service", "alerts")
    };
    assert_eq!(selector_after("app=alerts,team=a"), labels("app=alerts"));
    assert_eq!(selector_after("app=alerts,part=router,team=a"), labels("app=alerts,part=router,team=a"));
}
