//! The labels that a kustomization adds, and what its source files had before that.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::model::{Consumer, Id, Labels, Object, Record, Selector, Term, labels};
use crate::yaml::Path;

/// The labels that one kustomization or component adds.
#[derive(Default)]
pub struct Layer {
    pub in_selectors: Labels,
    /// Also those that reach only metadata and templates.
    pub all: Labels,
    pub twin: Option<Twin>,
    /// Those of `in_selectors` that are all that tells this overlay's pods from a sibling's, such as `track=canary`.
    /// They are never stripped.
    pub parting: Labels,
}

/// Another copy of an overlay's base, which is likely to run beside it.
pub struct Twin {
    pub name: String,
    /// What it injects into its own selectors.
    pub labels: Labels,
    /// It is an overlay in the next folder, as opposed to a copy that may or may not exist.
    pub is_seen: bool,
}

impl Layer {
    /// Works out `parting`. A key to which the two overlays give different values is enough to part them. Only
    /// where there is none do the keys count that the sibling lacks.
    pub(super) fn set_twin(&mut self, twin: Option<Twin>) {
        if let Some(Twin { labels, is_seen: true, .. }) = &twin {
            let mut differing = self.in_selectors.clone();
            differing.retain(|key, value| labels.get(key) != Some(value));
            if differing.keys().any(|key| labels.contains_key(key)) {
                differing.retain(|key, _| labels.contains_key(key));
            }
            self.parting = differing;
        }
        self.twin = twin;
    }

    pub(super) fn add(&mut self, pairs: &Map<String, Value>, reaches_selectors: bool) {
        // kustomize has refused a map that cannot be read before any function runs.
        let pairs = labels::read(&Value::Object(pairs.clone())).unwrap_or_default();
        if reaches_selectors {
            self.in_selectors.extend(pairs.clone());
        }
        self.all.extend(pairs);
    }
}

/// An object as its source file has it, and the layers that it then passes through.
#[derive(Default)]
pub struct SourceObject {
    /// `None` for whatever a chart, a generator or a remote base gives, which cannot be read.
    id: Option<Id>,
    /// The chart or generator.
    pub maker: Option<String>,
    built_as: BuiltName,
    /// Its own and its consumers', by path.
    selectors: IndexMap<String, Selector>,
    pub pod_labels: Option<Labels>,
    /// By the claim template's name.
    pub claim_labels: IndexMap<String, Labels>,
    /// From the innermost out.
    pub layers: Vec<Arc<Layer>>,
}

impl SourceObject {
    pub(super) fn of(object: &Object) -> Self {
        let consumers =
            Consumer::selectors_of(object).into_iter().map(|(path, consumer)| (path, consumer.written));
        let own = object
            .selector_path()
            .and_then(|path| Some((path.to_string(), Selector::read(&object.get(&path)).ok()?)));
        let claims =
            Record::of(object).and_then(|record| record.volume_claim_templates).into_iter().flatten();
        Self {
            id: Some(object.id.clone()),
            built_as: (object.id.name.clone(), object.id.namespace.clone()),
            selectors: consumers.chain(own).collect(),
            pod_labels: object.pod_labels(),
            claim_labels: claims.map(|claim| (claim.name, claim.labels)).collect(),
            ..Self::default()
        }
    }

    pub(super) fn unseen(maker: Option<String>) -> Self {
        Self { maker, ..Self::default() }
    }

    pub(super) fn pass_through(
        &mut self,
        layer: &Arc<Layer>,
        (prefix, suffix): (&str, &str),
        namespace: &str,
    ) {
        self.layers.extend((!layer.all.is_empty()).then(|| layer.clone()));
        self.built_as.0 = format!("{prefix}{}{suffix}", self.built_as.0);
        if !namespace.is_empty() {
            self.built_as.1 = Some(namespace.to_owned());
        }
    }

    pub fn is_seen(&self) -> bool {
        self.id.is_some()
    }

    pub fn selector(&self, path: &Path) -> Option<&Selector> {
        self.selectors.get(&path.to_string())
    }

