//! Finds a selector's *targets*: the workloads that the selector, as rendered, is meant to select.
//!
//! Usually these are the workloads whose rendered pod template it matches. But `app=db,role=primary` matches no
//! template if a failover agent sets `role` at run time. The code then calls `role` an *open key*, takes the
//! workload with `app=db` as the target, and records how good the evidence for that is.

use super::{ConsumerRequest, Matcher, Phase, PodIndex, PodSet, PodSetId, PodSets};
use crate::model::SetAtRunTime;
use crate::model::{Scope, Selector, Term, labels};

/// The workloads that one selector is meant to select.
pub struct Targets {
    /// The workloads. A selector that only excludes, such as `app notin (web)`, matches nearly every workload. For
    /// such a selector, this may omit the workloads that have no excluded label in any version of their template.
    pub sets: PodSets,
    /// The label keys that the selector requires, and that the targets' pods can only get at run time, such as
    /// `role`.
    pub open_keys: Vec<String>,
    pub evidence: Evidence,
}

/// How sure it is that the selector is meant for these workloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The selector matches their templates, or the baseline shows that their pods get the open keys.
    Certain,
    /// The selector has open keys, and nothing shows whether these workloads' pods get them.
    Assumed,
    /// The selector has open keys, and there is a sign that it is meant for other pods, such as an operator's.
    /// Either the running Pods lack the keys, or the selector is unchanged and does not fit the running templates.
    Doubtful,
}

impl Targets {
    /// Finds the workloads that the request's rendered selector is meant for. Open keys are only considered if the
    /// selector matches no rendered pod template as it is.
    pub fn find(request: &ConsumerRequest, index: &PodIndex) -> Self {
        let meant = request.rendered.and(&request.context.rendered);
        let exact = Matcher::exact(&meant);
        let mut sets = index.sets_to_examine(&exact, &request.scope);
        sets.retain(|set| exact.selects(&index[*set], Phase::Rendered));
        if !sets.is_empty() || !meant.requires_a_label() {
            return Self {
                sets: sets.into_iter().filter(|set| request.may_target(&index[*set])).collect(),
                open_keys: Vec::new(),
                evidence: Evidence::Certain,
            };
        }
        let (mut sets, open_keys) = with_open_keys(&meant, &request.scope, Phase::Rendered, index);
        sets.retain(|set| request.may_target(&index[*set]));
        let mut targets = Self { sets, open_keys, evidence: Evidence::Certain };
        if targets.sets.is_empty() || targets.are_seen_to_get_the_keys(index) {
            return targets;
        }
        let has_other_pods =
            index.select_running(&meant, &request.scope).iter().any(|set| index[*set].is_someone_elses());
        if has_other_pods || targets.match_only_by_injected_labels(&meant, request, index) {
            return Self { sets: PodSets::new(), open_keys: Vec::new(), evidence: Evidence::Certain };
        }
        if targets.had_the_same_terms(request, index) {
            return targets;
        }
        let has_pods_without_the_keys = targets.sets.iter().all(|set| index[*set].pods.is_some());
        let ignored_the_change = request.running_selector() == Some(&request.rendered);
        let speaks_against =
            (has_pods_without_the_keys || ignored_the_change) && !targets.were_selected(request, index);
        targets.evidence = if speaks_against { Evidence::Doubtful } else { Evidence::Assumed };
        targets
    }

    /// Whether some target is known to get all the open keys: its running Pods have them, or the Job controller
    /// adds them.
    fn are_seen_to_get_the_keys(&self, index: &PodIndex) -> bool {
        let gets = |set: &PodSet, key: &str| {
            set.gets_at_run_time(key) == SetAtRunTime::Surely
                || (labels::is_added_to_jobs(key) && set.id.kind.ends_with("Job"))
        };
        self.sets.iter().any(|set| self.open_keys.iter().all(|key| gets(&index[*set], key)))
    }

    /// Whether the only link between the selector and these workloads is a label that was injected into both.
    ///
    /// For example, `commonLabels` turns a peer for other teams' `db-client=true` into `db-client=true,team=a`.
    /// Every pod of the release has `team=a`, but that is no reason to think that those pods get `db-client` at run
    /// time.
    fn match_only_by_injected_labels(
        &self,
        meant: &Selector,
        request: &ConsumerRequest,
        index: &PodIndex,
    ) -> bool {
        let is_injected = |term: Term| {
            let is_on_the_pods =
                |set: &PodSetId| index[*set].repaired.is_some_and(|labels| term.holds_for(labels));
            term.values.iter().any(|value| index.is_pinned_out(term.key, value))
                && self.sets.iter().all(is_on_the_pods)
        };
        let authored = meant.retaining(|term| !is_injected(term));
        !Matcher::new(&authored, &self.open_keys).identifies()
            && !self.open_keys.iter().all(|key| SetAtRunTime::by_name(key).is_likely())
            && request.running_selector().is_none_or(|running| meant.is_within(running))
    }

