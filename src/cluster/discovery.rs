//! API discovery: finds the API version, plural name and scope of a kind, and builds its URL paths.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use kube::discovery::{self, ApiCapabilities, Scope};
use kube_core::{ApiResource, GroupVersionKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::{ApiResult, Cluster};
use crate::model::group_of;

const GROUP_TIMEOUT: Duration = Duration::from_secs(10);

/// The API resource that serves a kind, such as `deployments` in `apps/v1`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    /// Returns the resource for a built-in kind without asking the API server. It assumes version `v1`, and that
    /// every kind but Namespace is namespaced.
    pub fn built_in(group: &str, kind: &str) -> Self {
        let ApiResource { api_version, plural, .. } =
            ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        Self { api_version, kind: kind.to_owned(), plural, namespaced: kind != "Namespace" }
    }

    /// Returns the collection's path, such as `/apis/apps/v1/namespaces/shop/deployments`. Without a namespace, the
    /// path covers all namespaces.
    pub fn url(&self, namespace: Option<&str>) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let place = if self.namespaced
            && let Some(name) = namespace
        {
            format!("namespaces/{}/", segment(name))
        } else {
            String::new()
        };
        format!("/{root}/{}/{place}{}", self.api_version, self.plural)
    }

    pub fn url_of(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.url(namespace), segment(name))
    }
}

/// Percent-encodes a name for use in a URL, so that a `/` or `?` in a manifest's name cannot change the path.
fn segment(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(name, ESCAPED).to_string()
}

/// A cache of discovery answers. A render usually has many kinds from the same few API groups.
#[derive(Default)]
pub struct Discovered {
    /// Every `group/version` that the API server serves, with each group's preferred version first.
    versions: Option<Vec<String>>,
    /// The resources of each `group/version`. A failure is cached too, so that the next kind of the same group does
    /// not wait for the same timeout.
    resources: IndexMap<String, ApiResult<Vec<Resource>>>,
}

impl Cluster {
    /// Finds the resource for a kind, in the preferred version where possible. Returns `None` if the API server
    /// does not have the kind, as before a CRD is first installed.
    pub fn discover(&self, group: &str, kind: &str) -> ApiResult<Option<Resource>> {
        if ["", "apps", "batch", "policy", "networking.k8s.io"].contains(&group) {
            return Ok(Some(Resource::built_in(group, kind)));
        }
        self.find_resource(|api_version| group_of(api_version) == group, kind)
    }

    /// Like [`discover`](Self::discover), but only in the `apiVersion` that a manifest is written in.
    pub fn discover_version(&self, api_version: &str, kind: &str) -> ApiResult<Option<Resource>> {
        self.find_resource(|served| served == api_version, kind)
    }

    fn find_resource(&self, is_wanted: impl Fn(&str) -> bool, kind: &str) -> ApiResult<Option<Resource>> {
        let mut discovered = self.discovered.lock().unwrap_or_else(PoisonError::into_inner);
        let Discovered { versions, resources } = &mut *discovered;
        let versions = match versions {
            Some(known) => known,
            None => versions.insert(self.served_versions()?),
        };
        for api_version in versions.iter().filter(|served| is_wanted(served)) {
            let served =
                resources.entry(api_version.clone()).or_insert_with(|| self.resources_of(api_version));
            if let Some(found) =
                served.as_ref().map_err(Clone::clone)?.iter().find(|resource| resource.kind == kind)
            {
                return Ok(Some(found.clone()));
            }
        }
        Ok(None)
    }

    fn served_versions(&self) -> ApiResult<Vec<String>> {
        let list = self.wait_for("GET /apis", async { Ok(self.client.list_api_groups().await?) })?;
        let versions = list
            .groups
            .into_iter()
            .flat_map(|group| group.preferred_version.into_iter().chain(group.versions));
        Ok(versions.map(|version| version.group_version).chain(["v1".to_owned()]).collect())
    }

    fn resources_of(&self, api_version: &str) -> ApiResult<Vec<Resource>> {
        let ask = async { Ok(discovery::pinned_group(&self.client, &api_version.parse()?).await?) };
        // An aggregated API server that is down, such as Calico's, answers every retry with 503, so the time limit
        // is short.
        let soon = Instant::now() + GROUP_TIMEOUT;
        let group = self
            .until(self.deadline.map_or(soon, |deadline| deadline.min(soon)))
            .wait_for(&format!("the discovery of {api_version}"), ask)?;
        let resource = |(found, capabilities): (ApiResource, ApiCapabilities)| Resource {
            api_version: found.api_version,
            kind: found.kind,
            plural: found.plural,
            namespaced: capabilities.scope == Scope::Namespaced,
        };
        Ok(group.recommended_resources().into_iter().map(resource).collect())
    }
}
