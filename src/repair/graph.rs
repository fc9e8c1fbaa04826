//! Builds the data for the playground's picture, which shows the workloads that each selector selects: as running,
//! as rendered and as repaired.

use indexmap::IndexSet;
use serde::Serialize;

use super::Plan;
use super::workload::{Workload, index_of};
use crate::baseline::Baseline;
use crate::model::{Consumer, Id, Object, Selector};
use crate::problem::{Harm, Problem};
use crate::selection::{ConsumerRequest, Phase, PodIndex, PodSetId, PodSets, SelectorRule, Targets};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Graph {
    workloads: Vec<WorkloadNode>,
    consumers: Vec<ConsumerNode>,
    /// The objects for which the upgrade can still go wrong although there is an output, such as a Job whose
    /// template has changed, or an object whose error was accepted.
    at_risk: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadNode {
    kind: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    /// The baseline has this workload.
    running: bool,
    /// The render has this workload.
    rendered: bool,
    /// The API server would refuse the workload as it is rendered.
    refused: bool,
    /// An error stops the repair of this workload, so there is no output.
    blocked: bool,
    at_risk: bool,
    edited: bool,
    /// The workload is never pinned, because it is ignored, or is not updated in place (a hook, for example).
    exempt: bool,
}

/// One selector of a Service, a policy or the like, with the workloads that it selects at each stage.
#[derive(Serialize)]
struct ConsumerNode {
    kind: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    path: String,
    edited: bool,
    /// The baseline has this selector.
    exists: bool,
    running: Vec<Link>,
    rendered: Vec<Link>,
    repaired: Vec<Link>,
}

#[derive(Serialize)]
struct Link {
    /// An index into [`Graph::workloads`].
    workload: usize,
    /// The selector misses some of this workload's running pods, or the repair makes it gain or lose the workload.
    broken: bool,
}

impl Graph {
    /// Builds the graph for a plan. `refused` has the objects that the report has an error about.
    pub fn of(plan: &Plan, render: &[Object], baseline: &Baseline, refused: &IndexSet<&Id>) -> Self {
        let mut workloads = Workload::all_in(render, baseline);
        for workload in &mut workloads {
            workload.relabelled = plan.edited(workload.position, workload.object).pod_labels();
            workload.needs_repair = plan.repaired.contains(&workload.position);
        }
        let index = index_of(&workloads, baseline);
        let problems = plan.problems.iter().chain(&plan.predicted_refusals);
        let risks =
            problems.filter(|problem| problem.is_blocking() || problem.risk.harm == Harm::UpgradeFails);
        let at_risk: IndexSet<_> =
            risks.filter_map(Problem::object_id).filter(|id| !refused.contains(id)).collect();
        let mut graph =
            Self { at_risk: at_risk.iter().map(ToString::to_string).collect(), ..Self::default() };
        let mismatched: IndexSet<_> = plan.mismatches.iter().map(|(position, _)| *position).collect();
        for (PodSetId(position), set) in index.all() {
            let workload = workloads.get(position);
            let blocked = workload.is_some_and(|workload| {
                refused.contains(&workload.object.id)
                    || (!refused.is_empty() && plan.blocked.contains(&workload.position))
            });
            let is_at_risk =
                |one: &Workload| at_risk.contains(&one.object.id) || plan.blocked.contains(&one.position);
            graph.workloads.push(WorkloadNode {
                kind: set.id.kind.clone(),
                name: set.id.name.clone(),
                namespace: set.id.namespace.clone(),
                running: set.is_running(),
                rendered: position < workloads.len(),
                // A new workload that is only stripped does not count, since the API server would accept it as
                // rendered.
                refused: blocked
                    || (set.is_repaired
                        && (set.is_running()
                            || workload.is_some_and(|one| mismatched.contains(&one.position)))),
                blocked,
                at_risk: !blocked && workload.is_some_and(is_at_risk),
                edited: workload.is_some_and(|one| plan.edits.contains_key(&one.position)),
                exempt: workload.is_some_and(|one| one.object.is_exempt()),
            });
        }
        for (position, object) in
            render.iter().enumerate().filter(|(_, object)| !object.kind.consumers.is_empty())
        {
            let home = baseline.ids[position].namespace.as_deref();
            let edited = plan.edited(position, object);
            let (rendered, output) = (Consumer::readable_in(object), Consumer::selectors_of(&edited));
            let running = baseline.of(position).and_then(|entry| entry.selectors.as_ref());
            let mut requests = Vec::new();
            for rule in SelectorRule::all_in(&rendered, running, home) {
                let mut in_rule: Vec<_> =
                    rule.consumers.iter().map(|consumer| ConsumerRequest::new(consumer, home)).collect();
                rule.find_running(&mut in_rule, &index);
                requests.extend(rule.consumers.into_iter().zip(in_rule));
            }
            for (consumer, request) in
                requests.into_iter().filter(|(consumer, _)| consumer.host_service(home).is_none())
            {
                let Some(result) = output.get(&consumer.path.to_string()) else { continue };
                graph.consumers.push(ConsumerNode::of(
                    consumer,
                    &request,
                    &consumer.form.template_terms(&result.written),
                    &index,
                ));
            }
        }
        graph
    }
}

impl ConsumerNode {
    fn of(consumer: &Consumer, request: &ConsumerRequest, result: &Selector, index: &PodIndex) -> Self {
        let open_keys = Targets::find(request, index).open_keys;
        let without_run_time_keys = |selector: &Selector| selector.without_keys(&open_keys);
        let (rendered, result, scope) =
            (without_run_time_keys(&request.rendered), without_run_time_keys(result), &request.scope);
        let targets = index.select(&rendered, scope, Phase::Rendered);
        let selected = index.select(&result, scope, Phase::Repaired);
        let selected_before = request
            .running_selector()
            .map(|running| index.select_running(&without_run_time_keys(running), scope))
            .unwrap_or_default();
        let misses = |selector: &Selector, set: PodSetId| {
            index[set].running_pods(set).iter().any(|pod| !selector.matches(pod.labels))
        };
        let links = |sets: &PodSets, is_broken: &dyn Fn(PodSetId) -> bool| {
            sets.iter().map(|set| Link { workload: set.0, broken: is_broken(*set) }).collect()
        };
        Self {
            kind: consumer.object.id.kind.clone(),
            name: consumer.object.id.name.clone(),
            namespace: consumer.object.id.namespace.clone(),
            path: consumer.path.to_string(),
            edited: result != rendered,
            exists: request.running_selector().is_some(),
            running: links(&selected_before, &|_| false),
            rendered: links(&targets, &|set| misses(&rendered, set)),
            repaired: links(&(&targets | &selected), &|set| {
                targets.contains(&set) != selected.contains(&set) || misses(&result, set)
            }),
        }
    }
}
