//! Writing patches. `hosts::kustomize` applies them.

use serde_json::json;

use crate::support::*;

fn folder() -> Folder {
    Folder::new()
        .with("old.yaml", stream(&[deployment("web", "app=web", ""), deployment("api", "app=api", "")]))
}

#[test]
fn regenerating_only_adds() {
    for host in ["kustomize", "flux"] {
        let folder = folder();
        let write = |web, api| {
            folder
                .guard(
                    &format!("patches --for {host} --baseline old.yaml --output p.yaml"),
                    stream(&[deployment("web", web, ""), deployment("api", api, "")]),
                )
                .exits(0);
            folder.read("p.yaml")
        };
        let first = write("app=new", "app=api");
        assert_eq!(write("app=new", "app=api"), first, "the same render");
        assert_eq!(write("app=web", "app=api"), first, "a render that has the patches in it");
        let second = write("app=web", "app=new");
        assert!(second.starts_with(&first) && second[first.len()..].contains("app: api"), "{second}");
    }
}

#[test]
fn a_helm_release_is_extended_in_place() {
    let release = "kind: HelmRelease\nspec:\n  # mine\n  postRenderers:\n  - kustomize:\n      images: []\n  interval: 5m\n";
    let folder = folder().with("release.yaml", release);
    folder
        .guard(
            "patches --for flux --baseline old.yaml --output release.yaml",
            stream(&[deployment("web", "app=new", "")]),
        )
        .exits(0);
    let text = folder.read("release.yaml");
    let renderers = &documents(&text)[0]["spec"]["postRenderers"];
    assert_eq!(
        (&renderers[0], &renderers[1]["kustomize"]["patches"][0]["target"]["name"]),
        (&json!({"kustomize": {"images": []}}), &json!("web"))
    );
    assert!(text.contains("# mine") && text.ends_with("  interval: 5m\n"));
}

#[test]
fn a_refusal_writes_nothing() {
    let folder = folder();
    folder
        .guard("patches --for kustomize --output p.yaml", stream(&[deployment("web", "app=a", "app=b")]))
        .refuses("selector-mismatch");
    assert!(!folder.path("p.yaml").exists());
}
