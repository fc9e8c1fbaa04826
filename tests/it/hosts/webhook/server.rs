//! The server itself: its manifests, certificates and routes.

use std::collections::BTreeSet;

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn the_manifests_for_an_image_meet_the_restricted_standard_and_pass_the_audit() {
    let rig = Rig::new();
    rig.sh("kubectl label namespace $NS pod-security.kubernetes.io/warn=restricted").exits(0);
    rig.sh("selector-guard webhook manifests -n $NS --image 'example.com/guard:1' > all.yaml").exits(0);
    assert!(!rig.sh("kubectl apply --dry-run=server -f all.yaml").exits(0).stderr.contains("PodSecurity"));
    assert_eq!(rig.sh("selector-guard audit all.yaml").exits(0).rules(), [""; 0]);
    rig.sh("selector-guard webhook manifests --url http://127.0.0.1").exits(2).says("https://HOST");
}

#[test]
#[ignore = "needs a cluster"]
fn two_replicas_renew_the_certificate_with_no_failed_request() {
    let webhook = Webhook::start("--certificate-lifetime 18s");
    let second = free_address();
    let _replica = webhook.replica(&second);
    let expiry = |address: &str| {
        let metrics = webhook.request(address, "/metrics", None);
        metrics.lines().find(|line| line.starts_with("selector_guard_certificate_expiry")).map(String::from)
    };
    eventually("the second replica is up", || expiry(&second).is_some());
    let (mut served, mut failed) = (BTreeSet::new(), 0);
    eventually("both have served two certificates", || {
        failed += usize::from(!webhook.is_called());
        for address in [&webhook.address, &second] {
            served.insert((expiry(address), address));
        }
        served.len() >= 4
    });
    // The API server keeps its connection, and curl makes a new one each time.
    let untrusted = served.iter().filter(|(expiry, _)| expiry.is_none()).count();
    let distinct = BTreeSet::from_iter(served.iter().map(|(expiry, _)| expiry)).len();
    assert_eq!((failed, untrusted, distinct), (0, 0, 2));
}

#[test]
#[ignore = "needs a cluster"]
fn no_body_stops_it_and_a_signal_does() {
    let mut webhook = Webhook::start("");
    let rig = Rig::new();
    let url = "kubectl get mutatingwebhookconfiguration selector-guard --output 'jsonpath={.webhooks[0].clientConfig.url}'";
    let secret_path = rig.sh(url).stdout.split_once(&webhook.address).unwrap().1.to_owned();
    let post = |body: &[u8]| webhook.request(&webhook.address, &secret_path, Some(body));
    assert!(post(b"{").ends_with("400") && post(&[b'['; 100_000]).ends_with("422"));
    assert!(post(br#"{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}"#).ends_with("400"));
    let mut last = Vec::new();
    for (group, kind) in [("apps", "StatefulSet"), ("", "Service"), ("networking.k8s.io", "NetworkPolicy")] {
        for spec in
            [json!(7), json!({"selector": [1], "podSelector": "x", "template": {"metadata": {"labels": 1}}})]
        {
            let object = object("v1", kind, "odd", spec);
            let request = json!({
                "uid": "1", "kind": {"group": group, "version": "v1", "kind": kind}, "namespace": rig.namespace,
                "resource": {"group": group, "version": "v1", "resource": "any"}, "operation": "UPDATE", "userInfo": {},
                "object": object, "oldObject": object.clone().with("/spec", json!([])), "dryRun": true,
            });
            let review =
                json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
            last = review.to_string().into_bytes();
            for guess in ["/repair", "/repair/00000000000000000000000000000000", "/held/repair"] {
                assert_eq!(webhook.request(&webhook.address, guess, Some(&last)), "404");
            }
            let answer = post(&last);
            assert!(answer.contains(r#""allowed":true"#) && !answer.contains("patch"), "{answer}");
        }
    }
    last.resize(8 << 20, b' ');
    assert!(!post(&last).contains("allowed"), "a body past the limit was read");
    for path in ["/healthz", "/readyz"] {
        assert_eq!(webhook.request(&webhook.address, path, None), "ok\n200");
    }
    assert!(
        webhook
            .request(&webhook.address, "/metrics", None)
            .contains(r#"selector_guard_requests_total{outcome="unchanged"} 6"#)
    );
    assert_eq!(webhook.stop(), Some(0));
    assert!(
        webhook
            .log()
            .lines()
            .all(|line| serde_json::from_str::<Value>(line).is_ok_and(|entry| entry["level"].is_string()))
    );
}
