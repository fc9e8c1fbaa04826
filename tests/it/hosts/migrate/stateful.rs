//! A StatefulSet's other immutable fields.

use super::*;

fn database(rig: &Rig, size: &str) -> Value {
    stateful_set("web", "app=web", "", size)
        .with("/spec/replicas", REPLICAS)
        .with("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted", "Delete")
        .with("/spec/volumeClaimTemplates/0/spec/storageClassName", rig.namespace.as_str())
}

/// The class is named after the namespace, since the tests share the cluster.
fn set_class(rig: &Rig, can_expand: bool) {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": rig.namespace},
        "provisioner": "example.com/disk", "allowVolumeExpansion": can_expand,
    });
    rig.apply(&[class]).exits(0);
}

fn bind_claims(rig: &Rig) {
    let volume = |ordinal| {
        let name = format!("{}-{ordinal}", rig.namespace);
        let spec = json!({
            "storageClassName": rig.namespace, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
            "csi": {"driver": "example.com", "volumeHandle": name},
            "claimRef": {"namespace": rig.namespace, "name": format!("data-web-{ordinal}")},
        });
        object("v1", "PersistentVolume", &name, spec)
    };
    rig.apply(&Vec::from_iter((0..REPLICAS).map(volume))).exits(0);
    eventually("the claims are bound", || {
        rig.list("persistentvolumeclaims").iter().all(|claim| claim["status"]["phase"] == "Bound")
    });
}

fn running_database() -> Rig {
    let rig = Rig::new();
    rig.apply(&[service("web", "app=web"), database(&rig, "1Gi")]).exits(0);
    rig.settle("statefulset/web");
    rig
}

fn sizes(rig: &Rig) -> Vec<Value> {
    let claims = rig.list("persistentvolumeclaims");
    claims.iter().map(|claim| claim["spec"]["resources"]["requests"]["storage"].clone()).collect()
}

#[test]
#[ignore = "needs a cluster"]
fn claims_grow_only_when_all_can_and_no_pod_restarts() {
    let rig = running_database();
    let before = ["statefulsets", "pods", "persistentvolumeclaims"].map(|plural| uids(&rig, plural));
    let is_refused = |wanted: Value, option: &str, reason: &str| {
        rig.folder.write("new.yaml", stream(&[wanted]));
        rig.sh(&format!("{MIGRATE} {option}")).exits(1).says(reason);
        assert_eq!(
            (uids(&rig, "statefulsets"), sizes(&rig)),
            (before[0].clone(), vec![json!("1Gi"); REPLICAS])
        );
    };
    set_class(&rig, false);
    is_refused(database(&rig, "2Gi"), "--expand-claims", "it is not bound");
    bind_claims(&rig);
    is_refused(database(&rig, "2Gi"), "--expand-claims", "does not allow expansion");
    set_class(&rig, true);
    is_refused(database(&rig, "500Mi"), "--expand-claims", "no PVC can shrink");
    let other_class =
        database(&rig, "2Gi").with("/spec/volumeClaimTemplates/0/spec/storageClassName", "fast");
    is_refused(other_class, "--expand-claims", "storageClassName");
    is_refused(database(&rig, "2Gi"), "", "`--expand-claims` grows its PVCs too");

    rig.sh(&format!("{MIGRATE} --expand-claims && kubectl apply -f new.yaml"))
        .exits(0)
        .says("volume claim template data 1Gi to 2Gi");
    assert_arrived(&rig, "StatefulSet", "app=web");
    assert_eq!(sizes(&rig), vec![json!("2Gi"); REPLICAS]);
    assert_eq!(["pods", "persistentvolumeclaims"].map(|plural| uids(&rig, plural)), before[1..]);
}

#[test]
#[ignore = "needs a cluster"]
fn every_field_at_once_resumes_after_a_kill_at_each_write() {
    let rig = running_database();
    set_class(&rig, true);
    bind_claims(&rig);
    rig.apply(&[budget("web", matching("app=web"))]).exits(0);
    eventually("the budget allows a disruption", || {
        rig.get("poddisruptionbudgets/web")["status"]["disruptionsAllowed"] == 1
    });
    let wanted = database(&rig, "2Gi")
        .with("/spec/serviceName", "peers")
        .with("/spec/podManagementPolicy", "Parallel");
    rig.folder
        .write("new.yaml", stream(&[service("peers", "app=web").with("/spec/clusterIP", "None"), wanted]));
    let (claims, mut watch) = (uids(&rig, "persistentvolumeclaims"), rig.watch("web"));

    kill_after_each_write(&rig, &format!("{MIGRATE} --expand-claims"));
    assert_arrived(&rig, "StatefulSet", "app=web");
    assert_eq!((uids(&rig, "persistentvolumeclaims"), sizes(&rig)), (claims, vec![json!("2Gi"); REPLICAS]));
    assert!(
        rig.list("persistentvolumeclaims")
            .iter()
            .all(|claim| claim["metadata"]["deletionTimestamp"].is_null())
    );
    let pods = rig.list("pods");
    assert!(pods.iter().all(|pod| pod["spec"]["subdomain"] == "peers"));
    // A version only grows, so the pod that was replaced last has the highest.
    let version = |pod: &Value| pod["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap();
    assert!(pods.iter().rev().map(version).is_sorted(), "the highest ordinal goes first");
    assert_eq!((watch.fewest(), rig.ready_endpoints("peers")), (REPLICAS - 1, REPLICAS));
    let spec = &rig.get("statefulsets/web")["spec"];
    assert_eq!(
        [&spec["podManagementPolicy"], &spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"]],
        ["Parallel", "Delete"]
    );
    rig.sh("kubectl apply -f new.yaml").exits(0);
}

#[test]
#[ignore = "needs a cluster"]
fn a_budget_that_lets_no_pod_go_stops_a_new_service_name_beforehand() {
    let rig = running_database();
    rig.apply(&[budget("web", matching("app=web")).with("/spec/maxUnavailable", 0)]).exits(0);
    eventually("the budget is counted", || {
        rig.get("poddisruptionbudgets/web")["status"]["currentHealthy"] == REPLICAS
    });
    rig.folder.write("new.yaml", stream(&[database(&rig, "1Gi").with("/spec/serviceName", "peers")]));
    let before = uids(&rig, "statefulsets");
    rig.sh(MIGRATE).exits(1).says("a PodDisruptionBudget does not allow evicting web-2");
    assert_eq!(uids(&rig, "statefulsets"), before);
}

#[test]
#[ignore = "needs a cluster"]
fn the_plan_names_a_claim_label_as_the_change() {
    let rig = running_database();
    let labelled =
        database(&rig, "1Gi").with("/spec/volumeClaimTemplates/0/metadata/labels", labels("team=a"));
    rig.folder.write("new.yaml", stream(&[labelled]));
    let pods = uids(&rig, "pods");
    let run = rig.sh(MIGRATE).exits(0);
    assert_eq!(row(&run, "web"), "volume claim template data labels +team=a | 0 | none | no");
    assert_eq!(uids(&rig, "pods"), pods);
}
