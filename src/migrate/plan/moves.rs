//! Works out what changes for each workload (its [`Move`]), and refuses workloads that cannot be migrated safely.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Consent, Deletion, Move, Refusal, WantedSelector, has_rolled_out, stateful, unavailable_pods};
use crate::model::{Consumer, Labels, Object, Record, Selector};

/// Returns a move for each wanted workload whose selector or other immutable fields differ from the running ones. A
/// workload that is not running is skipped if it comes from a render, and refused if the user or a log named it.
pub fn plan(
    wanted: &[WantedSelector],
    render: &[Object],
    live: &[Object],
    consent: Consent,
) -> Result<Vec<Move>, Refusal> {
    let live: HashMap<_, _> = live.iter().map(|object| (&object.id, object)).collect();
    let consumers: Vec<Selector> =
        render.iter().flat_map(Consumer::readable_in).map(|consumer| consumer.template_terms()).collect();
    let selected_on: HashSet<&str> = consumers.iter().flat_map(Selector::keys).collect();
    let mut moves = Vec::<Move>::new();
    for asked in wanted {
        let Some((object, running)) =
            live.get(&asked.id).and_then(|object| Some((*object, Record::of(object)?)))
        else {
            if asked.rendered.is_some() {
                continue;
            }
            return Err(Refusal {
                reason: format!("{} does not exist", asked.id),
                help: "check its name, `--namespace` and `--context`",
            });
        };
        let changes = stateful::changes(asked, &running, consent)?;
        if (running.selector.as_ref() == Some(&asked.selector) && changes.is_empty())
            || moves.iter().any(|planned| planned.id == asked.id)
        {
            continue;
        }
        refuse_unless_ready(asked, object)?;
        let governing_service = stateful::missing_service(&changes, object, render, &live);
        let (from, labels_before) =
            (running.selector.unwrap_or_default(), running.pod_labels.unwrap_or_default());
        // Take over only those rendered pod labels that some selector uses. A label such as `version=2` must wait
        // for the apply that also brings the new image.
        let rendered =
            asked.rendered.as_ref().and_then(|record| record.pod_labels.clone()).unwrap_or_default();
        let is_selected_on = |key: &str| selected_on.contains(key) || from.has_key(key);
        let merged: Labels = labels_before
            .clone()
            .into_iter()
            .chain(rendered.clone().into_iter().filter(|(key, _)| is_selected_on(key)))
            .collect();
        moves.push(Move {
            id: asked.id.clone(),
            labels_after: asked.selector.satisfied_by(&merged, &rendered),
            to: asked.selector.clone(),
            from,
            labels_before,
            bridge: Labels::new(),
            claims: changes.claims,
            terms: BTreeMap::new(),
            original: object.body(),
            managed_fields: object.field("metadata.managedFields"),
            fields: changes.fields,
            claim_sizes: changes.claim_sizes,
            governing_service,
            deletes_its_claims: object.text("spec.persistentVolumeClaimRetentionPolicy.whenDeleted")
                == Some("Delete"),
            has_rivals: false,
            labels_pods_first: false,
            deletion: Deletion::NotBegun,
        });
    }
    Ok(moves)
}

/// Refuses a workload that is being deleted, is paused, or has not finished a rollout.
fn refuse_unless_ready(asked: &WantedSelector, object: &Object) -> Result<(), Refusal> {
    let refuse = |why: &str, help| Err(Refusal { reason: format!("{} {why}", asked.id), help });
    let body = object.body();
    let (spec, status) = (&body["spec"], &body["status"]);
    if object.has("metadata.deletionTimestamp") {
        return refuse(
            "is being deleted",
            "if an earlier migration was interrupted, run its command again to finish it",
        );
    }
    if spec["paused"] == true {
        return refuse(
            "has its rollout paused",
            "resume it with `kubectl rollout resume`, let the rollout finish, and run this again",
        );
    }
    let is_held_at_partition = spec["updateStrategy"]["type"] == "RollingUpdate"
        && status["currentRevision"] != status["updateRevision"];
    let mut rollout = has_rolled_out(&body, unavailable_pods(&body));
    if rollout.is_ok() && is_held_at_partition {
        rollout = Err("its pods are on two different revisions".into());
    }
    if let Err(state) = rollout {
        return refuse(
            &format!("has a rollout under way: {state}"),
            "let the rollout finish or undo it, and run this again",
        );
    }
    Ok(())
}
