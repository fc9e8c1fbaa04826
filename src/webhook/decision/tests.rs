//! Tests of the webhook's decisions, each with a few requests. `holds::histories` tests long random sequences.

use serde_json::{Value, json};

use super::testing::*;
use super::*;
use crate::model::PinMark;
use crate::model::testing::{labels, selector};

#[test]
fn a_service_keeps_its_pods_through_any_change_in_either_order() {
    for ((own, more), bridge, last) in [
        (("app=web,team=a", "tier=a"), "app=web,tier=a", "app=web,team=a,tier=a"),
        (("app=shop", "tier=a"), "app=web,tier=a", "app=web,tier=a following"),
        (("name=web", "tier=a"), "app=web,tier=a", "name=web,tier=a"),
        (("app=web", "tier=b"), "app=web", "app=web,tier=b"),
    ] {
        for is_service_first in [true, false] {
            let mut shop = Shop::running("app=web", "tier=a");
            let (front, back) = (service(&format!("{own},{more}")), deployment("web", own, more));
            if is_service_first {
                shop.apply(front.clone());
                assert_eq!(shop.touched(), "app=web,tier=a waiting");
            }
            shop.apply(back);
            shop.apply(front);
            assert_eq!(shop.touched(), format!("{bridge} following"));
            shop.now += 2 * WAIT;
            assert_eq!(shop.touched(), format!("{bridge} following"));
            shop.now -= 2 * WAIT;
            shop.start_pod("web", "new", true);
            assert_eq!(shop.touched(), format!("{bridge} following"));
            shop.end_pod("old");
            assert_eq!(shop.touched(), last);
        }
    }
}

#[test]
fn by_default_a_hold_never_runs_out_into_an_outage() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(service("app=none"));
    shop.now += 1000 * WAIT;
    assert_eq!(shop.touched(), "app=web waiting");
}

#[test]
fn a_held_selector_for_one_replica_is_stored_whole() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(service("app=green,statefulset.kubernetes.io/pod-name=green-0"));
    assert_eq!(shop.touched(), "app=web waiting");
}

#[test]
fn a_mark_is_not_believed_once_kubectl_has_applied_another_selector() {
    let mut shop = Shop::running("app=web", "");
    let applied = |mut body: serde_json::Value, manifest: &str| {
        body["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
            service(manifest).to_string().into();
        body
    };
    shop.send("kubectl-client-side-apply", applied(service("app=typo"), "app=typo"));
    assert_eq!(shop.touched(), "app=web waiting");
    shop.store(&applied(shop.get("Service", "web").body(), "app=web"));
    assert_eq!(shop.touched(), "app=web");
}

#[test]
fn with_a_time_limit_a_hold_that_nothing_follows_ends_however_often_it_is_asked_for() {
    let mut shop = Shop { hold_for: Some(WAIT), ..Shop::running("app=web", "") };
    for _ in 0..2 {
        assert_eq!(shop.apply(service("app=none")), ["selector-held"]);
        assert_eq!(shop.touched(), "app=web waiting");
        shop.now += WAIT / 2;
    }
    assert_eq!(shop.send(CONTROLLER, shop.get("Service", "web").body()), ["hold-ended"]);
    assert_eq!(shop.selector(), "app=none");
}

#[test]
fn a_switch_waits_only_while_the_other_pods_are_not_ready() {
    for (is_ready, expected) in [(true, "app=green"), (false, "app=blue waiting")] {
        let mut shop = Shop::running("app=blue", "");
        shop.apply(deployment("green", "app=green", ""));
        shop.start_pod("green", "new", is_ready);
        shop.apply(service("app=green"));
        assert_eq!(shop.selector(), expected);
        shop.start_pod("green", "new", true);
        assert_eq!(shop.touched(), "app=green");
    }
}

#[test]
fn narrowing_to_a_ready_pod_is_not_held_and_a_run_time_label_survives_a_pin() {
    let mut shop = Shop::running("app=db", "");
    shop.start_pod("web", "leader", true);
    let mut leader = shop.get("Pod", "leader").body();
    leader["metadata"]["labels"]["role"] = "primary".into();
    shop.store(&leader);
    assert!(shop.apply(service("app=db,role=primary")).is_empty());
    shop.apply(deployment("web", "app=pg", ""));
    shop.apply(service("app=pg,role=primary"));
    assert_eq!(shop.selector(), "app=db,role=primary following");
}

#[test]
fn only_the_one_who_asked_can_take_a_change_back() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(service("app=shop"));
    shop.apply(deployment("web", "app=shop", ""));
    let marks = |shop: &Shop| (PinMark::of(shop.get("Deployment", "web")).is_some(), shop.selector());
    for (writer, expected) in [("autoscaler", (true, "app=web waiting")), ("helm", (false, "app=web"))] {
        shop.send(writer, shop.get("Service", "web").body());
        shop.send(writer, deployment("web", "app=web", ""));
        assert_eq!(marks(&shop), (expected.0, expected.1.to_owned()));
    }
}

