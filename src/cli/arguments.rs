//! The command line.

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::input::Accept;
use crate::output::Format;
use crate::system::{Channel, System};

const AFTER_HELP: &str = "\
With no command it is a filter: manifests or a ResourceList on stdin, the same repaired on stdout.

Examples:
  kustomize build . | selector-guard --live | kubectl apply -f -
  selector-guard helm upgrade --install shop ./chart
  selector-guard check --baseline selectors.lock.yaml rendered.yaml
  selector-guard check --base origin/main overlays/*
  selector-guard audit -n shop

Exit codes: 0 fine, warnings included; 1 an error finding; 2 unusable input or options.";

/// Keeps Kubernetes selectors stable, so that an upgrade does not die with `field is immutable`
#[derive(Parser)]
#[command(name = "selector-guard", bin_name = "selector-guard", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// What is running: a lock, an earlier render or a `kubectl get` dump; a file or a folder
    #[arg(long, global = true, value_name = "PATH")]
    pub baseline: Vec<String>,
    /// Read what is running from the cluster
    #[arg(long, global = true)]
    pub live: bool,
    /// The kubeconfig context to read
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig to use, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<String>,
    /// The namespace of objects that name none
    #[arg(long, short, global = true, value_name = "NS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub namespace: Option<String>,
    /// Keep these keys out of the selectors of workloads that the baseline lacks
    #[arg(long, global = true, value_name = "GLOB", value_delimiter = ',')]
    pub strip: Vec<String>,
    /// Make the errors about this object warnings. Globs work, so '*' only warns
    #[arg(long, global = true, value_name = "KIND/NAME", value_parser = |text: &str| Accept::try_from(text.to_owned()))]
    pub accept: Vec<Accept>,
    /// With a cluster, do not send the objects to the API server as dry runs
    #[arg(long, global = true)]
    pub no_dry_run: bool,
    /// A SelectorGuard resource, or a ConfigMap
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<String>,
    /// Also write the findings here, as JSON; as SARIF with `--format sarif`; as Markdown if FILE ends in .md
    #[arg(long, global = true, value_name = "FILE")]
    pub report: Option<String>,
    /// How findings are printed
    #[arg(long, global = true, value_enum, default_value_t)]
    pub format: Format,
    /// Print every finding in full, those that only tell of a repair too
    #[arg(long, global = true)]
    pub verbose: bool,
    /// kustomize ran this as a legacy exec plugin, and `config` is a temporary copy of its entry.
    #[arg(skip)]
    pub is_legacy_plugin: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Set a kustomization up: the guard's entry, and a lock of what is running
    Init(InitArgs),
    /// Say whether the API server would accept a render as it is
    Check(CheckArgs),
    /// Give Services, budgets and policies that a failed upgrade cut off their pods back
    Mend(MendArgs),
    /// Say what in a cluster, a dump or a render is broken now, or will break the next upgrade
    Audit(AuditArgs),
    /// Write a SelectorLock, a small baseline to commit
    Lock(LockArgs),
    /// Write the repair as patches, for hosts that run no plugin
    Patches(PatchesArgs),
    /// Move running workloads to new selectors, or other immutable fields, without downtime
    Migrate(MigrateArgs),
    /// Run Helm with the guard in place, on Helm's own context and namespace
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
    /// The render: files or folders. With none, stdin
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
    /// The render: files or folders, or stdin. With `--base`, also kustomizations and charts
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
    /// Judge each PATH against itself, as it was where this branch left that git ref
    #[arg(long, value_name = "REF", requires = "paths")]
    pub base: Option<String>,
    /// Render the charts with this file. Each one given is checked by itself
    #[arg(long, value_name = "FILE", requires = "base")]
    pub values: Vec<String>,
    /// Let kustomize run the repository's functions, and not only the guard
    #[arg(long, requires = "base")]
    pub enable_exec: bool,
}

#[derive(Args)]
pub struct MendArgs {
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
    #[arg(long, short = 'A')]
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
    /// Who applies the patches
    #[arg(long = "for", value_name = "HOST")]
    pub patcher: crate::output::patches::Patcher,
    /// The file to write. An existing one keeps the patches that still fit
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<String>,
}

#[derive(Args)]
pub struct MigrateArgs {
    /// The render: files or folders, or stdin. With `--selector`, one KIND/NAME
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
    pub manner: MigrationOptions,
}

/// Those that `helm migrate` has too.
#[derive(Args)]
pub struct MigrationOptions {
    /// Migrate only this workload
    #[arg(long, value_name = "KIND/NAME")]
    pub only: Vec<String>,
    /// Accept selectors that match each other's pods, where the render has them so
    #[arg(long)]
    pub allow_overlap: bool,
    /// Grow a StatefulSet's claims to the size in the render
    #[arg(long)]
    pub expand_claims: bool,
    /// Act without asking
    #[arg(long, short)]
    pub yes: bool,
    /// How long to wait for each rollout, such as 90s or 10m
    #[arg(long, default_value = "10m", value_name = "DURATION")]
    pub timeout: String,
    /// Where progress and the original objects are saved [default: in the working directory]
    #[arg(long, value_name = "FILE")]
    pub journal: Option<String>,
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
        Self::try_parse_from(["selector-guard"].into_iter().chain(arguments.iter().map(String::as_str)))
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
        // Helm has a `--namespace` too, so what follows the word must not reach the parser.
        for position in (0..arguments.len()).filter(|position| arguments[*position] == "helm") {
            if let Ok(Self { command: Some(Command::Helm(_)), .. }) =
                Self::from_arguments(&arguments[..=position])
            {
                let (own, for_helm) = own_options_among(&arguments[position + 1..]);
                let own = [&arguments[..position], &own].concat();
                let options = Self::from_arguments(&own)?.options;
                return Ok(Self {
                    command: Some(Command::Helm(HelmArgs { arguments: for_helm, own })),
                    options,
                });
            }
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

/// Splits off the options that this program's own advice tells people to add. Helm has none of these names.
fn own_options_among(arguments: &[String]) -> (Vec<String>, Vec<String>) {
    let (mut own, mut for_helm) = (Vec::new(), Vec::new());
    let mut words = arguments.iter().cloned();
    while let Some(word) = words.next() {
        match word.split('=').next().unwrap_or_default() {
            "--" => for_helm.extend([word].into_iter().chain(&mut words)),
            "--description" | "--password" if !word.contains('=') => {
                for_helm.extend([word].into_iter().chain(words.next()))
            }
            "--accept" | "--report" if !word.contains('=') => {
                own.extend([word].into_iter().chain(words.next()))
            }
            "--accept" | "--report" | "--verbose" | "--no-dry-run" => own.push(word),
            _ => for_helm.push(word),
        }
    }
    (own, for_helm)
}
