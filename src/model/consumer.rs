//! Reads and writes *consumers*: the selectors over pods other than a workload's own `spec.selector`.
//!
//! A Service's selector, a NetworkPolicy's peers and a pod's affinity terms are all consumers. Each kind has its
//! own syntax for them. This file reads them all into a [`Selector`], and writes a repaired selector back in the
//! original syntax.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::form::CILIUM_NAMESPACE_KEY;
use super::kinds::Reach;
use super::table::PLACEMENT_TERMS;
use super::{Form, Id, Labels, NAME_LABEL, Object, Operator, Role, Scope, Selector, Term, calico, labels};
use crate::yaml::Path;

const ISTIO_ROOT_NAMESPACE: &str = "istio-system";

/// One selector over pods in an object, such as a Service's `spec.selector` or one peer of a NetworkPolicy.
pub struct Consumer<'a> {
    pub object: &'a Object,
    pub path: Path,
    /// The selector with its keys as they are written, such as Cilium's `k8s:app` for the label `app`.
    pub written: Selector,
    /// The namespaces that the object gives for this selector, as with a `namespaceSelector`. `None` if it gives
    /// none.
    pub namespaces: Option<Scope>,
    pub form: Form,
    pub role: Role,
    pub(super) reach: Reach,
    /// Whether the kind's own admission webhook refuses any change to the selector.
    pub is_immutable: bool,
    /// Whether the selector is in an affinity or topology spread term. Changing such a selector restarts the pods.
    pub in_template: bool,
}

/// A selector that could not be read into a [`Selector`].
pub struct Unreadable {
    pub path: Path,
    /// What is wrong with the selector. `None` if it may be valid but says more than a label selector can, such as
    /// a Calico expression with `||`.
    pub fault: Option<String>,
}

/// What a baseline records about one consumer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RunningSelector {
    pub written: Selector,
    pub namespaces: Option<Scope>,
    /// For a selector in a list, the [id of its rule](Consumer::rule_ids). A lock may leave this out.
    pub rule: Option<String>,
}

impl<'a> Consumer<'a> {
    /// Reads every consumer in the object, including the affinity and topology spread terms of its pod template.
    pub fn all_in(object: &'a Object) -> Vec<Result<Self, Unreadable>> {
        let mut found = Vec::new();
        for field in &object.kind.consumers {
            for path in object.origin.node.expand(&field.path) {
                if let Some(read) =
                    Self::read(object, path, field.form, field.role, field.namespaces).transpose()
                {
                    found.push(read.map(|consumer| Self { is_immutable: field.immutable, ..consumer }));
                }
            }
        }
        let Some(template) = object.template_path() else { return found };
        let Some(node) = object.origin.node.find(&template) else { return found };
        for term in PLACEMENT_TERMS.iter().flat_map(|pattern| node.expand(pattern)) {
            let path = Path([template.0.clone(), term.0].concat());
            let read = Self::read(object, path, Form::LabelSelector, Role::Other, Reach::Beside).transpose();
            if let Some(read) = read {
                found.push(read.map(|consumer| Self { in_template: true, ..consumer }));
            }
        }
        found
    }

    pub fn readable_in(object: &'a Object) -> Vec<Self> {
        Self::all_in(object).into_iter().flatten().collect()
    }

    /// The object's readable consumers in the form that a baseline records, keyed by path.
    pub fn selectors_of(object: &Object) -> IndexMap<String, RunningSelector> {
        let consumers = Consumer::readable_in(object);
        let rules = Consumer::rule_ids(&consumers);
        let keep = |(Consumer { path, written, namespaces, .. }, rule)| {
            (path.to_string(), RunningSelector { written, namespaces, rule })
        };
        consumers.into_iter().zip(rules).map(keep).collect()
    }

    /// Reads the selector at `path`. Returns `Ok(None)` if the field is not set, or is an empty map as in a Service
    /// without a selector.
    fn read(
        object: &'a Object,
        path: Path,
        form: Form,
        role: Role,
        reach: Reach,
    ) -> Result<Option<Self>, Unreadable> {
        let value = object.get(&path);
        if value.is_null() || (form == Form::Labels && value.as_object().is_some_and(Map::is_empty)) {
            return Ok(None);
        }
        let written = match form {
            Form::Labels => labels::read(&value).map(Selector::from).map_err(Some),
            Form::LabelSelector | Form::Cilium => Selector::read(&value).map_err(Some),
            Form::Calico => value.as_str().and_then(calico::read).ok_or(None),
        };
        let written = written.map_err(|fault| Unreadable { path: path.clone(), fault })?;
        let mut consumer = Self {
            object,
            path,
            written,
            namespaces: None,
            form,
            role,
            reach,
            is_immutable: false,
            in_template: false,
        };
        consumer.namespaces = consumer.read_namespaces()?;
        Ok(Some(consumer))
    }

