//! A repair never costs other people's pods their access, and pods that share a release's labels never block one.

use serde_json::{Value, json};

use crate::support::*;

fn cron_labels(run: &Run) -> Value {
    run.object("CronJob", "backup")["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["labels"].clone()
}

/// A database that admits these peers on these ports. `common` is added to every selector, as `commonLabels` does.
fn database(common: &str, peers: &[&str], ports: &[u16]) -> [Value; 2] {
    let peers: Vec<_> =
        peers.iter().map(|peer| json!({"podSelector": matching(&format!("{peer}{common}"))})).collect();
    let ports: Vec<_> = ports.iter().map(|port| json!({"port": port})).collect();
    let own = format!("app=db{common}");
    let policy = policy("db", matching(&own), json!([]))
        .with("/spec/ingress", json!([{"from": peers, "ports": ports}]));
    [deployment("db", &own, ""), policy]
}

fn last_peer(run: &Run) -> Value {
    let policy = run.object("NetworkPolicy", "db");
    policy["spec"]["ingress"][0]["from"].as_array().unwrap().last().unwrap()["podSelector"].clone()
}

#[test]
fn outside_clients_stay_admitted_when_a_later_release_adds_a_port() {
    let peers = ["app=db", "db-client=true"];
    let first = upgrade(&database("", &peers, &[5432]), &database(",team=a", &peers, &[5432])).exits(0);
    assert_eq!(last_peer(&first), matching("db-client=true"));
    let later = upgrade(&objects(&first.stdout), &database(",team=a", &peers, &[5432, 9187])).exits(0);
    assert_eq!(last_peer(&later), matching("db-client=true"));
    let warnings = |run: &Run| run.stderr.matches("warning[consumer-restored]").count();
    assert_eq!((warnings(&first), warnings(&later)), (1, 0));
}

#[test]
fn a_common_label_does_not_make_a_new_peer_for_clients_one_for_the_releases_pods() {
    let run = upgrade(&[deployment("db", "app=db", "")], &database(",team=a", &["db-client=true"], &[5432]))
        .exits(0);
    assert!(!run.stderr.contains("traffic-gap"), "{}", run.stderr);
    assert_eq!(run.object("NetworkPolicy", "db")["spec"]["ingress"][0]["from"].as_array().unwrap().len(), 1);
}

#[test]
fn a_cron_job_and_a_new_workload_get_the_pinned_labels() {
    let old = [deployment("web", "name=shop", ""), cron_job("name=shop"), service("all", "name=shop")];
    let new = [
        deployment("web", "name=store", ""),
        deployment("worker", "name=store,part=worker", ""),
        cron_job("name=store"),
        service("all", "name=store"),
    ];
    let run = upgrade(&old, &new).exits(0);
    assert_eq!(run.selector("Service", "all"), labels("name=shop"));
    assert_eq!(cron_labels(&run), labels("name=shop"));
    assert_eq!(run.selector("Deployment", "worker"), matching("name=shop,part=worker"));
    assert_eq!(objects(&upgrade(&objects(&run.stdout), &new).exits(0).stdout), objects(&run.stdout));
}

#[test]
fn a_policy_keeps_the_pods_of_a_custom_resource_that_cannot_be_edited() {
    let release = |name: &str| {
        let scaled = object("example.com/v1", "Batch", "mail", json!({"pods": {"template": template(name)}}));
        [deployment("web", name, ""), scaled, policy("all", matching(name), json!([]))]
    };
    let run = upgrade(&release("name=shop"), &release("name=store")).exits(0);
    let terms = &run.object("NetworkPolicy", "all")["spec"]["podSelector"]["matchExpressions"];
    assert_eq!(terms[0]["values"], json!(["shop", "store"]));
}

#[test]
fn a_service_is_never_wider_than_both_its_running_and_its_rendered_selector() {
    let old = [deployment("web", "app=web", "release=blue"), service("web", "app=web,release=blue")];
    let new = [deployment("web", "name=web,instance=blue", ""), service("web", "name=web,instance=blue")];
    let run = upgrade(&old, &new).exits(0);
    assert_eq!(run.selector("Service", "web"), labels("app=web,release=blue"));
    assert_eq!(run.pod_labels("Deployment", "web")["release"], "blue");
    assert_eq!(objects(&upgrade(&objects(&run.stdout), &new).exits(0).stdout), objects(&run.stdout));
}

#[test]
fn an_overlap_that_is_running_today_does_not_block_a_pin() {
    let target = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", target);
    let release =
        |selector| [deployment("web", selector, ""), cron_job("app=web,part=backup"), autoscaler.clone()];
    upgrade(&release("app=web"), &release("app=web,part=server")).exits(0).says("warning[selector-overlap]");
}

#[test]
fn a_refusal_names_what_stands_in_the_way_and_a_command_to_paste() {
    let other = deployment("other", "name=store,part=other", "");
    let old = [deployment("web", "name=shop", ""), other.clone()];
    let new = [deployment("web", "name=store", ""), other, service("all", "name=store")];
    upgrade(&old, &new)
        .refuses("consumer-conflict")
        .says("Deployment other")
        .says("selector-guard migrate deployment/web --selector 'name=store'");
}

#[test]
fn a_policy_keeps_old_and_new_pods_that_only_a_changing_label_tells_from_another_workloads() {
    let other = deployment("other", "app=web,tier=batch", "");
    let old = [
        deployment("web", "app=web", "tier=front"),
        other.clone(),
        policy("web", matching("app=web,tier=front"), json!([])),
    ];
    let new =
        [deployment("web", "name=web", "tier=edge"), other, policy("web", matching("name=web"), json!([]))];
    let run = upgrade(&old, &new).exits(0);
    let tiers = json!([{"key": "tier", "operator": "In", "values": ["edge", "front"]}]);
    assert_eq!(
        run.object("NetworkPolicy", "web")["spec"]["podSelector"],
        matching("app=web").with("/matchExpressions", tiers)
    );
}

#[test]
fn a_cron_job_follows_the_same_workload_on_a_retry() {
    let old = [
        deployment("web", "app=web", ""),
        deployment("db", "app=db,tier=data", ""),
        cron_job("app=db,tier=data"),
    ];
    let new = [
        deployment("web", "name=shop", ""),
        deployment("db", "name=shop,part=db", ""),
        cron_job("name=shop,part=db"),
    ];
    let run = upgrade(&old, &new).exits(0);
    assert_eq!(cron_labels(&run), labels("name=shop,part=db,app=db,tier=data"));
    assert_eq!(cron_labels(&upgrade(&objects(&run.stdout), &new).exits(0)), cron_labels(&run));
}

#[test]
fn the_pods_that_a_cron_job_may_have_from_its_old_template_do_not_block_an_upgrade() {
    let release = |database, job| {
        [
            deployment("db", database, ""),
            cron_job(job),
            policy("db", json!({}), json!([{"podSelector": matching(job)}])),
        ]
    };
    upgrade(&release("app=db", "task=backup"), &release("app=pg", "app=pg,job=dump"))
        .exits(0)
        .says("warning[traffic-gap]");
}

#[test]
fn a_spread_constraint_does_not_get_back_a_role_that_its_author_dropped() {
    let spread = |own, selector: &str| {
        let constraints = json!([{"topologyKey": "zone", "labelSelector": matching(selector)}]);
        [deployment("db", own, "").with("/spec/template/spec/topologySpreadConstraints", constraints)]
    };
    let run = upgrade(&spread("app=db", "app=db,role=replica"), &spread("app=pg", "app=pg")).exits(0);
    let pod_spec = &run.object("Deployment", "db")["spec"]["template"]["spec"];
    assert_eq!(pod_spec["topologySpreadConstraints"][0]["labelSelector"], matching("app=db"));
}

#[test]
fn the_running_selectors_key_gets_the_new_value_if_nothing_narrower_keeps_every_pod() {
    let old = [deployment("web", "tier=a", "team=old"), budget("web", matching("team=old"))];
    let new = [deployment("web", "team=new", "app=shop,tier=b"), budget("web", matching("app=shop,tier=b"))];
    let teams = json!([{"key": "team", "operator": "In", "values": ["new", "old"]}]);
    assert_eq!(
        upgrade(&old, &new).exits(0).selector("PodDisruptionBudget", "web"),
        json!({"matchExpressions": teams})
    );
}
