//! Interprets a Helm command line: which command it runs, with which options, and against which cluster. Also
//! builds variants of the command line with options added or removed.

use super::flags::{self, Flag, Word};
use crate::cluster::Target;

/// The Helm commands that render a chart.
const RENDERING: [&str; 3] = ["install", "upgrade", "template"];
/// The options that say which cluster to talk to, and as whom.
pub const CLUSTER_OPTIONS: [&str; 9] = [
    "kubeconfig",
    "kube-context",
    "kube-apiserver",
    "kube-token",
    "kube-ca-file",
    "kube-tls-server-name",
    "kube-insecure-skip-tls-verify",
    "kube-as-user",
    "kube-as-group",
];
/// Helm's other built-in commands, with their aliases. A command that is in neither list belongs to a plugin.
const NOT_RENDERING: [&str; 33] = [
    "__complete",
    "completion",
    "create",
    "del",
    "delete",
    "dep",
    "dependencies",
    "dependency",
    "env",
    "fetch",
    "get",
    "help",
    "hist",
    "history",
    "inspect",
    "lint",
    "list",
    "ls",
    "package",
    "plugin",
    "pull",
    "push",
    "registry",
    "repo",
    "rollback",
    "search",
    "show",
    "status",
    "test",
    "un",
    "uninstall",
    "verify",
    "version",
];

/// The sort of Helm command, which decides how selector-guard handles it.
#[derive(Debug, PartialEq)]
pub enum Route<'r> {
    /// A command that renders no release, such as `helm list`. It is passed to Helm unchanged.
    Harmless,
    /// `install` or `upgrade`.
    Release,
    Template,
    /// `rollback`, which applies a stored manifest and runs no post-renderer.
    Rollback,
    /// `helm migrate`, which is a command of selector-guard and not of Helm.
    Migration,
    /// A plugin, which may call Helm in turn, as `helm secrets upgrade` does.
    Plugin(&'r str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DryRun {
    Client,
    Server,
}

/// A parsed Helm command line, without the program name.
#[derive(Clone, Debug, PartialEq)]
pub struct HelmCall {
    pub words: Vec<Word>,
}

impl HelmCall {
    pub fn read(arguments: &[String]) -> Self {
        Self { words: flags::split(arguments) }
    }

    /// Turns the parsed command line back into arguments for Helm.
    pub fn arguments(&self) -> Vec<String> {
        let typed = |word: &Word| match word {
            Word::Operand(text) => vec![text.clone()],
            Word::Option(flag) => flag.typed.clone(),
            Word::EndOfOptions => vec!["--".to_owned()],
        };
        self.words.iter().flat_map(typed).collect()
    }

    /// Returns the words that are not options, such as `["upgrade", "web", "./chart"]`.
    pub fn operands(&self) -> Vec<&str> {
        self.words
            .iter()
            .filter_map(|word| if let Word::Operand(text) = word { Some(text.as_str()) } else { None })
            .collect()
    }

    fn flags(&self) -> impl Iterator<Item = &Flag> {
        self.words.iter().filter_map(|word| if let Word::Option(flag) = word { Some(flag) } else { None })
    }

    /// Returns every value given for the option. A switch without `=`, such as `--wait`, has the value `true`.
    pub fn values(&self, name: &str) -> Vec<&str> {
        self.flags()
            .filter(|flag| flag.name == name)
            .map(|flag| flag.value.as_deref().unwrap_or("true"))
            .collect()
    }

