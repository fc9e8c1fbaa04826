//! The documents of one input, and the objects in them.

use std::ops::Range;
use std::sync::Arc;

use super::objects::{Collector, Contents, kind_of};
use super::{Slot, diagnosis};
use crate::model::{Kinds, Origin, Place};
use crate::problem::{Error, Result};
use crate::yaml::{self, Budget, Document, Path, Source};

/// Kinds that are parsed though no row of the table names them.
const OWN_KINDS: [&str; 6] =
    ["SelectorGuard", "SelectorLock", "ResourceList", "Kustomization", "Component", "Config"];

pub struct Stream {
    pub source: Arc<Source>,
    pub(super) documents: Vec<Part>,
    /// Found by walking a folder, where YAML that is no manifest may lie too.
    pub is_from_folder: bool,
}

pub(super) enum Part {
    Parsed(Document),
    /// A document of no interest, where it lies and its kind.
    Unread(Range<usize>, Box<str>),
}

impl Stream {
    /// Parses the documents that may hold an object of one of these kinds.
    pub fn read(source: Arc<Source>, kinds: &Kinds) -> Result<Self> {
        Self::parse(source, |kind| {
            kinds.find(None, kind).is_some() || OWN_KINDS.iter().any(|own| own.eq_ignore_ascii_case(kind))
        })
    }

    pub fn read_all(source: Arc<Source>) -> Result<Self> {
        Self::parse(source, |_| true)
    }

    /// The one document of a config file or the like; `None` if it has only comments.
    pub fn single(source: Arc<Source>) -> Result<Option<Origin>> {
        let stream = Self::read_all(source)?;
        let mut roots = stream.roots();
        match (roots.next(), roots.next()) {
            (_, Some(second)) => {
                Err(Error::new("this file must hold one document").at(second.locate(&Path::dotted("kind"))))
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

    /// The parsed documents.
    pub fn roots(&self) -> impl Iterator<Item = Origin> {
        self.parsed().map(|document| Origin {
            node: document.root.clone(),
            place: Place::Text { source: self.source.clone(), index: 0 },
        })
    }

    pub fn roots_of_kind(&self, kind: &str) -> impl Iterator<Item = Origin> {
        self.roots().filter(move |root| kind_of(&root.node) == Some(kind))
    }

    /// The KRM function input, if that is what this is.
    pub fn resource_list(&self) -> Option<Origin> {
        self.roots_of_kind("ResourceList").next().filter(|_| self.documents.len() == 1)
    }

    /// Fails if there is content but no Kubernetes object, as in the wrong file or a piped error message.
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
