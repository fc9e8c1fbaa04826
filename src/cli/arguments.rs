//! Defines the commands and their arguments, and parses a command line.
//!
//! clap prints the doc comments of the commands and options as `--help`, so those are written for users. The options
//! that several commands share are in `run/options.rs`.

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::run::{BASELINES, CLUSTER, JUDGING, MigrationOptions, Options, REPORTING, taking};

use crate::system::{Channel, System};

const AFTER_HELP: &str = "\
With no command, selector-guard is a filter. It reads manifests (or a KRM function's ResourceList) on
stdin, repairs the selectors that the API server would refuse, and writes the result to stdout.

Terms:
  render    the manifests that you are about to apply, such as the output of `kustomize build`
  baseline  what is running now: the cluster (--live), or files that describe it (--baseline)
  workload  an object with an immutable selector and a pod template, such as a Deployment
  pin       a repair that keeps a workload's running selector in place of the rendered one
  lock      a small file (kind: SelectorLock) that records the running selectors, to use as a baseline
  finding   an error, a warning or a note that selector-guard reports

Examples:
  kustomize build . | selector-guard --live | kubectl apply -f -
  selector-guard helm upgrade --install shop ./chart
  selector-guard check --baseline selectors.lock.yaml rendered.yaml
  selector-guard check --base origin/main
  selector-guard audit -n shop

Exit codes: 0 success, even with warnings; 1 an error was found; 2 the input or the options cannot be used.";

/// Keeps Kubernetes selectors stable, so that an upgrade does not fail with `field is immutable`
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
    /// Add selector-guard to a kustomization, and record the running selectors in a lock file
    ///
    /// Writes selector-guard.yaml and selectors.lock.yaml beside kustomization.yaml, and lists the first
    /// under `transformers:`. Later builds keep the selectors that the lock file records.
    #[command(verbatim_doc_comment)]
    #[command(args = taking(&[CLUSTER, &["live", "accept", "verbose"]]))]
    Init(InitArgs),
    /// Check whether the API server would accept these manifests as an upgrade, without changing anything
    ///
    /// Compares the manifests with what is running: the cluster (--live), files (--baseline), or another
    /// Git branch (--base). Exits with 1 if it finds an error, such as a changed Deployment selector.
    #[command(verbatim_doc_comment)]
    #[command(args = taking(&[BASELINES, CLUSTER, JUDGING, REPORTING, &["no_dry_run"]]))]
    Check(CheckArgs),
    /// Reconnect Services to their pods after a failed upgrade
    ///
    /// An upgrade that fails with `field is immutable` has often changed the Service already, so the
    /// Service selects no running pod. This command corrects the selectors of such Services,
    /// PodDisruptionBudgets and policies. It shows the changes and asks before it makes them.
    #[command(verbatim_doc_comment)]
    #[command(args = taking(&[CLUSTER, &["config", "verbose"]]))]
    Mend(MendArgs),
    /// Find selectors that are broken now or will break the next upgrade, in a cluster or in manifests
    #[command(args = taking(&[CLUSTER, JUDGING, REPORTING, &["live"]]))]
    Audit(AuditArgs),
    /// Record the selectors of these manifests in a lock file, to commit and use as a baseline
    ///
    /// Pass the lock file to later runs with --baseline. They then know which selectors are running without
    /// access to the cluster.
    #[command(verbatim_doc_comment)]
    #[command(args = taking(&[BASELINES, CLUSTER, JUDGING, REPORTING]))]
    Lock(LockArgs),
    /// Write the repair as patches to commit, for Argo CD, Flux or `kubectl apply -k`
    ///
    /// Those tools run no kustomize plugin, so they cannot run selector-guard. The patches keep the running
    /// selectors in its place.
    #[command(verbatim_doc_comment)]
    #[command(args = taking(&[BASELINES, CLUSTER, JUDGING, REPORTING]))]
    Patches(PatchesArgs),
    /// Change the selector (or another immutable field) of running workloads, keeping their pods in service
    ///
    /// Deletes each Deployment, StatefulSet or DaemonSet without its pods, and creates it again to adopt
    /// them. Prints the plan, including any downtime that a rollout would cause, and asks before it acts.
    /// If it is interrupted, run the same command again to finish.
    #[command(verbatim_doc_comment)]
    #[command(args = taking(&[CLUSTER, JUDGING]))]
    Migrate(MigrateArgs),
    /// Run a Helm command, and repair the selectors in what it installs or upgrades
    ///
    /// For example: selector-guard helm upgrade --install shop ./chart
    ///
    /// The cluster and the namespace are the ones that Helm itself uses.
    #[command(verbatim_doc_comment)]
    #[command(args = taking(&[JUDGING, REPORTING, &["baseline", "strip", "no_dry_run"]]))]
    #[command(override_usage = "selector-guard [OPTIONS] helm [ARGS]...")]
    Helm(HelmArgs),
    /// Install or run an admission webhook that repairs selectors, for operators and GitOps tools
    #[cfg(feature = "webhook")]
    #[command(subcommand)]
    Webhook(super::webhook_arguments::WebhookCommand),
    /// Explain a rule that a finding names, and what to do about it
    Explain {
        /// The rule's name, such as selector-pinned. Leave it out to list all rules
        rule: Option<String>,
    },
    /// Print the tab completion script for a shell
    #[cfg(not(target_family = "wasm"))]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, in the roff format that `man` reads
    #[cfg(not(target_family = "wasm"))]
    Man,
}

