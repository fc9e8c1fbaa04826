//! A parsed value, and where it was read.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::yaml::{Location, Node, Path, Source};

#[derive(Clone)]
pub struct Origin {
    pub node: Node,
    pub place: Place,
}

#[derive(Clone)]
pub enum Place {
    /// `index` counts the objects of that source, of every kind.
    Text { source: Arc<Source>, index: usize },
    /// With the options that point kubectl at the same cluster.
    Cluster { kubectl_options: Arc<[String]> },
}

impl Origin {
    pub fn locate(&self, path: &Path) -> Option<Location> {
        match &self.place {
            Place::Text { source, .. } => Some(source.locate(self.node.span_of(path))),
            Place::Cluster { .. } => None,
        }
    }

    /// The origin of a part of this.
    pub fn descend(&self, node: &Node) -> Self {
        Self { node: node.clone(), place: self.place.clone() }
    }

    pub fn value(&self) -> Value {
        self.node.value()
    }

    /// Its text, with the first line indented as it is in the file.
    pub fn as_yaml(&self) -> String {
        let Place::Text { source, .. } = &self.place else { return self.value().to_string() };
        let span = self.node.span();
        let line = source.text[..span.start].rsplit(['\n', '\u{feff}']).next().unwrap_or_default();
        " ".repeat(line.len()) + &source.text[span] + "\n"
    }

    pub fn citation(&self) -> Citation {
        Citation { location: self.locate(&Path::default()), place: self.place.clone() }
    }
}

/// Where something was read, without what was read there. A baseline keeps this, and lets its documents go.
#[derive(Clone)]
pub struct Citation {
    pub location: Option<Location>,
    place: Place,
}

impl Citation {
    /// Those of the options for kubectl that this program takes too.
    pub fn cluster_options(&self) -> impl Iterator<Item = &str> {
        let pairs = self.kubectl_options().chunks(2);
        pairs.filter(|pair| pair[0] == "--kubeconfig" || pair[0] == "--context").flatten().map(String::as_str)
    }

    pub fn kubectl_options(&self) -> &[String] {
        match &self.place {
            Place::Text { .. } => &[],
            Place::Cluster { kubectl_options } => kubectl_options,
        }
    }
}

impl fmt::Display for Citation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Some(location) => location.fmt(out),
            None => out.write_str("the cluster"),
        }
    }
}
