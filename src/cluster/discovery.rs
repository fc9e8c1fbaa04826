//! Where the API server keeps a kind.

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

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    /// Every supported server has these at `v1`, so they need no discovery.
    pub fn built_in(group: &str, kind: &str) -> Self {
        let ApiResource { api_version, plural, .. } =
            ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        Self { api_version, kind: kind.to_owned(), plural, namespaced: kind != "Namespace" }
    }

    /// The collection's path. With no namespace, that of all namespaces.
    pub fn url(&self, namespace: Option<&str>) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let place = namespace
            .filter(|_| self.namespaced)
            .map(|name| format!("namespaces/{}/", segment(name)))
            .unwrap_or_default();
        format!("/{root}/{}/{place}{}", self.api_version, self.plural)
    }

    pub fn url_of(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.url(namespace), segment(name))
    }
}

/// A name from a manifest must not be able to change the path.
fn segment(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(name, ESCAPED).to_string()
}

/// What has been asked so far. A render has many kinds of the same groups.
#[derive(Default)]
pub struct Discovered {
    /// Every `group/version`, with each group's preferred one first.
    versions: Option<Vec<String>>,
    /// A failure is remembered too, so that the next kind of the same group does not wait for it again.
    resources: IndexMap<String, ApiResult<Vec<Resource>>>,
}

impl Cluster {
    /// `None` if the server does not have the kind, as before a CRD's first install.
    pub fn discover(&self, group: &str, kind: &str) -> ApiResult<Option<Resource>> {
        if ["", "apps", "batch", "policy", "networking.k8s.io"].contains(&group) {
            return Ok(Some(Resource::built_in(group, kind)));
        }
        self.find_resource(|api_version| group_of(api_version) == group, kind)
    }

    /// The same for the one version that a manifest is written in.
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
        // An aggregated API server that is down, such as Calico's, answers 503 for as long as it is asked.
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
