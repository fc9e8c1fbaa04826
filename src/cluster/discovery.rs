//! Where the API server keeps a kind.

use kube_core::{ApiResource, GroupVersionKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::{Answer, Cluster};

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
        Self { api_version, kind: kind.to_owned(), plural, namespaced: true }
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

impl Cluster {
    /// `None` if the server does not have the kind, as before a CRD's first install.
    pub fn discover(&self, group: &str, kind: &str) -> Answer<Option<Resource>> {
        if ["", "apps", "batch", "policy", "networking.k8s.io"].contains(&group) {
            return Ok(Some(Resource::built_in(group, kind)));
        }
        let groups = self.discovery_document("/apis")?;
        let mut groups = groups["groups"].as_array().into_iter().flatten();
        let Some(served) = groups.find(|served| served["name"] == group) else { return Ok(None) };
        let versions = [&served["preferredVersion"]]
            .into_iter()
            .chain(served["versions"].as_array().into_iter().flatten());
        for api_version in versions.filter_map(|version| version["groupVersion"].as_str()) {
            let listing = self.discovery_document(&format!("/apis/{api_version}"))?;
            let found = listing["resources"].as_array().into_iter().flatten().find_map(|resource| {
                let plural = resource["name"]
                    .as_str()
                    .filter(|name| resource["kind"] == kind && !name.contains('/'))?;
                Some(Resource {
                    api_version: api_version.into(),
                    kind: kind.into(),
                    plural: plural.into(),
                    namespaced: resource["namespaced"] == true,
                })
            });
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn discovery_document(&self, path: &str) -> Answer {
        let mut discovered = self.discovered.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if let Some(known) = discovered.get(path) {
            return Ok(known.clone());
        }
        let document = self.get(path)?.unwrap_or_default();
        discovered.insert(path.to_owned(), document.clone());
        Ok(document)
    }
}