#[derive(Args)]
pub struct RenderArgs {
    /// The manifests to read: files, folders or a kustomization's folder. Without a PATH, reads stdin
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
}

#[derive(Args)]
pub struct InitArgs {
    /// The folder of the kustomization that you apply. Its current build is taken to be what is running, unless you
    /// pass `--live`
    #[arg(value_name = "DIR", default_value = ".")]
    pub folder: String,
}

#[derive(Args)]
pub struct CheckArgs {
    /// The files or folders to check; without a PATH, stdin. With `--base`, the part of the repository to check
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
    #[command(flatten)]
    pub branch: BranchArgs,
}

/// The options with which `check` and `patches` work on a Git repository.
#[derive(Args)]
pub struct BranchArgs {
    /// Take a Git branch, such as origin/main, to be what is running. Compares with the commit where your branch
    /// left REF
    #[arg(long, value_name = "REF", conflicts_with_all = ["baseline", "live", "context", "kubeconfig"])]
    pub base: Option<String>,
    /// With `--base`, render Helm charts with this values file. If repeated, each file is checked separately
    #[arg(long, value_name = "FILE", requires = "base")]
    pub values: Vec<String>,
    /// With `--base`, let kustomize run the repository's exec functions. Use it only on branches that you trust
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
    /// The manifests that failed to apply: files, folders, a kustomization, or `-` for stdin. Without a PATH, uses failed Helm releases
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
    /// Look for disconnected Services in every namespace of the cluster
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// Make the changes without asking for confirmation
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct AuditArgs {
    /// Manifests or `kubectl get -o yaml` output: files, folders, or `-` for stdin. To audit the cluster, give `-n` or `-A` instead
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
    /// Write the lock to this file instead of stdout. An existing lock keeps its selectors, and new workloads are added
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<String>,
    /// Replace the existing lock with what the manifests say. Use this to approve a deliberate selector change
    #[arg(long)]
    pub update: bool,
    /// Write nothing, and exit with 1 if the lock file is missing, or so out of date that repairs would differ
    #[arg(long, requires = "output")]
    pub check: bool,
}

#[derive(Args)]
pub struct PatchesArgs {
    #[command(flatten)]
    pub render: RenderArgs,
    /// The tool that will apply the patches
    #[arg(long = "for", value_name = "HOST", required_unless_present = "base", conflicts_with = "base")]
    pub patcher: Option<crate::output::patches::Patcher>,
    /// Write the patches to this file instead of stdout. Patches already in the file are kept if they still apply
    #[arg(long, short, value_name = "FILE", conflicts_with = "base")]
    pub output: Option<String>,
    #[command(flatten)]
    pub branch: BranchArgs,
}

#[derive(Args)]
pub struct MigrateArgs {
    /// Manifests with the new selectors: files, folders, a kustomization, or stdin. With `--selector`, one workload, such as deployment/web
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
    /// The new selector for one workload, such as app=web,team=a. You can also paste it from a `field is immutable`
    /// error
    #[arg(long, value_name = "K=V,...", requires = "paths", conflicts_with = "only")]
    pub selector: Option<String>,
    /// Read an operator's log or status, and give each workload the selector that its `field is immutable` error
    /// quotes
    #[arg(long, value_name = "FILE", conflicts_with_all = ["paths", "selector"])]
    pub from_errors: Option<String>,
    /// Give each workload in the namespace that selector-guard has pinned the selector that its manifests asked for
    #[arg(long, conflicts_with_all = ["paths", "selector", "from_errors"])]
    pub pinned: bool,
    /// With `--pinned`, migrate the pinned workloads of every namespace
    #[arg(long, short = 'A', requires = "pinned", conflicts_with = "namespace")]
    pub all_namespaces: bool,
    #[command(flatten)]
    pub options: MigrationOptions,
}

#[derive(Args)]
pub struct HelmArgs {
    /// The arguments to pass to Helm, or `migrate RELEASE [CHART]` to change a release's selectors. Put
    /// selector-guard's own options before the word `helm`; only `--accept`, `--no-dry-run`, `--report` and
    /// `--verbose` also work after it
    #[arg(value_name = "ARGS")]
    pub arguments: Vec<String>,
    /// selector-guard's own options, from before or after the word `helm`.
    #[arg(skip)]
    pub own: Vec<String>,
}

impl Cli {
    /// Parses the arguments (without the program's name) in the order given, and collects the shared options of the
    /// innermost subcommand.
    pub fn from_arguments(arguments: &[String]) -> Result<Self, clap::Error> {
        let words = ["selector-guard"].into_iter().chain(arguments.iter().map(String::as_str));
        let matches = Self::command().try_get_matches_from(words)?;
        let mut innermost = &matches;
        while let Some((_, inner)) = innermost.subcommand() {
            innermost = inner;
        }
        Ok(Self { options: Options::given_in(innermost), ..Self::from_arg_matches(&matches)? })
    }

