//! Which keys are to be kept out of selectors.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use wildmatch::WildMatch;

use crate::consumer::Consumer;
use crate::object::Object;
use crate::selector::Selector;
use crate::yaml::{Path, Step};

#[derive(Default)]
pub struct Strippable {
    globs: Vec<WildMatch>,
    injected: Injected,
}

/// The keys that a kustomization adds to selectors, and what its source files had before that.
#[derive(Default)]
pub struct Injected {
    /// By kind and name.
    sources: IndexMap<(String, String), SourceObject>,
    /// Added to whatever could not be read, such as a remote base.
    unseen: BTreeSet<String>,
}

#[derive(Default)]
struct SourceObject {
    added: BTreeSet<String>,
    /// By the selector's path.
    own: IndexMap<String, BTreeSet<String>>,
}

impl SourceObject {
    fn remove_injected(&self, selector: &mut Selector, path: &Path) {
        let own = self.own.get(&path.to_string());
        selector
            .match_labels
            .retain(|key, _| !self.added.contains(key) || own.is_some_and(|own| own.contains(key)));
    }
}

impl Injected {
    pub fn add_source(&mut self, object: &Object, added: &BTreeSet<String>) {
        let source = self.sources.entry((object.id.kind.clone(), object.id.name.clone())).or_default();
        source.added.extend(added.iter().cloned());
        let immutable = object
            .selector_path()
            .and_then(|path| Some((path.to_string(), Selector::read(path.get(&object.body)).ok()?)));
        for (path, selector) in Consumer::selectors_of(object).into_iter().chain(immutable) {
            source.own.entry(path).or_default().extend(selector.keys().map(String::from));
        }
    }

    pub fn add_unseen(&mut self, added: &BTreeSet<String>) {
        self.unseen.extend(added.iter().cloned());
    }

    fn source_of(&self, object: &Object) -> Option<&SourceObject> {
        let previous = object
            .annotation("internal.config.kubernetes.io/previousNames")
            .and_then(|names| names.split(',').next());
        self.sources.get(&(object.id.kind.clone(), previous.unwrap_or(&object.id.name).to_owned()))
    }
}

impl Strippable {
    pub fn new(globs: &[String], injected: Injected) -> Self {
        Self { globs: globs.iter().map(|glob| WildMatch::new(glob)).collect(), injected }
    }

    pub fn is_empty(&self) -> bool {
        self.globs.is_empty()
            && self.injected.unseen.is_empty()
            && self.injected.sources.values().all(|source| source.added.is_empty())
    }

    /// The selector at `path` without its strippable keys.
    pub fn without_keys(&self, selector: &Selector, object: &Object, path: &Path) -> Selector {
        let mut kept = selector.filtered(|key| !self.globs.iter().any(|glob| glob.matches(key)));
        // kustomize never writes an expression.
        match self.injected.source_of(object) {
            Some(source) => source.remove_injected(&mut kept, path),
            None => kept.match_labels.retain(|key, _| !self.injected.unseen.contains(key)),
        }
        kept
    }

    /// Only without the keys that the object's source file shows to have been injected.
    pub fn without_proven_keys(&self, selector: &Selector, object: &Object, path: &Path) -> Selector {
        let mut kept = selector.clone();
        // A list item that the source lacks came from a patch, which proves nothing.
        let is_in_list = path.0.iter().any(|step| matches!(step, Step::Index(_)));
        let source = self
            .injected
            .source_of(object)
            .filter(|source| !is_in_list || source.own.contains_key(&path.to_string()));
        if let Some(source) = source {
            source.remove_injected(&mut kept, path);
        }
        kept
    }
}
