//! What a baseline knows of one object.

use indexmap::IndexMap;
use serde_json::json;

use crate::model::{
    Citation, Consumer, Id, Kinds, Labels, Object, Origin, PinMark, Pods, Record, RunningSelector, Selector,
};
use crate::problem::{Error, Result};
use crate::yaml::Path;

#[derive(Clone)]
pub struct Entry {
    pub record: Option<Record>,
    /// Its consumers, by path. `None` where the baseline cannot tell, as a pin cannot.
    pub selectors: Option<IndexMap<String, RunningSelector>>,
    /// Where the baseline shows its Pods.
    pub pods: Option<Pods>,
    /// It was seen in a cluster, as opposed to having been rendered once.
    pub is_observed: bool,
    /// The Helm release that it belongs to, where a cluster shows that.
    pub release: Option<String>,
    /// See [`Object::owner`].
    pub owner: Option<String>,
    /// The PersistentVolumeClaims that its pods mount by name. `None` in a lock.
    pub mounted_claims: Option<Box<[String]>>,
    pub is_scaled_to_zero: bool,
    /// Its status counts a pod that is ready, and so gets traffic.
    pub has_ready_pods: bool,
    /// The selector that was asked for, where a mark says that it is pinned.
    pub asked: Option<Box<Selector>>,
    /// Those that its containers declare, or that a Service targets. `None` in a lock.
    pub port_names: Option<Box<[String]>>,
    /// A Service's own labels, which ServiceMonitors select on.
    pub labels: Option<Labels>,
    /// Kept for a consumer that was seen in a cluster, since that stays there even if the render lacks it.
    pub object: Option<Box<Object>>,
    pub citation: Citation,
}

impl Entry {
    /// Knows only where it was read.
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

    /// From a pin or a lock, which people write and edit.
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
                .with_help(guess + "`spec.kinds` adds further ones"));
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

    pub fn selector(&self) -> Option<&Selector> {
        self.record.as_ref()?.selector.as_ref()
    }

    /// Takes from an entry of a lower rank what this one leaves unknown.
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
