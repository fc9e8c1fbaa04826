//! Reads the edited objects again, and checks them against the promises in `docs/repairs.md`.
//!
//! For example, a pinned Deployment must have exactly its running selector, and an edited Service must still select
//! the same workloads. The check deliberately ignores how the edits were chosen and which problems were reported, so
//! that it does not repeat a mistake of the repair. A failure here is a bug in selector-guard. It is reported as
//! `internal-fault`, and the output is refused.

use indexmap::{IndexMap, IndexSet};

use super::Plan;
use super::workload::pods_outside_the_render;
use crate::baseline::{Baseline, Entry};
use crate::model::{Consumer, Labels, Object, Record, Role, Selector};
use crate::problem::{Problem, Rule};
use crate::selection::{
    Context, HostServices, Matcher, Phase, PodIndex, PodSet, PodSetId, Selection, SelectorRule, Versions,
    prove,
};
use crate::yaml::Path;

/// The selectors from which injected labels were removed, keyed by the object's position in the render and the
/// selector's path. For these, the stripped selector says which pods the author meant, and the rendered one does
/// not.
type StrippedSelectors = IndexMap<(usize, Path), Selector>;

/// A workload's pod labels and selector, as they are in the render and in the output.
struct RereadWorkload {
    rendered: Labels,
    output: Labels,
    rendered_selector: Option<Selector>,
    output_selector: Option<Selector>,
}

/// Returns an `internal-fault` problem for each promise that the plan's edits break.
///
/// `invalid` has the positions of the workloads that already have an error, such as pod labels that contradict the
/// selector. The selectors of those workloads are not checked again.
pub fn faults(
    render: &[Object],
    baseline: &Baseline,
    stripped: &StrippedSelectors,
    invalid: &IndexSet<usize>,
    plan: &Plan,
) -> Vec<Problem> {
    let mut faults = Vec::new();
    let mut workloads = IndexMap::new();
    for (position, object) in render.iter().enumerate().filter(|(_, object)| object.kind.template.is_some()) {
        let edited = plan.edited(position, object);
        let (output_selector, output) = (selector_of(&edited), edited.pod_labels());
        let running = if object.is_exempt() { None } else { baseline.of(position).and_then(Entry::selector) };
        if let Some(selector) = &output_selector
            && !object.is_ignored()
            && !invalid.contains(&position)
        {
            let path = edited.selector_path().unwrap_or_default();
            if running.is_some_and(|running| running != selector) {
                faults.push(fault(object, &path, "differs from the running selector"));
            } else if output.as_ref().is_some_and(|labels| !selector.matches(labels)) {
                faults.push(fault(object, &path, "does not match its pod labels"));
            }
        }
        if let Some((rendered, output)) = object.pod_labels().zip(output) {
            workloads.insert(
                position,
                RereadWorkload { rendered, output, rendered_selector: selector_of(object), output_selector },
            );
        }
    }
    if plan.edits.is_empty() {
        return faults;
    }
    let sets = workloads
        .iter()
        .map(|(position, workload)| pod_set(&render[*position], *position, workload, baseline));
    let index = PodIndex::new(sets.chain(pods_outside_the_render(baseline)).collect(), &baseline.namespaces);
    let services = host_services(render, baseline, plan);
    let mut checker = Checker { index: &index, baseline, stripped, services, passed: IndexSet::new() };
    for position in plan.edits.keys().copied() {
        let (object, own) = (&render[position], workloads.get(&position));
        for (path, breach) in checker.breaches(position, object, &plan.edited(position, object), own) {
            faults.push(fault(object, &path, &breach));
        }
    }
    faults
}

fn fault(object: &Object, path: &Path, breach: &str) -> Problem {
    Problem::about(Rule::InternalFault, object, path, format_args!("the repair of `{path}` failed its own check: it {breach}"))
        .with_help("this is a bug in selector-guard; please report it with the running and the rendered object, and meanwhile write this selector by hand and annotate the object selector-guard.dev/ignore: \"true\"")
}

fn selector_of(workload: &Object) -> Option<Selector> {
    Selector::read(&workload.get(&workload.selector_path()?)).ok()
}

