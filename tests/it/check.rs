//! `check`.

use crate::support::*;

#[test]
fn it_names_every_refused_workload_and_whether_it_can_be_repaired() {
    let old = [
        deployment("same", "app=same", ""),
        deployment("web", "app=web", ""),
        stateful_set("db", "app=db", "", "1Gi"),
    ];
    let new = [
        old[0].clone(),
        deployment("web", "app=web,team=a", ""),
        stateful_set("db", "app=db,team=a", "", "2Gi"),
    ];
    let folder = Folder::new().with("old.yaml", stream(&old)).with("new/all.yaml", stream(&new));
    insta::assert_snapshot!(folder.guard("check --baseline old.yaml new", "").exits(1).stdout);
    assert_eq!(
        folder.guard("check --baseline old.yaml", stream(&old)).exits(0).stdout,
        "compared 3 workloads: 0 errors, 0 warnings\n"
    );
}

#[test]
fn it_tests_against_each_release() {
    let release = |selector| stream(&[deployment("web", selector, "")]);
    let folder = Folder::new().with("1.yaml", release("app=web")).with("2.yaml", release("app=web,team=a"));
    let run = folder
        .guard("check --baseline 1.yaml --baseline 2.yaml", release("app=web,team=a"))
        .exits(1)
        .says("1.yaml:2");
    assert_eq!(run.rules(), ["selector-changed"]);
}

#[test]
fn what_the_filter_would_mend_by_a_label_is_still_refused() {
    let render =
        stream(&[deployment("web", "app=web", "").with("/spec/selector", matching("app=web,tier=a"))]);
    Folder::new().guard("check", render).exits(1).says("error[selector-mismatch]").says("repairable: yes");
}
