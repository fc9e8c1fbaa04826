//! Holds a Service or a budget whose new selector would lose its pods, and lets it go again.
//!
//! A hold is in one of two states. It *waits*, on its old selector and for a limited time, while the new one has
//! no ready pod. Or it *follows* workloads, on a translation of the new selector, while their pods lack the new labels.

use std::time::SystemTime;

use super::neighbourhood::{Backing, Neighbourhood, Outlook};
use super::{Arrival, ClusterReader, Decision, with_mark};
use crate::finding::{Finding, Result, Rule, listed};
use crate::model::Applied;
use crate::model::{Consumer, Form, HoldMark, Object, Selector};
use crate::selection::{Request, Selection};
use crate::yaml::Path;

pub fn decide(arrival: &Arrival, cluster: &dyn ClusterReader) -> Result<Decision> {
    let Arrival { object, stored, writer, .. } = arrival;
    let earlier = stored.as_ref().and_then(HoldMark::of);
    let current = stored.as_ref().and_then(selector_of).map(|consumer| consumer.written);
    let Some(consumer) = selector_of(object) else {
        return Ok(Decision {
            object: Some(with_mark(object.body(), HoldMark::KEY, None::<&HoldMark>)),
            ..Decision::default()
        });
    };
    let asked = match &earlier {
        Some(hold) if consumer.written == hold.held && writer.name != hold.by => hold.asked.clone(),
        Some(hold) => {
            let path = if consumer.form == Form::Labels {
                consumer.path.clone()
            } else {
                consumer.path.join("matchLabels")
            };
            writer.asked_selector(&path, &consumer.written, &hold.held, &hold.asked)
        }
        None => consumer.written.clone(),
    };
    let holding = Holding { arrival, consumer, current, asked, earlier };
    match &holding.earlier {
        _ if writer.is_controller() => holding.look(cluster),
        Some(hold) if hold.asked == holding.asked => Ok(holding.hold(&hold.held, hold.follows.clone())),
        _ if writer.is_migration() => {
            Ok(holding.release(&holding.consumer.written, "a migration has taken it over"))
        }
        _ if holding.current.as_ref() == Some(&holding.asked) => {
            Ok(holding.release(&holding.asked, "the change was taken back"))
        }
        _ => holding.look(cluster),
    }
}

/// `None` for one that selects every pod or none, or that the API server is about to refuse.
fn selector_of(object: &Object) -> Option<Consumer<'_>> {
    let consumer =
        Consumer::readable_in(object).pop().filter(|_| object.text("spec.type") != Some("ExternalName"));
    consumer.filter(|consumer| consumer.written.requires_a_label() && consumer.fault().is_none())
}

struct Holding<'h> {
    arrival: &'h Arrival<'h>,
    consumer: Consumer<'h>,
    /// The stored selector.
    current: Option<Selector>,
    asked: Selector,
    earlier: Option<HoldMark>,
}

