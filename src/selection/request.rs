//! The input to the translation of one selector, such as a Service's or a NetworkPolicy peer's.
//!
//! The file also keeps track of Services' selectors for Istio subsets, since a subset selects among its Service's
//! pods.

use indexmap::IndexMap;

use super::proof::Breach;
use super::{PeerList, PodIndex, PodSet, Selection, Versions, prove};
use crate::baseline::Baseline;
use crate::model::{Consumer, Form, Id, Labels, Object, Role, Scope, Selector, Term};

/// Everything about one selector that its translation depends on. Equal requests get the same translation.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ConsumerRequest {
    /// The selector as its author wrote it, for the pods' rendered labels. It has only the terms that a repair can
    /// affect.
    pub rendered: Selector,
    /// The selector's terms that no repair affects, such as `statefulset.kubernetes.io/pod-name=db-0`.
    pub other_terms: Selector,
    /// The namespaces in which the selector matches pods.
    pub scope: Scope,
    /// The namespace of the object that has the selector.
    pub home: Option<String>,
    /// The selector's version in the baseline, or nothing if the selector is new. For a peer, that is followed by
    /// the running peers that it [takes over](super::hand_over), such as one that an earlier repair added next to it.
    pub running: Vec<Selection>,
    /// Whether the proof must ignore `running`, because those selectors may belong to another rule of the policy.
    pub is_proved_as_new: bool,
    /// For a peer in a new rule, the running peers of the rules that the render no longer has. Rules are recognised
    /// by their ports, so a rule that gains a port looks like one rule being removed and another being added.
    pub predecessors: PeerList,
    pub siblings: Siblings,
    pub context: Context,
    pub form: Form,
    pub role: Role,
    /// Whether the selector is in an affinity or topology spread term. Changing such a selector restarts the pods.
    pub in_template: bool,
    /// If set, the only selector that may be used. For example, an immutable selector can only keep its running
    /// value.
    pub only_candidate: Option<Selector>,
    /// The keys that the API server would refuse in this selector, because `matchLabelKeys` or `mismatchLabelKeys`
    /// has them.
    pub forbidden_keys: Vec<String>,
    /// Whether the result should also match the pods that are running. It is false for a selector that a migration
    /// only applies after those pods are gone.
    pub keeps_running_pods: bool,
}

/// For a peer, all the peers of its rule. Both lists stay empty as long as the peer can be repaired by itself.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Siblings {
    /// The peers as rendered. This peer may come to select a workload that one of them is meant for.
    pub rendered: PeerList,
    /// The peers as repaired. A running pod that one of them admits is not reported as missed. This list has no
    /// influence on which selector is chosen, or else two peers could each leave a pod to the other.
    pub output: PeerList,
}

/// Terms that apply together with a selector, but are not written in it. They are the terms that `matchLabelKeys`
/// stands for or, for an Istio subset, the selector of its Service. A repair can change them, so both versions are
/// kept.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Context {
    pub rendered: Selector,
    pub repaired: Selector,
}

impl Context {
    /// The context of an affinity or topology spread term, which comes from its `matchLabelKeys` and
    /// `mismatchLabelKeys`. `labels` has the rendered and the repaired pod labels of the workload that the term is
    /// in.
    pub fn of_own_labels(consumer: &Consumer, labels: Option<(&Labels, &Labels)>) -> Self {
        let Some((rendered, repaired)) = labels else { return Self::default() };
        Self { rendered: consumer.own_label_terms(rendered), repaired: consumer.own_label_terms(repaired) }
    }
}

impl ConsumerRequest {
    /// A request for a selector whose running version is not filled in yet. `home` is the namespace of its object.
    pub fn new(consumer: &Consumer, home: Option<&str>) -> Self {
        let Selection { selector, other_terms, scope } = Selection::of(consumer, home);
        Self {
            rendered: selector,
            other_terms,
            scope,
            home: home.map(String::from),
            running: Vec::new(),
            is_proved_as_new: false,
            predecessors: PeerList::default(),
            siblings: Siblings::default(),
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

    /// The selector's own version in the baseline, without any peers that an earlier repair added.
    pub fn running_selector(&self) -> Option<&Selector> {
        Some(&self.running.first()?.selector)
    }

    /// Completes a pod template's labels to those of a pod that this selector could match, for [`PeerList::near`].
    ///
    /// The template `app=db` has no `role`, so a lookup by its labels would not find a peer for `app=db,role=primary`.
    /// This adds a label for each rendered term that `is_set_at_run_time` accepts, and for each term on a replica's name.
    pub fn with_run_time_labels(&self, labels: &Labels, is_set_at_run_time: impl Fn(Term) -> bool) -> Labels {
        self.rendered.retaining(is_set_at_run_time).and(&self.other_terms).satisfied_by(labels, labels)
    }

    /// Whether the selector can be meant for these pods. Only a policy is meant for pods such as a test hook's.
    pub fn may_target(&self, set: &PodSet) -> bool {
        !set.is_incidental || self.role.is_policy()
    }

    /// Proves that writing `output` in place of the rendered selector gains and loses no other workload's pods.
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

    /// Whether a repair may add a term on this label key to the selector.
    pub fn can_use(&self, key: &str) -> bool {
        self.form.can_match_on(key) && !self.forbidden_keys.iter().any(|forbidden| forbidden == key)
    }
}

/// The selector of each Service. An Istio DestinationRule's subsets select among the pods of the Service in its
/// `spec.host`, so that Service's selector is their [`Context`].
#[derive(Default)]
pub struct HostServices(IndexMap<Id, Context>);

impl HostServices {
    /// Returns an empty table if one of the objects can have subsets. Otherwise returns `None`, so that the many
    /// renders without Istio do not pay for filling the table.
    pub fn if_needed<'o>(mut objects: impl Iterator<Item = &'o Object>) -> Option<Self> {
        objects.any(|object| object.kind.has_subsets()).then(Self::default)
    }

    /// The running selectors of the baseline's Services. The table stays empty if the baseline has no
    /// DestinationRule.
    pub fn of_baseline(baseline: &Baseline) -> Self {
        let mut services = Self::default();
        if baseline.entries.keys().any(|id| id.kind == "DestinationRule") {
            services.add_running(baseline);
        }
        services
    }

    /// Adds the running selector of every Service in the baseline.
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

    /// Looks up a Service's selector. A host such as `web.shop` also finds a Service `web` whose namespace is not
    /// known.
    pub fn get(&self, service: &Id) -> Option<&Context> {
        self.0.get(service).or_else(|| self.0.get(&service.in_namespace(None)))
    }
}

/// Lists the objects with their positions, with Istio DestinationRules last. A subset selects among its Service's
/// pods, so the Service's selector has to be worked out first.
pub fn services_first(objects: &[Object]) -> impl Iterator<Item = (usize, &Object)> {
    let part = |has_subsets| {
        objects.iter().enumerate().filter(move |(_, object)| object.kind.has_subsets() == has_subsets)
    };
    part(false).chain(part(true))
}
