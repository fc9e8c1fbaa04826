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
    /// It has the selector that was asked for.
    Off(Selector),
    /// It keeps its old selector, since the new one has no ready pod.
    Waiting { asked: Selector, held: Selector, since: SystemTime },
    /// It has a translation of the new selector, since the pods of these workloads lack the new labels.
    Following { asked: Selector, held: Selector, since: SystemTime, workloads: Vec<String> },
}

pub enum Event {
    /// A request wrote this selector.
    Asked(Selector),
    /// The controller wants to know whether the pods or the time have changed anything.
    Recheck,
}

/// What the namespace shows, without the pods of Jobs and hooks.
#[derive(Default)]
pub struct Pods {
    pub of_asked: Backing,
    pub of_stored: Backing,
    /// `None` if the selector that was asked for needs none, or has none that passes the proof.
    pub translation: Option<Translation>,
    /// The workloads that the hold follows now. `None` for one that has been deleted.
    pub followed: Vec<Option<WorkloadFacts>>,
    /// A workload whose running pods the stored selector has now asks for the new labels, so those are on their way.
    pub is_rolling_out: bool,
}

/// The best pod that a selector has.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backing {
    #[default]
    Nothing,
    UnreadyPod,
    ReadyPod,
}

pub struct Translation {
    pub selector: Selector,
    pub backing: Backing,
    pub workloads: Vec<WorkloadFacts>,
}

/// How a workload stands to the selector that was asked for.
pub struct WorkloadFacts {
    /// As in `Deployment/web`.
    pub name: String,
    pub is_pinned: bool,
    /// Its manifest has the labels that the selector asks for.
    pub asks_for_the_labels: bool,
    /// A pin keeps those labels from its pods, so no rollout will bring them.
    pub is_denied_the_labels: bool,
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
    TakenBack,
    WorkloadRolledBack,
    SwitchedToReadyPods,
    LosesNoPod,
    TimeRanOut,
}

/// The next state and, if that is [`Hold::Off`], the reason.
pub fn transition(hold: &Hold, event: &Event, pods: &Pods, clock: Clock) -> (Hold, Option<Ending>) {
    let end = |selector: &Selector, why| (Hold::Off(selector.clone()), Some(why));
    let has_lasted =
        |since: &SystemTime, limit| clock.now.duration_since(*since).is_ok_and(|waited| waited >= limit);
    let meets_a_pin =
        pods.translation.iter().flat_map(|to| &to.workloads).any(|one| one.is_denied_the_labels);

    match (hold, event) {
        // An operator or a GitOps agent applies the same manifest again and again.
        (_, Event::Asked(asked)) if asked == hold.asked() => (hold.clone(), None),
        (_, Event::Asked(asked)) if asked == hold.stored() => end(asked, Ending::TakenBack),
        (_, Event::Asked(asked)) if pods.of_asked == Backing::ReadyPod && !meets_a_pin => {
            end(asked, Ending::SwitchedToReadyPods)
        }
        (_, Event::Asked(asked)) => keep_pods(hold, asked, pods, clock.now, true),

        // It came before its workload was pinned, and had no pods to lose at the time.
        (Hold::Off(asked), Event::Recheck) if meets_a_pin => keep_pods(hold, asked, pods, clock.now, false),
        (Hold::Off(_), Event::Recheck) => (hold.clone(), None),

        (Hold::Waiting { asked, since, .. }, Event::Recheck) => {
            let is_overdue = clock.longest_wait.is_some_and(|limit| has_lasted(since, limit));
            keep_pods(hold, asked, pods, clock.now, !is_overdue || pods.is_rolling_out)
        }

        (Hold::Following { asked, held, since, .. }, Event::Recheck) => {
            let followed = || pods.followed.iter().flatten();
            let mut behind = followed().filter(|one| {
                one.asks_for_the_labels && (one.is_denied_the_labels || one.has_unselected_ready_pods)
            });
            let is_translated_for = |one: &WorkloadFacts| {
                pods.translation.iter().flat_map(|to| &to.workloads).any(|other| other.name == one.name)
            };
            if pods.followed.iter().all(|one| one.as_ref().is_some_and(|one| !one.asks_for_the_labels)) {
                // The Service itself may get no request: `kubectl rollout undo` sends none, and neither
                // does Helm 3 where it sees nothing to patch.
                end(held, Ending::WorkloadRolledBack)
            } else if has_lasted(since, clock.longest_wait.unwrap_or(ROLLOUT_TIME))
                && pods.of_asked == Backing::ReadyPod
                && !followed().any(|one| one.is_pinned)
            {
                // A partition or a paused rollout keeps the other pods as they are, and on purpose.
                end(asked, Ending::SwitchedToReadyPods)
            } else if behind.any(|one| !is_translated_for(one)) {
                (hold.clone(), None)
            } else {
                keep_pods(hold, asked, pods, clock.now, true)
            }
        }
    }
}

/// The stored selector while that has better pods, else the translation, else what was asked for.
fn keep_pods(
    hold: &Hold,
    asked: &Selector,
    pods: &Pods,
    now: SystemTime,
    may_wait: bool,
) -> (Hold, Option<Ending>) {
    let would_lose_pods = pods.of_stored > pods.translation.as_ref().map_or(pods.of_asked, |to| to.backing);
    let starting_at = |since| match &pods.translation {
        _ if would_lose_pods && may_wait => {
            Hold::Waiting { asked: asked.clone(), held: hold.stored().clone(), since }
        }
        Some(Translation { selector, workloads, .. }) => Hold::Following {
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
        // A hold that stays the same keeps its start, so that its time runs out and nothing is written.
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
