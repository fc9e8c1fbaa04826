//! Reads the edited objects again, and holds them to the promises.
//!
//! It is told nothing of how the edits were chosen, and sees no problem. A breach is a fault of this program,
//! and the result is refused.

use indexmap::{IndexMap, IndexSet};

use super::Plan;
use super::workload::someone_elses_pods;
use crate::baseline::{Baseline, Entry};
use crate::model::{Consumer, Labels, Object, Record, Role, Selector};
use crate::problem::{Problem, Rule};
use crate::selection::{
    Context, HostServices, Matcher, Phase, PodIndex, PodSet, PodSetId, Selection, SelectorRule, Versions,
    prove,
};
use crate::yaml::Path;

/// Each consumer without its injected labels, by its object's position and its path. That is what it is meant to select.
type Stripped = IndexMap<(usize, Path), Selector>;

/// A workload, as the render and the output have it.
struct Reread {
    rendered: Labels,
    output: Labels,
    rendered_selector: Option<Selector>,
    output_selector: Option<Selector>,
}

/// `invalid` are the positions of the workloads whose labels could not be made to fit their selector.
pub fn faults(
    render: &[Object],
    baseline: &Baseline,
    stripped: &Stripped,
    invalid: &IndexSet<usize>,
    plan: &Plan,
) -> Vec<Problem> {
    let mut faults = Vec::new();
    let mut workloads = IndexMap::new();
    for (position, object) in render.iter().enumerate().filter(|(_, object)| object.kind.template.is_some()) {
        let edited = plan.edited(position, object);
        let (output_selector, output) = (selector_of(&edited), edited.pod_labels());
        let running = baseline.of(position).and_then(Entry::selector).filter(|_| !object.is_exempt());
        if let Some(selector) =
            output_selector.as_ref().filter(|_| !object.is_ignored() && !invalid.contains(&position))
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
                Reread { rendered, output, rendered_selector: selector_of(object), output_selector },
            );
        }
    }
    if plan.edits.is_empty() {
        return faults;
    }
    let sets = workloads
        .iter()
        .map(|(position, workload)| pod_set(&render[*position], *position, workload, baseline));
    let index = PodIndex::new(sets.chain(someone_elses_pods(baseline)).collect(), &baseline.namespaces);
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
        .with_help("this is a fault in selector-guard; please report it with the two objects, and meanwhile write this selector by hand and annotate the object selector-guard.dev/ignore: \"true\"")
}

fn selector_of(workload: &Object) -> Option<Selector> {
    Selector::read(&workload.get(&workload.selector_path()?)).ok()
}

fn pod_set<'p>(object: &Object, position: usize, workload: &'p Reread, baseline: &'p Baseline) -> PodSet<'p> {
    let entry = baseline.of(position).filter(|_| !object.is_hook());
    let mut set = PodSet::running(&baseline.ids[position], entry);
    let is_pinned = !set.owners.is_empty() && workload.output_selector != workload.rendered_selector;
    set.owners.extend(workload.output_selector.iter().chain(&workload.rendered_selector));
    // A claim template that is pinned counts too.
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

struct Checker<'c> {
    index: &'c PodIndex<'c>,
    baseline: &'c Baseline,
    stripped: &'c Stripped,
    services: HostServices,
    /// A chart may give each of a thousand workloads the same placement term over all of them.
    passed: IndexSet<Edited>,
}

/// One selector, or the peers of one rule, before and after the edits.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Edited {
    /// The proof has to pass against one of these. Each is empty for a consumer that is new.
    running: Vec<Vec<Selection>>,
    rendered: Vec<Selection>,
    /// One for each of `rendered`, and then the peers that were added.
    output: Vec<Selection>,
    context: Context,
    role: Role,
}

impl Checker<'_> {
    /// `own` is the object itself, if it is a workload.
    fn breaches(
        &mut self,
        position: usize,
        object: &Object,
        edited: &Object,
        own: Option<&Reread>,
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
                    // Only a Service that is meant to have no selector may lose it.
                    let may_have_none = !first.role.is_policy()
                        && (rule.running.is_empty() || rendered[0].selector.is_empty());
                    breaches.extend((!may_have_none).then(|| (first.path.clone(), "is gone".to_owned())));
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
                    // Which of several terms with one topology key was this one's, if any, cannot be told.
                    running = running[0].iter().map(|one| vec![one.clone()]).chain([Vec::new()]).collect();
                }
                let edited = Edited { running, rendered, output, context, role: first.role };
                if edited.output != edited.rendered && !self.passed.contains(&edited) {
                    match self.check(&edited, home) {
                        Ok(()) => self.passed.extend(first.in_template.then_some(edited)),
                        Err(breach) => breaches.push((first.path.clone(), breach)),
                    }
                }
            }
        }
        breaches.extend(added.into_keys().map(|list| (list, "is no list of peers".to_owned())));
        breaches
    }

    fn check(&self, edited: &Edited, home: Option<&str>) -> Result<(), String> {
        let Edited { running, rendered, output, context, role } = edited;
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

    /// Tried on the templates, for each selector that was changed or added.
    fn selects_the_same_workloads(
        &self,
        Edited { rendered, output, context, role, .. }: &Edited,
    ) -> Result<(), String> {
        let index = self.index;
        let near = |selection: &Selection| {
            index.sets_to_examine(&Matcher::exact(&selection.selector), &selection.scope)
        };
        let selects = |selection: &Selection, within: &Selector, set: PodSetId, phase| {
            Matcher::within(&selection.selector, within, &[]).selects(&index[set], phase)
                && index.reaches(&selection.scope, set)
        };
        // For each workload, a peer that is likely to be the one that means it, so that not all need be tried.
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
                // What a peer beside it gains is that peer's own matter, but any of them can make up for a loss.
                if !is_meant && has_its_new_pods(after) {
                    return Err(format!(
                        "selects the new pods of {}, which it was not meant for",
                        index[set].id
                    ));
                }
                let was_its_own =
                    before.is_some_and(|one| selects(one, &context.rendered, set, Phase::Rendered));
                let is_lost = was_its_own && ![after].into_iter().chain(output).any(has_its_new_pods);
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

    /// The real repair of a renamed label, with one more edit on top, as a fault in the translation would make.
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
