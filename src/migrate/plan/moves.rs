//! Works out each workload's move, and refuses those that are not safe.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Consent, Deletion, Move, Refusal, WantedSelector, has_rolled_out, stateful, unavailable_pods};
use crate::model::{Consumer, Labels, Object, Record, Selector};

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
        // Only the labels that something selects on: a version label must wait for its image.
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

fn refuse_unless_ready(asked: &WantedSelector, object: &Object) -> Result<(), Refusal> {
    let refuse = |why: &str, help| Err(Refusal { reason: format!("{} {why}", asked.id), help });
    let body = object.body();
    let (spec, status) = (&body["spec"], &body["status"]);
    if object.has("metadata.deletionTimestamp") {
        return refuse("is being deleted", "if an earlier migration was cut off, run that again");
    }
    if spec["paused"] == true {
        return refuse(
            "has its rollout paused",
            "resume it with `kubectl rollout resume`, and let it finish",
        );
    }
    let is_held_at_partition = spec["updateStrategy"]["type"] == "RollingUpdate"
        && status["currentRevision"] != status["updateRevision"];
    if let Err(state) = has_rolled_out(&body, unavailable_pods(&body)).and(if is_held_at_partition {
        Err("pods of two revisions".into())
    } else {
        Ok(())
    }) {
        return refuse(
            &format!("has a rollout under way: {state}"),
            "let it finish, or undo it, and run this again",
        );
    }
    Ok(())
}
