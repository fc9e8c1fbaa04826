//! The command line.

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::run::{BASELINES, CLUSTER, JUDGING, MigrationOptions, Options, REPORTING, taking};

use crate::system::{Channel, System};

const AFTER_HELP: &str = "\
With no command it is a filter: manifests or a ResourceList on stdin, the same repaired on stdout.

Examples:
  kustomize build . | selector-guard --live | kubectl apply -f -
  selector-guard helm upgrade --install shop ./chart
  selector-guard check --baseline selectors.lock.yaml rendered.yaml
  selector-guard check --base origin/main
  selector-guard audit -n shop

Exit codes: 0 fine, warnings included; 1 an error finding; 2 unusable input or options.";

/// Keeps Kubernetes selectors stable, so that an upgrade does not die with `field is immutable`
#[derive(Parser)]
#[command(name = "selector-guard", bin_name = "selector-guard", version, after_help = AFTER_HELP)]
#[command(args = taking(&[BASELINES, CLUSTER, JUDGING, REPORTING, &["no_dry_run"]]), args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[arg(skip)]
    pub options: Options,
}

#[derive(Subcommand)]
pub enum Command {
    /// Set a kustomization up: the guard's entry, and a lock of what is running
    #[command(args = taking(&[CLUSTER, &["live", "accept", "verbose"]]))]
    Init(InitArgs),
    /// Say whether the API server would accept a render as it is
    #[command(args = taking(&[BASELINES, CLUSTER, JUDGING, REPORTING, &["no_dry_run"]]))]
    Check(CheckArgs),
    /// Reconnect Services to their pods after a failed upgrade
    #[command(args = taking(&[CLUSTER, &["config", "verbose"]]))]
    Mend(MendArgs),
    /// Say what in a cluster, a dump or a render is broken now, or will break the next upgrade
    #[command(args = taking(&[CLUSTER, JUDGING, REPORTING, &["live"]]))]
    Audit(AuditArgs),
    /// Write a SelectorLock, a small baseline to commit
    #[command(args = taking(&[BASELINES, CLUSTER, JUDGING, REPORTING]))]
    Lock(LockArgs),
    /// Write the repair as patches, for hosts that run no plugin
    #[command(args = taking(&[BASELINES, CLUSTER, JUDGING, REPORTING]))]
    Patches(PatchesArgs),
    /// Move running workloads to new selectors, or other immutable fields, without downtime
    #[command(args = taking(&[CLUSTER, JUDGING]))]
    Migrate(MigrateArgs),
    /// Run Helm with the guard in place, on Helm's own context and namespace
    #[command(args = taking(&[JUDGING, REPORTING, &["baseline", "strip", "no_dry_run"]]))]
    #[command(override_usage = "selector-guard [OPTIONS] helm [ARGS]...")]
    Helm(HelmArgs),
    /// Make the repair as the API server admits objects, for operators and hosts that run no plugin
    #[cfg(feature = "webhook")]
    #[command(subcommand)]
    Webhook(super::webhook_arguments::WebhookCommand),
    /// Say why a rule exists and what to do about it
    Explain {
        /// Without one, lists them all
        rule: Option<String>,
    },
    /// Print a shell's completion script
    #[cfg(not(target_family = "wasm"))]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, in roff
    #[cfg(not(target_family = "wasm"))]
    Man,
}

#[derive(Args)]
pub struct RenderArgs {
    /// The manifests: files, folders or a kustomization. With none, stdin
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
}

#[derive(Args)]
pub struct InitArgs {
    /// The kustomization that is applied. With `--live` the cluster is locked, and otherwise its build
    #[arg(value_name = "DIR", default_value = ".")]
    pub folder: String,
}

#[derive(Args)]
pub struct CheckArgs {
    /// The manifests: files or folders, or stdin. With `--base`, the part of the repository to check
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
    #[command(flatten)]
    pub branch: BranchArgs,
}

/// The options with which `check` and `patches` work on a Git repository.
#[derive(Args)]
pub struct BranchArgs {
    /// Compare the repository with the commit at which this branch left REF, such as origin/main
    #[arg(long, value_name = "REF", conflicts_with_all = ["baseline", "live", "context", "kubeconfig"])]
    pub base: Option<String>,
    /// With `--base`, render the charts with this values file. Repeat it to check each file by itself
    #[arg(long, value_name = "FILE", requires = "base")]
    pub values: Vec<String>,
    /// With `--base`, let kustomize run the repository's own functions. Only for branches that you trust
    #[arg(long, requires = "base")]
    pub enable_exec: bool,
}

#[cfg(feature = "cluster")]
impl BranchArgs {
    pub fn request<'r>(
        &'r self,
        base: &'r str,
        paths: &'r [String],
    ) -> crate::pull_request::BranchRequest<'r> {
        crate::pull_request::BranchRequest {
            base,
            paths,
            values: &self.values,
            runs_functions: self.enable_exec,
        }
    }
}

