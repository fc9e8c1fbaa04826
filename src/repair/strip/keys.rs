//! Decides which keys are to be kept out of selectors: those that the user names, as with `--strip team`, and those
//! that a kustomization injects.
//!
//! A *layer* is one kustomization's set of injected labels. A base is an inner layer, and an overlay is an outer
//! one.

use wildmatch::WildMatch;

use crate::input::{Injected, SourceObject, Strip};
use crate::model::Selector;
use crate::yaml::Path;

#[derive(Default)]
pub struct Strippable {
    /// The patterns from `--strip` and `strip.keys`.
    globs: Vec<WildMatch>,
    /// What the kustomization files show about the labels that they inject.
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

    /// Whether the key matches a pattern that the user gave.
    pub fn is_named(&self, key: &str) -> bool {
        self.globs.iter().any(|glob| glob.matches(key))
    }

    /// Returns `selector`, which is at `path`, without the keys that the user named or that were injected. An
    /// injected key stays if it is all that tells this overlay's pods from a sibling overlay's.
    pub(super) fn without_keys(
        &self,
        selector: &Selector,
        source: Option<&SourceObject>,
        path: &Path,
    ) -> Selector {
        let unnamed = selector.filtered(|key| !self.is_named(key));
        with_overlay_keys(&without_injected(&unnamed, source, path), &unnamed, source)
    }

    /// Returns the part to keep of a selector whose every label was injected. The labels of the innermost layer are
    /// taken to identify the pods: a base's `commonLabels: {app: web}` stays, and an overlay's `team` goes.
    pub(super) fn identity(&self, selector: &Selector, source: Option<&SourceObject>) -> Option<Selector> {
        let source = source?;
        let innermost = selector.match_labels.keys().filter_map(|key| source.layer_of(key)).min()?;
        Some(selector.retaining(|term| {
            !term.is_positive()
                || source.layer_of(term.key) == Some(innermost)
                || source.parts_overlays(term.key)
        }))
    }

    /// Strips `rendered` as far towards `wanted` as `is_safe` allows.
    ///
    /// If `wanted` itself is not safe, the keys are tried one at a time, from the outermost layer inwards. For
    /// example, a canary keeps the `track` that tells it from the stable Deployment, and still loses a `team` that
    /// was added later.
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

/// Returns the selector without the keys that the object's source file proves were injected. A key that the user
/// merely named stays.
pub fn without_proven_keys(selector: &Selector, source: Option<&SourceObject>, path: &Path) -> Selector {
    // A list item that the source file lacks was added by a patch, so the source file says nothing about its keys.
    let proves = |source: &&SourceObject| {
        source.is_seen() && (path.list_item().is_none() || source.selector(path).is_some())
    };
    without_injected(selector, source.filter(proves), path)
}

/// Returns the selector without its injected `matchLabels`. kustomize never injects into `matchExpressions`, so
/// those stay.
fn without_injected(selector: &Selector, source: Option<&SourceObject>, path: &Path) -> Selector {
    let mut kept = selector.clone();
    kept.match_labels.retain(|key, _| source.is_none_or(|source| !source.is_injected(path, key)));
    kept
}

/// Returns `stripped` plus the keys of `rendered` that tell this overlay's pods from a sibling overlay's, such as
/// `env=staging` where staging and production share a namespace.
pub fn with_overlay_keys(
    stripped: &Selector,
    rendered: &Selector,
    source: Option<&SourceObject>,
) -> Selector {
    rendered.retaining(|term| {
        stripped.implies(term) || source.is_some_and(|source| source.parts_overlays(term.key))
    })
}
