//! Asks the API server, before anything is changed, whether every write will be allowed.

use std::collections::BTreeSet;

use serde_json::json;

use super::objects::children_of;
use super::{Progress, objects, stateful};
use crate::cluster::{ApiError, ApiResult, Cluster, Resource};
use crate::cluster::{Write, WriteOptions};
use crate::migrate::plan::{Migration, Move, Refusal, replacement};
use crate::model::group_of;

pub fn check(cluster: &Cluster, migration: &Migration) -> Progress {
    permissions(cluster, migration)?;
    for planned in &migration.moves {
        dry_run(cluster, planned)?;
        stateful::dry_run(cluster, planned)?;
    }
    Ok(())
}

fn permissions(cluster: &Cluster, migration: &Migration) -> Progress {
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
    Err(Refusal {
        reason: format!("missing permissions: this account may not {}", missing.join(", ")),
        help: "use an account that may; nothing was changed",
    }
    .into())
}

/// The server finds out that the name is taken only after validation and admission have passed.
pub fn dry_run(cluster: &Cluster, planned: &Move) -> Progress {
    accepted(
        objects::create(cluster, &planned.id, &replacement(planned), true),
        &format!("the replacement of {}", planned.id),
    )
}

/// Turns the answer to a dry run into a refusal, unless all that it objects to is that the object exists.
pub fn accepted(answer: ApiResult, what: &str) -> Progress {
    match answer {
        Ok(_) | Err(ApiError { status: Some(409), .. }) => Ok(()),
        Err(ApiError { status: Some(400..500), error, .. }) => {
            let reason = format!("the API server would not accept {what}: {error}");
            Err(Refusal {
                reason,
                help: "the workload has not been deleted; mend the cause and run this again",
            }
            .into())
        }
        Err(failure) => Err(failure.into()),
    }
}
