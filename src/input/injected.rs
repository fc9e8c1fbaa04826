//! Records which labels a kustomize build adds to each object, and what the object's source file had before the
//! build.
//!
//! If the source file has the selector `app=web` and `commonLabels` adds `team=a`, then `team` is an *injected* key,
//! which may be stripped from the selector. `kustomization/mod.rs` collects this information.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::model::{Consumer, Id, Labels, Object, Record, Selector, Term, labels};
use crate::yaml::Path;

/// The labels that one kustomization or component adds.
#[derive(Default)]
pub struct Layer {
    /// The labels that this layer writes into selectors.
    pub in_selectors: Labels,
    /// All labels of this layer, including those that go only into metadata and pod templates.
    pub all: Labels,
    /// Another copy of the same base that probably runs in the same namespace as this overlay.
    pub twin: Option<Twin>,
    /// The labels of `in_selectors` that tell this overlay's pods apart from those of a sibling overlay, such as
    /// `track=canary`. They are never stripped, because the two overlays would then select each other's pods.
    pub distinguishing: Labels,
}

/// Another copy of an overlay's base that probably runs in the same namespace, such as `stable` next to `canary`.
pub struct Twin {
    /// How a message refers to the copy, such as "the overlay stable".
    pub name: String,
    /// The labels that the other copy injects into its own selectors.
    pub labels: Labels,
    /// True if the copy is an overlay that was found in a sibling folder. False if the copy is only suspected,
    /// because this overlay renames its base.
    pub is_seen: bool,
}

impl Layer {
    /// Stores the twin, and works out which labels distinguish this overlay from it.
    ///
    /// A key that has different values in the two overlays, as in `track=canary` and `track=stable`, is enough. Only
    /// if there is no such key are the keys used that the sibling does not set at all.
    pub(super) fn set_twin(&mut self, twin: Option<Twin>) {
        if let Some(Twin { labels, is_seen: true, .. }) = &twin {
            let mut differing = self.in_selectors.clone();
            differing.retain(|key, value| labels.get(key) != Some(value));
            if differing.keys().any(|key| labels.contains_key(key)) {
                differing.retain(|key, _| labels.contains_key(key));
            }
            self.distinguishing = differing;
        }
        self.twin = twin;
    }

    pub(super) fn add(&mut self, pairs: &Map<String, Value>, reaches_selectors: bool) {
        // Invalid labels need no error here, because kustomize rejects them before it runs any function.
        let pairs = labels::read(&Value::Object(pairs.clone())).unwrap_or_default();
        if reaches_selectors {
            self.in_selectors.extend(pairs.clone());
        }
        self.all.extend(pairs);
    }
}

/// An object as it is written in its source file, and the layers of labels that the build then adds to it.
#[derive(Default)]
pub struct SourceObject {
    /// `None` for the output of a Helm chart, a generator or a remote base, which has no source file that can be
    /// read.
    id: Option<Id>,
    /// The chart or generator that produces the object, as a message names it, such as "the Helm chart redis".
    pub maker: Option<String>,
    built_as: BuiltName,
    /// Every pod selector in the object, keyed by its path. This includes a workload's own selector and those of its
    /// affinity terms.
    selectors: IndexMap<String, Selector>,
    pub pod_labels: Option<Labels>,
    /// The labels of each volume claim template, keyed by the template's name.
    pub claim_labels: IndexMap<String, Labels>,
    /// The kustomizations that add labels to the object, from the innermost base to the outermost overlay.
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

    /// Returns a placeholder for objects whose source cannot be read, such as the output of a Helm chart.
    pub(super) fn unseen(maker: Option<String>) -> Self {
        Self { maker, ..Self::default() }
    }

    /// Records what one kustomization does to the object: its labels, `namePrefix`, `nameSuffix` and `namespace`.
    pub(super) fn pass_through(
        &mut self,
        layer: &Arc<Layer>,
        (prefix, suffix): (&str, &str),
        namespace: &str,
    ) {
        if !layer.all.is_empty() {
            self.layers.push(layer.clone());
        }
        self.built_as.0 = format!("{prefix}{}{suffix}", self.built_as.0);
        if !namespace.is_empty() {
            self.built_as.1 = Some(namespace.to_owned());
        }
    }

    /// Whether the object was read from a source file, and is not a placeholder.
    pub fn is_seen(&self) -> bool {
        self.id.is_some()
    }

    pub fn selector(&self, path: &Path) -> Option<&Selector> {
        self.selectors.get(&path.to_string())
    }

    /// Returns the index in `layers` of the innermost layer that writes this key into selectors.
    pub fn layer_of(&self, key: &str) -> Option<usize> {
        self.layers.iter().position(|layer| layer.in_selectors.contains_key(key))
    }

    /// Whether the build added `key` to the selector at `path`. A key that the source file already has in that
    /// selector does not count as injected, even if a layer writes the key too.
    pub fn is_injected(&self, path: &Path, key: &str) -> bool {
        self.layer_of(key).is_some() && self.selector(path).is_none_or(|own| !own.has_key(key))
    }

    /// Whether the key is needed to tell this object's pods apart from those of a sibling overlay.
    pub fn parts_overlays(&self, key: &str) -> bool {
        self.layers.iter().any(|layer| layer.distinguishing.contains_key(key))
    }

    /// Whether this workload's pods had every label that the selector requires, either in the source file or from one
    /// of the layers.
    fn was_matched_by(&self, selector: &Selector) -> bool {
        let Some(own) = &self.pod_labels else { return false };
        let had =
            |term: Term| term.holds_for(own) || self.layers.iter().any(|layer| term.holds_for(&layer.all));
        selector.terms().filter(|term| term.is_positive()).all(had)
    }
}

/// An object's name and namespace after the build's prefixes, suffixes and `namespace:`.
type BuiltName = (String, Option<String>);

/// The source objects of a whole build, indexed so that a rendered object can be traced back to its source.
#[derive(Default)]
pub struct Injected {
    sources: Vec<SourceObject>,
    /// Indices into `sources`, keyed by kind and name. Each object is listed under both its source name and its built
    /// name.
    by_name: IndexMap<(String, String), Vec<usize>>,
    /// Indices into `sources`, keyed by kind and by the name and namespace that the object has after the build.
    by_built_name: IndexMap<(String, BuiltName), Vec<usize>>,
    /// One placeholder for all objects whose source could not be read. It has the layers of all of them.
    unseen: Option<SourceObject>,
}

impl FromIterator<SourceObject> for Injected {
    fn from_iter<I: IntoIterator<Item = SourceObject>>(all: I) -> Self {
        let mut injected = Self::default();
        for source in all {
            let Some(id) = &source.id else {
                let unseen = injected.unseen.get_or_insert_default();
                unseen.maker = unseen.maker.take().or(source.maker);
                // Move a layer that is already known to the end, so that an overlay still comes after all of its
                // bases.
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
    /// Whether the build adds no labels to any object.
    pub fn is_empty(&self) -> bool {
        self.sources.iter().chain(&self.unseen).all(|source| source.layers.is_empty())
    }

    pub fn has_unseen(&self) -> bool {
        self.unseen.is_some()
    }

    /// Finds the source of a rendered object, or else returns the placeholder for sources that could not be read.
    ///
    /// One base may be built twice, for example as `web` and `canary-web`. The copy that best matches the object's
    /// name, namespace and labels is then chosen.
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

    /// Counts the workloads in the build that a selector was written for, judging by their source files and layers.
    pub fn workloads_meant_by(&self, selector: &Selector) -> usize {
        self.sources.iter().filter(|source| source.was_matched_by(selector)).count()
    }
}
