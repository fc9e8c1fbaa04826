//! The `audit` command, which reports selectors that are broken now or will break the next upgrade.

use super::arguments::AuditArgs;
use crate::audit::{Inventory, audit};
use crate::finding::{in_groups, judge};
use crate::problem::{Error, Result};
use crate::run::Settings;
use crate::run::delivery::Response;
use crate::system::{Channel, files};

/// Audits the given files. Without any, audits the cluster if an option refers to it or stdin is a terminal, and
/// otherwise audits stdin.
pub fn run(settings: &Settings, arguments: &AuditArgs, response: &mut Response) -> Result<()> {
    let (options, paths) = (settings.options, &arguments.paths);
    let names_a_cluster = options.live || options.context.is_some() || options.kubeconfig.is_some();
    if names_a_cluster && !paths.is_empty() {
        return Err(Error::new("`audit` reads either files or a cluster, but both were given")
            .with_help("to audit the cluster, leave out the paths; to audit the files, leave out `--live`, `--context` and `--kubeconfig`"));
    }

    let asks_for_cluster = names_a_cluster || arguments.all_namespaces || options.namespace.is_some();
    let inventory = if paths.is_empty() && (asks_for_cluster || settings.system.is_terminal(Channel::Stdin)) {
        read_cluster(settings, arguments.all_namespaces, response)?
    } else {
        Inventory::of_files(&files::streams(settings.system, paths, &settings.kinds)?, &settings.kinds)?
    };
    let audit = audit(&inventory, &settings.kinds, settings.namespace())?;
    (response.findings, response.audited) =
        (in_groups(judge(audit.problems, &settings.config.spec).findings), Some(audit.workloads));
    Ok(())
}

/// Reads the objects to audit from the cluster, and notes in `response` which context and namespace were read.
fn read_cluster(settings: &Settings, all_namespaces: bool, response: &mut Response) -> Result<Inventory> {
    let cluster = settings.connect(false)?;
    let namespace = if all_namespaces { None } else { Some(cluster.namespace.as_str()) };
    let inventory = cluster.inventory(&settings.kinds, namespace)?;
    let place = namespace.map_or_else(|| "all namespaces".to_owned(), |name| format!("namespace {name}"));
    response.cluster = Some(format!("context {}, {place}", cluster.context));
    Ok(inventory)
}