    /// Returns the option's value. If the option is repeated, the last value wins, as it does in Helm.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.values(name).pop()
    }

    pub fn has(&self, switch: &str) -> bool {
        self.value(switch).is_some_and(is_true)
    }

    /// Returns only the named options and their values, as they were typed.
    pub fn only(&self, names: &[&str]) -> Vec<String> {
        self.flags()
            .filter(|flag| names.contains(&flag.name.as_str()))
            .flat_map(|flag| flag.typed.clone())
            .collect()
    }

    pub fn without(&self, names: &[&str]) -> Self {
        let is_named =
            |word: &&Word| matches!(word, Word::Option(flag) if names.contains(&flag.name.as_str()));
        Self { words: self.words.iter().filter(|word| !is_named(word)).cloned().collect() }
    }

    /// Adds `--name=value` after the user's options, and before any `--`.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        let end = self.words.iter().position(|word| *word == Word::EndOfOptions).unwrap_or(self.words.len());
        self.words.insert(end, Word::Option(Flag::new(name, value)));
        self
    }

    pub fn with_command(mut self, command: &str) -> Self {
        if let Some(first) = self.words.iter_mut().find(|word| matches!(word, Word::Operand(_))) {
            *first = Word::Operand(command.into());
        }
        self
    }

    /// Returns the cluster and identity that Helm will use, from its options and its `HELM_*` variables. `variable`
    /// looks up an environment variable.
    pub fn target(&self, variable: impl Fn(&str) -> Option<String>) -> Target {
        let setting = |option: &str, name: &str| {
            self.value(option).map(String::from).or_else(|| variable(name)).filter(|value| !value.is_empty())
        };
        let mut as_groups: Vec<_> = self.values("kube-as-group").into_iter().map(String::from).collect();
        if as_groups.is_empty() {
            let groups = variable("HELM_KUBEASGROUPS").unwrap_or_default();
            as_groups = groups.split(',').filter(|group| !group.is_empty()).map(String::from).collect();
        }
        Target {
            kubeconfig: self.value("kubeconfig").filter(|path| !path.is_empty()).map(String::from),
            context: setting("kube-context", "HELM_KUBECONTEXT"),
            namespace: setting("namespace", "HELM_NAMESPACE"),
            server: setting("kube-apiserver", "HELM_KUBEAPISERVER"),
            token: setting("kube-token", "HELM_KUBETOKEN"),
            ca_file: setting("kube-ca-file", "HELM_KUBECAFILE"),
            tls_server_name: setting("kube-tls-server-name", "HELM_KUBETLS_SERVER_NAME"),
            insecure: setting("kube-insecure-skip-tls-verify", "HELM_KUBEINSECURE_SKIP_TLS_VERIFY")
                .is_some_and(|value| is_true(&value)),
            as_user: setting("kube-as-user", "HELM_KUBEASUSER"),
            as_groups,
        }
    }

    /// Returns the sort of dry run that `--dry-run` asks for, or `None` for a real run.
    ///
    /// Helm 3 treats `--dry-run=` as a real run, and Helm 4 does so for any spelling of false, such as
    /// `--dry-run=0`. Each version rejects the other's spelling, so both can be counted as real runs here.
    pub fn dry_run(&self) -> Option<DryRun> {
        match self.value("dry-run")? {
            "server" => Some(DryRun::Server),
            value if value.is_empty() || value == "none" || is_false(value) => None,
            _ => Some(DryRun::Client),
        }
    }

    /// Whether this is `helm template` or a client-side dry run. In those, a chart's `lookup` calls find nothing,
    /// so the rendered values may differ from those of a real upgrade.
    pub fn is_preview(&self) -> bool {
        match self.route() {
            Route::Template => true,
            Route::Release => self.dry_run() == Some(DryRun::Client),
            _ => false,
        }
    }

    pub fn rolls_back_on_failure(&self) -> bool {
        self.has("atomic") || self.has("rollback-on-failure")
    }

    /// Whether Helm fails if a workload's pods do not become ready.
    pub fn waits(&self) -> bool {
        self.rolls_back_on_failure()
            || self.value("wait").is_some_and(|value| !is_false(value) && value != "hookOnly")
    }

    /// Whether any operand is `install`, `upgrade` or `template`. This recognises a plugin's command line that
    /// should render a chart, such as `secrets upgrade web .`.
    pub fn names_a_rendering(&self) -> bool {
        self.operands().iter().any(|word| RENDERING.contains(word))
    }

    /// Returns the shell command `selector-guard helm WORDS` for the same cluster and namespace, to be shown as
    /// advice. It leaves out `--kube-token`, because the command is printed.
    pub fn command_for(&self, words: &[&str]) -> String {
        let Target { namespace, context, kubeconfig, .. } = self.target(|name| std::env::var(name).ok());
        let mut words = [&["selector-guard", "helm"], words].concat();
        for (option, value) in
            [("--namespace", &namespace), ("--kube-context", &context), ("--kubeconfig", &kubeconfig)]
        {
            words.extend(value.iter().flat_map(|value| [option, value]));
        }
        shlex::try_join(words).unwrap_or_default()
    }

    pub fn route(&self) -> Route<'_> {
        match self.operands().first().copied() {
            Some("migrate") => Route::Migration,
            _ if self.has("help") => Route::Harmless,
            Some("install" | "upgrade") => Route::Release,
            Some("template") => Route::Template,
            Some("rollback") => Route::Rollback,
            Some(plugin) if !NOT_RENDERING.contains(&plugin) => Route::Plugin(plugin),
            _ => Route::Harmless,
        }
    }
}

