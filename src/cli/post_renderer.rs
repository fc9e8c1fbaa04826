//! The process that Helm starts under `selector-guard helm`: the filter, with `--live` on Helm's cluster.

use super::arguments::Cli;
use super::execute;
use crate::helm::wrapper::Relayed;
use crate::system::{Channel, System, native};

pub fn post_render() -> u8 {
    let system = Relayed::from_environment();
    let Some((Ok(mut cli), system)) = system.map(|system| (Cli::from_arguments(system.options()), system))
    else {
        let _ = native::Native.write(Channel::Stderr, b"error: only `selector-guard helm` may run this\n");
        return 2;
    };
    (cli.options.live, cli.options.helm_target) = (true, Some(system.target().clone()));
    let status = execute(&system, &cli);
    // A repair that nobody hears of must not go ahead.
    if system.send().is_err() { status.max(2) } else { status }
}
