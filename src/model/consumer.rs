//! Selectors over pods other than a workload's own, in one form whatever their kind.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::form::CILIUM_NAMESPACE_KEY;
use super::kinds::Reach;
use super::table::PLACEMENT_TERMS;
use super::{Form, Id, Labels, NAME_LABEL, Object, Operator, Role, Scope, Selector, Term, calico, labels};
use crate::yaml::Path;

const ISTIO_ROOT_NAMESPACE: &str = "istio-system";

pub struct Consumer<'a> {
    pub object: &'a Object,
    pub path: Path,
    /// With its keys as they are written.
    pub written: Selector,
    /// The namespaces that the object spells out for it, if it does.
    pub namespaces: Option<Scope>,
    pub form: Form,
    pub role: Role,
    pub(super) reach: Reach,
    /// Its kind's own webhook refuses any change to it.
    pub is_immutable: bool,
    /// It is an affinity or spread term, so changing it restarts pods.
    pub in_template: bool,
}

/// A selector that could not be brought into that form.
pub struct Unreadable {
    pub path: Path,
    /// What is wrong with it. `None` for one that may be valid, but says more than a label selector can.
    pub fault: Option<String>,
}

/// What a baseline keeps of a consumer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RunningSelector {
    pub written: Selector,
    pub namespaces: Option<Scope>,
    /// For an item of a list, its [rule's id](Consumer::rule_ids). A lock need not have it.
    pub rule: Option<String>,
}

impl<'a> Consumer<'a> {
    pub fn all_in(object: &'a Object) -> Vec<Result<Self, Unreadable>> {
        let mut found = Vec::new();
        for field in &object.kind.consumers {
            for path in object.origin.node.expand(&field.path) {
                let read = Self::read(object, path, field.form, field.role, field.namespaces).transpose();
                found.extend(
                    read.map(|read| read.map(|consumer| Self { is_immutable: field.immutable, ..consumer })),
                );
            }
        }
        let Some(template) = object.template_path() else { return found };
        let Some(node) = object.origin.node.find(&template) else { return found };
        for term in PLACEMENT_TERMS.iter().flat_map(|pattern| node.expand(pattern)) {
            let path = Path([template.0.clone(), term.0].concat());
            let read = Self::read(object, path, Form::LabelSelector, Role::Other, Reach::Beside).transpose();
            found.extend(read.map(|read| read.map(|consumer| Self { in_template: true, ..consumer })));
        }
        found
    }

    pub fn readable_in(object: &'a Object) -> Vec<Self> {
        Self::all_in(object).into_iter().flatten().collect()
    }

    /// By path, as a baseline keeps them.
    pub fn selectors_of(object: &Object) -> IndexMap<String, RunningSelector> {
        let consumers = Consumer::readable_in(object);
        let rules = Consumer::rule_ids(&consumers);
        let keep = |(Consumer { path, written, namespaces, .. }, rule)| {
            (path.to_string(), RunningSelector { written, namespaces, rule })
        };
        consumers.into_iter().zip(rules).map(keep).collect()
    }

    /// `None` where the field is not set.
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

    /// Why the API server would refuse it. Custom resources have rules of their own.
    pub fn fault(&self) -> Option<String> {
        self.fault_in(self.object.get(&self.path))
    }

    /// The same for a value that is to take its place.
    pub fn fault_in(&self, value: Value) -> Option<String> {
        let group = &self.object.kind.group;
        let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
        match self.form {
            Form::Labels if is_built_in => labels::fault_in(&self.object.as_sent(value)),
            Form::LabelSelector if is_built_in => Selector::fault_in(&self.object.as_sent(value)),
            _ => None,
        }
    }

    /// The part of it that a repair can bear on.
    pub fn template_terms(&self) -> Selector {
        self.form.template_terms(&self.written)
    }

    /// The value that has these template terms, and keeps its other terms and its spelling of the keys.
    pub fn write(&self, template_terms: &Selector) -> Value {
        self.write_with(template_terms, self.form.other_terms(&self.written))
    }

    /// The value that has this selector and nothing else, not even a term for one replica that it has now.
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

    /// The list that it is a peer in.
    pub fn peer_list(&self) -> Option<Path> {
        Some(self.path.list_item().filter(|_| self.role == Role::Peer)?.parent())
    }