/// Describes a workload's pods as running, as rendered and as in the output. Whether the workload was repaired is
/// worked out from those versions, and is not taken from the plan.
fn pod_set<'p>(
    object: &Object,
    position: usize,
    workload: &'p RereadWorkload,
    baseline: &'p Baseline,
) -> PodSet<'p> {
    let entry = if object.is_hook() { None } else { baseline.of(position) };
    let mut set = PodSet::running(&baseline.ids[position], entry);
    let is_pinned = !set.owners.is_empty() && workload.output_selector != workload.rendered_selector;
    set.owners.extend(workload.output_selector.iter().chain(&workload.rendered_selector));
    // A StatefulSet also counts as repaired if its volume claim templates differ from the running ones.
    let claims = |record: &Record| record.volume_claim_templates.clone();
    let has_other_claims = || {
        entry
            .and_then(|entry| claims(entry.record.as_ref()?))
            .is_some_and(|running| Record::of(object).as_ref().and_then(claims) != Some(running))
    };
    PodSet {
        rendered: Some(&workload.rendered),
        repaired: Some(&workload.output),
        is_repaired: is_pinned || workload.rendered != workload.output || has_other_claims(),
        is_incidental: object.is_short_lived_hook(),
        ..set
    }
}

/// Collects each Service's selector as rendered and as edited. An Istio subset selects among the pods of its host
/// Service, so a subset can only be checked together with that Service's selector.
fn host_services(render: &[Object], baseline: &Baseline, plan: &Plan) -> HostServices {
    let Some(mut services) = HostServices::if_needed(render.iter()) else { return HostServices::default() };
    services.add_running(baseline);
    for (position, service) in render.iter().enumerate().filter(|(_, object)| object.kind.is("", "Service")) {
        let terms = |service: &Object| Consumer::readable_in(service).first().map(Consumer::template_terms);
        if let Some(rendered) = terms(service) {
            services.insert(
                &baseline.ids[position],
                rendered,
                terms(&plan.edited(position, service)).unwrap_or_default(),
            );
        }
    }
    services
}

/// Checks the edited selectors of Services, policies, affinity terms and the like, one object at a time.
struct Checker<'c> {
    index: &'c PodIndex<'c>,
    baseline: &'c Baseline,
    stripped: &'c StrippedSelectors,
    services: HostServices,
    /// The edits inside pod templates that have passed already. A chart may give a thousand workloads the same
    /// affinity term over all of them, and checking each copy would take quadratic time.
    passed: IndexSet<EditedSelectors>,
}

/// One selector, or the peers of one rule, before and after the edits.
#[derive(Clone, PartialEq, Eq, Hash)]
struct EditedSelectors {
    /// The possible running versions. The proof has to pass against at least one of them. An empty list stands for a
    /// selector that is new in this render.
    running: Vec<Vec<Selection>>,
    rendered: Vec<Selection>,
    /// The edited version of each item of `rendered`, followed by the peers that the repair added.
    output: Vec<Selection>,
    context: Context,
    role: Role,
}

