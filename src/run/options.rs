//! The options that several commands share. Each command lists the ones that it accepts with [`taking`]. clap prints
//! the doc comments of the fields as `--help`, so those are written for users.

use clap::{Arg, ArgMatches, Args, Command};

use crate::input::Accept;
use crate::output::Format;

/// This and the constants below are groups of options to pass to [`taking`]. Each name is a field of [`Options`].
pub const BASELINES: &[&str] = &["baseline", "live", "strip"];
pub const CLUSTER: &[&str] = &["context", "kubeconfig", "namespace"];
pub const JUDGING: &[&str] = &["config", "accept", "verbose"];
pub const REPORTING: &[&str] = &["report", "format"];

/// Returns clap's definitions of the options in these groups, for a command that accepts them. `--help` lists them
/// after the command's own options.
pub fn taking(groups: &[&[&str]]) -> Vec<Arg> {
    let (all, names) = (Options::augment_args(Command::new("")), groups.concat());
    let wanted = all.get_arguments().filter(|option| names.contains(&option.get_id().as_str()));
    wanted.map(|option| option.clone().display_order(100)).collect()
}

#[derive(Args, Clone, Default)]
pub struct Options {
    /// A file or folder that shows what is running: a lock, the manifests last applied, or `kubectl get -o yaml`
    /// output. Can be repeated
    #[arg(long, value_name = "PATH")]
    pub baseline: Vec<String>,
    /// Read what is running from the cluster
    #[arg(long)]
    pub live: bool,
    /// The kubeconfig context to use, instead of the current one
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig to use, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<String>,
    /// The namespace to work in. Objects without `metadata.namespace` are taken to be in it
    #[arg(long, short, value_name = "NS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub namespace: Option<String>,
    /// Label keys to remove from the selectors of workloads that are not in the baseline, such as
    /// 'app.kubernetes.io/version,helm.sh/*'
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub strip: Vec<String>,
    /// Go ahead despite errors about this object, such as Service/web, and report them as warnings. Takes globs: '*'
    /// means every object
    #[arg(long, value_name = "KIND/NAME", value_parser = |text: &str| Accept::try_from(text.to_owned()))]
    pub accept: Vec<Accept>,
    /// When using a cluster, skip the server-side dry run that checks whether the API server accepts each object
    #[arg(long)]
    pub no_dry_run: bool,
    /// Read settings from this file, which holds a SelectorGuard resource or a ConfigMap with the same fields
    #[arg(long, value_name = "FILE")]
    pub config: Option<String>,
    /// Also write the findings to this file: as Markdown if its name ends in .md, as SARIF with `--format sarif`,
    /// otherwise as JSON
    #[arg(long, value_name = "FILE")]
    pub report: Option<String>,
    /// The format in which to print the findings
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Print more detail: every finding in full, including successful repairs, and every step of a migration's plan
    #[arg(long)]
    pub verbose: bool,
    /// Whether kustomize ran this program as a legacy exec plugin. If so, `config` is kustomize's temporary copy of
    /// the SelectorGuard resource.
    #[arg(skip)]
    pub is_legacy_plugin: bool,
}

impl Options {
    /// Reads the shared options from a parsed command line. An option that the command does not accept gets its
    /// default.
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

/// The options that `migrate` and `helm migrate` share.
#[derive(Args)]
pub struct MigrationOptions {
    /// Migrate only this workload, such as deployment/web. Can be repeated
    #[arg(long, value_name = "KIND/NAME")]
    pub only: Vec<String>,
    /// Allow a new selector that also matches another workload's pods, if the manifests ask for that overlap
    #[arg(long)]
    pub allow_overlap: bool,
    /// Grow a StatefulSet's PersistentVolumeClaims to the size in the manifests. This cannot be undone
    #[arg(long)]
    pub expand_claims: bool,
    /// Carry out the plan without asking for confirmation
    #[arg(long, short)]
    pub yes: bool,
    /// How long to wait for each rollout, such as 90s or 10m
    #[arg(long, default_value = "10m", value_name = "DURATION")]
    pub timeout: String,
    /// Save the progress and the original objects, which are needed to resume, in this file instead of in Secrets in
    /// the cluster
    #[arg(long, value_name = "FILE")]
    pub journal: Option<String>,
}
