//! The manifests that are about to be applied, from one input or several.

use super::{Slot, Stream, diagnosis};
use crate::model::{Kinds, Object};
use crate::problem::{Error, Result, listed};

pub struct Render<'s> {
    pub streams: &'s [Stream],
    pub kinds: &'s Kinds,
    /// Those of the kinds in the table.
    pub objects: Vec<Object>,
    /// Where each of `objects` lies in its stream.
    pub slots: Vec<Slot>,
    /// How many objects there are, of every kind.
    pub total: usize,
}

impl<'s> Render<'s> {
    pub fn of(streams: &'s [Stream], kinds: &'s Kinds) -> Result<Self> {
        let mut render = Self { streams, kinds, objects: Vec::new(), slots: Vec::new(), total: 0 };
        for stream in streams {
            let contents = stream.contents(kinds)?;
            render.objects.extend(contents.objects);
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

    /// For a function's input, which still has the objects that only feed other steps of the build.
    pub fn without_local_config(mut self) -> Self {
        let placed = self.objects.into_iter().zip(self.slots);
        (self.objects, self.slots) = placed.filter(|(object, _)| !object.is_local_config()).unzip();
        self
    }

    /// The objects of every other kind. One that cannot be parsed is left for its applier to refuse.
    pub fn objects_in_no_table(&self) -> impl Iterator<Item = Object> {
        self.streams
            .iter()
            .flat_map(|stream| stream.objects_in_no_table(self.kinds, &|_| true, &|_| true))
            .flatten()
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
