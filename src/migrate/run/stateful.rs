//! The steps that only a StatefulSet needs: keeping and growing its PersistentVolumeClaims (PVCs), and giving its
//! pods the DNS names of a new `serviceName`.

use kube_core::params::{DeleteParams, ListParams, Preconditions};
use serde_json::{Value, json};

use super::objects::{self, LiveObject};
use super::{MigrationResult, Runner, preflight};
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

/// Checks with dry runs, before anything is changed, that the PVCs can grow, that the new Service can be created,
/// and that a pod can be evicted. Each check is made only if the migration needs that step.
pub fn dry_run(cluster: &Cluster, planned: &Move) -> MigrationResult {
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
            &format!("the resizing of PersistentVolumeClaim {}", claim.name()),
        )?;
    }
    if let Some(service) = &planned.governing_service {
        preflight::accepted(
            create_service(cluster, planned, service, true),
            "the Service for the new `serviceName`",
        )?;
    }
    // If the pod labels change, a rollout replaces the pods, and rollouts ignore PodDisruptionBudgets. Otherwise the
    // pods have to be evicted, which a PodDisruptionBudget can block.
    let is_evicted = planned.new_service_name().is_some() && planned.labels_after == planned.labels_before;
    if is_evicted
        && let Some(pod) = pods(cluster, planned, &planned.from)?.last()
        && let Some(obstacle) = evict(cluster, planned, pod, true)?
    {
        let reason =
            format!("the pods of {} must be replaced for its new `serviceName`, but {obstacle}", planned.id);
        return Err(Refusal {
            reason,
            help: "make the PodDisruptionBudget allow one disruption, and run this again; nothing was changed",
        }
        .into());
    }
    Ok(())
}

impl Runner<'_> {
    /// Creates the Service that the new `serviceName` names, unless it already exists.
    pub(super) fn create_service(&self, planned: &Move) -> MigrationResult {
        let Some(service) = &planned.governing_service else { return Ok(()) };
        let name = service["metadata"]["name"].as_str().unwrap_or_default();
        let url = Resource::built_in("", "Service").url_of(planned.id.namespace.as_deref(), name);
        if self.cluster.get(&url)?.is_none() {
            create_service(self.cluster, planned, service, false)?;
        }
        Ok(())
    }

    /// Sets the StatefulSet's `whenDeleted` retention policy to `Retain`, and waits for its controller to see that.
    ///
    /// Deleting with `--cascade=orphan` is not enough to keep the PVCs. Under `Delete`, the controller may put its
    /// owner reference back on a PVC while the garbage collector is removing it, and the PVC would then be deleted.
    pub(super) fn retain_claims(&self, planned: &Move) -> MigrationResult {
        let Some(workload) = self.original(planned)? else { return Ok(()) };
        workload.set(self.cluster, RETENTION, &json!("Retain"))?;
        self.await_controller(planned)
    }

    /// Grows the StatefulSet's PVCs to their new size. This runs after the StatefulSet is recreated, so that no
    /// further PVC can be created with the old size.
    pub(super) fn expand_claims(&self, planned: &Move) -> MigrationResult {
        for (claim, size) in claims_to_grow(self.cluster, planned)? {
            grow(self.cluster, planned, &claim, size, false)?;
        }
        Ok(())
    }

    /// Evicts each pod that still has the old `serviceName` as its subdomain. Like a rollout, it goes from the
    /// highest ordinal down, and waits until all pods are ready before each eviction.
    pub(super) fn replace_pods(&self, planned: &Move) -> MigrationResult {
        let wanted = planned.new_service_name().and_then(Value::as_str).unwrap_or_default();
        loop {
            self.wait(planned, || self.unready(planned))?;
            let mut stale = pods(self.cluster, planned, &planned.to)?;
            stale.retain(|pod| pod.body["spec"]["subdomain"].as_str().unwrap_or_default() != wanted);
            let Some(pod) = stale.last() else { return Ok(()) };
            self.wait(planned, || Ok(evict(self.cluster, planned, pod, false)?))?;
        }
    }

    /// Says why the StatefulSet is not fully ready, or returns `None` if it is. The pods themselves are checked
    /// first, because the StatefulSet's status lags behind an eviction.
    fn unready(&self, planned: &Move) -> MigrationResult<Option<String>> {
        let pods = pods(self.cluster, planned, &planned.to)?;
        let is_ready = |pod: &&LiveObject| {
            let mut conditions = pod.body["status"]["conditions"].as_array().into_iter().flatten();
            !pod.is_terminating()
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

/// Returns each of the StatefulSet's PVCs that is smaller than its new size, with that size. This includes PVCs left
/// over from a scale-down, because a scale-up uses them again.
fn claims_to_grow<'m>(cluster: &Cluster, planned: &'m Move) -> ApiResult<Vec<(LiveObject, &'m Value)>> {
    if planned.claim_sizes.is_empty() {
        return Ok(Vec::new());
    }
    let all = objects::list(cluster, &claims(), planned.id.namespace.as_deref(), ListParams::default())?;
    let with_its_size = |claim: LiveObject| {
        let is_from =
            |template: &str| ordinal_in(claim.name(), &format!("{template}-{}", planned.id.name)).is_some();
        let (_, size) = planned.claim_sizes.iter().find(|(template, _)| is_from(template))?;
        let is_smaller = defaults::quantity(&claim.body["spec"]["resources"]["requests"]["storage"])
            < defaults::quantity(size);
        is_smaller.then_some((claim, size))
    };
    Ok(all.into_iter().filter_map(with_its_size).collect())
}

fn grow(cluster: &Cluster, planned: &Move, claim: &LiveObject, size: &Value, dry_run: bool) -> ApiResult {
    let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
    let collection = claims().url(planned.id.namespace.as_deref());
    cluster.write(&collection, Write::MergePatch(claim.name(), &patch), objects::as_the_migration(dry_run))
}

/// Creates the Service with the field manager and the method (server-side apply or create) of the tool that applies
/// the StatefulSet, such as Helm. That tool's next apply then has no field conflict.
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

/// Returns the StatefulSet's pods that match `selector`, sorted by ordinal.
fn pods(cluster: &Cluster, planned: &Move, selector: &Selector) -> ApiResult<Vec<LiveObject>> {
    let parameters = ListParams::default().labels_from(&selector.into());
    let mut pods =
        objects::list(cluster, &Resource::built_in("", "Pod"), planned.id.namespace.as_deref(), parameters)?;
    pods.retain(|pod| ordinal_in(pod.name(), &planned.id.name).is_some());
    pods.sort_by_key(|pod| ordinal_in(pod.name(), &planned.id.name));
    Ok(pods)
}

/// Evicts a pod. If a PodDisruptionBudget blocks the eviction, returns a message that says so.
fn evict(cluster: &Cluster, planned: &Move, pod: &LiveObject, dry_run: bool) -> ApiResult<Option<String>> {
    let collection = Resource::built_in("", "Pod").url(planned.id.namespace.as_deref());
    let only_this_pod = Preconditions { uid: Some(pod.uid().into()), resource_version: None };
    let eviction = Write::Evict(pod.name(), DeleteParams::default().preconditions(only_this_pod));
    match cluster.write(&collection, eviction, WriteOptions { field_manager: None, dry_run }) {
        // 404 means that the pod is already gone, and 409 that a new pod has taken its name.
        Ok(_) | Err(ApiError { status: Some(404 | 409), .. }) => Ok(None),
        Err(ApiError { status: Some(429), .. }) => {
            Ok(Some(format!("a PodDisruptionBudget does not allow evicting {}", pod.name())))
        }
        Err(failure) => Err(failure),
    }
}
