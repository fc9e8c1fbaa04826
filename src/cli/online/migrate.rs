//! `migrate`: works out from its arguments which workloads are to get which selectors.

use super::migration::{Request, carry_out};
use crate::cli::arguments::MigrateArgs;
use crate::cli::delivery::Response;
use crate::cli::settings::Settings;
use crate::helm::post_render::is_helms_render;
use crate::input::Render;
use crate::migrate::plan::{LoggedErrors, WantedSelector};
use crate::migrate::run::say;
use crate::problem::{Error, Result};
use crate::system::{System, files};

pub fn run(settings: &Settings, arguments: &MigrateArgs, response: &mut Response) -> Result<()> {
    let streams;
    let request = match (&arguments.from_errors, &arguments.selector, &arguments.paths[..]) {
        _ if arguments.pinned => {
            Request::of_pins(settings, settings.connect(false)?, arguments.all_namespaces, None)?
        }
        (Some(log), ..) => {
            let cluster = settings.connect(false)?;
            let wanted = wanted_in_log(settings.system, log, &cluster.namespace)?;
            Request::without_a_render(cluster, wanted)
        }
        (None, Some(selector), [workload]) => {
            let cluster = settings.connect(false)?;
            let asked = WantedSelector::parse(workload, selector, &cluster.namespace)?;
            Request::without_a_render(cluster, vec![asked])
        }
        (None, Some(_), _) => {
            return Err(Error::new("`--selector` goes with one KIND/NAME, such as deployment/web"));
        }
        (None, None, paths) => {
            streams = files::streams(settings.system, paths, &settings.kinds)?;
            let render = Render::of(&streams, &settings.kinds)?.unless_empty()?;
            Request::of_render(settings.connect(is_helms_render(&render))?, render)
        }
    };
    carry_out(settings, request, &arguments.manner, response)
}

fn wanted_in_log(system: &dyn System, path: &str, namespace: &str) -> Result<Vec<WantedSelector>> {
    let log = files::read(system, path)?;
    let LoggedErrors { wanted, unusable, changing, conflicting } = LoggedErrors::read(&log.text, namespace);
    if !conflicting.is_empty() {
        let cause = format!(
            "{} asks for several selectors by turns for {}, and does not say for which namespace",
            log.name,
            conflicting.join(", ")
        );
        return Err(Error::new(cause)
            .with_help("keep only this namespace's lines, or use `migrate KIND/NAME --selector`"));
    }
    if !changing.is_empty() {
        say(
            system,
            &format!(
                "warning: {} has more than one selector for {}; the last is taken",
                log.name,
                changing.join(", ")
            ),
        )?;
    }
    let help =
        "a StatefulSet's error never shows its selector; give that with `migrate KIND/NAME --selector`";
    let unusable = (!unusable.is_empty())
        .then(|| format!("the errors about these show no selector: {}", unusable.join(", ")));
    match unusable {
        Some(cause) if wanted.is_empty() => {
            return Err(Error::new(format!("{}: {cause}", log.name)).with_help(help));
        }
        None if wanted.is_empty() => {
            return Err(Error::new(format!(
                "{} has no `field is immutable` error about a workload's selector",
                log.name
            )));
        }
        Some(cause) => say(system, &format!("warning: {cause}; {help}"))?,
        None => {}
    }
    Ok(wanted)
}
