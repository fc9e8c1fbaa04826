//! Holds a Service or a budget whose new selector would lose its pods, and lets it go again.
//!
//! `state` has the rules. `request` turns an update into its event, and `observer` reads the pods. This file
//! reads the state from the object's mark, and writes the next one back.

#[cfg(test)]
mod histories;
mod observer;
mod request;
mod state;

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::observer::Observer;
use self::request::{Meaning, Update};
use self::state::{Clock, Ending, Event, Hold, Pods, transition};
use super::{Arrival, ClusterReader, Decision, with_mark};
use crate::model::{Applied, Consumer, HoldMark, Object, Selector};
use crate::problem::{Problem, Result, Rule, listed};
use crate::selection::{ConsumerRequest, Selection};
use crate::yaml::{Path, Step};

/// The annotation on an object whose hold has just ended, while a patch made before that may still arrive.
pub const JUST_ENDED: &str = "selector-guard.dev/hold-ended";
/// A client reads an object and sends its patch within this time.
pub const PATCH_IN_FLIGHT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct JustEnded {
    held: Selector,
    at: String,
}

pub fn decide(arrival: &Arrival, cluster: &dyn ClusterReader) -> Result<Decision> {
    let Arrival { object, stored, writer, .. } = arrival;
    let (arriving, running) = (selector_of(object), stored.as_ref().and_then(selector_of));
    let written = arriving.as_ref().map(|consumer| consumer.written.clone()).unwrap_or_default();
    // The API server is about to refuse a selector that is not valid.
    let is_valid =
        Consumer::all_in(object).iter().all(|read| read.as_ref().is_ok_and(|one| one.fault().is_none()));
    let is_external = object.text("spec.type") == Some("ExternalName");
    let Some(consumer) =
        arriving.or_else(|| selector_of(stored.as_ref()?)).filter(|_| is_valid && !is_external)
    else {
        let body = with_mark(object.body(), HoldMark::KEY, None::<&HoldMark>);
        return Ok(Decision { object: Some(body), ..Decision::default() });
    };
    let mark = stored.as_ref().and_then(HoldMark::of);
    let hold = match &mark {
        Some(mark) => Hold::from(mark),
        None => Hold::Off(running.as_ref().map(|running| running.written.clone()).unwrap_or_default()),
    };
    let review = Review { arrival, consumer, running, written, mark, hold };

    let event = match review.meaning() {
        _ if writer.is_controller() => Event::Recheck,
        Meaning::LeavesTheSelector => Event::Asked(review.hold.asked().clone()),
        Meaning::Asks(asked) => Event::Asked(asked),
        Meaning::RollbackOrNothing => return Ok(review.deny_as_ambiguous()),
        Meaning::MadeAgainst(held) => return Ok(review.deny_as_stale(&held)),
    };
    match &event {
        Event::Asked(asked) if asked == review.hold.asked() => review.advance(&event, None),
        Event::Asked(_) if writer.is_migration() => {
            Ok(review.release(&review.written, "a migration took it over"))
        }
        Event::Asked(asked) if !asked.requires_a_label() => {
            Ok(review.release(asked, "that is what was applied"))
        }
        Event::Asked(asked) if !arrival.may_begin_a_hold => {
            Ok(review.release(asked, "its namespace is set to warn"))
        }
        Event::Asked(asked) if asked == review.hold.stored() => review.advance(&event, None),
        _ => review.advance(&event, Some(cluster)),
    }
}

fn selector_of(object: &Object) -> Option<Consumer<'_>> {
    Consumer::readable_in(object).pop()
}

/// One request to one Service or budget.
struct Review<'r> {
    arrival: &'r Arrival<'r>,
    consumer: Consumer<'r>,
    running: Option<Consumer<'r>>,
    /// The selector that arrived. Empty if there is none.
    written: Selector,
    mark: Option<HoldMark>,
    hold: Hold,
}

