//! [`Entry`]: what a baseline knows of one running object. A cluster shows everything, a lock less, and a pin the
//! least, so most fields are optional.

use indexmap::IndexMap;
use serde_json::json;

use crate::model::{
    Citation, Consumer, Id, Kinds, Labels, Object, Origin, PinMark, Pods, Record, RunningSelector, Selector,
};
use crate::problem::{Error, Result};
use crate::yaml::Path;

#[derive(Clone)]
pub struct Entry {
    /// A workload's selector, pod labels and other immutable fields. `None` for other kinds, such as a Service.
    pub record: Option<Record>,
    /// The object's selectors over pods, such as a Service's or an affinity term's, by field path. `None` if the
    /// baseline does not record these, as a pin does not.
    pub selectors: Option<IndexMap<String, RunningSelector>>,
    /// The workload's running Pods, if the baseline is a cluster or a dump that includes Pods.
    pub pods: Option<Pods>,
    /// True if the object or its Pods were read from a cluster or a dump, and not only from a render, lock or pin.
    pub is_observed: bool,
    /// The Helm release that the object belongs to, if its annotations in the cluster name one.
    pub release: Option<String>,
    /// The Helm release, Argo CD Application or the like that applied the object. See [`Object::owner`].
    pub owner: Option<String>,
    /// The PersistentVolumeClaims that the pod template mounts by name. `None` in a lock.
    pub mounted_claims: Option<Box<[String]>>,
    pub is_scaled_to_zero: bool,
    /// True if the workload's status counts at least one ready pod, which may be getting traffic.
    pub has_ready_pods: bool,
    /// The selector that the manifest asked for, if the `selector-guard.dev/pinned` annotation says that the workload
    /// runs with another.
    pub asked: Option<Box<Selector>>,
    /// The port names that a workload's containers declare, or that a Service targets. `None` in a lock.
    pub port_names: Option<Box<[String]>>,
    /// A Service's own labels, which ServiceMonitors select on.
    pub labels: Option<Labels>,
    /// The whole object, kept only if it was read from a cluster and has selectors over pods. Such an object may go
    /// on selecting pods after the upgrade even if the render does not have it.
    pub object: Option<Box<Object>>,
    /// Where the entry was read, for findings to quote.
    pub citation: Citation,
}

impl Entry {
    /// Returns an entry that records only where it was read.
    pub fn blank(origin: &Origin) -> Self {
        Self {
            record: None,
            selectors: None,
            pods: None,
            is_observed: false,
            release: None,
            owner: None,
            mounted_claims: None,
            is_scaled_to_zero: false,
            has_ready_pods: false,
            asked: None,
            port_names: None,
            labels: None,
            object: None,
            citation: origin.citation(),
        }
    }

    /// Builds the entry for a whole object, from an earlier render, a dump or the cluster.
    pub fn of_object(object: &Object) -> Self {
        let selectors = Consumer::selectors_of(object);
        let is_observed = object.is_from_a_cluster();
        Self {
            record: Record::of(object),
            object: (is_observed && !selectors.is_empty()).then(|| Box::new(object.clone())),
            selectors: Some(selectors),
            is_observed,
            release: object.helm_release().map(String::from),
            owner: object.owner(),
            mounted_claims: object.mounted_claims().map(Into::into),
            is_scaled_to_zero: object.is_scaled_to_zero(),
            has_ready_pods: ["status.readyReplicas", "status.numberReady"]
                .iter()
                .any(|count| object.field(count).as_u64() > Some(0)),
            asked: PinMark::of(object).map(|mark| Box::new(mark.selector)),
            port_names: object.port_names().map(Into::into),
            labels: object.kind.is("", "Service").then(|| object.labels()),
            ..Self::blank(&object.origin)
        }
    }

    /// Builds the entry for a workload that a pin or a lock lists. People write and edit those by hand, so an unknown
    /// kind or an invalid selector is an error that points at the line.
    pub fn of_record(
        record: &Record,
        group: Option<&str>,
        origin: &Origin,
        kinds: &Kinds,
    ) -> Result<(Id, Self)> {
        let refuse =
            |message: String, field: &str| Error::new(message).at(origin.locate(&Path::dotted(field)));
        let Some(kind) = kinds.find(group, &record.kind).filter(|kind| kind.template.is_some()) else {
            let nearest = crate::problem::nearest(&record.kind, kinds.rows().map(|row| row.kind.as_str()))
                .filter(|nearest| *nearest != record.kind);
            let guess = nearest.map(|nearest| format!("did you mean `{nearest}`? ")).unwrap_or_default();
            return Err(refuse(format!("`{}` is not a known workload kind", record.kind), "kind")
                .with_help(guess + "a custom workload kind must be declared in the config's `spec.kinds`"));
        };
        let fault = record.selector.as_ref().and_then(|selector| {
            Selector::fault_in(&json!(selector)).or(selector.is_empty().then(|| "it is empty".into()))
        });
        if let Some(fault) = fault {
            return Err(refuse(
                format!("no workload can be running with this selector: {fault}"),
                "selector",
            ));
        }
        let id = Id::of(kind, record.name.clone(), record.namespace.clone());
        Ok((id, Self { record: Some(record.clone()), ..Self::blank(origin) }))
    }

    /// Returns the workload's running `spec.selector`, if the baseline knows it.
    pub fn selector(&self) -> Option<&Selector> {
        self.record.as_ref()?.selector.as_ref()
    }

    /// Fills in what this entry does not know from an entry of lower rank for the same object. For example, a pin
    /// that gives only a selector gets its pod labels from a lock.
    pub fn complete_from(&mut self, lower: Self) {
        match (&mut self.record, lower.record) {
            (Some(record), Some(other)) => record.complete_from(other),
            (None, Some(other)) => (self.record, self.citation) = (Some(other), lower.citation),
            (_, None) => {}
        }
        self.selectors = self.selectors.take().or(lower.selectors);
        self.pods = self.pods.take().or(lower.pods);
        self.object = self.object.take().or(lower.object);
        self.release = self.release.take().or(lower.release);
        self.labels = self.labels.take().or(lower.labels);
        self.is_observed |= lower.is_observed;
    }
}
