//! The controllers that make the webhook look again at a Service or a PodDisruptionBudget when no client writes to
//! it. They do so for held objects, and for objects that select labels which a pin keeps off the pods.
//!
//! A controller decides nothing and changes no field. It would become the manager of any field that it wrote, and the
//! next server-side apply would conflict. Instead it sends an empty patch. That patch goes through the webhook, which
//! makes the change.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures::StreamExt;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PartialObjectMeta, Patch, PatchParams};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Server, TIMEOUT};
use crate::model::{HoldMark, Id, PinMark};
use crate::webhook::decision::{
    CONTROLLER, ClusterReader, GUARD_LABEL, HELD, JUST_ENDED, PATCH_IN_FLIGHT, PinnedLabels, WORKLOADS,
};

/// The least time between two rechecks of one object, however many events there are.
const PAUSE: Duration = Duration::from_millis(250);
/// When no watch event comes, a hold is rechecked less often the longer it has stayed the same. `SOONEST` and
/// `LATEST` are the bounds of that interval.
const SOONEST: Duration = Duration::from_secs(2);
const LATEST: Duration = Duration::from_secs(300);
const CONCURRENCY: u16 = 8;

type Metadata = PartialObjectMeta<DynamicObject>;

#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct ApiError(#[from] anyhow::Error);

/// What every controller needs.
struct ControllerContext {
    server: Arc<Server>,
    /// The namespaces that have the `selector-guard.dev/guard` label. A patch in any other namespace would not reach
    /// the webhook.
    namespaces: Store<PartialObjectMeta<Namespace>>,
    started: SystemTime,
}

/// Runs the namespace watch and all the controllers. It never returns.
pub async fn run(server: Arc<Server>) {
    let (namespaces, writer) = reflector::store();
    let labelled =
        watcher(Api::all(server.reader.cluster.client.clone()), watch_config().labels(GUARD_LABEL));
    let reflecting = labelled.default_backoff().reflect(writer).for_each(log_failure);
    let shared = Arc::new(ControllerContext { server, namespaces, started: SystemTime::now() });
    let holds = HELD.map(|(group, kind)| watch_holds(resource(group, kind), shared.clone()));
    let pins = WORKLOADS.map(|kind| watch_pins(resource("apps", kind), shared.clone()));
    tokio::join!(reflecting, join_all(holds), join_all(pins));
}

/// Rechecks each held object of one kind when the object changes, or when a workload that may end its hold does.
async fn watch_holds(resource: ApiResource, shared: Arc<ControllerContext>) {
    let mut controller = shared.controller(&resource, HoldMark::KEY);
    for kind in WORKLOADS {
        let (workloads, store, resource) =
            (self::resource("apps", kind), controller.store(), resource.clone());
        // A workload's status changes as its pods come and go, so the pods themselves need no watch.
        let concerned = move |workload: Metadata| {
            let name = format!("{kind}/{}", workload.name_any());
            let is_concerned = |held: &Arc<Metadata>| {
                held.namespace() == workload.namespace()
                    && hold_on(held)
                        .is_some_and(|hold| hold.follows.is_empty() || hold.follows.contains(&name))
            };
            let held = store.state().into_iter().filter(is_concerned);
            held.map(|held| ObjectRef::from_obj_with(&*held, resource.clone())).collect::<Vec<_>>()
        };
        controller =
            controller.watches_with(shared.everywhere(&workloads), workloads, watch_config(), concerned);
    }
    let reconcile = |held, shared: Arc<ControllerContext>| {
        let resource = resource.clone();
        async move { Ok::<_, ApiError>(shared.recheck_hold(&resource, held).await?) }
    };
    controller.run(reconcile, retry, shared).for_each(log_reconciliation).await;
}

/// Watches the pinned workloads of one kind, and rechecks the Services and PodDisruptionBudgets that miss their pods
/// because of the pin.
async fn watch_pins(resource: ApiResource, shared: Arc<ControllerContext>) {
    let reconcile = |pinned, shared: Arc<ControllerContext>| {
        let kind = resource.kind.clone();
        async move { Ok::<_, ApiError>(shared.recheck_misled(kind, pinned).await?) }
    };
    shared
        .controller(&resource, PinMark::KEY)
        .run(reconcile, retry, shared)
        .for_each(log_reconciliation)
        .await;
}

impl ControllerContext {
    fn everywhere(&self, resource: &ApiResource) -> Api<Metadata> {
        Api::all_with(self.server.reader.cluster.client.clone(), resource)
    }

    /// Builds a controller that watches, and keeps in memory, only the objects with this label.
    fn controller(&self, resource: &ApiResource, label: &str) -> Controller<Metadata> {
        Controller::new_with(self.everywhere(resource), watch_config().labels(label), resource.clone())
            .with_config(controller::Config::default().concurrency(CONCURRENCY))
    }

    /// Returns the object's namespace if the webhook acts there, and otherwise `None`.
    async fn guarded_namespace_of(&self, object: &Metadata) -> anyhow::Result<Option<String>> {
        self.namespaces.wait_until_ready().await?;
        let is_guarded = |name: &String| {
            self.server.may_act_in(name) && self.namespaces.get(&ObjectRef::new(name)).is_some()
        };
        Ok(object.namespace().filter(is_guarded))
    }