impl Holding<'_> {
    fn look(&self, cluster: &dyn ClusterReader) -> Result<Decision> {
        let Self { arrival, asked, .. } = self;
        let mut near = Neighbourhood::new(cluster, arrival.kinds, arrival.namespace())?;
        // A new one has no pods to lose, so only a pin can be in its way.
        if self.current.is_none() && !near.pins().any(|pinned| pinned.misleads(&arrival.object)) {
            return Ok(self.release(asked, ""));
        }
        if let Some(hold) = self.same_hold()
            && was_rolled_back(hold, &mut near)?
        {
            return Ok(self.release(&hold.held, "its workload's change was taken back"));
        }
        near.search(asked)?;
        if let Some(current) = &self.current {
            let gained = near.backing(|labels| asked.matches(labels) && !current.matches(labels));
            if gained == Backing::ReadyPod && !arrival.writer.is_controller() {
                return Ok(self.release(asked, "it was switched to pods that are ready"));
            }
            near.search(current)?;
        }
        let home = Some(arrival.namespace());
        let running = arrival
            .stored
            .iter()
            .flat_map(Consumer::readable_in)
            .map(|stored| Selection::of(&stored, home))
            .collect();
        let request = Request { running, ..Request::new(&self.consumer, home) };
        let outlook = near.translate(&Request { rendered: asked.clone(), ..request })?;
        let mut decision = self.settle(&outlook, &near);
        if let Outlook::Impossible(pinned) = &outlook
            && !pinned.is_empty()
        {
            let what = format!(
                "no selector picks out the pods that {asked} is meant for while a pin is on {}",
                listed(pinned)
            );
            decision.findings.push(
                self.finding(Rule::ConsumerConflict, what).with_help("`selector-guard migrate` ends the pin"),
            );
        }
        Ok(decision)
    }

    fn settle(&self, outlook: &Outlook, near: &Neighbourhood) -> Decision {
        let next = if let Outlook::Translated(selector, _) = outlook { selector } else { &self.asked };
        let backing = |selector: &Selector| near.backing(|labels| selector.matches(labels));
        let better = self.current.as_ref().filter(|current| backing(current) > backing(next));
        match (better, outlook) {
            (Some(current), _) if *current != self.asked && !self.has_waited_long_enough() => {
                self.hold(current, Vec::new())
            }
            (_, Outlook::Translated(selector, targets)) => {
                self.hold(selector, targets.iter().map(|id| format!("{}/{}", id.kind, id.name)).collect())
            }
            (Some(_), _) => {
                let wait = humantime::format_duration(self.arrival.longest_wait);
                self.release(next, &format!("no workload's change has given that a ready pod within {wait}"))
            }
            (None, _) => self.release(next, "that loses no pod now"),
        }
    }

    /// The earlier hold, if it was for the same request.
    fn same_hold(&self) -> Option<&HoldMark> {
        self.earlier.as_ref().filter(|hold| hold.asked == self.asked)
    }

    fn has_waited_long_enough(&self) -> bool {
        let waiting = self.same_hold().filter(|hold| hold.follows.is_empty());
        waiting.is_some_and(|hold| {
            let since = humantime::parse_rfc3339(&hold.since).unwrap_or(SystemTime::UNIX_EPOCH);
            self.arrival.now.duration_since(since).is_ok_and(|waited| waited >= self.arrival.longest_wait)
        })
    }

    fn hold(&self, held: &Selector, follows: Vec<String>) -> Decision {
        let Arrival { object, writer, now, .. } = self.arrival;
        let unchanged = self.same_hold().filter(|hold| hold.held == *held && hold.follows == follows);
        let is_asking = self.consumer.written != *held && !writer.is_controller();
        let by = match &self.earlier {
            Some(hold) if !is_asking && hold.asked == self.asked => hold.by.clone(),
            // The controller has found a selector that a later pin has made wrong.
            None if writer.is_controller() => {
                let managers = object.field("metadata.managedFields");
                Applied::author_among(&managers)
                    .and_then(|author| author["manager"].as_str())
                    .unwrap_or_default()
                    .into()
            }
            _ => writer.name.clone(),
        };
        let since = unchanged
            .map_or_else(|| humantime::format_rfc3339_seconds(*now).to_string(), |hold| hold.since.clone());
        let mark = HoldMark { asked: self.asked.clone(), held: held.clone(), follows, since, by };
        let mut finding = crate::audit::marked::held(object, &mark);
        if mark.follows.is_empty() {
            let wait = humantime::format_duration(self.arrival.longest_wait);
            finding = finding.with_help(format!("it is let go when the pods follow, or after {wait}"));
        }
        Decision {
            object: Some(self.body_with(held, Some(&mark))),
            findings: vec![finding],
            is_repeated: unchanged.is_some(),
        }
    }

    /// `why` is said only if there was a hold.
    fn release(&self, selector: &Selector, why: &str) -> Decision {
        let ended = |_| {
            self.finding(
                Rule::HoldEnded,
                format!("its hold has ended with the selector {selector}, as {why}"),
            )
        };
        Decision {
            object: Some(self.body_with(selector, None)),
            findings: self.earlier.iter().map(ended).collect(),
            is_repeated: false,
        }
    }

    fn body_with(&self, selector: &Selector, mark: Option<&HoldMark>) -> serde_json::Value {
        let mut body = self.arrival.object.body();
        if *selector != self.consumer.written {
            self.consumer.path.set(&mut body, self.consumer.write(selector));
        }
        with_mark(body, HoldMark::KEY, mark)
    }

    fn finding(&self, rule: Rule, what: String) -> Finding {
        Finding::about(rule, &self.arrival.object, &Path::dotted("spec.selector"), what)
    }
}

/// The workloads that it followed are all still there, and none wants the new labels any more. The Service
/// itself may get no request: `kubectl rollout undo` sends none, nor does Helm 3 if it sees nothing to patch.
fn was_rolled_back(hold: &HoldMark, near: &mut Neighbourhood) -> Result<bool> {
    let awaited = hold.asked.retaining(|term| !hold.held.implies(term));
    for workload in &hold.follows {
        if near.asked_labels_of(workload)?.is_none_or(|labels| awaited.matches(&labels)) {
            return Ok(false);
        }
    }
    Ok(!hold.follows.is_empty())
}
