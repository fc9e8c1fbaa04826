//! Which keys are to be kept out of selectors.

use wildmatch::WildMatch;

use crate::input::{Injected, SourceObject, Strip};
use crate::model::Selector;
use crate::yaml::Path;

#[derive(Default)]
pub struct Strippable {
    globs: Vec<WildMatch>,
    pub injected: Injected,
}

impl Strippable {
    pub fn new(strip: &Strip) -> Self {
        let mut strippable = Self::default();
        strippable.add_globs(&strip.keys);
        strippable
    }

    pub fn add_globs(&mut self, globs: &[String]) {
        self.globs.extend(globs.iter().map(|glob| WildMatch::new(glob)));
    }

    pub fn is_empty(&self) -> bool {
        self.globs.is_empty() && self.injected.is_empty()
    }

    pub fn is_named(&self, key: &str) -> bool {
        self.globs.iter().any(|glob| glob.matches(key))
    }

    /// The selector at `path` without its strippable keys.
    pub(super) fn without_keys(
        &self,
        selector: &Selector,
        source: Option<&SourceObject>,
        path: &Path,
    ) -> Selector {
        let unnamed = selector.filtered(|key| !self.is_named(key));
        with_parting_keys(&without_injected(&unnamed, source, path), &unnamed, source)
    }

    /// Where a whole selector was injected, the innermost layer that gave it is what identifies the pods:
    /// a base's `commonLabels: {app: web}` stays, and an overlay's `team` goes.
    pub(super) fn identity(&self, selector: &Selector, source: Option<&SourceObject>) -> Option<Selector> {
        let source = source?;
        let innermost = selector.match_labels.keys().filter_map(|key| source.layer_of(key)).min()?;
        Some(selector.retaining(|term| {
            !term.is_positive()
                || source.layer_of(term.key) == Some(innermost)
                || source.parts_overlays(term.key)
        }))
    }

    /// `wanted` if that is safe. Otherwise the keys go one at a time, from the outermost layer in, and only
    /// those stay that have to: a canary keeps its `track`, and still loses a `team` that was added later.
    pub(super) fn as_far_as_safe(
        &self,
        rendered: &Selector,
        wanted: Selector,
        source: Option<&SourceObject>,
        is_safe: impl Fn(&Selector) -> bool,
    ) -> Selector {
        if is_safe(&wanted) {
            return wanted;
        }
        let mut keys: Vec<_> =
            rendered.terms().filter(|term| !wanted.implies(*term)).map(|term| term.key).collect();
        keys.sort_by_key(|key| {
            std::cmp::Reverse(source.and_then(|source| source.layer_of(key)).unwrap_or(usize::MAX))
        });
        let mut selector = rendered.clone();
        for key in keys {
            let without = selector.retaining(|term| term.key != key || wanted.implies(term));
            if is_safe(&without) {
                selector = without;
            }
        }
        selector
    }
}

/// Only without the keys that the object's source file shows to have been injected.
pub fn without_proven_keys(selector: &Selector, source: Option<&SourceObject>, path: &Path) -> Selector {
    // A list item that the source lacks came from a patch, which proves nothing.
    let proves = |source: &&SourceObject| {
        source.is_seen() && (path.list_item().is_none() || source.selector(path).is_some())
    };
    without_injected(selector, source.filter(proves), path)
}

/// kustomize never writes an expression, so those stay.
fn without_injected(selector: &Selector, source: Option<&SourceObject>, path: &Path) -> Selector {
    let mut kept = selector.clone();
    kept.match_labels.retain(|key, _| source.is_none_or(|source| !source.is_injected(path, key)));
    kept
}

/// `stripped`, with those keys of `rendered` again that tell this overlay's pods from a sibling's.
pub fn with_parting_keys(
    stripped: &Selector,
    rendered: &Selector,
    source: Option<&SourceObject>,
) -> Selector {
    rendered.retaining(|term| {
        stripped.implies(term) || source.is_some_and(|source| source.parts_overlays(term.key))
    })
}
