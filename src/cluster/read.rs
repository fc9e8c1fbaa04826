//! The one way to read objects from the cluster: say what is wanted, and get the objects and what could not be read.
//!
//! "Forbidden" is an answer, and a request that failed is not. Both come back as [`Unread`], and the caller
//! decides whether its run can do without them.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexSet;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use kube_core::params::ListParams;
use serde_json::Value;

use super::{ApiError, ApiResult, CONCURRENCY, Cluster, Resource};
use crate::model::{Id, Kind, Object, Origin, Place};
use crate::problem::Result;
use crate::system::parallel;
use crate::yaml::Node;

/// A field selector for Pods.
const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";
/// For more names than this of one kind in one namespace, one list is quicker than a request for each.
const FEW: usize = 8;

/// Some objects of one kind. The cluster need not have the kind, as before a CRD's first install.
pub struct Want {
    pub kind: Arc<Kind>,
    pub which: Which,
    /// Label and field selectors, for a list.
    pub parameters: ListParams,
    pub only_metadata: bool,
    /// Cuts each object down as its page arrives, so that only one page is ever held whole.
    pub pare: fn(Value) -> Value,
}

/// For a kind that is in no namespace, the namespace makes no difference, except in `OnlyIn`.
pub enum Which {
    Everywhere,
    /// Those of this namespace, and none of a kind that is in no namespace.
    OnlyIn(String),
    /// Those of this namespace. An account that may not list them may still get those with these names.
    In {
        namespace: String,
        at_least: BTreeSet<String>,
    },
    /// Those of every namespace. An account that may not list those may still list these namespaces.
    EverywhereOrIn(BTreeSet<String>),
    Named {
        namespace: String,
        names: BTreeSet<String>,
    },
}

#[derive(Default)]
pub struct Read {
    pub objects: Vec<Object>,
    pub unread: Vec<Unread>,
}

pub struct Unread {
    pub kind: Arc<Kind>,
    /// Such as "NetworkPolicy in other namespaces".
    pub what: String,
    pub failure: ApiError,
}

impl Want {
    /// Of Pods, this is the metadata of those that have not ended.
    pub fn new(kind: &Arc<Kind>, which: Which) -> Self {
        let is_pod = kind.is("", "Pod");
        let parameters = if is_pod { ListParams::default().fields(NOT_ENDED) } else { ListParams::default() };
        Self { kind: kind.clone(), which, parameters, only_metadata: is_pod, pare: |body| body }
    }

    /// One whole object. An id with no namespace is taken to be in `namespace`.
    pub fn one(kind: &Arc<Kind>, id: &Id, namespace: &str) -> Self {
        let namespace = id.namespace.as_deref().unwrap_or(namespace).to_owned();
        Self {
            only_metadata: false,
            ..Self::new(kind, Which::Named { namespace, names: [id.name.clone()].into() })
        }
    }

    pub fn in_each(kind: &Arc<Kind>, namespaces: &BTreeSet<String>) -> Vec<Self> {
        let which =
            |namespace: &String| Which::In { namespace: namespace.clone(), at_least: BTreeSet::new() };
        namespaces.iter().map(|namespace| Self::new(kind, which(namespace))).collect()
    }

    /// Every object of the kind that could select pods in these namespaces. A NetworkPolicy's peer can do so
    /// from any namespace, and a Service only from its own.
    pub fn selecting_in(kind: &Arc<Kind>, namespaces: &BTreeSet<String>) -> Vec<Self> {
        if kind.reaches_other_namespaces() {
            return vec![Self::new(kind, Which::EverywhereOrIn(namespaces.clone()))];
        }
        Self::in_each(kind, namespaces)
    }
}

impl Which {
    /// With no namespace, all.
    pub fn only_in(namespace: Option<&str>) -> Self {
        namespace.map_or(Self::Everywhere, |namespace| Self::OnlyIn(namespace.to_owned()))
    }
}

impl Read {
    /// For a caller that cannot do without any of what it wanted.
    pub fn whole(mut self) -> Result<Vec<Object>> {
        match self.unread.drain(..).next() {
            Some(unread) => Err(unread.failure.error),
            None => Ok(self.objects),
        }
    }

    /// For a caller that can do without what the account may not read, but not with a request that failed.
    pub fn unless_failed(mut self) -> Result<Self> {
        match self.unread.iter().position(|unread| !unread.failure.is_forbidden()) {
            Some(position) => Err(self.unread.swap_remove(position).failure.error),
            None => Ok(self),
        }
    }
}

