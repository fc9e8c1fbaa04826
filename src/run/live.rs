//! What the commands that also work on files do when they are given a cluster.

use super::Options;
use crate::cluster::Target;
use crate::cluster::dry_run;
use crate::input::Render;
use crate::problem::{Problem, Result, Rule};
use crate::repair::Plan;

pub use crate::cluster::Cluster;

/// Helm tells a post-renderer neither its context nor its namespace, so for its renders neither is guessed.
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

/// Lets the API server judge the repaired objects. `namespace` is the one that the user named.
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

/// A script may give its namespace only to `kubectl apply`. Everything then looks like a first install.
fn probably_the_wrong_namespace(cluster: &Cluster, render: &Render, plan: &Plan) -> Option<Problem> {
    let mut workloads =
        render.objects.iter().filter(|object| object.selector_path().is_some() && !object.is_hook());
    let is_suspect = plan.compared.is_empty() && workloads.any(|workload| workload.id.namespace.is_none());
    let what = format!(
        "none of the render's workloads runs in namespace {}, so it is taken for a first install",
        cluster.namespace
    );
    is_suspect.then(|| {
        Problem::new(Rule::BaselineUnmatched, what).with_help(
            "that is the context's namespace; pass `--namespace` with the one that the render is applied to",
        )
    })
}
