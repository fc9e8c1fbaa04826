//! The states of a hold, and the one function that moves between them.
//!
//! A Service usually arrives before its workload, so its new selector has no pods yet. The webhook then
//! *holds* it: it stores a selector that keeps the pods, and remembers the one that was asked for.
//!
//! # Rules
//!
//! 1. Only a request that writes the selector changes what was asked for. If that cannot be told, the
//!    request is denied, to be sent again. `request` tells which it is.
//! 2. What is stored is what was asked for, what was stored before, or a proved translation. It is never
//!    empty, and never a mix.
//! 3. A hold ends when the selector that was asked for has the ready pods of every workload that it
//!    follows. Jobs and hooks do not count.
//! 4. A switch or a narrowing to ready pods is never held. Where no workload is pinned, a Service ends as it
//!    would with no webhook.
//!
//! # Flow
//!
//! ```text
//!        the new selector             a workload asks
//!        would lose the pods          for its labels
//!   Off ────────────────────▶ Waiting ───────────────▶ Following
//!    ▲                           │                         │
//!    │  its pods are ready, or   │      the rollout or a   │
//!    │  `--hold-for` has passed  │      migration is done  │
//!    └───────────────────────────┴─────────────────────────┘
//! ```
//!
//! A new request starts afresh from any state, and a rollback leads straight to `Off`.

use std::time::{Duration, SystemTime};

use crate::model::Selector;

/// After this long, a rollout that has left some old pods is taken to have done so on purpose.
const ROLLOUT_TIME: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    /// There is no hold. The object has the selector that was asked for.
    Off(Selector),
    /// The object keeps its old selector, since the new selector has no ready pod.
    Waiting { asked: Selector, held: Selector, since: SystemTime },
    /// The object has a translation of the new selector, since the running pods of `workloads` lack the new labels.
    /// For example, `app=web` stands in for `app=web,team=a` during the rollout that adds `team=a`.
    Following { asked: Selector, held: Selector, since: SystemTime, workloads: Vec<String> },
}

pub enum HoldEvent {
    /// A request wrote this selector.
    Asked(Selector),
    /// The controller wants to know whether the pods or the time have changed anything.
    Recheck,
}

/// What the namespace's pods and workloads mean for a hold. The pods of Jobs and hooks are not counted.
#[derive(Default)]
pub struct PodFacts {
    /// The best pod that the selector which was asked for matches.
    pub of_asked: BestPod,
    /// The best pod that the stored selector matches.
    pub of_stored: BestPod,
    /// `None` if the selector that was asked for needs no translation, or if no translation is proved safe.
    pub translation: Option<HoldTranslation>,
    /// The workloads that the hold is following. An item is `None` if that workload has been deleted.
    pub followed: Vec<Option<WorkloadFacts>>,
    /// True if a workload is rolling out the new labels: its template has them, and its ready pods that the stored
    /// selector matches do not all have them yet.
    pub is_rolling_out: bool,
}

/// The best pod that a selector matches. The variants go from worst to best, so they can be compared with `>`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum BestPod {
    #[default]
    Nothing,
    UnreadyPod,
    ReadyPod,
}

/// A selector to store in place of the one that was asked for, so that the running pods of `workloads` stay selected.
pub struct HoldTranslation {
    pub selector: Selector,
    pub best_pod: BestPod,
    pub workloads: Vec<WorkloadFacts>,
}

/// How one workload and its pods relate to the selector that was asked for.
pub struct WorkloadFacts {
    /// The kind and name, as in `Deployment/web`.
    pub name: String,
    pub is_pinned: bool,
    /// True if the workload's manifest gives its pods the labels that the new selector asks for.
    pub asks_for_the_labels: bool,
    /// True if the manifest has those labels but a pin keeps them off the pods, so that no rollout will bring them.
    pub is_denied_the_labels: bool,
    /// True if the workload has a ready pod that the held selector matches and the new selector does not.
    pub has_unselected_ready_pods: bool,
}

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: SystemTime,
    /// `None` unless `--hold-for` is given.
    pub longest_wait: Option<Duration>,
}

/// Why a hold ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// A request asked for the held selector again.
    TakenBack,
    /// None of the followed workloads asks for the new labels any more.
    WorkloadRolledBack,
    /// The new selector has a ready pod.
    SwitchedToReadyPods,
    /// The new selector's pods are no worse than those of the held selector.
    LosesNoPod,
    /// `--hold-for` has passed, so the new selector is stored although it loses pods.
    TimeRanOut,
}

