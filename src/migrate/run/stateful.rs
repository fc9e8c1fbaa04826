//! The steps that only a StatefulSet needs: its claims, and its pods' DNS names.

use kube_core::params::{DeleteParams, ListParams, Preconditions};
use serde_json::{Value, json};

use super::objects::{self, Located};
use super::{Progress, Runner, preflight};
use crate::cluster::{ApiError, ApiResult, Cluster, Resource};
use crate::cluster::{Write, WriteOptions};
use crate::migrate::plan::{
    FIELD_MANAGER, Move, Refusal, has_rolled_out, ordinal_in, refuse_unless_expandable,
};
use crate::model::Applied;
use crate::model::{Selector, defaults};

const RETENTION: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted";

pub fn claims() -> Resource {
    Resource::built_in("", "PersistentVolumeClaim")
}

pub fn storage_classes() -> Resource {
    Resource { namespaced: false, ..Resource::built_in("storage.k8s.io", "StorageClass") }
}

/// Asks about each of these steps' writes, before anything is changed.
pub fn dry_run(cluster: &Cluster, planned: &Move) -> Progress {
    for (claim, size) in claims_to_grow(cluster, planned)? {
        let by_annotation = &claim.body["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"];
        let name = by_annotation
            .as_str()
            .or(claim.body["spec"]["storageClassName"].as_str())
            .filter(|name| !name.is_empty());
        let class =
            name.map(|name| cluster.get(&storage_classes().url_of(None, name))).transpose()?.flatten();
        refuse_unless_expandable(&claim.body, class.as_ref())?;
        preflight::accepted(
            grow(cluster, planned, &claim, size, true),
            &format!("the growth of the claim {}", claim.name()),
        )?;
    }
    if let Some(service) = &planned.governing_service {
        preflight::accepted(
            create_service(cluster, planned, service, true),
            "the Service for the new `serviceName`",
        )?;
    }
    // A rollout replaces the pods without asking a budget, so only evictions can be held up by one.
    let is_evicted = planned.new_service_name().is_some() && planned.labels_after == planned.labels_before;
    if is_evicted
        && let Some(pod) = pods(cluster, planned, &planned.from)?.last()
        && let Some(obstacle) = evict(cluster, planned, pod, true)?
    {
        let reason =
            format!("the pods of {} must be replaced for its new `serviceName`, and {obstacle}", planned.id);
        return Err(Refusal {
            reason,
            help: "let the budget allow one disruption, and run this again; nothing was changed",
        }
        .into());
    }
    Ok(())
}

impl Runner<'_> {
    pub(super) fn create_service(&self, planned: &Move) -> Progress {
        let Some(service) = &planned.governing_service else { return Ok(()) };
        let name = service["metadata"]["name"].as_str().unwrap_or_default();
        let url = Resource::built_in("", "Service").url_of(planned.id.namespace.as_deref(), name);
        if self.cluster.get(&url)?.is_none() {
            create_service(self.cluster, planned, service, false)?;
        }
        Ok(())
    }

    /// An orphaning delete keeps the claims too, but only if the controller does not mark them as its own
    /// again while the garbage collector is taking that mark off.
    pub(super) fn retain_claims(&self, planned: &Move) -> Progress {
        let Some(workload) = self.original(planned)? else { return Ok(()) };
        workload.set(self.cluster, RETENTION, &json!("Retain"))?;
        self.await_controller(planned)
    }

    /// After the creation, so that no claim can be made from the old template any more.
    pub(super) fn expand_claims(&self, planned: &Move) -> Progress {
        for (claim, size) in claims_to_grow(self.cluster, planned)? {
            grow(self.cluster, planned, &claim, size, false)?;
        }
        Ok(())
    }

    /// From the highest ordinal down, as a rollout goes, and each only once all the others are ready.
    pub(super) fn replace_pods(&self, planned: &Move) -> Progress {
        let wanted = planned.new_service_name().and_then(Value::as_str).unwrap_or_default();
        loop {
            self.wait(planned, || self.unready(planned))?;
            let mut stale = pods(self.cluster, planned, &planned.to)?;
            stale.retain(|pod| pod.body["spec"]["subdomain"].as_str().unwrap_or_default() != wanted);
            let Some(pod) = stale.last() else { return Ok(()) };
            self.wait(planned, || Ok(evict(self.cluster, planned, pod, false)?))?;
        }
    }

    /// The workload's status lags behind an eviction, so the pods themselves are looked at first.
    fn unready(&self, planned: &Move) -> Progress<Option<String>> {
        let pods = pods(self.cluster, planned, &planned.to)?;
        let is_ready = |pod: &&Located| {
            let mut conditions = pod.body["status"]["conditions"].as_array().into_iter().flatten();
            !pod.is_ending()
                && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        };
        let workload = self.workload(planned)?.body;
        let (ready, wanted) =
            (pods.iter().filter(is_ready).count() as u64, workload["spec"]["replicas"].as_u64().unwrap_or(1));
        Ok(if ready < wanted {
            Some(format!("{ready} of {wanted} pods are ready"))
        } else {
            has_rolled_out(&workload, 0).err()
        })
    }
}

