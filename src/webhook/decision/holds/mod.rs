//! Holds a Service or a PodDisruptionBudget on a selector that keeps its pods while its new selector would lose them,
//! and ends the hold afterwards.
//!
//! `state` has the rules. `request` works out what an update asks for, and `observer` reads the pods. This file reads
//! the current state from the object's mark (the `selector-guard.dev/held` annotation), and writes the next state
//! back.

#[cfg(test)]
mod histories;
mod observer;
mod request;
mod state;

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::observer::Observer;
use self::request::{Meaning, SelectorUpdate};
use self::state::{Clock, Ending, Hold, HoldEvent, PodFacts, transition};
use super::{Arrival, ClusterReader, Decision, with_mark};
use crate::model::{Applied, Consumer, HoldMark, Object, Selector};
use crate::problem::{Problem, Result, Rule, listed};
use crate::selection::{ConsumerRequest, Selection};
use crate::yaml::{Path, Step};

/// The annotation on an object whose hold has just ended. A client may have computed a patch against the held
/// selector, and the annotation lets the webhook recognize that patch if it arrives late.
pub const JUST_ENDED: &str = "selector-guard.dev/hold-ended";
/// The longest time that a client is assumed to take between reading an object and sending its patch.
pub const PATCH_IN_FLIGHT: Duration = Duration::from_secs(10);

/// The value of the [`JUST_ENDED`] annotation: the selector that was held, and when the hold ended.
#[derive(Serialize, Deserialize)]
struct JustEnded {
    held: Selector,
    at: String,
}

/// Decides which selector an arriving Service or PodDisruptionBudget is stored with. That may begin, continue or end
/// a hold.
pub fn decide(arrival: &Arrival, cluster: &dyn ClusterReader) -> Result<Decision> {
    let Arrival { object, stored, writer, .. } = arrival;
    let (arriving, running) = (selector_of(object), stored.as_ref().and_then(selector_of));
    let written = arriving.as_ref().map(|consumer| consumer.written.clone()).unwrap_or_default();
    // An invalid selector is not held, so that the API server sees it and refuses it.
    let is_valid =
        Consumer::all_in(object).iter().all(|read| read.as_ref().is_ok_and(|one| one.fault().is_none()));
    let is_external = object.text("spec.type") == Some("ExternalName");
    let consumer =
        if is_valid && !is_external { arriving.or_else(|| selector_of(stored.as_ref()?)) } else { None };
    let Some(consumer) = consumer else {
        let body = with_mark(object.body(), HoldMark::KEY, None::<&HoldMark>);
        return Ok(Decision { object: Some(body), ..Decision::default() });
    };
    let mark = stored.as_ref().and_then(HoldMark::of);
    let hold = match &mark {
        Some(mark) => Hold::from(mark),
        None => Hold::Off(running.as_ref().map(|running| running.written.clone()).unwrap_or_default()),
    };
    let review = HoldReview { arrival, consumer, running, written, mark, hold };

    let event = match review.meaning() {
        _ if writer.is_controller() => HoldEvent::Recheck,
        Meaning::LeavesTheSelector => HoldEvent::Asked(review.hold.asked().clone()),
        Meaning::Asks(asked) => HoldEvent::Asked(asked),
        Meaning::RollbackOrNothing => return Ok(review.deny_as_ambiguous()),
        Meaning::MadeAgainst(held) => return Ok(review.deny_as_stale(&held)),
    };
    match &event {
        HoldEvent::Asked(asked) if asked == review.hold.asked() => review.advance(&event, None),
        HoldEvent::Asked(_) if writer.is_migration() => {
            Ok(review.release(&review.written, "`selector-guard migrate` has set the selector"))
        }
        HoldEvent::Asked(asked) if !asked.requires_a_label() => Ok(review.release(
            asked,
            "that selector was applied, and a selector that requires no label is never held",
        )),
        HoldEvent::Asked(asked) if !arrival.may_begin_a_hold => {
            Ok(review.release(asked, "that selector was applied, and the namespace is set to warn"))
        }
        HoldEvent::Asked(asked) if asked == review.hold.stored() => review.advance(&event, None),
        _ => review.advance(&event, Some(cluster)),
    }
}

/// Returns the `spec.selector` of a Service or a PodDisruptionBudget, if it has one that can be read.
fn selector_of(object: &Object) -> Option<Consumer<'_>> {
    Consumer::readable_in(object).pop()
}

/// One request to a Service or a PodDisruptionBudget, with the hold that the object is in before the request.
struct HoldReview<'r> {
    arrival: &'r Arrival<'r>,
    /// The selector field of the arriving object, or of the stored object if the request removes the selector.
    consumer: Consumer<'r>,
    /// The selector field of the stored object.
    running: Option<Consumer<'r>>,
    /// The selector that arrived. Empty if the request has no selector.
    written: Selector,
    mark: Option<HoldMark>,
    hold: Hold,
}

