//! Implements `selector-guard helm ...`, which runs the real Helm with selector-guard as its post-renderer.
//!
//! Two selector-guard processes are involved. The wrapper is the process that the user started. It starts Helm, and
//! Helm (or a Helm plugin) starts selector-guard a second time. Helm may hide what that second process prints, so
//! the two communicate through files in a temporary folder. The wrapper writes [`Instructions`] to one file. The
//! second process appends its messages to another file, the outbox, which the wrapper copies to stderr.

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
use self::values::InputCopies;
use crate::system::{Channel, System};

pub use arguments::{CLUSTER_OPTIONS, DryRun, HelmCall, Route, own_options_among};
pub use command::{PROBE_VARIABLE, is_helm_3};
pub use post_renderer::Repair;
pub use relay::Relayed;

/// The only argument that Helm passes when it starts selector-guard as the wrapper's post-renderer.
pub const POST_RENDER: &str = "--post-render-for-helm-command";
/// The environment variable that holds the path of the [`Instructions`] file.
const INSTRUCTIONS_VARIABLE: &str = "SELECTOR_GUARD_INSTRUCTIONS";

/// What the wrapper tells the selector-guard process that Helm or a plugin starts.
#[derive(Default, Serialize, Deserialize)]
pub struct Instructions {
    /// The options that the user gave to selector-guard itself, such as `--accept`.
    pub options: Vec<String>,
    pub repair: Repair,
    /// The user's own post-renderer, which runs before the repair.
    post_renderer: Option<Program>,
    /// The file to write messages to, in place of stderr.
    outbox: PathBuf,
    /// Whether the wrapper's stderr is a terminal, so that messages may be coloured.
    is_for_terminal: bool,
}

/// A command line, and the extra environment variables to run it with.
#[derive(Serialize, Deserialize)]
struct Program {
    words: Vec<String>,
    environment: Vec<(String, String)>,
}

/// Builds and runs commands for the real Helm, and owns the temporary files that they need.
pub struct Helm<'h> {
    system: &'h dyn System,
    own_options: &'h [String],
    /// Holds the instructions, the outbox and the rehearsal's kubeconfig. Only the current user can read it.
    folder: tempfile::TempDir,
    copies: InputCopies,
}

impl<'h> Helm<'h> {
    pub fn new(system: &'h dyn System, own_options: &'h [String]) -> anyhow::Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("selector-guard-").tempdir()?;
        signals::listen(folder.path().to_owned())?;
        Ok(Self { system, own_options, folder, copies: InputCopies::default() })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Replaces inputs that can be read only once, such as `--values -`, by copies, so that the command line can be
    /// run more than once.
    pub fn make_repeatable(&mut self, call: &mut HelmCall) -> anyhow::Result<()> {
        self.copies = InputCopies::make(call)?;
        Ok(())
    }

    /// Builds the Helm command for `call`.
    ///
    /// With a `repair`, selector-guard becomes Helm's post-renderer, and runs the user's own post-renderer first.
    /// Without a repair the arguments stay as they were typed, so Helm stores exactly what it would store
    /// unguarded.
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

    /// Runs Helm for real, and returns its exit code.
    pub fn run(&self, call: &HelmCall, repair: Option<&Repair>) -> anyhow::Result<u8> {
        self.supervise(self.command(call, repair)?)
    }

    /// Runs a Helm plugin, as in `helm secrets upgrade`. Returns the exit code, and whether selector-guard handled
    /// any Helm call that the plugin made.
    ///
    /// A plugin finds Helm through `HELM_BIN` or `PATH`. Both are made to lead to a link to selector-guard, which
    /// guards the plugin's Helm calls like any other.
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

    /// Writes the instructions file, and puts its path into Helm's environment.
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

    /// Prints the messages of a captured Helm run that failed, after those of its post-renderer. Returns Helm's
    /// exit code.
    pub fn show_failure(&self, output: &Output) -> u8 {
        let from_post_renderer = std::fs::read(self.outbox()).unwrap_or_default();
        let _ = self.system.write(Channel::Stderr, &[&from_post_renderer[..], &output.stderr].concat());
        exit_code(output.status)
    }

    /// Runs Helm and returns its exit code. Findings are copied from the outbox to stderr as soon as they appear,
    /// because Helm can take minutes with `--wait`.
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

/// Runs a Helm command that changes nothing in the cluster, and returns its output instead of printing it.
pub fn captured(mut helm: Command) -> anyhow::Result<Output> {
    signals::run(helm.stdout(Stdio::piped()).stderr(Stdio::piped()), Run::Rehearsal).context(command::NO_HELM)
}

fn exit_code(status: ExitStatus) -> u8 {
    status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}