    /// The position of the innermost layer that writes this key to selectors.
    pub fn layer_of(&self, key: &str) -> Option<usize> {
        self.layers.iter().position(|layer| layer.in_selectors.contains_key(key))
    }

    /// A key that the source's own selector has is not injected, even if a layer writes it too.
    pub fn is_injected(&self, path: &Path, key: &str) -> bool {
        self.layer_of(key).is_some() && self.selector(path).is_none_or(|own| !own.has_key(key))
    }

    /// Whether the key is all that tells its pods from those of a sibling overlay.
    pub fn parts_overlays(&self, key: &str) -> bool {
        self.layers.iter().any(|layer| layer.parting.contains_key(key))
    }

    /// Whether the selector matched this workload's pods at some point of the build.
    fn was_matched_by(&self, selector: &Selector) -> bool {
        let Some(own) = &self.pod_labels else { return false };
        let had =
            |term: Term| term.holds_for(own) || self.layers.iter().any(|layer| term.holds_for(&layer.all));
        selector.terms().filter(|term| term.is_positive()).all(had)
    }
}

/// An object's name and namespace after the build's prefixes, suffixes and `namespace:`.
type BuiltName = (String, Option<String>);

#[derive(Default)]
pub struct Injected {
    sources: Vec<SourceObject>,
    /// Positions in `sources`, by kind and by name, before the build or after.
    by_name: IndexMap<(String, String), Vec<usize>>,
    /// The same, by kind and by the name and namespace that they are built with.
    by_built_name: IndexMap<(String, BuiltName), Vec<usize>>,
    /// Stands for everything that could not be read.
    unseen: Option<SourceObject>,
}

impl FromIterator<SourceObject> for Injected {
    fn from_iter<I: IntoIterator<Item = SourceObject>>(all: I) -> Self {
        let mut injected = Self::default();
        for source in all {
            let Some(id) = &source.id else {
                let unseen = injected.unseen.get_or_insert_default();
                unseen.maker = unseen.maker.take().or(source.maker);
                // An outer layer stays last, however many inner ones lie under it.
                unseen.layers.retain(|known| !source.layers.iter().any(|layer| Arc::ptr_eq(known, layer)));
                unseen.layers.extend(source.layers);
                continue;
            };
            for name in BTreeSet::from([&id.name, &source.built_as.0]) {
                injected
                    .by_name
                    .entry((id.kind.clone(), name.clone()))
                    .or_default()
                    .push(injected.sources.len());
            }
            let built_name = (id.kind.clone(), source.built_as.clone());
            injected.by_built_name.entry(built_name).or_default().push(injected.sources.len());
            injected.sources.push(source);
        }
        injected
    }
}

impl Injected {
    pub fn is_empty(&self) -> bool {
        self.sources.iter().chain(&self.unseen).all(|source| source.layers.is_empty())
    }

    pub fn has_unseen(&self) -> bool {
        self.unseen.is_some()
    }

    /// One base may be built twice, as for a canary. Then the name, the namespace and the labels tell the copies apart.
    pub fn source_of(&self, object: &Object) -> Option<&SourceObject> {
        let Id { kind, name, namespace, .. } = &object.id;
        let original = object
            .annotation("internal.config.kubernetes.io/previousNames")
            .and_then(|names| names.split(',').next());
        let exact = self.by_built_name.get(&(kind.clone(), (name.clone(), namespace.clone())));
        let named = exact
            .or_else(|| self.by_name.get(&(kind.clone(), original.unwrap_or(name).to_owned())))
            .into_iter()
            .flatten();
        let labels = object.labels();
        let likeness = |source: &&SourceObject| {
            let shared = source
                .layers
                .iter()
                .flat_map(|layer| &layer.all)
                .filter(|(key, value)| labels.get(*key) == Some(value));
            (source.built_as.0 == *name, source.built_as.1 == *namespace, shared.count())
        };
        named.map(|position| &self.sources[*position]).max_by_key(likeness).or(self.unseen.as_ref())
    }

    /// How many of the build's workloads a selector was written for, going by the source files.
    pub fn workloads_meant_by(&self, selector: &Selector) -> usize {
        self.sources.iter().filter(|source| source.was_matched_by(selector)).count()
    }
}
