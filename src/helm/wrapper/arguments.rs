//! What a Helm command line asks for, and the same command line with some options changed.

use super::flags::{self, Flag, Word};
use crate::cluster::Target;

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
/// Helm's other commands, with their aliases. Any further word is a plugin's.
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

/// What a command line does, as far as the guard is concerned.
#[derive(Debug, PartialEq)]
pub enum Route<'r> {
    /// It renders no release, as `helm list` does not.
    Harmless,
    /// `install` or `upgrade`.
    Release,
    Template,
    /// It applies a stored manifest, and runs no post-renderer.
    Rollback,
    /// This program's own `helm migrate`.
    Migration,
    /// A plugin, which may call Helm in turn, as `helm secrets upgrade` does.
    Plugin(&'r str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DryRun {
    Client,
    Server,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HelmCall {
    pub words: Vec<Word>,
}

impl HelmCall {
    pub fn read(arguments: &[String]) -> Self {
        Self { words: flags::split(arguments) }
    }

    /// The command line again.
    pub fn arguments(&self) -> Vec<String> {
        let typed = |word: &Word| match word {
            Word::Operand(text) => vec![text.clone()],
            Word::Option(flag) => flag.typed.clone(),
            Word::EndOfOptions => vec!["--".to_owned()],
        };
        self.words.iter().flat_map(typed).collect()
    }

    /// The command comes first.
    pub fn operands(&self) -> Vec<&str> {
        self.words
            .iter()
            .filter_map(|word| if let Word::Operand(text) = word { Some(text.as_str()) } else { None })
            .collect()
    }

    fn flags(&self) -> impl Iterator<Item = &Flag> {
        self.words.iter().filter_map(|word| if let Word::Option(flag) = word { Some(flag) } else { None })
    }

    /// Each value that the option is given. A switch with no `=` has the value `true`.
    pub fn values(&self, name: &str) -> Vec<&str> {
        self.flags()
            .filter(|flag| flag.name == name)
            .map(|flag| flag.value.as_deref().unwrap_or("true"))
            .collect()
    }

    /// Of two mentions, the last wins.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.values(name).pop()
    }

    pub fn has(&self, switch: &str) -> bool {
        self.value(switch).is_some_and(is_true)
    }

    /// The words of these options alone.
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

    /// With `--name=value` after the user's options.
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

    /// The cluster that Helm will talk to. `variable` looks into the environment.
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

    /// Helm 3 takes an empty value for a real upgrade, and Helm 4 takes any spelling of false. Each refuses the other's.
    pub fn dry_run(&self) -> Option<DryRun> {
        match self.value("dry-run")? {
            "server" => Some(DryRun::Server),
            value if value.is_empty() || value == "none" || is_false(value) => None,
            _ => Some(DryRun::Client),
        }
    }

    /// It renders without `lookup`, so its values may not be those that an upgrade would apply.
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

    /// For a plugin's command line, such as `secrets upgrade web .`.
    pub fn names_a_rendering(&self) -> bool {
        self.operands().iter().any(|word| RENDERING.contains(word))
    }

    /// `selector-guard helm WORDS`, for the same cluster and namespace. A token is left out, since this is printed.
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

/// The options that this program's own advice tells people to add. Helm has none of these names.
const OWN_OPTIONS: [&str; 4] = ["accept", "report", "verbose", "no-dry-run"];

/// Parts the guard's own options from Helm's arguments.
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