impl Review<'_> {
    fn meaning(&self) -> Meaning {
        let Arrival { object, stored: Some(stored), writer, .. } = self.arrival else {
            return Meaning::Asks(self.written.clone());
        };
        if writer.is_migration() && self.written != *self.hold.stored() {
            return Meaning::Asks(self.written.clone());
        }
        let update = Update { object, stored, writer, form: self.consumer.form, arriving: &self.written };
        update.meaning(
            self.hold.stored(),
            self.mark.as_ref(),
            self.just_ended().map(|ended| ended.held).as_ref(),
        )
    }

    /// `cluster` is `None` where the outcome does not depend on the pods.
    fn advance(&self, event: &Event, cluster: Option<&dyn ClusterReader>) -> Result<Decision> {
        let Arrival { now, longest_wait, .. } = *self.arrival;
        let asked = match event {
            Event::Asked(asked) => asked,
            Event::Recheck => self.hold.asked(),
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

    /// With a problem if a pin leaves no selector that would do.
    fn observe(&self, asked: &Selector, cluster: &dyn ClusterReader) -> Result<(Pods, Option<Problem>)> {
        let Arrival { object, kinds, .. } = self.arrival;
        let home = self.arrival.namespace();
        let mut observer = Observer::new(cluster, kinds, home)?;
        // One that has had no selector has no pods to lose, so only a pin can be in its way.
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
        let conflict = (!observer.conflicts.is_empty()).then(|| {
            let pinned = listed(&observer.conflicts);
            let what = format!(
                "no selector picks out the pods that {asked} is meant for while a pin is on {pinned}"
            );
            self.problem(Rule::ConsumerConflict, what).with_help("`selector-guard migrate` ends the pin")
        });
        Ok((pods, conflict))
    }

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
                "it gets the new selector as soon as that has a ready pod{}",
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

    /// The field manager that last asked for the selector.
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

    /// `why` is said only if there was a hold.
    fn release(&self, selector: &Selector, why: &str) -> Decision {
        let Arrival { writer, now, .. } = self.arrival;
        let ended = match &self.mark {
            // Only where the object loses a key can a patch that is on its way leave too few.
            Some(mark) if writer.is_controller() && mark.held.keys().any(|key| !selector.has_key(key)) => {
                Some(JustEnded { held: mark.held.clone(), at: timestamp(*now) })
            }
            _ => self.just_ended().filter(|_| selector == self.hold.stored()),
        };
        let problem = |_| {
            self.problem(
                Rule::HoldEnded,
                format!("its hold has ended with the selector {selector}, as {why}"),
            )
        };
        Decision {
            object: Some(self.body_with(selector, None, ended)),
            problems: self.mark.iter().map(problem).collect(),
            ..Decision::default()
        }
    }

    fn explain(&self, ending: Option<Ending>) -> String {
        match ending {
            Some(Ending::TakenBack) => "the change was taken back".into(),
            Some(Ending::WorkloadRolledBack) => "its workload's change was taken back".into(),
            Some(Ending::SwitchedToReadyPods) => "that has pods which are ready".into(),
            Some(Ending::LosesNoPod) | None => "that loses no pod now".into(),
            Some(Ending::TimeRanOut) => {
                let wait = humantime::format_duration(self.arrival.longest_wait.unwrap_or_default());
                format!("no workload's change has given that a ready pod within {wait}")
            }
        }
    }

    fn just_ended(&self) -> Option<JustEnded> {
        let ended: JustEnded =
            serde_json::from_str(self.arrival.stored.as_ref()?.annotation(JUST_ENDED)?).ok()?;
        let age = self.arrival.now.duration_since(humantime::parse_rfc3339(&ended.at).ok()?);
        (age.unwrap_or_default() < PATCH_IN_FLIGHT).then_some(ended)
    }

    fn deny_as_stale(&self, held: &Selector) -> Decision {
        let what = format!(
            "its hold on {held} ended a moment ago, and this patch may have been computed against that selector"
        );
        let wait = humantime::format_duration(PATCH_IN_FLIGHT);
        let help = format!("apply it again; if you do mean to remove these keys, wait {wait} first");
        Decision::objecting(vec![self.problem(Rule::RequestUnclear, what).with_help(help)])
    }

    fn deny_as_ambiguous(&self) -> Decision {
        let (held, asked) = (self.hold.stored(), self.hold.asked());
        let what = format!(
            "it is held on {held} until {asked} has pods, and this request changes nothing, so it may or may not be a rollback"
        );
        let help = format!("to stay on {held}, remove the annotation {}", HoldMark::KEY);
        Decision::objecting(vec![self.problem(Rule::RequestUnclear, what).with_help(help)])
    }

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
