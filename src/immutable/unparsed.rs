//! Parses the objects of which only the immutable fields matter, such as RoleBindings and CRDs.
//!
//! Such objects are most of a large render. So the first pass over the input skips them, and they are parsed here
//! only if there is something to compare them with.

use memchr::memmem;

use crate::input::{Stream, Wanted};
use crate::model::{Kinds, Object};
use crate::problem::{Problem, Rule};

const CRD: &str = "CustomResourceDefinition";

/// The objects that the first pass over the input left unparsed, once they have been read.
#[derive(Default)]
pub struct Unparsed {
    pub objects: Vec<Object>,
    /// One `not-compared` problem for each document that cannot be parsed. Refusing such a document is left to the
    /// API server.
    pub problems: Vec<Problem>,
}

impl Unparsed {
    /// Parses the skipped objects of the kinds for which `is_needed` returns true. A CRD is parsed without its
    /// `openAPIV3Schema`, which is large and has no immutable field.
    pub fn read(streams: &[Stream], kinds: &Kinds, is_needed: &dyn Fn(&str) -> bool) -> Self {
        let mut unparsed = Self::default();
        unparsed.add(streams, kinds, &|kind| kind != CRD && is_needed(kind), &|_| true, None);
        unparsed.add(
            streams,
            kinds,
            &|kind| kind == CRD && is_needed(kind),
            &|_| true,
            Some("openAPIV3Schema"),
        );
        unparsed
    }

    /// Parses every skipped object of a baseline that has immutable fields. A ConfigMap has such fields only if it
    /// sets `immutable: true`, so a ConfigMap whose text lacks that word is not even parsed.
    pub fn as_running(streams: &[Stream], kinds: &Kinds) -> Self {
        let mut unparsed = Self::read(streams, kinds, &|kind| kind != "ConfigMap");
        let has_the_word = |text: &str| memmem::find(text.as_bytes(), b"immutable").is_some();
        unparsed.add(streams, kinds, &|kind| kind == "ConfigMap", &has_the_word, None);
        unparsed.objects.retain(|object| object.id.kind != "ConfigMap" || object.field("immutable") == true);
        unparsed
    }

    /// Parses and keeps the skipped documents whose kind passes `is_needed` and whose text passes `may_matter`.
    /// `without` names a key whose contents need not be parsed.
    fn add(
        &mut self,
        streams: &[Stream],
        kinds: &Kinds,
        is_needed: &dyn Fn(&str) -> bool,
        may_matter: &dyn Fn(&str) -> bool,
        without: Option<&str>,
    ) {
        let row_of = |group: Option<&str>, kind: &str| {
            let is_unparsed = is_needed(kind) && kinds.find(group, kind).is_none();
            if !is_unparsed {
                return None;
            }
            Some(super::row_of(kinds, group, kind)?.kind.clone())
        };
        let is_of_interest = |kind: &str| row_of(None, kind).is_some();
        let wanted = Wanted { row_of: &row_of, is_of_interest: &is_of_interest, may_matter, without };
        for read in streams.iter().flat_map(|stream| stream.objects_left_unparsed(&wanted)) {
            match read {
                Ok(object) if object.is_local_config() => {}
                Ok(object) => self.objects.push(object),
                Err(error) => {
                    let what = format!(
                        "this document cannot be read, so its immutable fields are not compared: {}",
                        error.message
                    );
                    self.problems
                        .push(Problem { location: error.location, ..Problem::new(Rule::NotCompared, what) });
                }
            }
        }
    }
}
