//! Takes injected keys out of the selectors of Services, PodDisruptionBudgets, policies, and affinity or topology
//! spread terms. For example, a Service on `app=web,team=a` goes back to `app=web` along with its Deployment.

use indexmap::{IndexMap, IndexSet};

use super::keys::{with_overlay_keys, without_proven_keys};
use super::{Strippable, gained};
use crate::baseline::Entry;
use crate::input::SourceObject;
use crate::model::{Consumer, Object, RunningSelector, Selector, SetAtRunTime, Term};
use crate::problem::{Problem, Rule};
use crate::repair::workload::Workload;
use crate::selection::{ConsumerRequest, Phase, PodIndex, PodSetId, PodSets, Targets};

/// Decides, for each selector that is not a workload's own, which injected keys it can safely lose.
pub struct ConsumerStripper<'s> {
    strippable: &'s Strippable,
    index: &'s PodIndex<'s>,
    /// The workloads whose selector lost a key, and the Jobs whose pod template lost a label.
    stripped_workloads: PodSets,
    /// The name and namespace of each Service for which the render has an Endpoints or EndpointSlice object.
    with_endpoints: IndexSet<(String, Option<String>)>,
}

impl<'s> ConsumerStripper<'s> {
    pub fn new(
        strippable: &'s Strippable,
        index: &'s PodIndex<'s>,
        workloads: &[Workload],
        render: &[Object],
    ) -> Self {
        let service_of = |object: &Object| match object.id.kind.as_str() {
            "Endpoints" => Some(object.id.name.clone()),
            "EndpointSlice" => object.labels().remove("kubernetes.io/service-name"),
            _ => None,
        };
        let with_endpoints =
            render.iter().filter_map(|object| Some((service_of(object)?, object.id.namespace.clone())));
        let is_stripped = |own: &usize| workloads[*own].stripped.is_some() || workloads[*own].is_stripped_job;
        let stripped_workloads = (0..workloads.len()).filter(is_stripped).map(PodSetId).collect();
        Self { strippable, index, stripped_workloads, with_endpoints: with_endpoints.collect() }
    }

    /// Returns the selector without its injected keys, or `None` if it stays as rendered. An empty result means that
    /// a Service is to have no selector at all.
    ///
    /// `running` is the same object in the baseline. A label that any of its running selectors has is never taken
    /// out, since that would widen a running policy or Service.
    pub fn strip(
        &self,
        consumer: &Consumer,
        request: &ConsumerRequest,
        running: Option<&Entry>,
        problems: &mut Vec<Problem>,
    ) -> Option<Selector> {
        let mut stripped = self.without_injected_keys(consumer, request, running, problems)?;
        let has_it =
            |one: &RunningSelector, term: Term| consumer.form.template_terms(&one.written).implies(term);
        let is_running = |term: Term| {
            running
                .and_then(|entry| entry.selectors.as_ref())
                .is_some_and(|all| all.values().any(|one| has_it(one, term)))
        };
        let kept = request.rendered.retaining(|term| !stripped.implies(term) && is_running(term));
        stripped = stripped.filtered(|key| !kept.has_key(key)).and(&kept);
        (stripped != request.rendered).then_some(stripped)
    }