/// Those that were left by a scale-down too, since a scale-up uses them again.
fn claims_to_grow<'m>(cluster: &Cluster, planned: &'m Move) -> ApiResult<Vec<(Located, &'m Value)>> {
    if planned.claim_sizes.is_empty() {
        return Ok(Vec::new());
    }
    let all = objects::list(cluster, &claims(), planned.id.namespace.as_deref(), ListParams::default())?;
    let with_its_size = |claim: Located| {
        let is_from =
            |template: &str| ordinal_in(claim.name(), &format!("{template}-{}", planned.id.name)).is_some();
        let (_, size) = planned.claim_sizes.iter().find(|(template, _)| is_from(template))?;
        let is_smaller = defaults::quantity(&claim.body["spec"]["resources"]["requests"]["storage"])
            < defaults::quantity(size);
        is_smaller.then_some((claim, size))
    };
    Ok(all.into_iter().filter_map(with_its_size).collect())
}

fn grow(cluster: &Cluster, planned: &Move, claim: &Located, size: &Value, dry_run: bool) -> ApiResult {
    let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
    let collection = claims().url(planned.id.namespace.as_deref());
    cluster.write(&collection, Write::MergePatch(claim.name(), &patch), objects::as_the_migration(dry_run))
}

/// In the name and the manner of whoever applies the StatefulSet, so that their next apply has no conflict.
fn create_service(cluster: &Cluster, planned: &Move, service: &Value, dry_run: bool) -> ApiResult {
    let author = Applied::author_among(&planned.managed_fields).unwrap_or(&Value::Null);
    let field_manager = Some(author["manager"].as_str().unwrap_or(FIELD_MANAGER));
    let name = service["metadata"]["name"].as_str().unwrap_or_default();
    let write = if author["operation"] == "Apply" {
        Write::Apply { name, body: service, force: false }
    } else {
        Write::Create(service)
    };
    let collection = Resource::built_in("", "Service").url(planned.id.namespace.as_deref());
    cluster.write(&collection, write, WriteOptions { field_manager, dry_run })
}

/// By ordinal.
fn pods(cluster: &Cluster, planned: &Move, selector: &Selector) -> ApiResult<Vec<Located>> {
    let parameters = ListParams::default().labels_from(&selector.into());
    let mut pods =
        objects::list(cluster, &Resource::built_in("", "Pod"), planned.id.namespace.as_deref(), parameters)?;
    pods.retain(|pod| ordinal_in(pod.name(), &planned.id.name).is_some());
    pods.sort_by_key(|pod| ordinal_in(pod.name(), &planned.id.name));
    Ok(pods)
}

/// What stands in the way, if a budget does.
fn evict(cluster: &Cluster, planned: &Move, pod: &Located, dry_run: bool) -> ApiResult<Option<String>> {
    let collection = Resource::built_in("", "Pod").url(planned.id.namespace.as_deref());
    let only_this_pod = Preconditions { uid: Some(pod.uid().into()), resource_version: None };
    let eviction = Write::Evict(pod.name(), DeleteParams::default().preconditions(only_this_pod));
    match cluster.write(&collection, eviction, WriteOptions { field_manager: None, dry_run }) {
        // It is gone, or another has taken its name.
        Ok(_) | Err(ApiError { status: Some(404 | 409), .. }) => Ok(None),
        Err(ApiError { status: Some(429), .. }) => {
            Ok(Some(format!("a disruption budget does not let {} go", pod.name())))
        }
        Err(failure) => Err(failure),
    }
}
