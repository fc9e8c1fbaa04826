//! Chooses the two selectors that a Service, PodDisruptionBudget or policy needs for a migration: one for the time
//! when old and new pods run side by side, and the final one.
//!
//! For example, when `app=web` becomes `app=shop`, a PodDisruptionBudget gets `app in (web,shop)` and then
//! `app=shop`. The selectors are worked out by `selection::translate`, as in an ordinary repair, which proves that
//! they do not gain or lose other workloads' pods.

use indexmap::IndexMap;

use crate::model::{Id, Labels, Selector};
use crate::selection::{
    AddedPeer, Change, ConsumerRequest, Context, Objection, PodIndex, PodSetId, Rejected, Targets,
    Translated, Translation, translate,
};

/// Chooses selectors, given the cluster's pods at each stage of the migration. `stages.rs` explains the three
/// stages.
pub struct SelectorChooser<'r> {
    pub today: PodIndex<'r>,
    pub afterwards: PodIndex<'r>,
    pub meanwhile: PodIndex<'r>,
}

/// The selector that the render has for a Service, PodDisruptionBudget or policy.
pub struct RenderedSelector<'r> {
    pub selector: Selector,
    /// The pod labels of the render's workloads.
    pub pod_labels: &'r IndexMap<&'r Id, Labels>,
}

/// The selector for one stage of the migration. For a policy's peer, also any peers to add beside it in its list.
#[derive(Clone)]
pub struct PlannedSelector {
    pub selector: Selector,
    pub added_peers: Vec<AddedPeer>,
}

/// Why a selector cannot be carried through the migration.
pub enum Blocked {
    /// No label identifies both the old and the new pods of these workloads, so they need a temporary one.
    NeedsBridge(Vec<Id>),
    /// No selector keeps the same pods. If the best candidate failed the proof, the text says which pod it would
    /// wrongly gain or lose.
    Impossible(Option<String>),
    /// The selector names a cluster, which may not be the one that is being migrated.
    NamesACluster,
    /// The selector would have to change, but the field is immutable.
    Immutable,
    /// The selector that was written does not read back as the one that was proved. This is a bug in selector-guard.
    NotAsProved,
}

impl Blocked {
    fn impossible(rejected: Option<Rejected>) -> Self {
        Self::Impossible(rejected.and_then(|Rejected { selector, objection }| match objection {
            Objection::Unproved(breach) => Some(format!("{selector} {breach}")),
            _ => None,
        }))
    }
}

impl PlannedSelector {
    fn of(selector: &Selector) -> Self {
        Self { selector: selector.clone(), added_peers: Vec::new() }
    }

    fn translated(Translated { selector, added_peers, .. }: Translated) -> Self {
        Self { selector, added_peers }
    }
}

impl SelectorChooser<'_> {
    /// For a Service that already asks for the new labels and so has no pods, returns a selector for the running
    /// pods, and the workloads that own those pods. Returns `None` if the Service needs no reconnecting, or no
    /// selector reaches all its pods.
    pub fn restoration(&self, current: &ConsumerRequest) -> Option<(Selector, Vec<Id>)> {
        let Translation { targets, change: Change::Translated(translated) } = translate(current, &self.today)
        else {
            return None;
        };
        if translated.has_pods_today
            || translated.selector == current.rendered
            || !translated.missed.is_empty()
        {
            return None;
        }
        let workloads = targets.sets.iter().map(|set| self.today[*set].id.clone()).collect();
        Some((translated.selector, workloads))
    }

    /// Returns the final selector: the render's if it is safe to use already, and otherwise the running selector
    /// adapted to the new pod labels. `current` describes the selector as it is in the cluster.
    pub fn destination(
        &self,
        current: &ConsumerRequest,
        rendered: Option<RenderedSelector>,
    ) -> Result<PlannedSelector, Blocked> {
        let request = ConsumerRequest { keeps_running_pods: false, ..current.clone() };
        let translation = translate(&request, &self.afterwards);
        if let Some(rendered) =
            rendered.filter(|rendered| self.can_take_over(rendered, current, &translation))
        {
            return Ok(PlannedSelector::of(&rendered.selector));
        }
        match translation.change {
            Change::Unaffected { .. } | Change::NoTarget(_) => Ok(PlannedSelector::of(&current.rendered)),
            Change::Impossible { rejected, .. } => Err(Blocked::impossible(rejected)),
            Change::Translated(translated) => Ok(PlannedSelector::translated(translated)),
        }
    }

    /// Whether the render's selector can be the final selector. That requires the running or the rendered selector
    /// to select a migrated workload. The render's selector has to wait for the next apply if it is meant for a
    /// workload that does not run yet, or if it drops a workload that is not being migrated.
    fn can_take_over(
        &self,
        RenderedSelector { selector, pod_labels }: &RenderedSelector,
        current: &ConsumerRequest,
        today: &Translation,
    ) -> bool {
        let index = &self.meanwhile;
        let context = Context { rendered: current.context.repaired.clone(), ..current.context.clone() };
        let targets =
            Targets::find(&ConsumerRequest { rendered: selector.clone(), context, ..current.clone() }, index)
                .sets;
        let is_moving = |set: &PodSetId| index[*set].is_repaired;
        // One exception: two workloads share their labels, and the render separates them precisely so that this
        // Service stops selecting the other one.
        let is_separated = |set: &PodSetId| {
            matches!(today.change, Change::Impossible { .. })
                && pod_labels.get(index[*set].id).is_some_and(|labels| !selector.matches(labels))
        };
        let keeps_the_others =
            today.targets.sets.iter().all(|set| is_moving(set) || targets.contains(set) || is_separated(set));
        targets.iter().chain(&today.targets.sets).any(is_moving)
            && keeps_the_others
            && (!targets.is_empty() || !selector.requires_a_label())
    }

    /// Returns the selector to use while old and new pods run side by side. `after` is the final selector, and
    /// `context` is the context in which that final selector applies.
    pub fn interim(
        &self,
        current: &ConsumerRequest,
        after: &PlannedSelector,
        context: Context,
    ) -> Result<PlannedSelector, Blocked> {
        // The original peer keeps matching the old pods and the added peers match the new ones, so the final list
        // already covers both.
        if !after.added_peers.is_empty() {
            return Ok(after.clone());
        }
        let index = &self.meanwhile;
        let request = ConsumerRequest { rendered: after.selector.clone(), context, ..current.clone() };
        let Translation { targets, change } = translate(&request, index);
        let translated = match change {
            Change::Unaffected { .. } | Change::NoTarget(_) => {
                return Ok(PlannedSelector::of(&current.rendered));
            }
            Change::Impossible { rejected, .. } => return Err(Blocked::impossible(rejected)),
            Change::Translated(translated) => translated,
        };
        if translated.dropped.is_empty() {
            // A selector that matches no pod today and is already in its final form is waiting for the new labels.
            // It has no pods to lose, so it needs no interim value.
            let is_waiting = after.selector == current.rendered
                && current.rendered.requires_a_label()
                && !translated.has_pods_today;
            return Ok(if is_waiting { after.clone() } else { PlannedSelector::translated(translated) });
        }
        if targets.sets.iter().all(|set| index[*set].is_repaired) {
            return Err(Blocked::NeedsBridge(
                targets.sets.iter().map(|set| index[*set].id.clone()).collect(),
            ));
        }
        Err(Blocked::impossible(translated.rejected))
    }
}
