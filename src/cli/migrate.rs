//! `migrate`: works out from its arguments which workloads are to get which selectors.

use super::arguments::MigrateArgs;
use crate::input::Render;
use crate::migrate::plan::WantedSelector;
use crate::migrate::{Request, carry_out, wanted_in_log};
use crate::problem::{Error, Result};
use crate::run::Settings;
use crate::run::delivery::Response;
use crate::system::files;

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
            let render = Render::of(&streams, &settings.kinds, settings.host)?.unless_empty()?;
            Request::of_render(settings.connect(render.is_from_helm())?, render)
        }
    };
    carry_out(settings, request, &arguments.options, response)
}