    /// Whether the running selector already used the open keys, and matched one of these workloads. For example, a
    /// Service went from `app=db,role=primary` to `app=pg,role=primary` in step with its workload.
    fn had_the_same_terms(&self, request: &ConsumerRequest, index: &PodIndex) -> bool {
        let asked_before = |key: &String| {
            request
                .running_selector()
                .into_iter()
                .chain([&request.context.rendered])
                .flat_map(Selector::keys)
                .any(|old| old == key)
        };
        self.open_keys.iter().all(asked_before) && self.were_selected(request, index)
    }

    /// Whether the running selector matches the running template of one of the targets, apart from the open keys.
    pub fn were_selected(&self, request: &ConsumerRequest, index: &PodIndex) -> bool {
        request.running.iter().any(|running| {
            let before = Matcher::new(&running.selector, &self.open_keys);
            let fits = |set: &PodSet| {
                set.running_template.as_ref().is_some_and(|labels| before.selects_template(set, labels))
            };
            before.identifies() && self.sets.iter().any(|set| fits(&index[*set]))
        })
    }
}

/// Finds the workloads that the selector would match if their pods got some of its labels at run time. Returns
/// those workloads and the keys of those labels.
///
/// Only the workloads that lack the fewest keys count. `name=web,team=a,role=primary` is meant for the pods with
/// `name=web,team=a`, and not also for every pod of the team that has no `name`.
pub fn with_open_keys(
    selector: &Selector,
    scope: &Scope,
    phase: Phase,
    index: &PodIndex,
) -> (PodSets, Vec<String>) {
    let selected_with = |open_keys: Vec<String>| {
        let matcher = Matcher::new(selector, &open_keys);
        let sets = if matcher.identifies() { index.sets_to_examine(&matcher, scope) } else { Vec::new() };
        (sets.into_iter().filter(|set| matcher.selects(&index[*set], phase)).collect::<PodSets>(), open_keys)
    };
    let asked_for = || selector.terms().filter(|term| term.is_positive());
    // The usual case is that the open keys are those which no workload at all has in its template, such as `role`.
    let usual = selected_with(
        asked_for()
            .filter(|term| !index.is_in_a_template(term.key))
            .map(|term| term.key.to_owned())
            .collect(),
    );
    if !usual.0.is_empty() {
        return usual;
    }
    // Otherwise an unrelated template may have the key too, as a backup Job has `role=backup`. So find the workload
    // that lacks the fewest of the selector's labels.
    let keys_lacked_by = |set: PodSetId| {
        let labels = index[set].labels(phase)?;
        let keys: Vec<_> =
            asked_for().filter(|term| !term.holds_for(labels)).map(|term| term.key.to_owned()).collect();
        let matcher = Matcher::new(selector, &keys);
        (matcher.identifies() && matcher.selects(&index[set], phase)).then_some(keys)
    };
    let fewest =
        index.partial_matches(selector, scope).into_iter().filter_map(keys_lacked_by).min_by_key(Vec::len);
    fewest.map(selected_with).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selection::testing::{World, request, web};

    fn find(world: &World, rendered: &str, running: Option<&str>) -> (String, Vec<String>, Evidence) {
        world.with_index(|index| {
            let targets = Targets::find(&request(rendered, running), index);
            (index.names(&targets.sets), targets.open_keys, targets.evidence)
        })
    }

    #[test]
    fn only_the_closest_workload_is_an_open_target() {
        let world = World::of([
            web("app=web,team=a", "name=web,team=a"),
            web("app=db,team=a", "app=db,team=a").named("db"),
        ]);
        let found = find(&world, "name=web,team=a,role=primary", None);
        assert_eq!(found, ("Deployment web".into(), vec!["role".into()], Evidence::Assumed));
    }

    #[test]
    fn a_key_that_another_template_has_can_still_be_open() {
        let world = World::of([
            web("app=db", "app=pg"),
            web("app=job,role=backup", "app=job,role=backup").named("backup"),
        ]);
        assert_eq!(find(&world, "app=pg,role=primary", None).0, "Deployment web");
    }

    #[test]
    fn a_label_of_the_installer_identifies_nothing() {
        let world = World::of([web("app=web,heritage=Tiller", "app=web,heritage=Helm")]);
        assert_eq!(find(&world, "heritage=Helm,broker=main", None).0, "");
    }

    #[test]
    fn the_baseline_settles_the_doubt() {
        let evidence = |world: &World, running| find(world, "app=pg,role=primary", running).2;
        let unseen = World::of([web("app=db", "app=pg")]);
        assert_eq!(evidence(&unseen, Some("app=db,role=primary")), Evidence::Certain);
        assert_eq!(evidence(&unseen, Some("app=pg,role=primary")), Evidence::Doubtful);
        assert_eq!(
            evidence(&World::of([web("app=db", "app=pg").with_pods(&["app=db,role=replica"])]), None),
            Evidence::Certain
        );
        assert_eq!(
            evidence(&World::of([web("app=db", "app=pg").with_pods(&["app=db"])]), None),
            Evidence::Doubtful
        );
    }
}