    /// Returns the position of the subcommand's name, if there is one. A word only counts if the words before it
    /// parse by themselves, because it may be an option's value, as `audit` is in `--config audit`.
    fn command_position(arguments: &[String]) -> Option<usize> {
        let definition = Self::command();
        (0..arguments.len()).find(|position| {
            definition.find_subcommand(&arguments[*position]).is_some()
                && Self::from_arguments(&arguments[..*position]).is_ok()
        })
    }

    /// Parses a command line, including the forms that clap cannot parse by itself: options before the subcommand,
    /// Helm's arguments after `helm`, and the call that kustomize makes to a legacy exec plugin. With no arguments
    /// and a terminal on stdin, returns the help text as the error.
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
        // clap only accepts a subcommand's options after its name, so `-n shop audit` is parsed as `audit -n shop`.
        if let Some(position) = Self::command_position(arguments) {
            let (before, from_command) = arguments.split_at(position);
            if from_command[0] == "helm" {
                // Helm has a `--namespace` too, so Helm's arguments must not reach clap.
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
        // kustomize calls a legacy exec plugin with the path of its config as the first argument.
        let is_path = |word: &str| !word.starts_with('-') && word.contains(['/', '\\', '.']);
        if is_path(first) && !system.is_terminal(Channel::Stdin) {
            let mut cli = Self::from_arguments(rest)?;
            (cli.options.config, cli.options.is_legacy_plugin) = (Some(first.clone()), true);
            return Ok(cli);
        }
        Self::from_arguments(arguments)
    }
}