impl Checker<'_> {
    /// Returns the path and a description of each selector in `edited` that breaks a promise. `object` is the same
    /// object before the edits. If the object is a workload, `own` has its pod labels, which `matchLabelKeys` refers
    /// to.
    fn breaches(
        &mut self,
        position: usize,
        object: &Object,
        edited: &Object,
        own: Option<&RereadWorkload>,
    ) -> Vec<(Path, String)> {
        let home = self.baseline.ids[position].namespace.as_deref();
        let running = self.baseline.of(position).and_then(|entry| entry.selectors.as_ref());
        let (before, after) = (Consumer::readable_in(object), Consumer::readable_in(edited));
        let mut written: IndexMap<_, _> =
            after.iter().map(|consumer| (&consumer.path, Selection::of(consumer, home))).collect();
        let in_place: IndexMap<_, _> =
            before.iter().filter_map(|consumer| written.swap_remove_entry(&consumer.path)).collect();
        let mut added = IndexMap::<Path, Vec<Selection>>::new();
        for (path, peer) in written {
            added.entry(path.list_item().unwrap_or_default().parent()).or_default().push(peer);
        }
        let mut breaches = Vec::new();
        for rule in SelectorRule::all_in(&before, running, home) {
            for consumers in rule.consumers.chunks(if rule.is_of_peers() { usize::MAX } else { 1 }) {
                let first = consumers[0];
                let as_meant = |consumer: &&Consumer| {
                    let rendered = Selection::of(consumer, home);
                    self.stripped
                        .get(&(position, consumer.path.clone()))
                        .map_or(rendered.clone(), |left| rendered.with_selector(left))
                };
                let rendered: Vec<_> = consumers.iter().map(as_meant).collect();
                let Some(mut output) =
                    consumers.iter().map(|one| in_place.get(&one.path).cloned()).collect::<Option<Vec<_>>>()
                else {
                    // The edits removed this selector. That is right only for a Service that runs without a
                    // selector, or whose whole selector was injected.
                    let may_have_none = !first.role.is_policy()
                        && (rule.running.is_empty() || rendered[0].selector.is_empty());
                    if !may_have_none {
                        breaches.push((first.path.clone(), "is gone".to_owned()));
                    }
                    continue;
                };
                output.extend(
                    consumers.iter().filter_map(|peer| added.swap_remove(&peer.peer_list()?)).flatten(),
                );
                let context = match first.host_service(home) {
                    Some(service) => self.services.get(&service).cloned().unwrap_or_default(),
                    None => Context::of_own_labels(first, own.map(|own| (&own.rendered, &own.output))),
                };
                let mut running = vec![rule.surely_running().to_vec()];
                if !rule.is_of_peers() && running[0].len() > 1 {
                    // Several running terms can share one topology key. There is no telling which of them, if any,
                    // this term comes from, so try each of them, and also try it as a new term.
                    running = running[0].iter().map(|one| vec![one.clone()]).chain([Vec::new()]).collect();
                }
                let edited = EditedSelectors { running, rendered, output, context, role: first.role };
                if edited.output != edited.rendered && !self.passed.contains(&edited) {
                    match self.check(&edited, home) {
                        Ok(()) => {
                            if first.in_template {
                                self.passed.insert(edited);
                            }
                        }
                        Err(breach) => breaches.push((first.path.clone(), breach)),
                    }
                }
            }
        }
        breaches.extend(
            added.into_keys().map(|list| (list, "got an added peer, but is not a list of peers".to_owned())),
        );
        breaches
    }

    /// Checks that an edit keeps every exclusion and every term on a label that is set at run time, that it passes
    /// the proof about unrelated pods, and that it still selects the same workloads. The error completes a sentence
    /// that begins with "it".
    fn check(&self, edited: &EditedSelectors, home: Option<&str>) -> Result<(), String> {
        let EditedSelectors { running, rendered, output, context, role } = edited;
        for (before, after) in rendered.iter().zip(output) {
            if let Some(term) = self.index.dropped_term(&before.selector, &after.selector) {
                return Err(format!("has lost the term `{term}`"));
            }
        }
        let proved_against = |running: &Vec<Selection>| {
            let running = self.index.running_for_the_proof(*role, running, rendered);
            let versions =
                Versions { running, rendered, output, within: &context.repaired, role: *role, home };
            prove(&versions, self.index.own_pods())
        };
        if !running[1..].iter().any(|other| proved_against(other).is_ok()) {
            proved_against(&running[0]).map_err(|breach| breach.to_string())?;
        }
        self.selects_the_same_workloads(edited)
    }

    /// Checks that each changed or added selector matches the repaired pod templates of the workloads that the
    /// rendered selectors matched, and of no other workload.
    fn selects_the_same_workloads(
        &self,
        EditedSelectors { rendered, output, context, role, .. }: &EditedSelectors,
    ) -> Result<(), String> {
        let index = self.index;
        let near = |selection: &Selection| {
            index.sets_to_examine(&Matcher::exact(&selection.selector), &selection.scope)
        };
        let selects = |selection: &Selection, within: &Selector, set: PodSetId, phase| {
            Matcher::within(&selection.selector, within, &[]).selects(&index[set], phase)
                && index.reaches(&selection.scope, set)
        };
        // A rule may have thousands of peers. For each workload, remember a rendered peer that probably selects it,
        // and try that peer first.
        let likeliest: IndexMap<_, _> =
            rendered.iter().flat_map(|one| near(one).into_iter().map(move |set| (set, one))).collect();
        for (position, after) in
            output.iter().enumerate().filter(|(position, after)| rendered.get(*position) != Some(after))
        {
            let before = rendered.get(position);
            for set in before
                .into_iter()
                .chain([after])
                .flat_map(near)
                .filter(|set| role.is_policy() || !index[*set].is_incidental)
            {
                let is_meant = before
                    .into_iter()
                    .chain(likeliest.get(&set).copied())
                    .chain(rendered)
                    .any(|one| selects(one, &context.rendered, set, Phase::Rendered));
                let has_its_new_pods = |one| selects(one, &context.repaired, set, Phase::Repaired);
                // A wrongly gained workload is blamed only on the peer that selects it. A workload counts as lost
                // only if no peer of the rule selects it, since peers are alternatives.
                if !is_meant && has_its_new_pods(after) {
                    return Err(format!(
                        "selects the new pods of {}, which it was not meant for",
                        index[set].id
                    ));
                }
                let was_selected_as_rendered =
                    before.is_some_and(|one| selects(one, &context.rendered, set, Phase::Rendered));
                let is_lost =
                    was_selected_as_rendered && ![after].into_iter().chain(output).any(has_its_new_pods);
                if is_lost && index.is_certain_about(&after.scope, set) {
                    return Err(format!("misses the new pods of {}", index[set].id));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::baseline::Snapshot;
    use crate::input::{Render, Stream};
    use crate::model::Kinds;
    use crate::repair::{Strippable, plan};
    use crate::yaml::Source;

    const RELEASE: &str = "
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: APP}}, template: {metadata: {labels: {app: APP}}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: APP, role: primary}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p}, spec: {ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: shop}}}]}]}}
";

    /// Repairs a release whose label was renamed, adds one more edit to imitate a bug in the repair, and returns the
    /// messages of the final check.
    fn faults_after(object: usize, pointer: &str, value: &Value) -> Vec<String> {
        let kinds = Kinds::with(&[]);
        let read = |app| {
            [Stream::read(Source::from_text("test", RELEASE.replace("APP", app)).ok().unwrap(), &kinds)
                .unwrap()]
        };
        let streams = read("shop");
        let render = Render::of(&streams, &kinds, Default::default()).unwrap();
        let snapshot = Snapshot::of_files("old", &read("web"), &kinds).unwrap();
        let baseline = Baseline::merge(&render.objects, vec![snapshot], Some("shop"), false).unwrap();
        let mut plan = plan(&render, &baseline, &Strippable::default(), crate::repair::Purpose::Repair);
        assert!(plan.problems.iter().all(|problem| problem.rule != Rule::InternalFault));
        let step = |part: &str| {
            part.parse().map_or_else(|_| crate::yaml::Step::Key(part.into()), crate::yaml::Step::Index)
        };
        plan.set(object, Path(pointer.split('/').map(step).collect()), value);
        faults(&render.objects, &baseline, &IndexMap::new(), &IndexSet::new(), &plan)
            .into_iter()
            .map(|fault| fault.message)
            .collect()
    }

    #[test]
    fn a_fault_planted_in_the_edits_is_refused() {
        assert_eq!(faults_after(0, "spec/replicas", &json!(2)), [""; 0]);
        for (object, pointer, value, expected) in [
            (0, "spec/selector/matchLabels/app", json!("shop"), "differs from the running selector"),
            (0, "spec/template/metadata/labels/app", json!("shop"), "does not match its pod labels"),
            (1, "spec/selector/role", json!(null), "lost the term `role in (primary)`"),
            (1, "spec/selector/app", json!("db"), "would also select a pod with app=db,role=primary"),
            (1, "spec/selector", json!(null), "is gone"),
            (
                2,
                "spec/ingress/0/from/0/podSelector/matchLabels/app",
                json!("web"),
                "would also select a pod with app=web in namespace other",
            ),
            (
                2,
                "spec/ingress/0/from/1/namespaceSelector",
                json!({}),
                "would also select a pod with app=web in namespace other",
            ),
            (
                2,
                "spec/ingress/0/from/1/podSelector/matchLabels/app",
                json!("other"),
                "would also select a pod with app=other",
            ),
        ] {
            let faults = faults_after(object, pointer, &value);
            assert!(faults.iter().any(|fault| fault.contains(expected)), "{pointer}: {faults:?}");
        }
    }
}
