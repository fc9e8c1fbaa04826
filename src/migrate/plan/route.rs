//! One consumer's way through a migration: the selector that it has meanwhile, and the one it ends with.
//!
//! Both come from the translation that the filter uses, and so both are proved.

use indexmap::IndexMap;

use crate::model::{Id, Labels, Selector};
use crate::selection::{
    AddedPeer, Change, ConsumerRequest, Context, Objection, PodIndex, PodSetId, Rejected, Targets,
    Translated, Translation, translate,
};

pub struct Router<'r> {
    pub today: PodIndex<'r>,
    pub afterwards: PodIndex<'r>,
    pub meanwhile: PodIndex<'r>,
}

/// A consumer's selector in the render.
pub struct Rendered<'r> {
    pub selector: Selector,
    /// The pod labels of the render's workloads.
    pub pod_labels: &'r IndexMap<&'r Id, Labels>,
}

/// A selector, and the peers that go beside it.
#[derive(Clone)]
pub struct Leg {
    pub selector: Selector,
    pub added_peers: Vec<AddedPeer>,
}

pub enum Blocked {
    /// No label identifies both the old and the new pods of these workloads.
    NeedsBridge(Vec<Id>),
    /// With the reason why the nearest selector will not do, if that is a pod that no manifest shows.
    Impossible(Option<String>),
    NamesACluster,
    Immutable,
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

impl Leg {
    fn of(selector: &Selector) -> Self {
        Self { selector: selector.clone(), added_peers: Vec::new() }
    }

    fn translated(Translated { selector, added_peers, .. }: Translated) -> Self {
        Self { selector, added_peers }
    }
}

impl Router<'_> {
    /// For a consumer that has no pod today, and is written for the new labels: a selector for the running
    /// pods, and the workloads that those belong to.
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

    /// `current` is about the consumer as it runs.
    pub fn destination(&self, current: &ConsumerRequest, rendered: Option<Rendered>) -> Result<Leg, Blocked> {
        let request = ConsumerRequest { keeps_running_pods: false, ..current.clone() };
        let translation = translate(&request, &self.afterwards);
        if let Some(rendered) =
            rendered.filter(|rendered| self.can_take_over(rendered, current, &translation))
        {
            return Ok(Leg::of(&rendered.selector));
        }
        match translation.change {
            Change::Unaffected { .. } | Change::NoTarget(_) => Ok(Leg::of(&current.rendered)),
            Change::Impossible { rejected, .. } => Err(Blocked::impossible(rejected)),
            Change::Translated(translated) => Ok(Leg::translated(translated)),
        }
    }

    /// The render's selector is taken only where the migration is what makes it right. It is no good yet if
    /// it is meant for a workload that only the render has, or drops one that is not moving.
    fn can_take_over(
        &self,
        Rendered { selector, pod_labels }: &Rendered,
        current: &ConsumerRequest,
        today: &Translation,
    ) -> bool {
        let index = &self.meanwhile;
        let context = Context { rendered: current.context.repaired.clone(), ..current.context.clone() };
        let targets =
            Targets::find(&ConsumerRequest { rendered: selector.clone(), context, ..current.clone() }, index)
                .sets;
        let is_moving = |set: &PodSetId| index[*set].is_repaired;
        // Two workloads had one label, and the render parts them so that this Service is rid of the other.
        let is_parted = |set: &PodSetId| {
            matches!(today.change, Change::Impossible { .. })
                && pod_labels.get(index[*set].id).is_some_and(|labels| !selector.matches(labels))
        };
        let keeps_the_others =
            today.targets.sets.iter().all(|set| is_moving(set) || targets.contains(set) || is_parted(set));
        targets.iter().chain(&today.targets.sets).any(is_moving)
            && keeps_the_others
            && (!targets.is_empty() || !selector.requires_a_label())
    }

    /// What it has while old and new pods run side by side. `context` is that of its final selector.
    pub fn interim(&self, current: &ConsumerRequest, after: &Leg, context: Context) -> Result<Leg, Blocked> {
        // The peer that stays has the old pods, and those beside it the new.
        if !after.added_peers.is_empty() {
            return Ok(after.clone());
        }
        let index = &self.meanwhile;
        let request = ConsumerRequest { rendered: after.selector.clone(), context, ..current.clone() };
        let Translation { targets, change } = translate(&request, index);
        let translated = match change {
            Change::Unaffected { .. } | Change::NoTarget(_) => return Ok(Leg::of(&current.rendered)),
            Change::Impossible { rejected, .. } => return Err(Blocked::impossible(rejected)),
            Change::Translated(translated) => translated,
        };
        if translated.dropped.is_empty() {
            // One that is waiting for the new labels, and is not changed by the migration, can go on waiting.
            let is_waiting = after.selector == current.rendered
                && current.rendered.requires_a_label()
                && !translated.has_pods_today;
            return Ok(if is_waiting { after.clone() } else { Leg::translated(translated) });
        }
        if targets.sets.iter().all(|set| index[*set].is_repaired) {
            return Err(Blocked::NeedsBridge(
                targets.sets.iter().map(|set| index[*set].id.clone()).collect(),
            ));
        }
        Err(Blocked::impossible(translated.rejected))
    }
}
