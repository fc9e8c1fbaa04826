//! Checks that the Secrets, ConfigMaps and keys that new pods require will exist.
//!
//! The API server accepts a Pod whose Secret is missing, but the kubelet cannot start it. That is an outage if the
//! old pod has been stopped first, as it is in a StatefulSet.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::rollout::Rollout;
use crate::cluster::dry_run::{DryRunStep, Manifests};
use crate::cluster::{CONCURRENCY, Cluster, Resource};
use crate::model::Object;
use crate::problem::{Harm, Problem, Risk, Rule};
use crate::render::items;
use crate::system::parallel;
use crate::yaml::Path;

/// A pod template's reference to a Secret or a ConfigMap, or to one of its keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Reference<'r> {
    kind: &'static str,
    name: &'r str,
    key: Option<&'r str>,
}

/// Returns a problem for each required Secret, ConfigMap or key that will be missing when the new pods start.
pub fn review(
    cluster: &Cluster,
    steps: &[DryRunStep],
    rendered: &[Object],
    manifests: &Manifests,
) -> Vec<Problem> {
    let rollouts: Vec<_> = steps
        .iter()
        .enumerate()
        .filter_map(|(position, step)| Some((position, Rollout::of(step)?)))
        .collect();
    let url_of = |rollout: &Rollout, reference: &Reference| {
        Resource::built_in("", reference.kind).url_of(rollout.step.id.namespace.as_deref(), reference.name)
    };
    let urls = rollouts.iter().flat_map(|(_, rollout)| {
        required_by(rollout.template).into_iter().map(|reference| url_of(rollout, &reference))
    });
    let urls = Vec::from_iter(urls.collect::<IndexSet<_>>());
    let answers = parallel::map(&urls, CONCURRENCY, |url| cluster.get(url).map(Option::unwrap_or_default));
    let live: IndexMap<_, _> = urls.iter().zip(answers).collect();

    let mut problems = Vec::new();
    for (position, rollout) in &rollouts {
        // Helm waits for a hook to finish, so a hook cannot use a Secret that a later step creates.
        let earlier = if rollout.step.is_hook { &steps[..*position] } else { steps };
        let mut reported = IndexSet::new();
        for reference in required_by(rollout.template) {
            let is_about_it = |step: &&DryRunStep| {
                step.id.kind == reference.kind
                    && step.id.name == reference.name
                    && step.id.namespace == rollout.step.id.namespace
            };
            let written = earlier.iter().rfind(is_about_it).map(|step| &step.after);
            // An object that could not be read, as for lack of permission, is not known to be missing.
            let Some(source) = written.or(live[&url_of(rollout, &reference)].as_ref().ok()) else { continue };
            let Some(lack) = reference.lack_in(source) else { continue };
            let creator = CreatorInRelease::of(&reference, rollout, rendered);
            if creator == CreatorInRelease::Named || !reported.insert(lack.clone()) {
                continue;
            }
            let is_an_outage = rollout.stops_an_old_pod_first();
            let what = format!(
                "its new pods cannot start, since {lack}{}",
                if is_an_outage { "; an old pod is stopped first, and will not be replaced" } else { "" }
            );
            let risk = Risk {
                is_certain: is_an_outage && creator == CreatorInRelease::None,
                ..Risk::certain(Harm::UpgradeFails)
            };
            let problem = Problem::about(
                Rule::ReferenceMissing,
                &manifests.of(rollout.step),
                &Path::dotted("metadata.name"),
                what,
            );
            problems.push(
                problem
                    .risking(risk)
                    .with_help("create the missing Secret, ConfigMap or key first, or set the chart's values to a name and a key that exist"),
            );
        }
    }
    problems
}

impl Reference<'_> {
    /// Describes what is missing, or returns `None` if the reference is satisfied. `source` is the Secret or
    /// ConfigMap, or null if it does not exist.
    fn lack_in(&self, source: &Value) -> Option<String> {
        let Self { kind, name, key } = self;
        let has =
            |key: &str| ["data", "stringData", "binaryData"].iter().any(|map| source[map].get(key).is_some());
        match key {
            _ if source.is_null() => Some(format!("there is no {kind} {name}")),
            Some(key) if !has(key) => Some(format!("{kind} {name} has no key `{key}`")),
            _ => None,
        }
    }
}

/// Whether something else in the release could create a missing Secret or ConfigMap.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CreatorInRelease {
    /// Nothing in the release looks able to create the object.
    None,
    /// The release has a Job or a custom resource, either of which might create the object.
    Possible,
    /// Something in the release has the object's name, and so probably creates it: a Job, a custom resource (such
    /// as a Certificate's `secretName`), a Service's annotation, or a container's argument.
    Named,
}

