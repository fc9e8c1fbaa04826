//! All that the translation of one consumer depends on.

use std::sync::Arc;

use indexmap::IndexMap;

use super::proof::Breach;
use super::{PodIndex, PodSet, Selection, Versions, prove};
use crate::baseline::Baseline;
use crate::model::{Consumer, Form, Id, Labels, Object, Role, Scope, Selector};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ConsumerRequest {
    /// What its author wrote, for the pods' rendered labels.
    pub rendered: Selector,
    /// Its terms that no repair bears on, such as one for a single replica.
    pub other_terms: Selector,
    pub scope: Scope,
    /// The namespace of its object.
    pub home: Option<String>,
    /// Its version in the baseline, and after that any peer that an earlier repair added beside it.
    pub running: Vec<Selection>,
    /// Those may belong to another rule, so the proof does not count on them.
    pub is_proved_as_new: bool,
    /// For a peer in a new rule: the running peers of the rules that the render no longer has. A rule that gains a
    /// port looks like one rule going and another coming.
    pub predecessors: Arc<[Selection]>,
    pub context: Context,
    pub form: Form,
    pub role: Role,
    /// It is an affinity or spread term, so changing it restarts pods.
    pub in_template: bool,
    /// The one selector that may take its place: the running one, if that is immutable.
    pub only_candidate: Option<Selector>,
    /// Keys that the API server would refuse in this selector.
    pub forbidden_keys: Vec<String>,
    /// False where the result is only used once the running pods are gone.
    pub keeps_running_pods: bool,
}

/// Terms that hold together with a consumer's own but are not written in it: those that `matchLabelKeys`
/// stands for, or the selector of the Service whose pods an Istio subset divides.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Context {
    pub rendered: Selector,
    pub repaired: Selector,
}

impl Context {
    /// For a placement term, given its own workload's pod labels as rendered and as repaired.
    pub fn of_own_labels(consumer: &Consumer, labels: Option<(&Labels, &Labels)>) -> Self {
        let Some((rendered, repaired)) = labels else { return Self::default() };
        Self { rendered: consumer.own_label_terms(rendered), repaired: consumer.own_label_terms(repaired) }
    }
}

impl ConsumerRequest {
    /// For a consumer with no running version. `home` is the namespace of its object.
    pub fn new(consumer: &Consumer, home: Option<&str>) -> Self {
        let Selection { selector, other_terms, scope } = Selection::of(consumer, home);
        Self {
            rendered: selector,
            other_terms,
            scope,
            home: home.map(String::from),
            running: Vec::new(),
            is_proved_as_new: false,
            predecessors: Arc::default(),
            context: Context::default(),
            form: consumer.form,
            role: consumer.role,
            in_template: consumer.in_template,
            only_candidate: None,
            forbidden_keys: consumer.own_label_keys().into_iter().map(|(key, _)| key).collect(),
            keeps_running_pods: true,
        }
    }

    pub fn as_rendered(&self) -> Selection {
        Selection {
            selector: self.rendered.clone(),
            other_terms: self.other_terms.clone(),
            scope: self.scope.clone(),
        }
    }

    pub fn running_selector(&self) -> Option<&Selector> {
        Some(&self.running.first()?.selector)
    }

    pub fn may_target(&self, set: &PodSet) -> bool {
        !set.is_incidental || self.role.is_policy()
    }

    pub fn prove(&self, output: &[Selection], index: &PodIndex) -> Result<(), Breach> {
        let rendered = &[self.as_rendered()];
        if output == rendered {
            return Ok(());
        }
        let versions = Versions {
            running: if self.is_proved_as_new {
                &[]
            } else {
                index.running_for_the_proof(self.role, &self.running, rendered)
            },
            rendered,
            output,
            within: &self.context.repaired,
            role: self.role,
            home: self.home.as_deref(),
        };
        prove(&versions, index.own_pods())
    }

    /// Whether a term on this key may be added.
    pub fn can_use(&self, key: &str) -> bool {
        self.form.honours(key) && !self.forbidden_keys.iter().any(|forbidden| forbidden == key)
    }
}

/// The selectors of Services, for the Istio subsets that choose among their pods.
#[derive(Default)]
pub struct HostServices(IndexMap<Id, Context>);

impl HostServices {
    /// `None` unless one of the objects has subsets, since most renders have none.
    pub fn if_needed<'o>(mut objects: impl Iterator<Item = &'o Object>) -> Option<Self> {
        objects.any(|object| object.kind.has_subsets()).then(Self::default)
    }

    pub fn of_baseline(baseline: &Baseline) -> Self {
        let mut services = Self::default();
        if baseline.entries.keys().any(|id| id.kind == "DestinationRule") {
            services.add_running(baseline);
        }
        services
    }

    pub fn add_running(&mut self, baseline: &Baseline) {
        for (id, entry) in
            baseline.entries.iter().filter(|(id, _)| id.kind == "Service" && id.group.is_empty())
        {
            let Some(running) = entry.selectors.as_ref().and_then(|selectors| selectors.values().next())
            else {
                continue;
            };
            let selector = Form::Labels.template_terms(&running.written);
            self.insert(id, selector.clone(), selector);
        }
    }

    pub fn insert(&mut self, service: &Id, rendered: Selector, repaired: Selector) {
        self.0.insert(service.clone(), Context { rendered, repaired });
    }

    /// A host such as `web.shop` also means a Service `web` whose namespace is not known.
    pub fn get(&self, service: &Id) -> Option<&Context> {
        self.0.get(service).or_else(|| self.0.get(&service.in_namespace(None)))
    }
}

/// The objects with their positions. A subset chooses among its Service's pods, so those with subsets come last.
pub fn services_first(objects: &[Object]) -> impl Iterator<Item = (usize, &Object)> {
    let part = |has_subsets| {
        objects.iter().enumerate().filter(move |(_, object)| object.kind.has_subsets() == has_subsets)
    };
    part(false).chain(part(true))
}