impl Cluster {
    /// The objects come in the order of the wants, and each comes once.
    pub fn read(&self, wants: &[Want]) -> Read {
        let style =
            ProgressStyle::with_template("reading {wide_bar} {pos}/{len}").expect("the template is valid");
        let target =
            if self.shows_progress { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let progress = ProgressBar::with_draw_target(Some(wants.len() as u64), target).with_style(style);
        let answers = parallel::map(wants, CONCURRENCY, |want| {
            let answer = self.read_one(want);
            progress.inc(1);
            answer
        });
        progress.finish_and_clear();

        let (mut read, mut seen) = (Read::default(), IndexSet::new());
        for Read { objects, unread } in answers {
            read.objects.extend(objects.into_iter().filter(|object| seen.insert(object.id.clone())));
            read.unread.extend(unread);
        }
        read
    }

    /// One object as it is now. An id with no namespace is taken to be in this connection's.
    pub fn find(&self, kind: &Arc<Kind>, id: &Id) -> Result<Option<Object>> {
        Ok(self.read(&[Want::one(kind, id, &self.namespace)]).whole()?.pop())
    }

    fn read_one(&self, want: &Want) -> Read {
        let unread = |place: &str, failure| Read {
            objects: Vec::new(),
            unread: vec![Unread {
                kind: want.kind.clone(),
                what: format!("{}{place}", want.kind.kind),
                failure,
            }],
        };
        let reader = match self.discover(&want.kind.group, &want.kind.kind) {
            Ok(Some(resource)) => {
                let namespaced = resource.namespaced && !want.kind.is_cluster_wide;
                Reader { cluster: self, want, resource: Resource { namespaced, ..resource } }
            }
            Ok(None) => return Read::default(),
            Err(failure) => return unread("", failure),
        };
        let (namespace, answer) = match &want.which {
            Which::Everywhere => (None, reader.list(None)),
            Which::OnlyIn(_) if !reader.resource.namespaced => return Read::default(),
            Which::OnlyIn(namespace) => (None, reader.list(Some(namespace))),
            Which::In { namespace, at_least } => match reader.list(Some(namespace)) {
                Err(failure) if failure.is_forbidden() && !at_least.is_empty() => {
                    (Some(namespace), reader.get_each(namespace, at_least).map_err(|_| failure))
                }
                answer => (Some(namespace), answer),
            },
            Which::Named { namespace, names } => (None, reader.named(namespace, names)),
            Which::EverywhereOrIn(namespaces) => match reader.list(None) {
                Err(failure) if failure.is_forbidden() && reader.resource.namespaced => {
                    let lists: ApiResult<Vec<_>> =
                        namespaces.iter().map(|name| reader.list(Some(name))).collect();
                    match lists {
                        Ok(lists) => {
                            return Read {
                                objects: lists.concat(),
                                ..unread(" in other namespaces", failure)
                            };
                        }
                        Err(failure) => (None, Err(failure)),
                    }
                }
                answer => (None, answer),
            },
        };
        match answer {
            Ok(objects) => Read { objects, unread: Vec::new() },
            Err(failure) => {
                unread(&namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default(), failure)
            }
        }
    }

    pub fn namespace_of<'o>(&'o self, object: &'o Object) -> &'o str {
        object.id.namespace.as_deref().unwrap_or(&self.namespace)
    }
}

/// Reads one want, once it is known where the API server keeps its kind.
struct Reader<'r> {
    cluster: &'r Cluster,
    want: &'r Want,
    resource: Resource,
}

impl Reader<'_> {
    fn list(&self, namespace: Option<&str>) -> ApiResult<Vec<Object>> {
        self.list_with(namespace, self.want.parameters.clone(), self.want.only_metadata)
    }

    fn list_with(
        &self,
        namespace: Option<&str>,
        parameters: ListParams,
        only_metadata: bool,
    ) -> ApiResult<Vec<Object>> {
        let url = self.resource.url(namespace);
        let objects = self.cluster.list_as(&url, parameters, only_metadata, |body| self.object(body))?;
        Ok(objects.into_iter().flatten().collect())
    }

    fn get_each(&self, namespace: &str, names: &BTreeSet<String>) -> ApiResult<Vec<Object>> {
        let mut objects = Vec::new();
        for name in names {
            let body = self.cluster.get(&self.resource.url_of(Some(namespace), name))?;
            objects.extend(body.and_then(|body| self.object(body)));
        }
        Ok(objects)
    }

    /// A role may have `get` without `list`, or the reverse, so whichever is forbidden gives way to the other.
    fn named(&self, namespace: &str, names: &BTreeSet<String>) -> ApiResult<Vec<Object>> {
        // Other people's Secrets are never fetched.
        if names.len() > FEW && !self.want.kind.is("", "Secret") {
            return match self.list_with(Some(namespace), ListParams::default(), false) {
                Ok(all) => Ok(all.into_iter().filter(|object| names.contains(&object.id.name)).collect()),
                Err(failure) if failure.is_forbidden() => self.get_each(namespace, names),
                Err(failure) => Err(failure),
            };
        }
        match self.get_each(namespace, names) {
            Err(failure) if failure.is_forbidden() => {
                let by_name = |name| ListParams::default().fields(&format!("metadata.name={name}"));
                let lists = names.iter().map(|name| self.list_with(Some(namespace), by_name(name), false));
                Ok(lists.collect::<ApiResult<Vec<_>>>()?.concat())
            }
            answer => answer,
        }
    }

    /// The items of a list do not repeat their type, so it is filled in.
    fn object(&self, body: Value) -> Option<Object> {
        let Resource { api_version, kind, .. } = &self.resource;
        let mut body = (self.want.pare)(Some(body).filter(Value::is_object)?);
        (body["apiVersion"], body["kind"]) = (api_version.as_str().into(), kind.as_str().into());
        let place = Place::Cluster { kubectl_options: self.cluster.kubectl_options.clone() };
        Some(Object::new(self.want.kind.clone(), api_version, Origin { node: Node::from(&body), place }))
    }
}