#[derive(Args)]
pub struct MendArgs {
    /// What failed: files, folders or a kustomization, or `-` for stdin. With none, the Helm releases that have failed
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
    /// Mend every namespace of the cluster
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// Act without asking
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct AuditArgs {
    /// A dump or a render: files or folders, or `-` for stdin. With none, `-n` or `-A` reads the cluster
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
    /// Audit every namespace of the cluster
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    pub all_namespaces: bool,
}

#[derive(Args)]
pub struct LockArgs {
    #[command(flatten)]
    pub render: RenderArgs,
    /// The lock to write. An existing one gains workloads and keeps its selectors
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<String>,
    /// Take the input as it is, whatever the existing lock says
    #[arg(long)]
    pub update: bool,
    /// Write nothing, and exit 1 if the lock would give another repair than a fresh one
    #[arg(long, requires = "output")]
    pub check: bool,
}

#[derive(Args)]
pub struct PatchesArgs {
    #[command(flatten)]
    pub render: RenderArgs,
    /// The program that will apply the patches
    #[arg(long = "for", value_name = "HOST", required_unless_present = "base", conflicts_with = "base")]
    pub patcher: Option<crate::output::patches::Patcher>,
    /// The file to write. An existing one keeps the patches that still fit
    #[arg(long, short, value_name = "FILE", conflicts_with = "base")]
    pub output: Option<String>,
    #[command(flatten)]
    pub branch: BranchArgs,
}

#[derive(Args)]
pub struct MigrateArgs {
    /// The manifests: files, folders or a kustomization, or stdin. With `--selector`, one KIND/NAME
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
    /// The selector to move to: K=V,... or as the API server's error message prints it
    #[arg(long, value_name = "K=V,...", requires = "paths", conflicts_with = "only")]
    pub selector: Option<String>,
    /// An operator's log or status. Each workload that a `field is immutable` error in it names is migrated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["paths", "selector"])]
    pub from_errors: Option<String>,
    /// End the pins that are marked on the namespace's workloads
    #[arg(long, conflicts_with_all = ["paths", "selector", "from_errors"])]
    pub pinned: bool,
    /// With `--pinned`, in every namespace
    #[arg(long, short = 'A', requires = "pinned", conflicts_with = "namespace")]
    pub all_namespaces: bool,
    #[command(flatten)]
    pub options: MigrationOptions,
}

#[derive(Args)]
pub struct HelmArgs {
    /// Helm's own arguments, or `migrate RELEASE [CHART]`. Options for the guard go before the word `helm`;
    /// `--accept`, `--no-dry-run`, `--report` and `--verbose` work after it too
    #[arg(value_name = "ARGS")]
    pub arguments: Vec<String>,
    /// The options that came before it.
    #[arg(skip)]
    pub own: Vec<String>,
}

impl Cli {
    pub fn from_arguments(arguments: &[String]) -> Result<Self, clap::Error> {
        let words = ["selector-guard"].into_iter().chain(arguments.iter().map(String::as_str));
        let matches = Self::command().try_get_matches_from(words)?;
        let mut innermost = &matches;
        while let Some((_, inner)) = innermost.subcommand() {
            innermost = inner;
        }
        Ok(Self { options: Options::given_in(innermost), ..Self::from_arg_matches(&matches)? })
    }

    /// The position of the command's name. A word before it may be an option's value, as in `--config audit`.
    fn command_position(arguments: &[String]) -> Option<usize> {
        let definition = Self::command();
        (0..arguments.len()).find(|position| {
            definition.find_subcommand(&arguments[*position]).is_some()
                && Self::from_arguments(&arguments[..*position]).is_ok()
        })
    }

    pub fn interpret(system: &dyn System, arguments: &[String]) -> Result<Self, clap::Error> {
        let Some((first, rest)) = arguments.split_first() else {
            if system.is_terminal(Channel::Stdin) {
                return Err(clap::Error::raw(
                    ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand,
                    Self::command().render_help(),
                ));
            }
            return Self::from_arguments(arguments);
        };
        // Options may come before the command too. They are the command's all the same, so they are moved behind it.
        if let Some(position) = Self::command_position(arguments) {
            let (before, from_command) = arguments.split_at(position);
            if from_command[0] == "helm" {
                // Helm has a `--namespace` too, so what follows the word must not reach the parser.
                #[cfg(feature = "cluster")]
                let (own, for_helm) = crate::helm::wrapper::own_options_among(&from_command[1..]);
                #[cfg(not(feature = "cluster"))]
                let (own, for_helm) = (Vec::new(), from_command[1..].to_vec());
                let own = [before, &own].concat();
                let options = Self::from_arguments(&[&from_command[..1], &own].concat())?.options;
                return Ok(Self {
                    command: Some(Command::Helm(HelmArgs { arguments: for_helm, own })),
                    options,
                });
            }
            let end_of_options =
                from_command.iter().position(|word| word == "--").unwrap_or(from_command.len());
            let (options, operands) = from_command.split_at(end_of_options);
            return Self::from_arguments(&[options, before, operands].concat());
        }
        let is_path = |word: &str| !word.starts_with('-') && word.contains(['/', '\\', '.']);
        if is_path(first) && !system.is_terminal(Channel::Stdin) {
            let mut cli = Self::from_arguments(rest)?;
            (cli.options.config, cli.options.is_legacy_plugin) = (Some(first.clone()), true);
            return Ok(cli);
        }
        Self::from_arguments(arguments)
    }
}
