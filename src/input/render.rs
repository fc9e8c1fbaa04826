//! The render: the manifests that are about to be applied, read from one input or from several.

use super::{Slot, Stream, diagnosis};
use crate::model::{Host, Kinds, Object};
use crate::problem::{Error, Result, listed};

/// The annotation that Helm 4 puts on each object that it passes to a post-renderer.
pub const HELM_4_MARK: &str = "postrenderer.helm.sh/postrender-filename";

pub struct Render<'s> {
    pub streams: &'s [Stream],
    pub kinds: &'s Kinds,
    pub host: Host,
    /// The objects whose kind is in `kinds`, such as workloads, Services and NetworkPolicies.
    pub objects: Vec<Object>,
    /// `slots[i]` says where `objects[i]` is in its stream.
    pub slots: Vec<Slot>,
    /// The number of objects of any kind, including those that are not in `objects`.
    pub total: usize,
}

impl<'s> Render<'s> {
    /// Collects the objects of the streams. Fails if the streams hold something else in place of manifests, such as a
    /// kustomization.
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

    /// Builds a render from objects that came from a cluster or an admission request. They have no YAML text, so the
    /// render has no streams or slots and cannot be rewritten.
    pub fn of_objects(mut objects: Vec<Object>, kinds: &'s Kinds, host: Host) -> Self {
        objects.iter_mut().for_each(|object| object.host = host);
        Self { streams: &[], kinds, host, total: objects.len(), objects, slots: Vec::new() }
    }

    /// Drops the objects that are annotated `config.kubernetes.io/local-config`. A KRM function's input still has
    /// them, but they only configure other steps of the build and are never applied.
    pub fn without_local_config(mut self) -> Self {
        let placed = self.objects.into_iter().zip(self.slots);
        (self.objects, self.slots) = placed.filter(|(object, _)| !object.is_local_config()).unzip();
        self
    }

    /// Returns the objects whose kind is not in `kinds`, such as ConfigMaps. A document that cannot be parsed is
    /// skipped, since the tool that applies it will report the error.
    pub fn objects_in_no_table(&self) -> Vec<Object> {
        self.other_objects(&|_| true, &|_| true)
    }

    /// Does the same as [`Self::objects_in_no_table`], but only for kinds that pass `is_of_interest`. A document that
    /// has not been parsed yet is parsed only if its text passes `may_matter`.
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

    /// Whether the render is Helm's output. A ResourceList never counts: its items may have come from a chart, but
    /// Helm is not the tool that applies them.
    pub fn is_from_helm(&self) -> bool {
        self.streams
            .iter()
            .any(|stream| has_helms_marks(&stream.source.text) && stream.resource_list().is_none())
    }

    /// Returns the render, or an error if it has no objects. Commands such as `check` and `lock` call this. The
    /// filter (the default command) does not, because some charts render nothing.
    pub fn unless_empty(self) -> Result<Self> {
        if self.total > 0 {
            return Ok(self);
        }
        let names = listed(self.streams.iter().map(|stream| &stream.source.name));
        let error = Error::new(format!("the render is empty: there is no object in {names}"));
        Err(error.with_help("this usually means that the command that renders the manifests failed"))
    }
}

/// Whether the text looks like Helm's output. Helm 3 starts each document with a `# Source: ` comment that names its
/// template, and Helm 4 adds the annotation [`HELM_4_MARK`] for post-renderers.
pub fn has_helms_marks(text: &str) -> bool {
    // Helm marks every document, so it is enough to search the first MiB.
    let text = &text[..text.floor_char_boundary(1 << 20)];
    let has = |mark: &str| memchr::memmem::find(text.as_bytes(), mark.as_bytes()).is_some();
    text.starts_with("# Source: ") || has("\n# Source: ") || has(HELM_4_MARK)
}