#[test]
fn a_service_is_not_given_labels_that_its_workload_has_given_up() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(service("app=web,tier=b"));
    shop.apply(deployment("web", "app=web", "tier=b"));
    shop.start_pod("web", "new", true);
    assert_eq!(shop.touched(), "app=web following");
    shop.send("kubectl-rollout", deployment("web", "app=web", ""));
    assert_eq!(shop.touched(), "app=web");
}

#[test]
fn a_selector_that_was_changed_while_the_webhook_was_down_stays() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(service("app=shop"));
    let mut changed = shop.get("Service", "web").body();
    changed["spec"]["selector"] = json!(labels("app=other"));
    shop.store(&changed);
    shop.now += WAIT;
    assert_eq!((shop.touched(), shop.get("Service", "web").label(HoldMark::KEY)), ("app=other".into(), None));
}

#[test]
fn a_merged_second_apply_stores_the_same_objects() {
    let mut shop = Shop::running("app=web", "");
    let mut stored = Vec::new();
    for arriving in ["name=web", "app=web,name=web"] {
        shop.apply(service(arriving));
        shop.apply(deployment("web", arriving, ""));
        shop.touched();
        stored.push(["Service", "Deployment"].map(|kind| shop.get(kind, "web").body()));
        shop.now += WAIT;
    }
    assert_eq!(stored[0], stored[1]);
}

#[test]
fn a_pin_is_denied_only_where_it_takes_pods_from_a_policy_or_gives_them_a_new_access() {
    for (fence, expected) in [
        (policy("app=shop", &[]), "denied"),
        (policy("app=shop,role=primary", &[]), "denied"),
        (policy("app=db", &["app=shop"]), "denied"),
        (policy("app=db", &["app=web,tier=b"]), "denied"),
        (policy("app=db", &["app=web"]), "warned"),
        (policy("app=db", &["app!=shop"]), "warned"),
        (policy("app!=web", &[]), "warned"),
        (policy("app=web", &[]), "quiet"),
        (policy("app=shop|web", &[]), "quiet"),
        (policy("app=db", &["app=shop", "app=web"]), "quiet"),
        (policy("", &["role=primary"]), "quiet"),
    ] {
        let mut shop = Shop::running("app=web", "");
        shop.apply(fence.clone());
        let is_named = shop.apply(deployment("web", "app=shop", "tier=b")).contains(&"policy-defeated");
        let is_stored = PinMark::of(shop.get("Deployment", "web")).is_some();
        let outcome = if !is_stored {
            "denied"
        } else if is_named {
            "warned"
        } else {
            "quiet"
        };
        assert_eq!(outcome, expected, "{fence}");
    }
}

#[test]
fn a_mark_in_a_namespace_that_is_not_guarded_denies_nothing() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(deployment("web", "app=shop", ""));
    let (mut marked, mut fence) = (shop.get("Deployment", "web").body(), policy("app=db", &["app=shop"]));
    fence["spec"]["ingress"][0]["from"][0]["namespaceSelector"] = json!({});
    assert_eq!(shop.apply(fence.clone()), ["policy-defeated"]);
    marked["metadata"]["namespace"] = "other".into();
    shop.objects = vec![shop.read(&marked)];
    assert!(shop.apply(fence).is_empty());
}

#[test]
fn a_patch_that_was_made_against_the_held_selector_is_denied_for_a_moment() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(service("name=web"));
    shop.apply(deployment("web", "name=web", ""));
    shop.start_pod("web", "new", true);
    shop.end_pod("old");
    assert_eq!(shop.touched(), "name=web");
    assert_eq!(shop.apply(service("")), ["request-unclear"]);
    shop.now += PATCH_IN_FLIGHT;
    assert_eq!(
        (shop.touched(), shop.get("Service", "web").annotation(JUST_ENDED)),
        ("name=web".into(), None)
    );
    assert!(shop.apply(service("")).is_empty());
}

#[test]
fn a_narrowing_behind_a_partition_goes_through_at_once_or_when_its_time_is_up() {
    for is_service_first in [true, false] {
        let mut shop = Shop::running("app=db", "");
        if is_service_first {
            shop.apply(service("app=db,track=two"));
        }
        shop.apply(deployment("web", "app=db", "track=two"));
        shop.start_pod("web", "new", true);
        if is_service_first {
            assert_eq!(shop.touched(), "app=db following");
            shop.now += WAIT;
        } else {
            shop.apply(service("app=db,track=two"));
        }
        assert_eq!(shop.touched(), "app=db,track=two");
    }
}

