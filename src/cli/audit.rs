//! `audit`: what is broken now, or will break the next upgrade?

use super::arguments::AuditArgs;
use crate::audit::{Inventory, audit};
use crate::finding::{in_groups, judge};
use crate::problem::{Error, Result};
use crate::run::Settings;
use crate::run::delivery::Response;
use crate::system::{Channel, files};

pub fn run(settings: &Settings, arguments: &AuditArgs, response: &mut Response) -> Result<()> {
    let (options, paths) = (settings.options, &arguments.paths);
    let names_a_cluster = options.live || options.context.is_some() || options.kubeconfig.is_some();
    if names_a_cluster && !paths.is_empty() {
        return Err(Error::new("`audit` reads either files or a cluster")
            .with_help("leave out the paths, or `--live`, `--context` and `--kubeconfig`"));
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

fn read_cluster(settings: &Settings, all_namespaces: bool, response: &mut Response) -> Result<Inventory> {
    let cluster = settings.connect(false)?;
    let namespace = Some(cluster.namespace.as_str()).filter(|_| !all_namespaces);
    let inventory = cluster.inventory(&settings.kinds, namespace)?;
    let place = namespace.map_or_else(|| "all namespaces".to_owned(), |name| format!("namespace {name}"));
    response.cluster = Some(format!("context {}, {place}", cluster.context));
    Ok(inventory)
}
