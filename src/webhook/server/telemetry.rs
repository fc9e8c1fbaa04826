//! Records what the webhook does, as JSON logs, Prometheus metrics and Kubernetes Events.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::sync::{Mutex, Semaphore};
use tracing::Level;

use super::NAME;
use super::review::{Request, Reviewed};
use crate::problem::{Rule, Severity};

/// The API server refuses an Event with a longer note.
const LONGEST_NOTE: usize = 1024;
/// If this many Events are waiting to be written, further Events are dropped so that they do not pile up.
const MAX_QUEUED_EVENTS: usize = 256;

type CounterBy = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Telemetry {
    registry: Registry,
    requests: CounterBy,
    findings: CounterBy,
    duration: Histogram,
    pub certificate_expiry: Gauge,
    /// Writing an Event costs the API server as much as the update that it records. The mutex has Events written one
    /// at a time, so that a busy API server gets fewer of them and has time for the updates.
    recorder: Arc<Mutex<Recorder>>,
    event_slots: Arc<Semaphore>,
}

/// Sends the log to stderr, as one JSON object on each line.
pub fn log_to_stderr(is_verbose: bool) {
    let level = if is_verbose { Level::DEBUG } else { Level::INFO };
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_max_level(level)
        .with_writer(std::io::stderr)
        .init();
}

impl Telemetry {
    pub fn new(client: kube::Client) -> Self {
        let (requests, findings, certificate_expiry) =
            (CounterBy::default(), CounterBy::default(), Gauge::default());
        let duration = Histogram::new(exponential_buckets(0.0005, 2.0, 14));
        let mut registry = Registry::with_prefix("selector_guard");
        registry.register("requests", "Admission requests, by outcome", requests.clone());
        registry.register("findings", "Findings, by rule", findings.clone());
        registry.register("request_duration_seconds", "Time taken to decide", duration.clone());
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When the served certificate expires",
            certificate_expiry.clone(),
        );
        let recorder = Recorder::new(
            client,
            Reporter { controller: NAME.into(), instance: std::env::var("HOSTNAME").ok() },
        );
        Self {
            registry,
            requests,
            findings,
            duration,
            certificate_expiry,
            recorder: Arc::new(Mutex::new(recorder)),
            event_slots: Arc::new(Semaphore::new(MAX_QUEUED_EVENTS)),
        }
    }

    /// Returns the metrics in the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    /// Counts a request, and logs each of its findings and publishes it as an Event. The findings of a dry run or of
    /// a repeated decision are skipped.
    pub fn record(&self, request: &Request, reviewed: &Reviewed, took: Duration) {
        let outcome = match reviewed {
            Reviewed { denial: Some(_), .. } => "denied",
            Reviewed { patch, .. } if !patch.is_empty() => "changed",
            _ => "unchanged",
        };
        self.requests.get_or_create(&[("outcome", outcome)]).inc();
        self.duration.observe(took.as_secs_f64());
        let Request { kind, name, namespace, dry_run, .. } = request;
        tracing::debug!(kind = kind.kind, namespace, name, dry_run, outcome, ?took, "admitted");
        if *dry_run || reviewed.is_repeated {
            return;
        }
        for (rule, line) in &reviewed.warnings {
            self.findings.get_or_create(&[("rule", rule.name())]).inc();
            tracing::info!(kind = kind.kind, namespace, name, outcome, rule = rule.name(), "{line}");
            self.publish(request, *rule, line);
        }
    }

    /// Writes an Event about the request's object in the background, or drops the Event if the queue is full.
    fn publish(&self, request: &Request, rule: Rule, line: &str) {
        let Ok(slot) = self.event_slots.clone().try_acquire_owned() else { return };
        let metadata = request.old_object.as_ref().map(|stored| stored.metadata.clone()).unwrap_or_default();
        // The recorder folds similar Events into a series. With the `resourceVersion` in the reference, it does so
        // only for Events about the same version of the object.
        let regarding = ObjectReference {
            api_version: Some(request.kind.api_version()),
            kind: Some(request.kind.kind.clone()),
            name: Some(request.name.clone()),
            namespace: request.namespace.clone(),
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            field_path: None,
        };
        let event = Event {
            type_: if rule.severity() == Severity::Info { EventType::Normal } else { EventType::Warning },
            reason: format!("{rule:?}"),
            note: Some(line[..line.floor_char_boundary(LONGEST_NOTE)].to_owned()),
            action: "Admit".into(),
            secondary: None,
        };
        let recorder = self.recorder.clone();
        tokio::spawn(async move {
            if let Err(error) = recorder.lock().await.publish(&event, &regarding).await {
                tracing::warn!(%error, "cannot publish an Event");
            }
            drop(slot);
        });
    }
}