    /// The reason why the API server would refuse this selector, if it would. Custom resources have rules of their
    /// own, so they are not checked.
    pub fn fault(&self) -> Option<String> {
        self.fault_in(self.object.get(&self.path))
    }

    /// As [`fault`](Self::fault), for a value that is about to replace this selector.
    pub fn fault_in(&self, value: Value) -> Option<String> {
        let group = &self.object.kind.group;
        let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
        match self.form {
            Form::Labels if is_built_in => labels::fault_in(&self.object.as_sent(value)),
            Form::LabelSelector if is_built_in => Selector::fault_in(&self.object.as_sent(value)),
            _ => None,
        }
    }

    /// The terms on labels that a pod template can have. These are the only terms that a repair can affect.
    pub fn template_terms(&self) -> Selector {
        self.form.template_terms(&self.written)
    }

    /// Builds the field's new value, with `template_terms` in place of the current ones. Other terms, such as one
    /// that picks a replica, are kept, and so is the spelling of the keys.
    pub fn write(&self, template_terms: &Selector) -> Value {
        self.write_with(template_terms, self.form.other_terms(&self.written))
    }

    /// Builds the field's new value from `selector` alone. Unlike [`write`](Self::write), it does not keep a term
    /// that picks a replica or a revision.
    pub fn write_whole(&self, selector: &Selector) -> Value {
        self.write_with(selector, Selector::default())
    }

    fn write_with(&self, template_terms: &Selector, other_terms: Selector) -> Value {
        let mut spellings = IndexMap::new();
        for written in self.written.keys() {
            spellings.entry(self.form.label_key(written)).or_insert(written);
        }
        let spelling = |key: &str| spellings.get(key).copied().unwrap_or(key).to_owned();
        let mut selector = template_terms.with_keys(spelling);
        selector.match_labels.extend(other_terms.match_labels);
        selector.match_expressions.extend(other_terms.match_expressions);
        let original = self.object.get(&self.path);
        match self.form {
            Form::Labels if selector.is_empty() => Value::Null,
            Form::Labels => labels::written_over(&selector.match_labels, &original),
            Form::LabelSelector | Form::Cilium => selector.written_over(&original),
            Form::Calico => calico::written_over(&selector, original.as_str().unwrap_or_default()).into(),
        }
    }

    /// If this selector is a peer in a policy rule, the path of the list that it is in, such as
    /// `spec.ingress[0].from`.
    pub fn peer_list(&self) -> Option<Path> {
        if self.role != Role::Peer {
            return None;
        }
        Some(self.path.list_item()?.parent())
    }

    /// Builds a copy of this peer that selects `terms`, and only in `namespace`. `home` is the policy's own
    /// namespace. Returns `None` if such a peer cannot be written, as when the namespace's name is not known.
    pub fn write_peer(&self, terms: &Selector, namespace: Option<&str>, home: Option<&str>) -> Option<Value> {
        let item = self.path.list_item()?;
        let within = Path(self.path.0[item.0.len()..].to_vec());
        let mut peer = self.object.get(&item);
        let mut other_terms = self.form.other_terms(&self.written);
        let scope = self.scope(home);
        match (self.form, namespace) {
            _ if scope.is_one_namespace() => {}
            (Form::Cilium, Some(namespace)) => {
                other_terms.match_labels.insert(format!("k8s:{CILIUM_NAMESPACE_KEY}"), namespace.into());
            }
            (Form::LabelSelector, Some(namespace)) => {
                let mut namespaces = scope.selected?;
                namespaces.match_labels.insert(NAME_LABEL.into(), namespace.into());
                within.parent().join("namespaceSelector").set(&mut peer, json!(namespaces));
            }
            // Neither the policy nor the workload names a namespace, so both will be in the same one. A
            // NetworkPolicy peer without a `namespaceSelector` means exactly that namespace.
            (Form::LabelSelector, None)
                if home.is_none() && self.reach == Reach::Beside && scope == Scope::everywhere() =>
            {
                within.parent().join("namespaceSelector").set(&mut peer, Value::Null);
            }
            _ => return None,
        }
        within.set(&mut peer, self.write_with(terms, other_terms));
        Some(peer)
    }

    /// The keys in an affinity or topology spread term's `matchLabelKeys` and `mismatchLabelKeys`, with the
    /// operator that each stands for. The API server adds a term for each key, with the pod's own value. It refuses
    /// a selector that already has one of these keys.
    pub fn own_label_keys(&self) -> Vec<(String, Operator)> {
        let mut keys = Vec::new();
        if self.in_template {
            for (field, operator) in
                [("matchLabelKeys", Operator::In), ("mismatchLabelKeys", Operator::NotIn)]
            {
                keys.extend(texts(&self.sibling_field(field)).into_iter().map(|key| (key, operator)));
            }
        }
        keys
    }

