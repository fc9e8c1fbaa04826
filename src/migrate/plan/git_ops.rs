//! Refuses a migration that Argo CD or Flux would undo.
//!
//! They apply what Git has, every few minutes. If that is still the old selector, the Service goes back to labels that
//! no pod has any more.

use indexmap::{IndexMap, IndexSet};

use super::{Move, Refusal, Switch};
use crate::input::Accept;
use crate::model::{Object, PinMark};

pub fn refuse_unless_accepted(
    moves: &[Move],
    switches: &[Switch],
    live: &[Object],
    accepted: &[Accept],
) -> Result<(), Refusal> {
    let live: IndexMap<_, _> = live.iter().map(|object| (&object.id, object)).collect();
    // A Service that is cut off has been given the new selector, so Git has that already.
    let with_the_new_selector: IndexSet<_> = switches
        .iter()
        .filter(|switch| switch.restored.is_some())
        .filter_map(|switch| live.get(&switch.id)?.owner())
        .collect();
    for workload in moves.iter().filter_map(|planned| live.get(&planned.id)) {
        // So does a pin's mark say.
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
                help: "commit the new selector before you let it sync again; if Git has that already, there is no need to pause",
            });
        }
    }
    Ok(())
}

/// Its name, and the command that pauses it.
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