#[test]
fn a_suspended_job_keeps_the_labels_that_a_queue_gives_it() {
    let job = |is_suspended: bool, own| {
        let template = json!({"metadata": {"labels": labels(own)}});
        manifest("batch/v1", "Job", "report", json!({"suspend": is_suspended, "template": template}))
    };
    for (was_suspended, expected) in [(true, "app=report,queue=night"), (false, "app=report")] {
        let mut shop = Shop::running("app=web", "");
        shop.apply(job(was_suspended, "app=report"));
        shop.apply(job(false, "app=report,queue=night"));
        assert_eq!(shop.get("Job", "report").pod_labels(), Some(labels(expected)));
    }
}

#[test]
fn a_policy_that_comes_after_the_pin_is_denied_unless_it_is_written_for_the_real_labels() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(deployment("web", "app=shop", ""));
    assert_eq!(shop.apply(policy("app=shop", &[])), ["policy-defeated"]);
    assert!(shop.apply(policy("app=db", &["app=web"])).is_empty());
    assert!(!shop.apply(deployment("web", "app=shop", "version=2")).contains(&"policy-defeated"));
}

#[test]
fn an_affinity_term_follows_another_workloads_pin() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(deployment("web", "app=shop", ""));
    let mut cache = deployment("cache", "app=cache", "");
    let terms = Path::dotted(
        "spec.template.spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution",
    );
    terms.set(&mut cache, json!([{"labelSelector": selector("app=shop")}]));
    shop.apply(cache);
    assert_eq!(shop.get("Deployment", "cache").get(&terms), json!([{"labelSelector": selector("app=web")}]));
}

#[test]
fn an_ignored_object_is_left_alone() {
    let mut shop = Shop::running("app=web", "");
    for mut body in [service("app=shop"), deployment("web", "app=shop", "")] {
        body["metadata"]["annotations"] = json!({crate::model::IGNORE_ANNOTATION: "true"});
        assert!(shop.apply(body.clone()).is_empty());
        assert_eq!(shop.get(body["kind"].as_str().unwrap(), "web").body(), body);
    }
}

#[test]
fn no_value_in_any_field_makes_a_decision_fail() {
    fn pointers(value: &Value, here: &str) -> Vec<String> {
        let within: Vec<(String, &Value)> = match value {
            Value::Object(map) => map.iter().map(|(key, inner)| (key.replace('/', "~1"), inner)).collect(),
            Value::Array(items) => {
                items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
            }
            _ => Vec::new(),
        };
        let deeper = within.into_iter().flat_map(|(key, inner)| pointers(inner, &format!("{here}/{key}")));
        deeper.chain([here.to_owned()]).collect()
    }
    for (kind, name) in [("Service", "web"), ("Deployment", "web"), ("NetworkPolicy", "fence")] {
        let mut shop = Shop::running("app=web", "");
        for body in [deployment("web", "app=shop", ""), service("app=shop"), policy("app=db", &["app=web"])] {
            shop.apply(body);
        }
        let (objects, sound) = (shop.objects.clone(), shop.get(kind, name).body());
        for pointer in pointers(&sound, "").into_iter().filter(|pointer| pointer.matches('/').count() > 1) {
            for odd in [json!(null), json!(7), json!("\u{1b}{"), json!([{}]), json!({"a": []})] {
                let mut body = sound.clone();
                *body.pointer_mut(&pointer).unwrap() = odd;
                // Try the damaged object first as the arriving object, and then as the stored object.
                shop.objects = objects.clone();
                shop.apply(body.clone());
                shop.store(&body);
                assert!(!shop.apply(sound.clone()).contains(&"internal-fault"), "{body}");
            }
        }
    }
}

#[test]
fn a_pin_that_would_move_a_workload_off_its_pvc_is_denied() {
    let mounting = |own: &str, claim: &str| {
        let mut body = deployment("web", own, "");
        body["spec"]["template"]["spec"] =
            json!({"volumes": [{"persistentVolumeClaim": {"claimName": claim}}]});
        body
    };
    let mut shop = Shop::running("app=web", "");
    shop.apply(mounting("app=web", "data"));
    assert!(shop.apply(mounting("app=shop", "store")).contains(&"claims-left-behind"));
    assert_eq!(shop.get("Deployment", "web").mounted_claims().unwrap(), ["data"]);
    assert!(!shop.apply(mounting("app=shop", "data")).contains(&"claims-left-behind"));
}