    /// The terms that `matchLabelKeys` and `mismatchLabelKeys` stand for in a pod with these labels. For a pod with
    /// `track=stable`, `matchLabelKeys: [track]` gives `track=stable`.
    pub fn own_label_terms(&self, pod_labels: &Labels) -> Selector {
        let mut terms = Selector::default();
        for (key, operator) in self.own_label_keys() {
            if let Some(value) = pod_labels.get(&key) {
                terms.push(Term::new(&key, operator, std::slice::from_ref(value)));
            }
        }
        terms
    }

    /// For an Istio subset, the Service among whose pods it selects. `home` is the DestinationRule's namespace.
    pub fn host_service(&self, home: Option<&str>) -> Option<Id> {
        if self.reach != Reach::Host {
            return None;
        }
        // A Service is written as `web`, `web.shop` or `web.shop.svc.cluster.local`. Any other host is taken whole
        // as the name, and so matches no Service.
        let host = self.object.text("spec.host").unwrap_or_default();
        let (name, namespace) = match host.split('.').collect::<Vec<_>>()[..] {
            [name, namespace] | [name, namespace, "svc", ..] => (name, Some(namespace)),
            _ => (host, home),
        };
        Some(Id {
            kind: "Service".into(),
            group: String::new(),
            name: name.into(),
            namespace: namespace.map(String::from),
        })
    }

    /// The namespaces in which this selector matches pods. `home` is the namespace of its object.
    pub fn scope(&self, home: Option<&str>) -> Scope {
        self.scope_with(self.namespaces.as_ref(), home)
    }

    /// As [`scope`](Self::scope), but with `namespaces` in place of those that the object gives. This yields the
    /// scope of the selector's running version.
    pub fn scope_with(&self, namespaces: Option<&Scope>, home: Option<&str>) -> Scope {
        match (namespaces, self.reach) {
            (Some(scope), _) => scope.clone(),
            (None, Reach::All | Reach::BesideOrAll) => Scope::everywhere(),
            (None, Reach::Mesh) if home == Some(ISTIO_ROOT_NAMESPACE) => Scope::everywhere(),
            (None, Reach::Host) => {
                Scope::only(self.host_service(home).and_then(|service| service.namespace).as_deref())
            }
            (None, Reach::Own | Reach::Mesh | Reach::Beside | Reach::Monitor) => Scope::only(home),
        }
    }

    /// Reads the namespaces that the object gives for this selector. Returns `Ok(None)` if it gives none.
    fn read_namespaces(&self) -> Result<Option<Scope>, Unreadable> {
        let unreadable = |fault| Unreadable { path: self.path.parent().join("namespaceSelector"), fault };
        let named = |list: &Value| texts(list).into_iter().map(Some).collect();
        let scope = match (self.form, self.reach) {
            (Form::Calico, _) => {
                return self
                    .read_calico_namespaces()
                    .ok_or(Unreadable { path: self.path.clone(), fault: None });
            }
            // A CiliumNetworkPolicy only applies to pods in its own namespace, whatever its `endpointSelector`
            // says.
            (Form::Cilium, Reach::Own) if self.role == Role::Policy => Scope::default(),
            (Form::Cilium, _) => Scope {
                named: Vec::new(),
                selected: Some(self.form.namespace_terms(&self.written)).filter(|terms| !terms.is_empty()),
            },
            (_, Reach::Beside | Reach::BesideOrAll | Reach::Monitor) => {
                match self.sibling_field("namespaceSelector") {
                    Value::Null => Scope { named: named(&self.sibling_field("namespaces")), selected: None },
                    chosen if chosen["any"] == true => Scope::everywhere(),
                    chosen if self.reach == Reach::Monitor => {
                        Scope { named: named(&chosen["matchNames"]), selected: None }
                    }
                    chosen => Scope {
                        named: named(&self.sibling_field("namespaces")),
                        selected: Some(Selector::read(&chosen).map_err(|fault| unreadable(Some(fault)))?),
                    },
                }
            }
            _ => Scope::default(),
        };
        Ok((scope != Scope::default()).then_some(scope))
    }

    /// Reads the `namespaceSelector` next to a Calico selector. Returns `None` if it is more than terms joined by
    /// `&&`, and `Some(None)` if a namespaced policy has none.
    fn read_calico_namespaces(&self) -> Option<Option<Scope>> {
        let text = labels::text_of(&self.sibling_field("namespaceSelector"))?;
        if text.trim().is_empty() && self.reach == Reach::Own {
            return Some(None);
        }
        let as_label = |key: &str| if key == "projectcalico.org/name" { NAME_LABEL } else { key }.to_owned();
        Some(Some(Scope::selected_by(
            calico::read(&text)?.with_keys(as_label).and(&self.form.namespace_terms(&self.written)),
        )))
    }

    /// The value of another field in the mapping that has the selector, such as `namespaceSelector`.
    fn sibling_field(&self, field: &str) -> Value {
        self.object.get(&self.path.parent().join(field))
    }
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(labels::text_of).collect()
}
