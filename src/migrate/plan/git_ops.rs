//! Refuses a migration that Argo CD or Flux would undo.
//!
//! Both apply what is in Git every few minutes. If Git still has the old selector, they set the Service back to
//! labels that no pod has any more.

use indexmap::{IndexMap, IndexSet};

use super::{Move, Refusal, Switch};
use crate::input::Accept;
use crate::model::{Object, PinMark};

/// Refuses if Argo CD or Flux manages a migrated workload, unless Git evidently has the new selector already or the
/// user has named the workload with `--accept`.
pub fn refuse_unless_accepted(
    moves: &[Move],
    switches: &[Switch],
    live: &[Object],
    accepted: &[Accept],
) -> Result<(), Refusal> {
    let live: IndexMap<_, _> = live.iter().map(|object| (&object.id, object)).collect();
    // A Service that is disconnected from its pods has already been given the new selector. So the Application or
    // Kustomization that owns the Service has the new selector in Git.
    let with_the_new_selector: IndexSet<_> = switches
        .iter()
        .filter(|switch| switch.restored.is_some())
        .filter_map(|switch| live.get(&switch.id)?.owner())
        .collect();
    for workload in moves.iter().filter_map(|planned| live.get(&planned.id)) {
        // A `pinned` annotation also shows that the new selector has been applied from Git.
        let git_has_the_new_selector = PinMark::of(workload).is_some()
            || workload.owner().is_some_and(|owner| with_the_new_selector.contains(&owner));
        if git_has_the_new_selector || accepted.iter().any(|accept| accept.covers(Some(&workload.id))) {
            continue;
        }
        if let Some((agent, pause)) = agent_of(workload) {
            let accept = Accept::option_for(&workload.id);
            return Err(Refusal {
                reason: format!(
                    "{agent} applies {}, and would put the old selectors back. First pause it with `{pause}`, and then run this again with `{accept}`",
                    workload.id
                ),
                help: "commit the new selector before you resume syncing; if Git already has the new selector, there is no need to pause",
            });
        }
    }
    Ok(())
}

/// If Argo CD or Flux manages the workload, returns that tool's name and the command that pauses its syncing.
fn agent_of(workload: &Object) -> Option<(&'static str, String)> {
    for (group, kind) in [("kustomize", "kustomization"), ("helm", "helmrelease")] {
        let label = |key: &str| workload.label(&format!("{group}.toolkit.fluxcd.io/{key}"));
        if let (Some(name), Some(namespace)) = (label("name"), label("namespace")) {
            return Some((
                "Flux",
                shlex::try_join(["flux", "suspend", kind, name, "--namespace", namespace]).ok()?,
            ));
        }
    }
    let managers = workload.field("metadata.managedFields");
    let is_managed_by =
        |name: &str| managers.as_array().into_iter().flatten().any(|entry| entry["manager"] == name);
    let tracked = workload.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
    let application = match tracked.or(workload.label("argocd.argoproj.io/instance")) {
        Some(name) => name,
        None if is_managed_by("argocd-controller") => {
            workload.label("app.kubernetes.io/instance").unwrap_or("APPLICATION")
        }
        None if is_managed_by("kustomize-controller") => {
            return Some(("Flux", "flux suspend kustomization NAME".into()));
        }
        None => return None,
    };
    Some(("Argo CD", shlex::try_join(["argocd", "app", "set", application, "--sync-policy", "none"]).ok()?))
}