impl HoldReview<'_> {
    /// Works out which selector the request asks for, if any.
    fn meaning(&self) -> Meaning {
        let Arrival { object, stored: Some(stored), writer, .. } = self.arrival else {
            return Meaning::Asks(self.written.clone());
        };
        if writer.is_migration() && self.written != *self.hold.stored() {
            return Meaning::Asks(self.written.clone());
        }
        let update =
            SelectorUpdate { object, stored, writer, form: self.consumer.form, arriving: &self.written };
        update.meaning(
            self.hold.stored(),
            self.mark.as_ref(),
            self.just_ended().map(|ended| ended.held).as_ref(),
        )
    }

    /// Moves the hold to its next state, and returns the object to store. Pass `None` for `cluster` if the outcome
    /// does not depend on the pods, which saves reading them.
    fn advance(&self, event: &HoldEvent, cluster: Option<&dyn ClusterReader>) -> Result<Decision> {
        let Arrival { now, longest_wait, .. } = *self.arrival;
        let asked = match event {
            HoldEvent::Asked(asked) => asked,
            HoldEvent::Recheck => self.hold.asked(),
        };
        let (pods, conflict) = match cluster {
            Some(cluster) => self.observe(asked, cluster)?,
            None => Default::default(),
        };
        let mut decision = match transition(&self.hold, event, &pods, Clock { now, longest_wait }) {
            (Hold::Off(selector), ending) => self.release(&selector, &self.explain(ending)),
            (next, _) => self.keep(&next),
        };
        decision.problems.extend(conflict);
        Ok(decision)
    }

    /// Reads the pods and workloads that the next state depends on. It also returns a `consumer-conflict` problem if,
    /// because of a pin, no selector can match exactly the pods that `asked` is meant for.
    fn observe(&self, asked: &Selector, cluster: &dyn ClusterReader) -> Result<(PodFacts, Option<Problem>)> {
        let Arrival { object, kinds, .. } = self.arrival;
        let home = self.arrival.namespace();
        let mut observer = Observer::new(cluster, kinds, home)?;
        // A new Service, or one that had no selector, has no pods to lose. It needs a hold only if a pin keeps the
        // labels that it selects off the pods.
        if !self.hold.stored().requires_a_label() && !observer.pins().any(|pinned| pinned.misleads(object)) {
            return Ok(Default::default());
        }
        let running = self.running.iter().map(|running| Selection::of(running, Some(home))).collect();
        let request = ConsumerRequest {
            rendered: asked.clone(),
            running,
            ..ConsumerRequest::new(&self.consumer, Some(home))
        };
        let pods = observer.observe(&self.hold, &request)?;
        if observer.conflicts.is_empty() {
            return Ok((pods, None));
        }
        let pinned = listed(&observer.conflicts);
        let what = format!(
            "no selector picks out exactly the pods that {asked} is meant for, because a pin keeps the old labels on the pods of {pinned}"
        );
        let help = "run `selector-guard migrate` on the pinned workload, which ends the pin and gives its pods the new labels";
        Ok((pods, Some(self.problem(Rule::ConsumerConflict, what).with_help(help))))
    }

    /// Returns the decision that stores the held selector of `next`, with its mark and the `selector-held` warning.
    fn keep(&self, next: &Hold) -> Decision {
        let was_added = |key: &str| self.mark.iter().flat_map(|mark| &mark.added).any(|added| added == key);
        let written: Vec<_> =
            self.hold.stored().keys().filter(|key| !was_added(key)).chain(next.asked().keys()).collect();
        let mark = HoldMark {
            added: next.stored().keys().filter(|key| !written.contains(key)).map(String::from).collect(),
            asked: next.asked().clone(),
            held: next.stored().clone(),
            follows: next.workloads().to_vec(),
            since: timestamp(next.since().unwrap_or(self.arrival.now)),
            by: self.asker(next),
        };
        let mut problem = crate::audit::marked::held(&self.arrival.object, &mark);
        if let Hold::Waiting { .. } = next {
            let limit = self
                .arrival
                .longest_wait
                .map(|wait| format!(", or after {}", humantime::format_duration(wait)));
            problem = problem.with_help(format!(
                "the webhook sets the new selector once the pods that match it have taken over{}",
                limit.unwrap_or_default()
            ));
        }
        Decision {
            object: Some(self.body_with(&mark.held, Some(&mark), None)),
            problems: vec![problem],
            is_repeated: *next == self.hold,
            ..Decision::default()
        }
    }

    /// Returns the field manager that last asked for the new selector, for the mark's `by`. If the controller begins
    /// the hold, that is the manager that owns most of the object.
    fn asker(&self, next: &Hold) -> String {
        let Arrival { object, writer, .. } = self.arrival;
        match &self.mark {
            Some(mark) if mark.asked == *next.asked() && self.written == mark.held => mark.by.clone(),
            None if writer.is_controller() => {
                let managers = object.field("metadata.managedFields");
                let author = Applied::author_among(&managers).and_then(|author| author["manager"].as_str());
                author.unwrap_or_default().into()
            }
            _ => writer.name.clone(),
        }
    }

    /// Returns the decision that stores `selector` with no hold. If the object was held, the client gets a
    /// `hold-ended` warning, which gives `why` as the reason.
    fn release(&self, selector: &Selector, why: &str) -> Decision {
        let Arrival { writer, now, .. } = self.arrival;
        let ended = match &self.mark {
            // Remember the held selector if the new selector lacks one of its keys. Only then can a late patch,
            // computed against the held selector, leave the object with too few keys.
            Some(mark) if writer.is_controller() && mark.held.keys().any(|key| !selector.has_key(key)) => {
                Some(JustEnded { held: mark.held.clone(), at: timestamp(*now) })
            }
            _ if selector == self.hold.stored() => self.just_ended(),
            _ => None,
        };
        let mut problems = Vec::new();
        if self.mark.is_some() {
            let what = format!("the webhook's hold has ended and the selector is {selector}, because {why}");
            problems.push(self.problem(Rule::HoldEnded, what));
        }
        Decision { object: Some(self.body_with(selector, None, ended)), problems, ..Decision::default() }
    }

    /// Words the reason for the `hold-ended` warning.
    fn explain(&self, ending: Option<Ending>) -> String {
        match ending {
            Some(Ending::TakenBack) => "the change was taken back by a request for the held selector".into(),
            Some(Ending::WorkloadRolledBack) => "the change to the workload's labels was taken back".into(),
            Some(Ending::SwitchedToReadyPods) => "that selector has ready pods".into(),
            Some(Ending::LosesNoPod) | None => "switching to that selector loses no pod now".into(),
            Some(Ending::TimeRanOut) => {
                let wait = humantime::format_duration(self.arrival.longest_wait.unwrap_or_default());
                format!("that selector got no ready pod within {wait}, the limit set by `--hold-for`")
            }
        }
    }

    /// Returns the stored object's record of a hold that ended less than [`PATCH_IN_FLIGHT`] ago.
    fn just_ended(&self) -> Option<JustEnded> {
        let ended: JustEnded =
            serde_json::from_str(self.arrival.stored.as_ref()?.annotation(JUST_ENDED)?).ok()?;
        let age = self.arrival.now.duration_since(humantime::parse_rfc3339(&ended.at).ok()?);
        (age.unwrap_or_default() < PATCH_IN_FLIGHT).then_some(ended)
    }

    /// Denies a patch that seems to have been computed against the selector of a hold that has since ended.
    fn deny_as_stale(&self, held: &Selector) -> Decision {
        let what = format!(
            "the webhook held its selector at {held} until a moment ago; this patch may have been computed against that selector, and would remove keys from the new one"
        );
        let wait = humantime::format_duration(PATCH_IN_FLIGHT);
        let help =
            format!("apply it again; if you do mean to remove keys from the selector, wait {wait} first");
        Decision::objecting(vec![self.problem(Rule::RequestUnclear, what).with_help(help)])
    }

    /// Denies a request that changes nothing, and so could be either a rollback or a repeat of an unrelated patch.
    fn deny_as_ambiguous(&self) -> Decision {
        let (held, asked) = (self.hold.stored(), self.hold.asked());
        let what = format!(
            "the webhook holds its selector at {held} until {asked} has pods; this request changes nothing, so it may or may not be a rollback to {held}"
        );
        let help = format!("to roll back and stay on {held}, remove the annotation {}", HoldMark::KEY);
        Decision::objecting(vec![self.problem(Rule::RequestUnclear, what).with_help(help)])
    }

    /// Returns the arriving object with this selector, hold mark and [`JUST_ENDED`] annotation. `None` removes the
    /// mark or the annotation.
    fn body_with(
        &self,
        selector: &Selector,
        mark: Option<&HoldMark>,
        ended: Option<JustEnded>,
    ) -> serde_json::Value {
        let mut body = self.arrival.object.body();
        if *selector != self.written {
            self.consumer.path.set(&mut body, self.consumer.write_whole(selector));
        }
        let path = Path::dotted("metadata.annotations").with(Step::Key(JUST_ENDED.into()));
        let annotation = json!(ended.map(|ended| json!(ended).to_string()));
        if *path.get(&body) != annotation {
            path.set(&mut body, annotation);
        }
        with_mark(body, HoldMark::KEY, mark)
    }

    fn problem(&self, rule: Rule, what: String) -> Problem {
        Problem::about(rule, &self.arrival.object, &Path::dotted("spec.selector"), what)
    }
}

impl From<&HoldMark> for Hold {
    fn from(mark: &HoldMark) -> Self {
        let HoldMark { asked, held, follows: workloads, since, .. } = mark.clone();
        let since = humantime::parse_rfc3339(&since).unwrap_or(SystemTime::UNIX_EPOCH);
        if workloads.is_empty() {
            Self::Waiting { asked, held, since }
        } else {
            Self::Following { asked, held, since, workloads }
        }
    }
}

fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}
