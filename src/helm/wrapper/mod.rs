//! `selector-guard helm ...`: the ways to run Helm with the guard in place.
//!
//! Helm starts a post-renderer or a plugin itself, and may hide what that prints. So this program, started
//! again by them, reads its instructions from a file and leaves its messages in another, to be passed on.

mod arguments;
mod command;
mod flags;
mod plugin;
pub mod post_renderer;
mod relay;
pub mod release;
pub mod rollback;
mod signals;
pub mod template;
pub mod upgrade;
mod values;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use self::signals::Run;
use self::values::Copies;
use crate::system::{Channel, System};

pub use arguments::{CLUSTER_OPTIONS, DryRun, HelmCall, Route, own_options_among};
pub use command::{PROBE_VARIABLE, is_helm_3};
pub use post_renderer::Repair;
pub use relay::Relayed;

/// The one argument of this program as Helm's post-renderer.
pub const POST_RENDER: &str = "--post-render-for-helm-command";
const INSTRUCTIONS_VARIABLE: &str = "SELECTOR_GUARD_INSTRUCTIONS";

#[derive(Default, Serialize, Deserialize)]
pub struct Instructions {
    /// The guard's own options.
    pub options: Vec<String>,
    pub repair: Repair,
    /// The user's own post-renderer.
    post_renderer: Option<Program>,
    outbox: PathBuf,
    is_for_terminal: bool,
}

#[derive(Serialize, Deserialize)]
struct Program {
    words: Vec<String>,
    environment: Vec<(String, String)>,
}

pub struct Helm<'h> {
    system: &'h dyn System,
    own_options: &'h [String],
    /// Only its owner can read it.
    folder: tempfile::TempDir,
    copies: Copies,
}

impl<'h> Helm<'h> {
    pub fn new(system: &'h dyn System, own_options: &'h [String]) -> anyhow::Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("selector-guard-").tempdir()?;
        signals::listen(folder.path().to_owned())?;
        Ok(Self { system, own_options, folder, copies: Copies::default() })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Changes the command line so that it can be run more than once.
    pub fn make_repeatable(&mut self, call: &mut HelmCall) -> anyhow::Result<()> {
        self.copies = Copies::make(call)?;
        Ok(())
    }

    /// With a repair, the guard is Helm's post-renderer, and runs the user's own first. Without one, Helm runs as it
    /// was typed, so it stores the very same bytes.
    pub fn command(&self, call: &HelmCall, repair: Option<&Repair>) -> anyhow::Result<Command> {
        self.copies.rewind()?;
        let mut helm = command::helm()?;
        let Some(repair) = repair else {
            helm.args(call.arguments());
            return Ok(helm);
        };
        let (executable, users_own) =
            (std::env::current_exe()?, call.value("post-renderer").filter(|name| !name.is_empty()));
        let without_it = call.without(&["post-renderer", "post-renderer-args"]);
        let (guarded, mut post_renderer) = if is_helm_3()? {
            let guarded = without_it
                .with("post-renderer", &executable.to_string_lossy())
                .with("post-renderer-args", POST_RENDER);
            (guarded, users_own.map(|path| Program { words: vec![path.to_owned()], environment: Vec::new() }))
        } else {
            let installed = command::ask_helm("env", &["env".into(), "HELM_PLUGINS".into()])?;
            let plugins = self.folder().join("plugins");
            if !plugins.exists() {
                plugin::install_in(&plugins, &installed)?;
            }
            helm.env(plugin::EXECUTABLE_VARIABLE, &executable).env("HELM_PLUGINS", plugins);
            (
                without_it.with("post-renderer", plugin::NAME),
                users_own.map(|name| plugin::find(name, &installed)).transpose()?,
            )
        };
        if let Some(program) = &mut post_renderer {
            let arguments = call.values("post-renderer-args").into_iter().filter(|word| !word.is_empty());
            program.words.extend(arguments.map(String::from));
        }
        helm.args(guarded.arguments());
        self.instruct(
            &mut helm,
            Instructions { repair: repair.clone(), post_renderer, ..Instructions::default() },
        )?;
        Ok(helm)
    }

    /// Returns Helm's exit code.
    pub fn run(&self, call: &HelmCall, repair: Option<&Repair>) -> anyhow::Result<u8> {
        self.supervise(self.command(call, repair)?)
    }

    /// A plugin calls Helm through `HELM_BIN` or `PATH`. Both lead to this program, which guards each such
    /// call like any other. Also says whether one was guarded.
    pub fn run_plugin(&self, arguments: &[String]) -> anyhow::Result<(u8, bool)> {
        let stand_in = self.folder().join(command::program_name());
        plugin::link_file(&std::env::current_exe()?, &stand_in)?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths([self.folder().to_owned()].into_iter().chain(std::env::split_paths(&path)))?;
        let mut helm = command::helm()?;
        // Helm sets `HELM_BIN` to the name that it was started by.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::arg0(&mut helm, &stand_in);
        helm.args(arguments).env("PATH", path);
        self.instruct(&mut helm, Instructions::default())?;
        Ok((self.supervise(helm)?, self.outbox().exists()))
    }

    fn instruct(&self, helm: &mut Command, instructions: Instructions) -> anyhow::Result<()> {
        let (options, is_for_terminal) =
            (self.own_options.to_vec(), self.system.is_terminal(Channel::Stderr));
        let instructions = Instructions { options, outbox: self.outbox(), is_for_terminal, ..instructions };
        let file = self.folder().join("instructions.json");
        std::fs::write(&file, serde_json::to_vec(&instructions)?)?;
        helm.env(INSTRUCTIONS_VARIABLE, file);
        Ok(())
    }

    fn outbox(&self) -> PathBuf {
        self.folder().join("findings")
    }

    /// Shows what a Helm that has failed by itself has said, and returns its exit code.
    pub fn show_failure(&self, output: &Output) -> u8 {
        let from_post_renderer = std::fs::read(self.outbox()).unwrap_or_default();
        let _ = self.system.write(Channel::Stderr, &[&from_post_renderer[..], &output.stderr].concat());
        exit_code(output.status)
    }

    /// Waits for Helm, passing on the findings as soon as they are there, since `--wait` can take minutes.
    fn supervise(&self, mut helm: Command) -> anyhow::Result<u8> {
        let (finish, finished) = mpsc::channel();
        std::thread::spawn(move || finish.send(signals::run(&mut helm, Run::Real)));
        let mut outbox = None;
        loop {
            let ended = finished.recv_timeout(Duration::from_millis(50));
            let mut findings = Vec::new();
            outbox = outbox.or_else(|| std::fs::File::open(self.outbox()).ok());
            if outbox.as_mut().is_some_and(|file| file.read_to_end(&mut findings).is_ok()) {
                let _ = self.system.write(Channel::Stderr, &findings);
            }
            if !matches!(ended, Err(RecvTimeoutError::Timeout)) {
                return Ok(exit_code(ended?.context(command::NO_HELM)?.status));
            }
        }
    }
}

/// Runs a Helm command that changes nothing, and keeps what it prints.
pub fn captured(mut helm: Command) -> anyhow::Result<Output> {
    signals::run(helm.stdout(Stdio::piped()).stderr(Stdio::piped()), Run::Rehearsal).context(command::NO_HELM)
}

fn exit_code(status: ExitStatus) -> u8 {
    status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}