    /// Returns the selector without the injected keys that can go without making it select other pods, or `None` if
    /// nothing changes.
    fn without_injected_keys(
        &self,
        consumer: &Consumer,
        request: &ConsumerRequest,
        running: Option<&Entry>,
        problems: &mut Vec<Problem>,
    ) -> Option<Selector> {
        let Consumer { object, path, written, form, .. } = consumer;
        if self.strippable.is_empty() || object.is_ignored() {
            return None;
        }
        let (rendered, source) = (&request.rendered, self.strippable.injected.source_of(object));
        if let Some(restored) =
            source.and_then(|source| self.with_overwritten_values_back(consumer, request, source, problems))
        {
            return Some(restored);
        }
        let without_keys = self.strippable.without_keys(rendered, source, path);
        // Label injection never writes an exclusion, so `env notin (dev)` is the author's and stays even if `env` is
        // stripped.
        let mut wanted = rendered.retaining(|term| !term.is_positive() || without_keys.implies(term));
        if wanted == *rendered {
            return None;
        }
        if wanted.is_empty() && object.kind.is("", "Service") {
            let runs_with_none =
                running.and_then(|entry| entry.selectors.as_ref()).is_some_and(IndexMap::is_empty);
            if written == rendered && (runs_with_none || self.cannot_use_a_selector(object)) {
                return Some(wanted);
            }
            wanted = self.strippable.identity(rendered, source)?;
        }
        let Targets { sets: targets, open_keys, .. } = Targets::find(request, self.index);
        let is_owned = || {
            targets
                .iter()
                .flat_map(|set| self.index[*set].owning_selectors())
                .any(|owner| wanted.is_within(&owner))
        };
        // In these cases the selector may be meant for pods that the manifests do not show, and dropping a key could
        // select more such pods. So drop only the keys that the source file proves were injected.
        if targets.is_empty()
            || !request.scope.is_one_namespace()
            || !wanted.requires_a_label()
            || (request.role.is_policy() && !is_owned())
        {
            wanted = without_proven_keys(rendered, source, path);
            // Keep the label that tells this overlay from its siblings only if the selector is meant for this
            // build's pods. A peer for `app=gateway` is meant for other people's pods, which do not have the
            // overlay's label.
            if !targets.is_empty() && open_keys.iter().all(|key| SetAtRunTime::by_name(key).is_likely()) {
                wanted = with_overlay_keys(&wanted, rendered, source);
            }
        } else if targets.is_disjoint(&self.stripped_workloads) {
            return None;
        }
        let widens = |narrower: &Selector, wider: &Selector| {
            !gained(
                self.index,
                narrower,
                wider,
                &request.scope,
                &targets,
                &[Phase::Rendered, Phase::Repaired],
            )
            .is_empty()
        };
        // A selector with a label that is set at run time, such as `role=primary`, matches no template, so it would
        // never seem to widen. Check it again without those keys, so that it does not reach other workloads.
        let without_run_time_keys = |selector: &Selector| selector.without_keys(&open_keys);
        let is_safe = |selector: &Selector| {
            (form.holds_expressions() || !selector.is_empty())
                && !widens(rendered, selector)
                && (open_keys.is_empty()
                    || !without_run_time_keys(selector).requires_a_label()
                    || !widens(&without_run_time_keys(rendered), &without_run_time_keys(selector)))
        };
        Some(self.strippable.as_far_as_safe(rendered, wanted, source, is_safe))
            .filter(|stripped| stripped != rendered)
    }

    /// Returns the selector with the source file's values restored, where an injected label overwrote them.
    ///
    /// `commonLabels: {app: shop}` turns a peer for `app: gateway` into a peer for `app: shop`. If the source meant
    /// pods of this same build, their label was overwritten too, so the new value has to stay and the result is
    /// `None`. A warning is then added if the selector has come to match more workloads than the source meant.
    fn with_overwritten_values_back(
        &self,
        consumer: &Consumer,
        request: &ConsumerRequest,
        source: &SourceObject,
        problems: &mut Vec<Problem>,
    ) -> Option<Selector> {
        let (rendered, path, injected) = (&request.rendered, &consumer.path, &self.strippable.injected);
        let own = consumer.form.template_terms(source.selector(path)?);
        let overwritten = own.retaining(|term| !rendered.implies(term));
        let is_injected_value = |key: &str| {
            source.layers.iter().any(|layer| {
                layer.in_selectors.get(key).is_some_and(|value| rendered.match_labels.get(key) == Some(value))
            })
        };
        // A value that differs from the source file and is not an injected value was set by a patch, on purpose.
        if overwritten.is_empty() || !overwritten.keys().all(is_injected_value) {
            return None;
        }
        let meant = injected.workloads_meant_by(&own);
        if meant == 0 && !injected.has_unseen() {
            let mut restored = without_proven_keys(rendered, Some(source), path);
            restored.match_labels.extend(overwritten.match_labels);
            return Some(restored);
        }
        let selected = self.index.select(rendered, &request.scope, Phase::Rendered);
        if selected.len() > meant && (request.role.is_policy() || meant == 0) {
            let what = format!(
                "an injected label overwrote {overwritten} in `{path}`, which now selects the pods of {}",
                self.index.names(&selected)
            );
            let problem = Problem::about(Rule::StripSkipped, consumer.object, path, what);
            problems.push(problem.with_help("select on a key that is not injected, or add this label with kustomize's `labels` field, without `includeSelectors`"));
        }
        None
    }

    /// Whether the object is a Service that should have no selector: it is of type `ExternalName`, or the render
    /// supplies its endpoints.
    pub fn cannot_use_a_selector(&self, service: &Object) -> bool {
        service.kind.is("", "Service")
            && (service.text("spec.type") == Some("ExternalName")
                || self.with_endpoints.contains(&(service.id.name.clone(), service.id.namespace.clone())))
    }
}
