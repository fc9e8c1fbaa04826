//! Reads the objects of which only the immutable fields matter, such as bindings and CRDs.
//!
//! They are most of a large render, so they stay unparsed until there is something to compare them with.

use memchr::memmem;

use crate::input::{Stream, Wanted};
use crate::model::{Kinds, Object};
use crate::problem::{Problem, Rule};

const CRD: &str = "CustomResourceDefinition";

#[derive(Default)]
pub struct Unparsed {
    pub objects: Vec<Object>,
    /// One for each document that cannot be read. That is left for the API server to refuse.
    pub problems: Vec<Problem>,
}

impl Unparsed {
    /// Those of the kinds that `is_needed`.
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

    /// All that hold an update to something, for a baseline. A ConfigMap does so only if it is `immutable`.
    pub fn as_running(streams: &[Stream], kinds: &Kinds) -> Self {
        let mut unparsed = Self::read(streams, kinds, &|kind| kind != "ConfigMap");
        let has_the_word = |text: &str| memmem::find(text.as_bytes(), b"immutable").is_some();
        unparsed.add(streams, kinds, &|kind| kind == "ConfigMap", &has_the_word, None);
        unparsed.objects.retain(|object| object.id.kind != "ConfigMap" || object.field("immutable") == true);
        unparsed
    }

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
            is_unparsed.then(|| Some(super::row_of(kinds, group, kind)?.kind.clone())).flatten()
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
