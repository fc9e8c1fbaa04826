//! Has held Services and budgets rechecked, and those that a pin has made wrong.
//!
//! A controller here decides nothing and changes no field, since a field that it wrote would be its own, and the
//! next server-side apply would conflict. It sends an empty patch. That goes through the webhook, which does the rest.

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
    CONTROLLER, ClusterReader, GUARD_LABEL, HELD, JUST_ENDED, PATCH_IN_FLIGHT, Pinned, WORKLOADS,
};

/// The least time between two rechecks of one object, however many events there are.
const PAUSE: Duration = Duration::from_millis(250);
/// Without an event, a hold is rechecked after as long as it has stayed the same, within these bounds.
const SOONEST: Duration = Duration::from_secs(2);
const LATEST: Duration = Duration::from_secs(300);
const CONCURRENCY: u16 = 8;

type Metadata = PartialObjectMeta<DynamicObject>;

#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct ApiError(#[from] anyhow::Error);

struct Shared {
    server: Arc<Server>,
    /// Those with the label. Nowhere else would a patch reach the webhook.
    namespaces: Store<PartialObjectMeta<Namespace>>,
    started: SystemTime,
}

/// Never ends.
pub async fn run(server: Arc<Server>) {
    let (namespaces, writer) = reflector::store();
    let labelled = watcher(Api::all(server.reader.cluster.client.clone()), watching().labels(GUARD_LABEL));
    let reflecting = labelled.default_backoff().reflect(writer).for_each(log_failure);
    let shared = Arc::new(Shared { server, namespaces, started: SystemTime::now() });
    let holds = HELD.map(|(group, kind)| watch_holds(resource(group, kind), shared.clone()));
    let pins = WORKLOADS.map(|kind| watch_pins(resource("apps", kind), shared.clone()));
    tokio::join!(reflecting, join_all(holds), join_all(pins));
}

async fn watch_holds(resource: ApiResource, shared: Arc<Shared>) {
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
        controller = controller.watches_with(shared.everywhere(&workloads), workloads, watching(), concerned);
    }
    let reconcile = |held, shared: Arc<Shared>| {
        let resource = resource.clone();
        async move { Ok::<_, ApiError>(shared.recheck_hold(&resource, held).await?) }
    };
    controller.run(reconcile, retry, shared).for_each(log_reconciliation).await;
}

async fn watch_pins(resource: ApiResource, shared: Arc<Shared>) {
    let reconcile = |pinned, shared: Arc<Shared>| {
        let kind = resource.kind.clone();
        async move { Ok::<_, ApiError>(shared.recheck_misled(kind, pinned).await?) }
    };
    shared
        .controller(&resource, PinMark::KEY)
        .run(reconcile, retry, shared)
        .for_each(log_reconciliation)
        .await;
}

impl Shared {
    fn everywhere(&self, resource: &ApiResource) -> Api<Metadata> {
        Api::all_with(self.server.reader.cluster.client.clone(), resource)
    }

    /// It watches, and keeps in memory, only the objects with this label.
    fn controller(&self, resource: &ApiResource, label: &str) -> Controller<Metadata> {
        Controller::new_with(self.everywhere(resource), watching().labels(label), resource.clone())
            .with_config(controller::Config::default().concurrency(CONCURRENCY))
    }

    async fn guarded_namespace_of(&self, object: &Metadata) -> anyhow::Result<Option<String>> {
        self.namespaces.wait_until_ready().await?;
        let is_guarded = |name: &String| {
            self.server.may_act_in(name) && self.namespaces.get(&ObjectRef::new(name)).is_some()
        };
        Ok(object.namespace().filter(is_guarded))
    }

    async fn recheck_hold(
        self: Arc<Self>,
        resource: &ApiResource,
        held: Arc<Metadata>,
    ) -> anyhow::Result<Action> {
        let (Some(namespace), hold) = (self.guarded_namespace_of(&held).await?, hold_on(&held)) else {
            return Ok(Action::requeue(LATEST));
        };
        let touched = self.touch(resource, &namespace, &held.name_any()).await?;
        if touched.is_some_and(|touched| touched.annotations().contains_key(JUST_ENDED)) {
            // It has lost the label by which it is watched. If this touch fails, any later write does as well.
            let (shared, resource) = (self.clone(), resource.clone());
            tokio::spawn(async move {
                tokio::time::sleep(PATCH_IN_FLIGHT).await;
                shared.touch(&resource, &namespace, &held.name_any()).await
            });
        }
        tokio::time::sleep(PAUSE).await;
        let Some(hold) = hold else { return Ok(Action::await_change()) };
        // The first patches after a start may not reach the webhook, so a start counts as a change.
        let since = humantime::parse_rfc3339(&hold.since).unwrap_or(self.started).max(self.started);
        let age = since.elapsed().unwrap_or_default();
        // A hold that is waiting may end on a pod that no watched workload tells of, so it is looked at more often.
        let age = if hold.follows.is_empty() { age / 10 } else { age };
        Ok(Action::requeue(age.clamp(SOONEST, LATEST)))
    }

    /// A Service that arrived before the pin, with no pods to lose, was let through with labels that the pods
    /// will now not get.
    async fn recheck_misled(&self, kind: String, pinned: Arc<Metadata>) -> anyhow::Result<Action> {
        let mark = pinned
            .annotations()
            .get(PinMark::KEY)
            .and_then(|json| serde_json::from_str::<PinMark>(json).ok());
        let overrides_a_label = mark.is_some_and(|mark| mark.pod_labels.values().any(Option::is_some));
        let Some(namespace) = self.guarded_namespace_of(&pinned).await?.filter(|_| overrides_a_label) else {
            return Ok(Action::requeue(LATEST));
        };
        let id =
            Id { kind, group: "apps".into(), name: pinned.name_any(), namespace: Some(namespace.clone()) };
        let server = self.server.clone();
        for misled in tokio::task::spawn_blocking(move || misled_by(&server, &id)).await?? {
            self.touch(&resource(&misled.group, &misled.kind), &namespace, &misled.name).await?;
        }
        tokio::time::sleep(SOONEST).await;
        Ok(Action::requeue(self.started.elapsed().unwrap_or_default().clamp(SOONEST, LATEST)))
    }

    async fn touch(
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

/// The client gives up on a connection that has been silent for 30 seconds, as a quiet watch is. So the API server is
/// asked to end each watch before that, which is no failure.
fn watching() -> watcher::Config {
    watcher::Config::default().timeout(25)
}

fn misled_by(server: &Server, workload: &Id) -> anyhow::Result<Vec<Id>> {
    let reading = server.reader.until(Instant::now() + TIMEOUT);
    let Some(pinned) = reading.workload(workload)?.as_ref().and_then(Pinned::of) else {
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

fn retry(_: Arc<Metadata>, _: &ApiError, _: Arc<Shared>) -> Action {
    Action::requeue(SOONEST)
}

/// An object that has lost its label while it was waiting for its turn is no failure.
async fn log_reconciliation<T>(outcome: Result<T, controller::Error<ApiError, watcher::Error>>) {
    if !matches!(outcome, Err(controller::Error::ObjectNotFound(_))) {
        log_failure(outcome).await;
    }
}

async fn log_failure<T, E: std::error::Error + 'static>(outcome: Result<T, E>) {
    if let Err(error) = outcome {
        tracing::warn!(error = &error as &dyn std::error::Error, "a controller will try again");
    }
}
