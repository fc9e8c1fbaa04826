//! The fields that a repair reads in every object.

use serde_json::json;

use super::selection::Selection;
use crate::model::{Consumer, Form, IGNORE_ANNOTATION, Object, PLACEMENT_TERMS};
use crate::yaml::{Path, Step};

const OF_ANY_KIND: [&str; 7] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.deletionTimestamp",
    "metadata.ownerReferences[].apiVersion",
    "metadata.ownerReferences[].kind",
    "metadata.ownerReferences[].name",
    "metadata.ownerReferences[].controller",
];

const ANNOTATIONS: [&str; 8] = [
    "kustomize.toolkit.fluxcd.io/ssa",
    IGNORE_ANNOTATION,
    "helm.sh/hook",
    "meta.helm.sh/release-name",
    "argocd.argoproj.io/hook",
    "argocd.argoproj.io/sync-options",
    "kustomize.toolkit.fluxcd.io/force",
    "config.kubernetes.io/local-config",
];

/// Of the kinds whose labels are not selected on as a whole.
const LABELS: [&str; 6] = [
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/instance",
    "heritage",
    "release",
    "kubernetes.io/service-name",
    "kustomize.toolkit.fluxcd.io/force",
];

const OF_A_WORKLOAD: [&str; 9] = [
    "spec.replicas",
    "status.readyReplicas",
    "status.numberReady",
    "spec.manualSelector",
    "spec.workloadRef.kind",
    "spec.workloadRef.name",
    "status.phase",
    "status.conditions[].type",
    "status.conditions[].status",
];

const OF_A_TEMPLATE: [&str; 4] = [
    "spec.volumes[].persistentVolumeClaim.claimName",
    "metadata.labels",
    "spec.containers[].ports[].name",
    "spec.initContainers[].ports[].name",
];
const OF_A_CLAIM: [&str; 3] = ["metadata.name", "metadata.labels", "spec"];
const OF_A_LABEL_SELECTOR: [&str; 4] =
    ["matchLabels", "matchExpressions[].key", "matchExpressions[].operator", "matchExpressions[].values"];
const BESIDE_A_SELECTOR: [&str; 5] =
    ["namespaces", "matchLabelKeys", "mismatchLabelKeys", "topologyKey", "whenUnsatisfiable"];

pub fn select_those_read(selection: &mut Selection, object: &Object) {
    select_metadata(selection, object);
    let kind = &object.kind;
    for field in &kind.consumers {
        select_consumers(selection, object, &field.path, field.form);
    }
    select_rule_ids(selection, object);
    if kind.is("", "Service") {
        ["spec.type", "spec.ports[].targetPort"].into_iter().for_each(|pattern| selection.keep(pattern));
    }
    if kind.has_subsets() {
        ["spec.host", "spec.subsets[].name"].into_iter().for_each(|pattern| selection.keep(pattern));
    }
    if let Some(keys) = &kind.scale_target {
        ["kind", "name"].into_iter().for_each(|key| selection.keep(&format!("{keys}.{key}")));
    }
    let Some(template) = &kind.template else { return };
    OF_A_WORKLOAD
        .into_iter()
        .chain(kind.immutable.iter().map(String::as_str))
        .for_each(|pattern| selection.keep(pattern));
    if let Some(keys) = &kind.selector {
        select_label_selector(selection, object, Path::dotted(keys));
    }
    OF_A_TEMPLATE.into_iter().for_each(|pattern| selection.keep(&format!("{template}.{pattern}")));
    if object.has(&format!("{template}.spec")) {
        selection.put(Path::dotted(template).join("spec"), json!({}));
    }
    for term in PLACEMENT_TERMS {
        select_consumers(selection, object, &format!("{template}.{term}"), Form::LabelSelector);
    }
    if let Some(claims) = &kind.claims {
        OF_A_CLAIM.into_iter().for_each(|pattern| selection.keep(&format!("{claims}[].{pattern}")));
    }
}

/// A policy's rules are told apart by their other fields, so each gets a stand-in for those.
fn select_rule_ids(selection: &mut Selection, object: &Object) {
    let consumers = Consumer::readable_in(object);
    for (consumer, id) in
        consumers.iter().zip(Consumer::rule_ids(&consumers)).filter(|(one, _)| !one.in_template)
    {
        if let Some((rule, id)) = consumer.peer_list().unwrap_or(consumer.path.parent()).list_item().zip(id) {
            selection.put(rule.join("hashOfOtherFields"), id.into());
        }
    }
}

fn select_metadata(selection: &mut Selection, object: &Object) {
    OF_ANY_KIND.into_iter().for_each(|pattern| selection.keep(pattern));
    let entry = |map: &str, key: &str| Path::dotted("metadata").join(map).with(Step::Key(key.into()));
    ANNOTATIONS.into_iter().for_each(|key| selection.keep_at(entry("annotations", key)));
    if ["Service", "Namespace"].iter().any(|kind| object.kind.is("", kind)) {
        selection.keep("metadata.labels");
    }
    LABELS.into_iter().for_each(|key| selection.keep_at(entry("labels", key)));
    // Of these, only their presence counts.
    if object.is_from_a_cluster() {
        selection.put(Path::dotted("metadata.uid"), "left-out".into());
    }
    if object.is_in_a_kustomize_build() {
        selection.put(entry("annotations", "kustomize.config.k8s.io/id"), "left-out".into());
    }
}

fn select_consumers(selection: &mut Selection, object: &Object, pattern: &str, form: Form) {
    for path in object.origin.node.expand(pattern) {
        let beside = path.parent();
        BESIDE_A_SELECTOR.into_iter().for_each(|key| selection.keep_at(beside.join(key)));
        let namespaces = beside.join("namespaceSelector");
        select_label_selector(selection, object, namespaces.clone());
        ["any", "matchNames"].into_iter().for_each(|key| selection.keep_at(namespaces.join(key)));
        match form {
            Form::Labels | Form::Calico => selection.keep_at(path),
            Form::LabelSelector | Form::Cilium => select_label_selector(selection, object, path),
        }
    }
}

fn select_label_selector(selection: &mut Selection, object: &Object, path: Path) {
    let Some(selector) = object.origin.node.find(&path) else { return };
    if !selector.is_mapping() {
        return selection.keep_at(path);
    }
    selection.put(path.clone(), json!({}));
    for inner in OF_A_LABEL_SELECTOR.into_iter().flat_map(|pattern| selector.expand(pattern)) {
        selection.keep_at(Path([path.0.clone(), inner.0].concat()));
    }
}
