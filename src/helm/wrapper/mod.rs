//! `selector-guard helm ...`: the ways to run Helm with the guard in place.
//!
//! Helm starts a post-renderer or a plugin itself, and may hide what that prints. So this program, started
//! again by them, reads its instructions from a file and leaves its findings in another, to be passed on.

mod arguments;
mod checks;
mod command;
mod plugin;
pub mod post_renderer;
mod relay;
pub mod release;
pub mod rollback;
pub mod upgrade;
mod values;

use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::final_newline::FinalString;
use crate::cluster::Target;
use crate::system::{Channel, System};

pub use arguments::{DryRun, HelmCall, Route};
pub use command::is_helm_3;
pub use relay::Relayed;

/// The one argument of this program as Helm's post-renderer.
pub const POST_RENDER: &str = "--post-render-for-helm-command";
const INSTRUCTIONS_VARIABLE: &str = "SELECTOR_GUARD_INSTRUCTIONS";

#[derive(Default, Serialize, Deserialize)]
pub struct Instructions {
    /// The guard's own options.
    pub options: Vec<String>,
    pub target: Target,
    pub first_render: Option<FirstRender>,
    /// Nothing will be applied, and `lookup` finds nothing.
    pub is_preview: bool,
    /// The user's own post-renderer.
    post_renderer: Option<Program>,
    outbox: PathBuf,
    is_for_terminal: bool,
}

/// What the post-renderer needs to know of a render that has been judged and reported already.
#[derive(Serialize, Deserialize)]
pub struct FirstRender {
    /// The hooks that Helm will not show it.
    pub hooks: String,
    pub final_strings: Vec<FinalString>,
}

#[derive(Serialize, Deserialize)]
struct Program {
    words: Vec<String>,
    environment: Vec<(String, String)>,
}

/// Each way to run Helm returns Helm's exit code.
pub struct Helm<'h> {
    system: &'h dyn System,
    own_options: &'h [String],
    /// Only its owner can read it, since values and instructions may have secrets.
    folder: tempfile::TempDir,
}

impl<'h> Helm<'h> {
    pub fn new(system: &'h dyn System, own_options: &'h [String]) -> anyhow::Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        Ok(Self { system, own_options, folder: builder.prefix("selector-guard-").tempdir()? })
    }

    /// The same command line, with a copy in place of any values that can be read only once.
    pub fn with_values_copied(&self, arguments: &[String]) -> anyhow::Result<Vec<String>> {
        values::copied_to(self.folder.path(), arguments)
    }

    pub fn run(&self, arguments: &[String]) -> anyhow::Result<u8> {
        let mut helm = command::helm()?;
        helm.args(arguments);
        command::supervise(self.system, helm, &self.outbox())
    }

    pub fn run_with_post_renderer(
        &self,
        call: &HelmCall,
        first_render: Option<FirstRender>,
    ) -> anyhow::Result<u8> {
        let executable = std::env::current_exe()?;
        let mut helm = command::helm()?;
        let (options, mut post_renderer) = if is_helm_3()? {
            let own = [
                format!("--post-renderer={}", executable.display()),
                format!("--post-renderer-args={POST_RENDER}"),
            ];
            (
                own.to_vec(),
                call.post_renderer.clone().map(|path| Program { words: vec![path], environment: Vec::new() }),
            )
        } else {
            let (installed, plugins) =
                (command::ask_helm(&["env", "HELM_PLUGINS"])?, self.folder.path().join("plugins"));
            plugin::install_in(&plugins, &installed)?;
            helm.env(plugin::EXECUTABLE_VARIABLE, &executable).env("HELM_PLUGINS", plugins);
            let users = call.post_renderer.as_ref().map(|name| plugin::find(name, &installed)).transpose()?;
            (vec![format!("--post-renderer={}", plugin::NAME)], users)
        };
        if let Some(program) = &mut post_renderer {
            program.words.extend(call.post_renderer_arguments.clone());
        }
        helm.args(call.arguments_with(&options));
        let (target, is_preview) = (call.target.clone(), call.is_preview());
        self.run_instructed(
            helm,
            Instructions { target, first_render, is_preview, post_renderer, ..Instructions::default() },
        )
    }

    /// A plugin calls Helm through `HELM_BIN` or `PATH`. Both lead to this program, which guards each such
    /// call like any other. Also says whether one was guarded.
    pub fn run_plugin(&self, arguments: &[String]) -> anyhow::Result<(u8, bool)> {
        let stand_in = self.folder.path().join(command::program_name());
        plugin::link_file(&std::env::current_exe()?, &stand_in)?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(
            [self.folder.path().to_owned()].into_iter().chain(std::env::split_paths(&path)),
        )?;
        let mut helm = command::helm()?;
        // Helm sets `HELM_BIN` to the name that it was started by.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::arg0(&mut helm, &stand_in);
        helm.args(arguments).env("PATH", path);
        Ok((self.run_instructed(helm, Instructions::default())?, self.outbox().exists()))
    }

    fn run_instructed(&self, mut helm: Command, instructions: Instructions) -> anyhow::Result<u8> {
        let (options, is_for_terminal) =
            (self.own_options.to_vec(), self.system.is_terminal(Channel::Stderr));
        let instructions = Instructions { options, outbox: self.outbox(), is_for_terminal, ..instructions };
        let file = self.folder.path().join("instructions.json");
        std::fs::write(&file, serde_json::to_vec(&instructions)?)?;
        helm.env(INSTRUCTIONS_VARIABLE, file);
        command::supervise(self.system, helm, &self.outbox())
    }

    fn outbox(&self) -> PathBuf {
        self.folder.path().join("findings")
    }
}