impl CreatorInRelease {
    fn of(reference: &Reference, rollout: &Rollout, rendered: &[Object]) -> Self {
        let mut creator = Self::None;
        let is_itself = |object: &Object| {
            object.id.kind == rollout.step.id.kind && object.id.name == rollout.step.id.name
        };
        for object in rendered.iter().filter(|object| !is_itself(object)) {
            let is_custom = object.id.group.contains('.') && !object.id.group.ends_with(".k8s.io");
            // Custom resources such as ServiceMonitor or VirtualService only configure something, and create no
            // Secret.
            let is_passive = ["Monitor", "Rule", "Route", "Policy", "VirtualService"]
                .iter()
                .any(|ending| object.id.kind.ends_with(ending));
            let is_active = object.id.kind == "Job" || (is_custom && !is_passive);
            // A Job that mounts the Secret needs it too, and so does not create it. A Job that creates the Secret
            // has the name among its arguments instead.
            let only_needs_it = required_by(&object.field("spec.template"))
                .iter()
                .any(|needed| needed.name == reference.name);
            let names_it = |field: &str| object.field(field).to_string().contains(reference.name);
            // Operators name objects after the custom resource: a database `db` gets the Secret `db-app`.
            let is_named_after_it = is_custom && reference.name.starts_with(&object.id.name);
            // A Service's annotation can request a Secret, as OpenShift's serving certificates do.
            let asks_for_it = object.id.kind == "Service"
                && object
                    .field("metadata.annotations")
                    .to_string()
                    .contains(&format!("{:?}", reference.name));
            // A controller that makes its own certificate is told the Secret's name, as in `--cert-secret-name=webhook-tls`.
            let containers = object.field("spec.template.spec.containers");
            let is_told_of_it = |container: &Value| {
                ["args", "command"].iter().any(|words| container[words].to_string().contains(reference.name))
            };
            let may_write_it =
                !only_needs_it && containers.as_array().is_some_and(|all| all.iter().any(is_told_of_it));
            if asks_for_it
                || may_write_it
                || (is_active && !only_needs_it && (names_it("spec") || is_named_after_it))
            {
                return Self::Named;
            }
            if is_active && !only_needs_it {
                creator = Self::Possible;
            }
        }
        creator
    }
}

/// Returns the Secrets, ConfigMaps and keys without which the template's pods cannot start. References that are
/// marked `optional` are left out.
fn required_by(template: &Value) -> Vec<Reference<'_>> {
    let spec = &template["spec"];
    let mut sources = Vec::new();
    for container in items(&spec["initContainers"]).chain(items(&spec["containers"])) {
        for from in items(&container["env"]).map(|variable| &variable["valueFrom"]) {
            sources.extend([("Secret", &from["secretKeyRef"]), ("ConfigMap", &from["configMapKeyRef"])]);
        }
        for from in items(&container["envFrom"]) {
            sources.extend([("Secret", &from["secretRef"]), ("ConfigMap", &from["configMapRef"])]);
        }
    }
    // The kubelet sets up only the volumes that a container mounts.
    let mounts = || {
        items(&spec["initContainers"])
            .chain(items(&spec["containers"]))
            .flat_map(|container| items(&container["volumeMounts"]))
    };
    for volume in
        items(&spec["volumes"]).filter(|volume| mounts().any(|mount| mount["name"] == volume["name"]))
    {
        for from in [volume].into_iter().chain(items(&volume["projected"]["sources"])) {
            sources.extend([("Secret", &from["secret"]), ("ConfigMap", &from["configMap"])]);
        }
    }

    let mut references = Vec::new();
    for (kind, source) in sources.into_iter().filter(|(_, source)| source["optional"] != true) {
        // Kubernetes itself puts `kube-root-ca.crt` into every namespace.
        let name = source["name"]
            .as_str()
            .or(source["secretName"].as_str())
            .filter(|name| !["", "kube-root-ca.crt"].contains(name));
        let Some(name) = name else { continue };
        references.push(Reference { kind, name, key: source["key"].as_str() });
        references.extend(items(&source["items"]).map(|item| Reference {
            kind,
            name,
            key: item["key"].as_str(),
        }));
    }
    references
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn optional_references_and_unmounted_volumes_are_not_required() {
        let template = json!({"spec": {
            "containers": [{
                "env": [{"valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}, {"value": "plain"}],
                "envFrom": [{"configMapRef": {"name": "extras", "optional": true}}],
                "volumeMounts": [{"name": "tls"}],
            }],
            "volumes": [{"name": "tls", "secret": {"secretName": "tls"}}, {"name": "idle", "configMap": {"name": "idle"}}],
        }});
        let secret = |name, key| Reference { kind: "Secret", name, key };
        assert_eq!(required_by(&template), [secret("login", Some("password")), secret("tls", None)]);
    }
}
