//! The manifests that are about to be applied, from one input or several.

use super::{Slot, Stream, diagnosis};
use crate::model::{Host, Kinds, Object};
use crate::problem::{Error, Result, listed};

pub const HELM_4_MARK: &str = "postrenderer.helm.sh/postrender-filename";

pub struct Render<'s> {
    pub streams: &'s [Stream],
    pub kinds: &'s Kinds,
    pub host: Host,
    /// Those of the kinds in the table.
    pub objects: Vec<Object>,
    /// Where each of `objects` lies in its stream.
    pub slots: Vec<Slot>,
    /// How many objects there are, of every kind.
    pub total: usize,
}

impl<'s> Render<'s> {
    pub fn of(streams: &'s [Stream], kinds: &'s Kinds, host: Host) -> Result<Self> {
        let mut render = Self { streams, kinds, host, objects: Vec::new(), slots: Vec::new(), total: 0 };
        for stream in streams {
            let contents = stream.contents(kinds)?;
            render.objects.extend(contents.objects.into_iter().map(|object| Object { host, ..object }));
            render.slots.extend(contents.slots);
            render.total += contents.total;
        }
        if render.objects.is_empty() && render.total > 0 {
            diagnosis::require_manifests(streams, render.total, "render")?;
        }
        Ok(if streams.iter().any(|stream| stream.resource_list().is_some()) {
            render.without_local_config()
        } else {
            render
        })
    }

    /// For objects that came from a cluster or an admission request, and so have no text to be edited.
    pub fn of_objects(mut objects: Vec<Object>, kinds: &'s Kinds, host: Host) -> Self {
        objects.iter_mut().for_each(|object| object.host = host);
        Self { streams: &[], kinds, host, total: objects.len(), objects, slots: Vec::new() }
    }

    /// For a function's input, which still has the objects that only feed other steps of the build.
    pub fn without_local_config(mut self) -> Self {
        let placed = self.objects.into_iter().zip(self.slots);
        (self.objects, self.slots) = placed.filter(|(object, _)| !object.is_local_config()).unzip();
        self
    }

    /// The objects of every other kind. One that cannot be parsed is left for its applier to refuse.
    pub fn objects_in_no_table(&self) -> Vec<Object> {
        self.other_objects(&|_| true, &|_| true)
    }

    /// Those of them whose kind `is_of_interest`, in documents whose text `may_matter`. No other is parsed.
    pub fn other_objects(
        &self,
        is_of_interest: &dyn Fn(&str) -> bool,
        may_matter: &dyn Fn(&str) -> bool,
    ) -> Vec<Object> {
        let read = self
            .streams
            .iter()
            .flat_map(|stream| stream.objects_in_no_table(self.kinds, may_matter, is_of_interest));
        read.flatten().map(|object| Object { host: self.host, ..object }).collect()
    }

    /// The items of a ResourceList may have come from a chart, but it is not Helm that applies them.
    pub fn is_from_helm(&self) -> bool {
        self.streams
            .iter()
            .any(|stream| has_helms_marks(&stream.source.text) && stream.resource_list().is_none())
    }

    /// The filter hands an empty render on, since some charts render nothing. For every other command
    /// it is a mistake.
    pub fn unless_empty(self) -> Result<Self> {
        if self.total > 0 {
            return Ok(self);
        }
        let names = listed(self.streams.iter().map(|stream| &stream.source.name));
        let error = Error::new(format!("the render is empty: there is no object in {names}"));
        Err(error.with_help("this usually means that the renderer failed"))
    }
}

/// Helm 3 heads each document with its template's name, and Helm 4 annotates it for post-renderers.
pub fn has_helms_marks(text: &str) -> bool {
    // Every document has the mark, so the first few will do.
    let text = &text[..text.floor_char_boundary(1 << 20)];
    let has = |mark: &str| memchr::memmem::find(text.as_bytes(), mark.as_bytes()).is_some();
    text.starts_with("# Source: ") || has("\n# Source: ") || has(HELM_4_MARK)
}
