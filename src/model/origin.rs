//! Keeps a parsed value together with where it was read, so that a finding can point to a file and a line.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::yaml::{Location, Node, Path, Source};

/// A parsed value, and the file or cluster that it came from.
#[derive(Clone)]
pub struct Origin {
    pub node: Node,
    pub place: Place,
}

#[derive(Clone)]
pub enum Place {
    /// The value was read from a file or a stream. `index` is the object's position there, counting objects of
    /// every kind.
    Text { source: Arc<Source>, index: usize },
    /// The value was read from a cluster. The options point kubectl at that same cluster, for commands that a
    /// finding suggests.
    Cluster { kubectl_options: Arc<[String]> },
}

impl Origin {
    /// Where in the source text the value at `path` is. Returns `None` for a value that was read from a cluster.
    pub fn locate(&self, path: &Path) -> Option<Location> {
        match &self.place {
            Place::Text { source, .. } => Some(source.locate(self.node.span_of(path))),
            Place::Cluster { .. } => None,
        }
    }

    /// The origin of `node`, which was read from the same place as this value, such as an item of a list.
    pub fn descend(&self, node: &Node) -> Self {
        Self { node: node.clone(), place: self.place.clone() }
    }

    pub fn value(&self) -> Value {
        self.node.value()
    }

    /// The value's source text, with its first line indented as it is in the file. A value from a cluster is
    /// written as JSON.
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

/// Where a value was read, without the value itself. A baseline keeps only this, so that the parsed documents can
/// be freed.
#[derive(Clone)]
pub struct Citation {
    pub location: Option<Location>,
    place: Place,
}

impl Citation {
    /// The `--kubeconfig` and `--context` options with their values. These are the kubectl options that
    /// selector-guard also takes, so a suggested command can repeat them.
    pub fn cluster_options(&self) -> impl Iterator<Item = &str> {
        let pairs = self.kubectl_options().chunks(2);
        pairs.filter(|pair| pair[0] == "--kubeconfig" || pair[0] == "--context").flatten().map(String::as_str)
    }

    /// The options that point kubectl at the cluster that the value was read from. Empty for a value from a file.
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