fn is_true(text: &str) -> bool {
    matches!(text, "1" | "t" | "T" | "true" | "True" | "TRUE")
}

fn is_false(text: &str) -> bool {
    matches!(text, "0" | "f" | "F" | "false" | "False" | "FALSE")
}

/// The selector-guard options that may appear among Helm's arguments. Findings advise adding these options, and
/// people add them at the end of the line. Helm has no option with any of these names.
const OWN_OPTIONS: [&str; 4] = ["accept", "report", "verbose", "no-dry-run"];

/// Splits the arguments into selector-guard's own options, such as `--accept`, and the arguments for Helm.
pub fn own_options_among(arguments: &[String]) -> (Vec<String>, Vec<String>) {
    let call = HelmCall::read(arguments);
    let own = call.only(&OWN_OPTIONS);
    let for_helm = if own.is_empty() { arguments.to_vec() } else { call.without(&OWN_OPTIONS).arguments() };
    (own, for_helm)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> HelmCall {
        HelmCall::read(&shlex::split(line).unwrap())
    }

    fn namespace(call: &HelmCall) -> Option<String> {
        call.target(|name| (name == "HELM_NAMESPACE").then(|| "from-environment".to_owned())).namespace
    }

    #[test]
    fn every_spelling_of_the_namespace_is_understood() {
        for spelling in [
            "-n shop",
            "-nshop",
            "-n=shop",
            "-in shop",
            "--namespace shop",
            "--namespace=shop",
            "-n x -n shop",
        ] {
            for line in [format!("upgrade web . {spelling}"), format!("{spelling} upgrade web .")] {
                let call = read(&line);
                assert_eq!(
                    (namespace(&call).as_deref(), call.route()),
                    (Some("shop"), Route::Release),
                    "{line}"
                );
            }
        }
        assert_eq!(namespace(&read("upgrade web . --description -n")).as_deref(), Some("from-environment"));
    }

    #[test]
    fn options_are_taken_out_with_their_values_and_added_before_the_operands_that_follow_two_dashes() {
        let call = read("upgrade --post-renderer ./mine --wait -o json -- web .");
        let changed = call.without(&["post-renderer", "output"]).with("no-hooks", "true");
        assert_eq!(changed.arguments().join(" "), "upgrade --wait --no-hooks=true -- web .");
    }

    #[test]
    fn a_dry_run_that_is_turned_off_is_a_real_run() {
        for value in ["", "none", "False", "0"] {
            assert_eq!(read(&format!("upgrade web . --dry-run={value}")).dry_run(), None);
        }
        assert_eq!(read("upgrade web . --dry-run").dry_run(), Some(DryRun::Client));
    }

    #[test]
    fn the_command_is_told_from_values() {
        for (line, route) in [
            ("-f values.yaml upgrade web .", Route::Release),
            ("secrets diff upgrade web .", Route::Plugin("secrets")),
            ("plugin install ./helm", Route::Harmless),
            ("-n upgrade list", Route::Harmless),
            ("upgrade --help", Route::Harmless),
            ("-n shop rollback upgrade 2", Route::Rollback),
            ("migrate web ./chart", Route::Migration),
            ("spray ./umbrella", Route::Plugin("spray")),
        ] {
            assert_eq!(read(line).route(), route, "{line}");
        }
    }
}