/// Returns the next state of a hold and, if the event leads to [`Hold::Off`], the reason.
pub fn transition(hold: &Hold, event: &HoldEvent, pods: &PodFacts, clock: Clock) -> (Hold, Option<Ending>) {
    let end = |selector: &Selector, why| (Hold::Off(selector.clone()), Some(why));
    let has_lasted =
        |since: &SystemTime, limit| clock.now.duration_since(*since).is_ok_and(|waited| waited >= limit);
    let meets_a_pin =
        pods.translation.iter().flat_map(|to| &to.workloads).any(|one| one.is_denied_the_labels);

    match (hold, event) {
        // An operator or a GitOps agent applies the same manifest again and again.
        (_, HoldEvent::Asked(asked)) if asked == hold.asked() => (hold.clone(), None),
        (_, HoldEvent::Asked(asked)) if asked == hold.stored() => end(asked, Ending::TakenBack),
        (_, HoldEvent::Asked(asked)) if pods.of_asked == BestPod::ReadyPod && !meets_a_pin => {
            end(asked, Ending::SwitchedToReadyPods)
        }
        (_, HoldEvent::Asked(asked)) => keep_pods(hold, asked, pods, clock.now, true),

        // The Service arrived before its workload was pinned, and was let through because it had no pods to lose. The
        // pin means that the labels it selects will never come, so it needs a hold after all.
        (Hold::Off(asked), HoldEvent::Recheck) if meets_a_pin => {
            keep_pods(hold, asked, pods, clock.now, false)
        }
        (Hold::Off(_), HoldEvent::Recheck) => (hold.clone(), None),

        (Hold::Waiting { asked, since, .. }, HoldEvent::Recheck) => {
            let is_overdue = clock.longest_wait.is_some_and(|limit| has_lasted(since, limit));
            keep_pods(hold, asked, pods, clock.now, !is_overdue || pods.is_rolling_out)
        }

        (Hold::Following { asked, held, since, .. }, HoldEvent::Recheck) => {
            let followed = || pods.followed.iter().flatten();
            let mut behind = followed().filter(|one| {
                one.asks_for_the_labels && (one.is_denied_the_labels || one.has_unselected_ready_pods)
            });
            let is_translated_for = |one: &WorkloadFacts| {
                pods.translation.iter().flat_map(|to| &to.workloads).any(|other| other.name == one.name)
            };
            if pods.followed.iter().all(|one| one.as_ref().is_some_and(|one| !one.asks_for_the_labels)) {
                // The workloads were rolled back, so stay on the held selector. The Service itself may get no
                // request: `kubectl rollout undo` sends none, and neither does Helm 3 where it sees nothing to patch.
                end(held, Ending::WorkloadRolledBack)
            } else if has_lasted(since, clock.longest_wait.unwrap_or(ROLLOUT_TIME))
                && pods.of_asked == BestPod::ReadyPod
                && !followed().any(|one| one.is_pinned)
            {
                // A partition or a paused rollout leaves old pods running on purpose, so stop waiting for them to go.
                end(asked, Ending::SwitchedToReadyPods)
            } else if behind.any(|one| !is_translated_for(one)) {
                (hold.clone(), None)
            } else {
                keep_pods(hold, asked, pods, clock.now, true)
            }
        }
    }
}

/// Chooses the state that keeps the pods selected. It waits on the stored selector if that has better pods and
/// `may_wait` is set. Otherwise it follows the translation if there is one, and else stores what was asked for.
fn keep_pods(
    hold: &Hold,
    asked: &Selector,
    pods: &PodFacts,
    now: SystemTime,
    may_wait: bool,
) -> (Hold, Option<Ending>) {
    let would_lose_pods = pods.of_stored > pods.translation.as_ref().map_or(pods.of_asked, |to| to.best_pod);
    let starting_at = |since| match &pods.translation {
        _ if would_lose_pods && may_wait => {
            Hold::Waiting { asked: asked.clone(), held: hold.stored().clone(), since }
        }
        Some(HoldTranslation { selector, workloads, .. }) => Hold::Following {
            asked: asked.clone(),
            held: selector.clone(),
            since,
            workloads: workloads.iter().map(|one| one.name.clone()).collect(),
        },
        None => Hold::Off(asked.clone()),
    };
    match starting_at(now) {
        Hold::Off(asked) if would_lose_pods => (Hold::Off(asked), Some(Ending::TimeRanOut)),
        Hold::Off(asked) => (Hold::Off(asked), Some(Ending::LosesNoPod)),
        // A hold that has not changed keeps its start time, so that `--hold-for` can run out and the object is not
        // rewritten.
        _ if hold.since().is_some_and(|since| starting_at(since) == *hold) => (hold.clone(), None),
        changed => (changed, None),
    }
}

impl Hold {
    pub fn asked(&self) -> &Selector {
        match self {
            Self::Off(asked) | Self::Waiting { asked, .. } | Self::Following { asked, .. } => asked,
        }
    }

    /// Returns the selector that the object has in this state.
    pub fn stored(&self) -> &Selector {
        match self {
            Self::Off(held) | Self::Waiting { held, .. } | Self::Following { held, .. } => held,
        }
    }

    pub fn since(&self) -> Option<SystemTime> {
        match self {
            Self::Off(_) => None,
            Self::Waiting { since, .. } | Self::Following { since, .. } => Some(*since),
        }
    }

    pub fn workloads(&self) -> &[String] {
        match self {
            Self::Following { workloads, .. } => workloads,
            Self::Off(_) | Self::Waiting { .. } => &[],
        }
    }
}