    /// A copy of this peer with other terms, narrowed to `namespace`. `home` is the policy's own namespace.
    /// `None` if that cannot be written, as when the namespace has no known name.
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
            // A NetworkPolicy's peer with no namespaceSelector is about the policy's own namespace.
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

    /// The keys of `matchLabelKeys` and `mismatchLabelKeys`. The API server adds a term for each, with the
    /// pod's own value, and refuses a selector that has one of them too.
    pub fn own_label_keys(&self) -> Vec<(String, Operator)> {
        let mut keys = Vec::new();
        if self.in_template {
            for (field, operator) in
                [("matchLabelKeys", Operator::In), ("mismatchLabelKeys", Operator::NotIn)]
            {
                keys.extend(texts(&self.beside(field)).into_iter().map(|key| (key, operator)));
            }
        }
        keys
    }

    /// The terms that those keys stand for in a pod with these labels.
    pub fn own_label_terms(&self, pod_labels: &Labels) -> Selector {
        let mut terms = Selector::default();
        for (key, operator) in self.own_label_keys() {
            if let Some(value) = pod_labels.get(&key) {
                terms.push(Term::new(&key, operator, std::slice::from_ref(value)));
            }
        }
        terms
    }

    /// For an Istio subset, the Service among whose pods it chooses. `home` is the rule's own namespace.
    pub fn host_service(&self, home: Option<&str>) -> Option<Id> {
        if self.reach != Reach::Host {
            return None;
        }
        // `web`, `web.shop` or `web.shop.svc.cluster.local`. Any other host is no Service's.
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

    /// `home` is the namespace of its object.
    pub fn scope(&self, home: Option<&str>) -> Scope {
        self.scope_with(self.namespaces.as_ref(), home)
    }

    /// Its scope if it spelled out these namespaces, as an earlier version of it may have.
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

    fn read_namespaces(&self) -> Result<Option<Scope>, Unreadable> {
        let unreadable = |fault| Unreadable { path: self.path.parent().join("namespaceSelector"), fault };
        let named = |list: &Value| texts(list).into_iter().map(Some).collect();
        let scope = match (self.form, self.reach) {
            (Form::Calico, _) => {
                return self
                    .read_calico_namespaces()
                    .ok_or(Unreadable { path: self.path.clone(), fault: None });
            }
            // Cilium keeps a namespaced policy's own endpoints in its namespace, whatever the selector says.
            (Form::Cilium, Reach::Own) if self.role == Role::Policy => Scope::default(),
            (Form::Cilium, _) => Scope {
                named: Vec::new(),
                selected: Some(self.form.namespace_terms(&self.written)).filter(|terms| !terms.is_empty()),
            },
            (_, Reach::Beside | Reach::BesideOrAll | Reach::Monitor) => {
                match self.beside("namespaceSelector") {
                    Value::Null => Scope { named: named(&self.beside("namespaces")), selected: None },
                    chosen if chosen["any"] == true => Scope::everywhere(),
                    chosen if self.reach == Reach::Monitor => {
                        Scope { named: named(&chosen["matchNames"]), selected: None }
                    }
                    chosen => Scope {
                        named: named(&self.beside("namespaces")),
                        selected: Some(Selector::read(&chosen).map_err(|fault| unreadable(Some(fault)))?),
                    },
                }
            }
            _ => Scope::default(),
        };
        Ok((scope != Scope::default()).then_some(scope))
    }

    /// The outer `None` means that its `namespaceSelector` is no plain conjunction.
    fn read_calico_namespaces(&self) -> Option<Option<Scope>> {
        let text = labels::text_of(&self.beside("namespaceSelector"))?;
        if text.trim().is_empty() && self.reach == Reach::Own {
            return Some(None);
        }
        let as_label = |key: &str| if key == "projectcalico.org/name" { NAME_LABEL } else { key }.to_owned();
        Some(Some(Scope::selected_by(
            calico::read(&text)?.with_keys(as_label).and(&self.form.namespace_terms(&self.written)),
        )))
    }

    fn beside(&self, field: &str) -> Value {
        self.object.get(&self.path.parent().join(field))
    }
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(labels::text_of).collect()
}
