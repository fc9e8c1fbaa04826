//! The `mend` command, which reconnects Services, PodDisruptionBudgets and policies to their pods after a failed
//! upgrade.
//!
//! For example, an upgrade changes a Service to `app=shop`, and then fails on the Deployment's immutable selector.
//! The pods still have `app=web`, so the Service has no endpoints until `mend` sets it back. `audit::mends` decides
//! what to change. This file shows that plan, asks for confirmation, and writes the changes.

use crate::audit::mends::{Evidence, Mend, Mends, plan_mends};
use crate::cluster::{CONCURRENCY, Cluster};
use crate::finding::judge;
use crate::input::Render;
use crate::output::columns::aligned;
use crate::problem::{Error, Result, counted};
use crate::render;
use crate::run::delivery::{Audience, Response};
use crate::run::{Settings, say};
use crate::system::{native, parallel};
use crate::yaml::to_flow;

pub struct MendRequest<'r> {
    /// The manifests that failed to apply. If there are none, the manifests of Helm's failed revisions are used.
    pub paths: &'r [String],
    pub all_namespaces: bool,
    /// Whether `--yes` was given.
    pub is_confirmed: bool,
}

/// Prints the selectors that would be corrected and, once the user agrees, writes them to the cluster.
pub fn run(settings: &Settings, request: &MendRequest, response: &mut Response) -> Result<()> {
    let (system, kinds, cluster) = (settings.system, &settings.kinds, settings.connect(false)?);
    let mut given = None;
    if !request.paths.is_empty() {
        let streams = render::streams(settings, request.paths)?;
        let objects = Render::of(&streams, kinds, settings.host)?.unless_empty()?.objects;
        given = Some(Evidence::of_manifests(objects, &cluster.namespace));
    }
    let namespace = namespace_to_read(request, given.as_ref(), &cluster);
    // Reads the cluster and plans the changes. Also returns whether there is any failed upgrade to go by.
    let look = || {
        let inventory = cluster.inventory(kinds, namespace)?;
        let of_helm =
            if given.is_some() { Evidence::default() } else { Evidence::of_helm(&inventory, kinds) };
        let evidence = given.as_ref().unwrap_or(&of_helm);
        let mut found = plan_mends(&inventory, evidence, kinds)?;
        found.problems.extend(inventory.problems);
        Result::Ok((found, !evidence.attempted.is_empty()))
    };

    let (Mends { mends: shown, problems }, has_evidence) = look()?;
    let verdict = judge(problems, &settings.config.spec);
    (response.findings, response.audience) = (verdict.findings, Audience::Stderr);
    let place = namespace.map_or("all namespaces".into(), |name| format!("namespace {name}"));
    say(system, &format!("In context {}, {place}:", cluster.context))?;
    if !has_evidence {
        return say(
            system,
            "No Helm release here has failed, so nothing was changed. If kubectl, Argo CD or Flux made the upgrade, pass the manifests or the kustomization that failed: selector-guard mend PATH",
        );
    }
    if shown.is_empty() {
        return say(
            system,
            if verdict.is_refused {
                "Nothing can be reconnected safely, so nothing was changed. The errors below say why."
            } else {
                "The failed upgrade has not disconnected any Service, PodDisruptionBudget or policy from its pods. Nothing was changed."
            },
        );
    }
    let rows = shown.values().flat_map(|Mend { object, fields }| {
        fields.iter().map(|(path, value)| {
            [object.id.to_string(), path.to_string(), to_flow(&object.get(path)), to_flow(value)]
        })
    });
    aligned(["OBJECT", "FIELD", "NOW, WITH NO PODS", "MENDED"], rows)
        .iter()
        .try_for_each(|line| say(system, line))?;
    if !request.is_confirmed && !native::is_confirmed(system) {
        return say(system, "Nothing was changed. To go ahead, run the same command with --yes.");
    }

    // Plan again, because somebody may have finished the upgrade while the user read the plan. Restoring the old
    // selector would then disconnect the Service from the new pods.
    let (Mends { mends: mut current, problems }, _) = look()?;
    response.findings = judge(problems, &settings.config.spec).findings;
    let mut agreed = Vec::new();
    for (id, mend) in &shown {
        match current.swap_remove(id) {
            Some(now) if now.fields == mend.fields => agreed.push(now),
            Some(_) => response.findings.push(changed_meanwhile(mend).into()),
            None => say(system, &format!("{id} no longer needs reconnecting, and is left as it is."))?,
        }
    }
    // Try every write, so that one failure does not leave the other Services without pods.
    let failures: Vec<_> = parallel::map(&agreed, CONCURRENCY, |mend| write(&cluster, mend))
        .into_iter()
        .filter_map(Result::err)
        .collect();
    let mended = counted(agreed.len() - failures.len(), "object");
    response.findings.extend(failures.into_iter().map(Into::into));
    say(
        system,
        &format!(
            "Mended {mended}. Run the upgrade again through selector-guard, or it will fail in the same way."
        ),
    )
}

/// Returns the one namespace to read, or `None` for all of them. All are read with `-A`, or if the given manifests
/// span several namespaces.
fn namespace_to_read<'n>(
    request: &MendRequest,
    given: Option<&'n Evidence>,
    cluster: &'n Cluster,
) -> Option<&'n str> {
    let mut named = given
        .iter()
        .flat_map(|evidence| &evidence.attempted)
        .filter_map(|object| object.id.namespace.as_deref());
    let first = named.next().unwrap_or(&cluster.namespace);
    (!request.all_namespaces && named.all(|other| other == first)).then_some(first)
}

/// Writes the corrected selectors of one object, unless its spec has changed since they were planned.
fn write(cluster: &Cluster, mend: &Mend) -> Result<()> {
    match cluster.find(&mend.object.kind, &mend.object.id)? {
        Some(fresh) if fresh.field("spec") == mend.object.field("spec") => {
            cluster.set_fields(&fresh, &mend.fields)
        }
        _ => Err(changed_meanwhile(mend)),
    }
}

fn changed_meanwhile(mend: &Mend) -> Error {
    Error::new(format!("{} has changed in the meantime, and is left as it is", mend.object.id))
        .with_help("run the same command again to plan from the object's current state")
}
