//! Reads objects from the cluster. The caller describes what it needs as a list of [`Want`]s, and gets back the
//! objects and a list of what could not be read.
//!
//! A read can be forbidden by RBAC, or can fail for another reason such as a timeout. Both cases come back as
//! [`Unread`], and the caller decides whether it can continue without those objects.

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

/// A field selector that leaves out Pods that have completed or failed.
const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";
/// When more objects than this are wanted by name, of one kind and namespace, one list is quicker than a GET for
/// each.
const FEW: usize = 8;

/// A request for some objects of one kind. If the cluster does not have the kind, as before a CRD is first
/// installed, the result is empty and is not an error.
pub struct Want {
    pub kind: Arc<Kind>,
    pub which: Which,
    /// The label and field selectors to use when listing.
    pub parameters: ListParams,
    pub only_metadata: bool,
    /// Removes unneeded fields from each object as its page arrives, to save memory.
    pub pare: fn(Value) -> Value,
}

/// Which objects of a kind to read. For a cluster-scoped kind the namespace is ignored, except by `OnlyIn`.
pub enum Which {
    Everywhere,
    /// All objects in this namespace. For a cluster-scoped kind, none.
    OnlyIn(String),
    /// All objects in this namespace. If listing is forbidden, the objects named in `at_least` are fetched one by
    /// one.
    In {
        namespace: String,
        at_least: BTreeSet<String>,
    },
    /// All objects in the cluster. If listing across namespaces is forbidden, only these namespaces are listed.
    EverywhereOrIn(BTreeSet<String>),
    /// Only the objects with these names.
    Named {
        namespace: String,
        names: BTreeSet<String>,
    },
}

/// The result of [`Cluster::read`].
#[derive(Default)]
pub struct Read {
    pub objects: Vec<Object>,
    pub unread: Vec<Unread>,
}

/// Objects that were wanted and could not be read.
pub struct Unread {
    pub kind: Arc<Kind>,
    /// Describes the objects for a message, such as "NetworkPolicy in other namespaces".
    pub what: String,
    pub failure: ApiError,
}

impl Want {
    /// Wants whole objects, except for Pods: there it wants only the metadata, and skips Pods that have ended.
    pub fn new(kind: &Arc<Kind>, which: Which) -> Self {
        let is_pod = kind.is("", "Pod");
        let parameters = if is_pod { ListParams::default().fields(NOT_ENDED) } else { ListParams::default() };
        Self { kind: kind.clone(), which, parameters, only_metadata: is_pod, pare: |body| body }
    }

    /// Wants one whole object. If `id` has no namespace, the object is looked up in `namespace`.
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

    /// Wants every object of the kind that could select pods in these namespaces. A NetworkPolicy's peer can do so
    /// from any namespace, and a Service only from its own.
    pub fn selecting_in(kind: &Arc<Kind>, namespaces: &BTreeSet<String>) -> Vec<Self> {
        if kind.reaches_other_namespaces() {
            return vec![Self::new(kind, Which::EverywhereOrIn(namespaces.clone()))];
        }
        Self::in_each(kind, namespaces)
    }
}

impl Which {
    /// Chooses one namespace, or the whole cluster if `namespace` is `None`.
    pub fn only_in(namespace: Option<&str>) -> Self {
        namespace.map_or(Self::Everywhere, |namespace| Self::OnlyIn(namespace.to_owned()))
    }
}

impl Read {
    /// Returns the objects, or an error if anything at all could not be read.
    pub fn whole(mut self) -> Result<Vec<Object>> {
        match self.unread.drain(..).next() {
            Some(unread) => Err(unread.failure.error),
            None => Ok(self.objects),
        }
    }

    /// Returns an error if a read failed for any reason other than "forbidden". Forbidden reads stay in `unread`.
    pub fn unless_failed(mut self) -> Result<Self> {
        match self.unread.iter().position(|unread| !unread.failure.is_forbidden()) {
            Some(position) => Err(self.unread.swap_remove(position).failure.error),
            None => Ok(self),
        }
    }
}

impl Cluster {
    /// Reads all `wants` in parallel. The objects come in the order of the wants, without duplicates.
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

    /// Fetches the current state of one object. If `id` has no namespace, this connection's namespace is used.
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

/// Reads one [`Want`], once discovery has found the API resource for its kind.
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

    /// Fetches the objects with these names. A Role may grant `get` without `list`, or the reverse, so if one verb
    /// is forbidden the other is tried.
    fn named(&self, namespace: &str, names: &BTreeSet<String>) -> ApiResult<Vec<Object>> {
        // Secrets are always fetched by name, because a list would also download unrelated Secrets.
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

    /// Converts a JSON body to an [`Object`]. The items of a list have no `apiVersion` or `kind`, so both are
    /// filled in.
    fn object(&self, body: Value) -> Option<Object> {
        let Resource { api_version, kind, .. } = &self.resource;
        let mut body = (self.want.pare)(Some(body).filter(Value::is_object)?);
        (body["apiVersion"], body["kind"]) = (api_version.as_str().into(), kind.as_str().into());
        let place = Place::Cluster { kubectl_options: self.cluster.kubectl_options.clone() };
        Some(Object::new(self.want.kind.clone(), api_version, Origin { node: Node::from(&body), place }))
    }
}
