//! Cluster access for the commands that can also work on files alone, such as `check --live`. A build without the
//! cluster client uses `live_unavailable.rs` instead.

use super::Options;
use crate::cluster::Target;
use crate::cluster::dry_run;
use crate::input::Render;
use crate::problem::{Problem, Result, Rule};
use crate::repair::Plan;

pub use crate::cluster::Cluster;

/// Connects to the cluster that the options name.
///
/// Helm does not tell a post-renderer which context and namespace it uses. So for a render from Helm, both must be
/// given explicitly: the kubeconfig's defaults could point at a different cluster.
pub fn connect(options: &Options, namespace: Option<&str>, is_from_helm: bool) -> Result<Cluster> {
    let target = Target {
        kubeconfig: options.kubeconfig.clone(),
        context: options.context.clone(),
        namespace: namespace.map(String::from),
        ..Target::default()
    };
    if is_from_helm {
        target.require_explicit()?;
    }
    Cluster::connect(&target)
}

/// Adds the problems that only the cluster can reveal to the plan: a namespace that is probably wrong, unfinished
/// migrations, and what the API server says to a dry run of the repaired objects. `namespace` is the one that the
/// user gave, if any.
pub fn review(
    cluster: &Cluster,
    options: &Options,
    namespace: Option<&str>,
    render: &Render,
    plan: &mut Plan,
) {
    if namespace.is_none() {
        plan.problems.extend(probably_the_wrong_namespace(cluster, render, plan));
    }
    plan.problems.extend(cluster.unfinished_migrations_of(render));
    if !options.no_dry_run {
        dry_run::live::review(cluster, render, plan);
    }
}

/// Returns a warning if none of the render's workloads is running, and some of them name no namespace.
///
/// In `selector-guard --live | kubectl apply -n shop -f -`, only kubectl is told the namespace. The guard looks in
/// the context's default namespace, finds nothing, and would take the upgrade for a first install.
fn probably_the_wrong_namespace(cluster: &Cluster, render: &Render, plan: &Plan) -> Option<Problem> {
    let mut workloads =
        render.objects.iter().filter(|object| object.selector_path().is_some() && !object.is_hook());
    let is_suspect = plan.compared.is_empty() && workloads.any(|workload| workload.id.namespace.is_none());
    if !is_suspect {
        return None;
    }
    let what = format!(
        "none of the render's workloads runs in namespace {}, so this is treated as a first install",
        cluster.namespace
    );
    Some(Problem::new(Rule::BaselineUnmatched, what).with_help(
        "that is the kubeconfig context's default namespace; if you apply the render to another one, pass `--namespace` with its name",
    ))
}