    /// Sends an empty patch to a held object, so that the webhook can end or change the hold, and schedules the next
    /// recheck.
    async fn recheck_hold(
        self: Arc<Self>,
        resource: &ApiResource,
        held: Arc<Metadata>,
    ) -> anyhow::Result<Action> {
        let (Some(namespace), hold) = (self.guarded_namespace_of(&held).await?, hold_on(&held)) else {
            return Ok(Action::requeue(LATEST));
        };
        let patched = self.send_empty_patch(resource, &namespace, &held.name_any()).await?;
        if patched.is_some_and(|patched| patched.annotations().contains_key(JUST_ENDED)) {
            // The hold has ended, so the object has lost the label by which it is watched. Patch it once more later,
            // to remove the `hold-ended` annotation. If that patch fails, any later write removes the annotation.
            let (shared, resource) = (self.clone(), resource.clone());
            tokio::spawn(async move {
                tokio::time::sleep(PATCH_IN_FLIGHT).await;
                shared.send_empty_patch(&resource, &namespace, &held.name_any()).await
            });
        }
        tokio::time::sleep(PAUSE).await;
        let Some(hold) = hold else { return Ok(Action::await_change()) };
        // The first patches after the server starts may not reach the webhook. So count the hold's age from that
        // start at the earliest, which makes the first rechecks frequent.
        let since = humantime::parse_rfc3339(&hold.since).unwrap_or(self.started).max(self.started);
        let age = since.elapsed().unwrap_or_default();
        // A waiting hold may be ended by a pod that belongs to no watched workload, so it is rechecked more often.
        let age = if hold.follows.is_empty() { age / 10 } else { age };
        Ok(Action::requeue(age.clamp(SOONEST, LATEST)))
    }

    /// Sends an empty patch to each Service and PodDisruptionBudget that selects labels which this workload's pin
    /// keeps off its pods. Such an object may have arrived before the pin, and been let through with no hold because
    /// it had no pods to lose.
    async fn recheck_misled(&self, kind: String, pinned: Arc<Metadata>) -> anyhow::Result<Action> {
        let mark = pinned
            .annotations()
            .get(PinMark::KEY)
            .and_then(|json| serde_json::from_str::<PinMark>(json).ok());
        let overrides_a_label = mark.is_some_and(|mark| mark.pod_labels.values().any(Option::is_some));
        let Some(namespace) = self.guarded_namespace_of(&pinned).await? else {
            return Ok(Action::requeue(LATEST));
        };
        if !overrides_a_label {
            return Ok(Action::requeue(LATEST));
        }
        let id =
            Id { kind, group: "apps".into(), name: pinned.name_any(), namespace: Some(namespace.clone()) };
        let server = self.server.clone();
        for misled in tokio::task::spawn_blocking(move || misled_by(&server, &id)).await?? {
            self.send_empty_patch(&resource(&misled.group, &misled.kind), &namespace, &misled.name).await?;
        }
        tokio::time::sleep(SOONEST).await;
        Ok(Action::requeue(self.started.elapsed().unwrap_or_default().clamp(SOONEST, LATEST)))
    }

    /// Sends an empty patch, which makes the API server call the webhook. Returns the object's metadata afterwards,
    /// or `None` if the object has been deleted.
    async fn send_empty_patch(
        &self,
        resource: &ApiResource,
        namespace: &str,
        name: &str,
    ) -> anyhow::Result<Option<Metadata>> {
        let api =
            Api::<Metadata>::namespaced_with(self.server.reader.cluster.client.clone(), namespace, resource);
        let parameters = PatchParams { field_manager: Some(CONTROLLER.into()), ..PatchParams::default() };
        match api.patch(name, &parameters, &Patch::Merge(json!({}))).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }
}

/// Returns the settings for a watch. The client gives up on a connection that has been silent for 30 seconds, as a
/// quiet watch is. So the API server is asked to end each watch after 25 seconds, which does not count as a failure.
fn watch_config() -> watcher::Config {
    watcher::Config::default().timeout(25)
}

/// Lists the Services and PodDisruptionBudgets in a workload's namespace that miss its pods because of its pin.
fn misled_by(server: &Server, workload: &Id) -> anyhow::Result<Vec<Id>> {
    let reading = server.reader.until(Instant::now() + TIMEOUT);
    let Some(pinned) = reading.workload(workload)?.as_ref().and_then(PinnedLabels::of) else {
        return Ok(Vec::new());
    };
    let mut misled = Vec::new();
    for (group, kind) in HELD {
        let consumers = reading.all(group, kind, workload.namespace.as_deref().unwrap_or_default())?;
        misled.extend(
            consumers.into_iter().filter(|consumer| pinned.misleads(consumer)).map(|consumer| consumer.id),
        );
    }
    Ok(misled)
}

fn hold_on(held: &Metadata) -> Option<HoldMark> {
    serde_json::from_str(held.annotations().get(HoldMark::KEY)?).ok()
}

fn resource(group: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
}

fn retry(_: Arc<Metadata>, _: &ApiError, _: Arc<ControllerContext>) -> Action {
    Action::requeue(SOONEST)
}

/// Logs a failed recheck. An object that is no longer found is not logged: it lost its label, or was deleted, while
/// it was waiting in the queue.
async fn log_reconciliation<T>(outcome: Result<T, controller::Error<ApiError, watcher::Error>>) {
    if !matches!(outcome, Err(controller::Error::ObjectNotFound(_))) {
        log_failure(outcome).await;
    }
}

async fn log_failure<T, E: std::error::Error + 'static>(outcome: Result<T, E>) {
    if let Err(error) = outcome {
        tracing::warn!(
            error = &error as &dyn std::error::Error,
            "a watch or a recheck of a held or pinned object failed, and will be retried"
        );
    }
}
