//! How a hold begins and ends.

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn a_blue_green_switch_is_not_held_and_a_hold_that_nothing_follows_ends() {
    let _webhook = Webhook::start("--hold-for 4s");
    let rig = running("Deployment", "app=blue");
    rig.apply(&[deployment("green", "app=green", "")]).exits(0);
    rig.sh("kubectl rollout status deployment/green --timeout 90s").exits(0);
    assert_eq!(rig.apply(&[service("web", "app=green")]).exits(0).stderr, "");
    assert_eq!(selector_of(&rig, "services/web"), labels("app=green"));

    rig.apply(&[service("web", "app=none")]).exits(0).says("or after 4s");
    rig.sh("kubectl annotate service web unrelated=change").exits(0).says("selector-held");
    assert_eq!(selector_of(&rig, "services/web"), labels("app=green"));
    await_event(&rig, "HoldEnded");
    eventually("it has what was asked for", || selector_of(&rig, "services/web") == labels("app=none"));
    assert_eq!(events(&rig), ["SelectorHeld", "HoldEnded"]);

    rig.apply(&[service("web", "app=green")]).exits(0);
    rig.sh("kubectl set selector service web app=none --field-manager helm").exits(0).says("selector-held");
    rig.sh("kubectl annotate service web rolled-back=true --field-manager helm").exits(0).says("taken back");
    assert_eq!(selector_of(&rig, "services/web"), labels("app=green"));
}

#[test]
#[ignore = "needs a cluster"]
fn killed_in_the_middle_of_a_hold_it_lets_go_on_restart() {
    let mut webhook = Webhook::start("");
    let rig = running("Deployment", "app=web");
    let release = |own, tag| [vec![budget("web", matching(own))], app("Deployment", own, tag)].concat();
    rig.apply(&release("app=web", "1")).exits(0);
    let mut watch = rig.watch("web");
    rig.apply(&release("app=web,team=a", BROKEN)).exits(0);
    let selectors = || [selector_of(&rig, "services/web"), selector_of(&rig, "poddisruptionbudgets/web")];

    webhook.kill();
    rig.apply(&release("app=web,team=a", "2")[2..]).exits(1).says("field is immutable");
    rig.apply(&release("app=web,team=a", "2")[..2]).exits(1).says("held.repair.selector-guard.dev");
    rig.apply(&[service("other", "app=web")]).exits(0);
    rig.sh("kubectl set image deployment/web main=example.com/app:2").exits(0);
    rig.settle("deployment/web");
    assert_eq!(selectors(), [labels("app=web"), matching("app=web")]);

    webhook.restart();
    eventually("both are let go", || selectors() == [labels("app=web,team=a"), matching("app=web,team=a")]);
    assert_eq!(watch.fewest(), REPLICAS);
}

#[test]
#[ignore = "needs a cluster"]
fn a_new_service_gets_the_pinned_pods_whether_it_comes_before_the_pin_or_after() {
    let _webhook = Webhook::start("");
    let rig = running("Deployment", "app=web");
    let renamed = app("Deployment", "app=shop", "1").remove(1);
    rig.apply(&[service("early", "app=shop"), renamed, service("late", "app=shop")]).exits(0);
    eventually("both have the pods", || {
        ["early", "late"].map(|name| rig.ready_endpoints(name)) == [REPLICAS; 2]
    });
}

#[test]
#[ignore = "needs a cluster"]
fn while_it_is_down_taking_the_namespaces_label_off_frees_a_held_service() {
    let mut webhook = Webhook::start("");
    let rig = running("Deployment", "app=web");
    rig.apply(&[service("web", "app=none")]).exits(0).says("selector-held");
    webhook.kill();
    rig.apply(&[service("web", "app=other")]).exits(1);
    rig.sh("kubectl label namespace $NS selector-guard.dev/guard-").exits(0);
    eventually("it can be changed", || rig.apply(&[service("web", "app=other")]).code == 0);
}

#[test]
#[ignore = "needs a cluster"]
fn a_script_that_patches_keeps_its_switch_through_other_patches_and_can_take_it_back() {
    let _webhook = Webhook::start("");
    let rig = running("Deployment", "app=blue");
    let patch = |patch: Value| rig.sh(&format!("kubectl patch service web --patch '{patch}'"));
    let switch = |app: &str| patch(json!({"spec": {"selector": {"app": app}}}));
    switch("green").exits(0).says("selector-held");
    switch("blue").exits(0).says("taken back");

    switch("green").exits(0).says("selector-held");
    patch(json!({"metadata": {"annotations": {"release": "2"}}})).exits(0).says("app=green has no pod");
    switch("blue").exits(1).says("request-unclear");
    rig.sh("kubectl annotate service web selector-guard.dev/held-").exits(0).says("taken back");
    assert_eq!(selector_of(&rig, "services/web"), labels("app=blue"));
}
