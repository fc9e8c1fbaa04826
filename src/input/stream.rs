//! Splits one input into its YAML documents, and finds the Kubernetes objects in them. For speed, a document is
//! parsed only if its kind is needed, so a large ConfigMap is usually passed on without being parsed.

use std::ops::Range;
use std::sync::Arc;

use super::objects::{Collector, Contents, kind_of};
use super::{Slot, diagnosis};
use crate::model::{Kinds, Origin, Place};
use crate::problem::{Error, Result};
use crate::yaml::{self, Budget, Document, Path, Source};

/// Kinds that are parsed although they are not in the table of kinds. They are either selector-guard's own inputs, or
/// files that are often passed by mistake (`Config` is a kubeconfig).
const OWN_KINDS: [&str; 6] =
    ["SelectorGuard", "SelectorLock", "ResourceList", "Kustomization", "Component", "Config"];

/// The documents of one file, or of stdin.
pub struct Stream {
    pub source: Arc<Source>,
    pub(super) documents: Vec<Part>,
    /// True if the file was found by walking a folder. A folder may also have YAML that is not a manifest, such as
    /// `values.yaml`, so such a file is not an error.
    pub is_from_folder: bool,
}

/// One document of a stream.
pub(super) enum Part {
    Parsed(Document),
    /// A document that was not parsed because its kind was not needed. It has the document's byte range and its kind.
    Unread(Range<usize>, Box<str>),
}

impl Stream {
    /// Splits the source into documents, and parses only those that may hold an object of one of these kinds.
    pub fn read(source: Arc<Source>, kinds: &Kinds) -> Result<Self> {
        Self::parse(source, |kind| {
            kinds.find(None, kind).is_some() || OWN_KINDS.iter().any(|own| own.eq_ignore_ascii_case(kind))
        })
    }

    pub fn read_all(source: Arc<Source>) -> Result<Self> {
        Self::parse(source, |_| true)
    }

    /// Parses a file that must have a single document, such as a kustomization. Returns `None` if the file has only
    /// comments, and an error if it has several documents.
    pub fn single(source: Arc<Source>) -> Result<Option<Origin>> {
        let stream = Self::read_all(source)?;
        let mut roots = stream.roots();
        match (roots.next(), roots.next()) {
            (_, Some(second)) => {
                Err(Error::new("this file must hold one document, but it has a second one here")
                    .at(second.locate(&Path::dotted("kind"))))
            }
            (first, None) => Ok(first),
        }
    }

    fn parse(source: Arc<Source>, is_of_interest: impl Fn(&str) -> bool) -> Result<Self> {
        let text = &source.text;
        let mut budget = Budget::default();
        let mut outlines = Vec::new();
        for section in diagnosis::manifest_sections(text) {
            yaml::for_each_document(text, section, &mut |range, lines| {
                let kind = yaml::sole_value_among(&text[..range.end], range.start, lines, "kind", "items");
                outlines.push((range, kind));
            });
        }
        let parse = |(range, kind): (Range<usize>, Option<&str>)| {
            if let Some(kind) = kind.filter(|kind| !is_of_interest(kind)) {
                return Ok(Part::Unread(range, kind.into()));
            }
            let parsed = Document::parse(text, range.clone(), &mut budget, &is_of_interest);
            parsed.map(Part::Parsed).map_err(|error| diagnosis::diagnose(&source, range, &error))
        };
        let documents = outlines.into_iter().map(parse).collect::<Result<_>>()?;
        Ok(Self { source, documents, is_from_folder: false })
    }

    pub(super) fn parsed(&self) -> impl Iterator<Item = &Document> {
        self.documents
            .iter()
            .filter_map(|part| if let Part::Parsed(document) = part { Some(document) } else { None })
    }

    /// Returns the root node of each document that was parsed.
    pub fn roots(&self) -> impl Iterator<Item = Origin> {
        self.parsed().map(|document| Origin {
            node: document.root.clone(),
            place: Place::Text { source: self.source.clone(), index: 0 },
        })
    }

    pub fn roots_of_kind(&self, kind: &str) -> impl Iterator<Item = Origin> {
        self.roots().filter(move |root| kind_of(&root.node) == Some(kind))
    }

    /// Returns the ResourceList, if that is the stream's only document. Such a stream is the input of a KRM function.
    pub fn resource_list(&self) -> Option<Origin> {
        if self.documents.len() == 1 { self.roots_of_kind("ResourceList").next() } else { None }
    }

    /// Returns the stream's objects of these kinds. Fails if the stream has content but no Kubernetes object at all,
    /// which happens when the wrong file is given or an error message is piped in.
    pub fn contents(&self, kinds: &Kinds) -> Result<Contents> {
        let contents = self.contents_if_any(kinds)?;
        if self.is_from_folder {
            return Ok(contents);
        }
        let mut roots = self.parsed().map(|document| &document.root);
        let has_kind = self.parsed().any(|parsed| kind_of(&parsed.root).is_some());
        match roots.find(|root| !has_kind && contents.total == 0 && !diagnosis::is_harmless(root)) {
            Some(root) => Err(diagnosis::not_an_object(&self.source, root)),
            None => Ok(contents),
        }
    }

    fn contents_if_any(&self, kinds: &Kinds) -> Result<Contents> {
        let mut collector = Collector {
            source: &self.source,
            row_of: &|group, kind| kinds.find(group, kind).cloned(),
            contents: Contents::default(),
        };
        for (index, part) in self.documents.iter().enumerate() {
            match part {
                Part::Parsed(document) => collector.collect(
                    &document.root,
                    Slot { document: index, path: Path::default() },
                    None,
                )?,
                Part::Unread(..) => collector.contents.total += 1,
            }
        }
        Ok(collector.contents)
    }
}
