//! The options that several commands have. Each command names those of them that it takes.

use clap::{Arg, ArgMatches, Args, Command};

use crate::input::Accept;
use crate::output::Format;

/// The options come in these groups. They are named as the fields of [`Options`] are.
pub const BASELINES: &[&str] = &["baseline", "live", "strip"];
pub const CLUSTER: &[&str] = &["context", "kubeconfig", "namespace"];
pub const JUDGING: &[&str] = &["config", "accept", "verbose"];
pub const REPORTING: &[&str] = &["report", "format"];

/// The definitions of these options, for a command that takes them. `--help` lists them after the command's own.
pub fn taking(groups: &[&[&str]]) -> Vec<Arg> {
    let (all, names) = (Options::augment_args(Command::new("")), groups.concat());
    let wanted = all.get_arguments().filter(|option| names.contains(&option.get_id().as_str()));
    wanted.map(|option| option.clone().display_order(100)).collect()
}

#[derive(Args, Clone, Default)]
pub struct Options {
    /// What is running: a lock, an earlier render or a `kubectl get` dump; a file or a folder
    #[arg(long, value_name = "PATH")]
    pub baseline: Vec<String>,
    /// Read what is running from the cluster
    #[arg(long)]
    pub live: bool,
    /// The kubeconfig context to read
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig to use, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<String>,
    /// The namespace of objects that name none
    #[arg(long, short, value_name = "NS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub namespace: Option<String>,
    /// Keep these keys out of the selectors of workloads that the baseline lacks
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub strip: Vec<String>,
    /// Make the errors about this object warnings. Globs work, so '*' only warns
    #[arg(long, value_name = "KIND/NAME", value_parser = |text: &str| Accept::try_from(text.to_owned()))]
    pub accept: Vec<Accept>,
    /// With a cluster, do not send the objects to the API server as dry runs
    #[arg(long)]
    pub no_dry_run: bool,
    /// A SelectorGuard resource, or a ConfigMap
    #[arg(long, value_name = "FILE")]
    pub config: Option<String>,
    /// Also write the findings here, as JSON; as SARIF with `--format sarif`; as Markdown if FILE ends in .md
    #[arg(long, value_name = "FILE")]
    pub report: Option<String>,
    /// How findings are printed
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Print every finding in full, those that only tell of a repair too
    #[arg(long)]
    pub verbose: bool,
    /// kustomize ran this as a legacy exec plugin, and `config` is a temporary copy of its entry.
    #[arg(skip)]
    pub is_legacy_plugin: bool,
}

impl Options {
    /// An option that the command does not take is left at its default.
    pub fn given_in(matches: &ArgMatches) -> Self {
        fn all<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Vec<T> {
            matches.try_get_many(name).ok().flatten().into_iter().flatten().cloned().collect()
        }
        Self {
            baseline: all(matches, "baseline"),
            live: all::<bool>(matches, "live") == [true],
            context: all(matches, "context").pop(),
            kubeconfig: all(matches, "kubeconfig").pop(),
            namespace: all(matches, "namespace").pop(),
            strip: all(matches, "strip"),
            accept: all(matches, "accept"),
            no_dry_run: all::<bool>(matches, "no_dry_run") == [true],
            config: all(matches, "config").pop(),
            report: all(matches, "report").pop(),
            format: all(matches, "format").pop().unwrap_or_default(),
            verbose: all::<bool>(matches, "verbose") == [true],
            is_legacy_plugin: false,
        }
    }
}

/// Those of both `migrate` and `helm migrate`.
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
    /// Keep the progress and the original objects in this file, instead of in Secrets in the cluster
    #[arg(long, value_name = "FILE")]
    pub journal: Option<String>,
}
