//! Asks the API server, before anything is changed, whether every write will be allowed.

use std::collections::BTreeSet;

use kube_core::params::DeleteParams;
use serde_json::json;

use super::objects::children_of;
use super::{MigrationResult, objects, stateful};
use crate::cluster::{ApiError, ApiResult, Cluster, Resource};
use crate::cluster::{Write, WriteOptions};
use crate::migrate::plan::{Migration, Move, Refusal, replacement};
use crate::model::group_of;

/// Checks the account's permissions, and dry-runs the deletion and the creation of each workload. `needs_secrets`
/// says whether the journal will be kept in Secrets, which takes further permissions.
pub fn check(cluster: &Cluster, migration: &Migration, needs_secrets: bool) -> MigrationResult {
    permissions(cluster, migration)?;
    if needs_secrets {
        permission_for_the_journal(cluster, migration)?;
    }
    for planned in &migration.moves {
        dry_run(cluster, planned)?;
        let collection = Resource::built_in("apps", &planned.id.kind).url(planned.id.namespace.as_deref());
        let deletion = Write::Delete(&planned.id.name, DeleteParams::orphan());
        accepted(
            cluster.write(&collection, deletion, objects::as_the_migration(true)),
            &format!("the deletion of {}", planned.id),
        )?;
        stateful::dry_run(cluster, planned)?;
    }
    Ok(())
}

/// Refuses unless the account has every RBAC permission that the migration's steps need.
fn permissions(cluster: &Cluster, migration: &Migration) -> MigrationResult {
    let mut needed = BTreeSet::new();
    let mut need = |resource: &Resource, namespace: &Option<String>, verbs: &[&'static str]| {
        needed.extend(verbs.iter().map(|verb| {
            (namespace.clone(), group_of(&resource.api_version).to_owned(), resource.plural.clone(), *verb)
        }));
    };
    for planned in &migration.moves {
        let [history, pods] = children_of(planned);
        need(
            &objects::resource_of(cluster, &planned.id)?,
            &planned.id.namespace,
            &["get", "create", "patch", "delete"],
        );
        need(
            &history,
            &planned.id.namespace,
            if planned.bridge.is_empty() { &["list", "patch"] } else { &["list", "patch", "delete"] },
        );
        need(&pods, &planned.id.namespace, &["list", "patch"]);
        if planned.has_rivals && planned.id.kind == "DaemonSet" {
            need(&history, &planned.id.namespace, &["delete"]);
            need(&pods, &planned.id.namespace, &["delete"]);
        }
        if !planned.claim_sizes.is_empty() {
            need(&stateful::claims(), &planned.id.namespace, &["list", "patch"]);
            need(&stateful::storage_classes(), &None, &["get"]);
        }
        if planned.new_service_name().is_some() {
            need(&Resource { plural: "pods/eviction".into(), ..pods }, &planned.id.namespace, &["create"]);
        }
    }
    for switch in &migration.switches {
        need(&objects::resource_of(cluster, &switch.id)?, &switch.id.namespace, &["get", "patch"]);
    }
    refuse_unless_allowed(
        cluster,
        needed,
        "grant these permissions or use another account, and run this again; nothing was changed",
    )
}

fn permission_for_the_journal(cluster: &Cluster, migration: &Migration) -> MigrationResult {
    let in_namespace = |planned: &Move| {
        ["get", "list", "create", "patch", "delete"]
            .map(|verb| (planned.id.namespace.clone(), String::new(), "secrets".to_owned(), verb))
    };
    let help = "the journal is kept in Secrets; pass `--journal FILE` to keep it in a file instead. Nothing was changed";
    refuse_unless_allowed(cluster, migration.moves.iter().flat_map(in_namespace).collect(), help)
}

/// A namespace, an API group, a resource and a verb.
type Permission = (Option<String>, String, String, &'static str);

/// Asks the API server about each permission, as `kubectl auth can-i` does, and refuses with a list of the missing
/// ones.
fn refuse_unless_allowed(
    cluster: &Cluster,
    needed: BTreeSet<Permission>,
    help: &'static str,
) -> MigrationResult {
    let mut missing = Vec::new();
    for (namespace, group, resource, verb) in needed {
        let (plural, subresource) = resource.split_once('/').unwrap_or((&resource, ""));
        let attributes = json!({"namespace": namespace, "group": group, "resource": plural, "subresource": subresource, "verb": verb});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": attributes}});
        let reviews = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        if cluster.write(reviews, Write::Create(&review), WriteOptions::default())?["status"]["allowed"]
            != true
        {
            missing.push(format!(
                "{verb} {resource}{}",
                namespace.map(|name| format!(" in {name}")).unwrap_or_default()
            ));
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    Err(Refusal { reason: format!("missing permissions: this account may not {}", missing.join(", ")), help }
        .into())
}

/// Checks that the API server would accept the workload's replacement. This works while the original still exists,
/// because the server only notices that the name is taken after validation and admission have passed.
pub fn dry_run(cluster: &Cluster, planned: &Move) -> MigrationResult {
    accepted(
        objects::create(cluster, &planned.id, &replacement(planned), true),
        &format!("the replacement of {}", planned.id),
    )
}

/// Turns a 4xx answer to a dry run into a refusal. A 409, which says that the object already exists, counts as
/// success. `what` describes the request for the message.
pub fn accepted(answer: ApiResult, what: &str) -> MigrationResult {
    match answer {
        Ok(_) | Err(ApiError { status: Some(409), .. }) => Ok(()),
        Err(ApiError { status: Some(400..500), error, .. }) => {
            let reason = format!("the API server would not accept {what}: {error}");
            Err(Refusal {
                reason,
                help: "the workload has not been deleted; remove the cause and run this again",
            }
            .into())
        }
        Err(failure) => Err(failure.into()),
    }
}
