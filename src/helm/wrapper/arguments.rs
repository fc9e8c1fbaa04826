//! Reads from Helm's command line what the guard has to know, and takes out what it replaces.

use crate::cluster::Target;

/// Helm's global options that take a value, which must not be mistaken for its command.
const GLOBAL_WITH_VALUE: [&str; 8] = [
    "--burst-limit",
    "--qps",
    "--registry-config",
    "--repository-cache",
    "--repository-config",
    "--content-cache",
    "--color",
    "--colour",
];
/// Those of `rollback` that take a value, which must not be mistaken for a release or a revision.
const OF_ROLLBACK_WITH_VALUE: [&str; 3] = ["--timeout", "--history-max", "--server-side"];
/// Options whose value is free text, and so could look like an option.
const FREE_TEXT: [&str; 7] =
    ["--description", "--set", "--set-string", "--set-literal", "--set-json", "--password", "--username"];

const RENDERING: [&str; 3] = ["install", "upgrade", "template"];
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

#[derive(Debug, Default, PartialEq)]
pub struct HelmCall {
    pub command: Option<String>,
    /// One of its words is `install`, `upgrade` or `template`.
    pub names_a_rendering: bool,
    pub has_output_dir: bool,
    pub target: Target,
    pub post_renderer: Option<String>,
    pub post_renderer_arguments: Vec<String>,
    /// All of them but those for a post-renderer.
    pub arguments: Vec<String>,
    /// Those that say which cluster and namespace, for another Helm command on the same release.
    pub connection: Vec<String>,
    /// The words after the command that are no option, nor the value of one that is known here.
    pub operands: Vec<String>,
}

impl HelmCall {
    pub fn read(arguments: &[String], variable: impl Fn(&str) -> Option<String>) -> Self {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let target = Target {
            kubeconfig: None,
            context: variable("HELM_KUBECONTEXT"),
            namespace: variable("HELM_NAMESPACE"),
            server: variable("HELM_KUBEAPISERVER"),
            token: variable("HELM_KUBETOKEN"),
            ca_file: variable("HELM_KUBECAFILE"),
            tls_server_name: variable("HELM_KUBETLS_SERVER_NAME"),
            insecure: variable("HELM_KUBEINSECURE_SKIP_TLS_VERIFY").is_some_and(|value| is_true(&value)),
            as_user: variable("HELM_KUBEASUSER"),
            as_groups: Vec::new(),
        };
        let mut call = Self { target, ..Self::default() };
        let mut rest = arguments.iter();
        while let Some(argument) = rest.next() {
            if argument == "--" {
                call.arguments.extend([argument].into_iter().chain(rest).cloned());
                break;
            }
            call.take(argument, &mut rest);
        }
        if call.target.as_groups.is_empty() {
            let groups = variable("HELM_KUBEASGROUPS").unwrap_or_default();
            call.target.as_groups =
                groups.split(',').filter(|group| !group.is_empty()).map(String::from).collect();
        }
        call
    }

    fn take(&mut self, argument: &str, rest: &mut std::slice::Iter<String>) {
        let (name, attached) = split_option(argument);
        let mut taken = vec![argument.to_owned()];
        let mut value = || {
            attached
                .map(String::from)
                .or_else(|| rest.next().cloned().inspect(|next| taken.push(next.clone())))
                .filter(|value| !value.is_empty())
        };
        let target = &mut self.target;
        match name {
            "--post-renderer" => return self.post_renderer = value(),
            "--post-renderer-args" => return self.post_renderer_arguments.extend(value()),
            "-n" | "--namespace" => target.namespace = value(),
            "--kube-context" => target.context = value(),
            "--kubeconfig" => target.kubeconfig = value(),
            "--kube-apiserver" => target.server = value(),
            "--kube-token" => target.token = value(),
            "--kube-ca-file" => target.ca_file = value(),
            "--kube-tls-server-name" => target.tls_server_name = value(),
            "--kube-as-user" => target.as_user = value(),
            "--kube-as-group" => target.as_groups.extend(value()),
            "--kube-insecure-skip-tls-verify" => target.insecure = attached.is_none_or(is_true),
            _ if [&GLOBAL_WITH_VALUE[..], &FREE_TEXT, &OF_ROLLBACK_WITH_VALUE]
                .iter()
                .any(|names| names.contains(&name)) =>
            {
                drop(value())
            }
            "--output-dir" => self.has_output_dir = value().is_some(),
            _ if self.is(&["rollback", "migrate"]) && !name.starts_with('-') => {
                self.operands.push(name.into())
            }
            _ if RENDERING.contains(&name) => {
                self.command.get_or_insert(name.into());
                self.names_a_rendering = true;
            }
            _ if self.command.is_none() && !name.starts_with('-') && self.follows_no_option() => {
                self.command = Some(name.into())
            }
            _ => {}
        }
        if name == "-n" || name == "--namespace" || name.starts_with("--kube") {
            self.connection.extend(taken.iter().cloned());
        }
        self.arguments.extend(taken);
    }

    fn is(&self, commands: &[&str]) -> bool {
        self.command.as_deref().is_some_and(|command| commands.contains(&command))
    }

    /// Helm allows any option before its command, so a word after an unknown one may be that option's value.
    fn follows_no_option(&self) -> bool {
        self.arguments
            .last()
            .is_none_or(|last| !last.starts_with('-') || last.contains('=') || last == "--debug")
    }

    /// The value of a switch's last mention. One with no `=` has the value `true`.
    fn switch(&self, name: &str) -> Option<&str> {
        let options = self.arguments.iter().take_while(|word| *word != "--").map(|word| split_option(word));
        options.filter(|(given, _)| *given == name).last().map(|(_, value)| value.unwrap_or("true"))
    }

    pub fn has(&self, switch: &str) -> bool {
        self.switch(switch).is_some_and(is_true)
    }

    pub fn dry_run(&self) -> Option<DryRun> {
        match self.switch("--dry-run")? {
            "none" | "false" => None,
            "server" => Some(DryRun::Server),
            _ => Some(DryRun::Client),
        }
    }

    /// It renders without `lookup`, so its values may not be those that an upgrade would apply.
    pub fn is_preview(&self) -> bool {
        self.route() == Route::Template || self.dry_run() == Some(DryRun::Client)
    }

    pub fn rolls_back_on_failure(&self) -> bool {
        self.has("--atomic") || self.has("--rollback-on-failure")
    }

    /// These come after the user's options, since the last of two wins.
    pub fn arguments_with(&self, more: &[String]) -> Vec<String> {
        let end_of_options =
            self.arguments.iter().position(|word| word == "--").unwrap_or(self.arguments.len());
        [&self.arguments[..end_of_options], more, &self.arguments[end_of_options..]].concat()
    }

    /// The options that run the user's own post-renderer.
    pub fn post_renderer_options(&self) -> Vec<String> {
        let arguments =
            self.post_renderer_arguments.iter().map(|word| format!("--post-renderer-args={word}"));
        self.post_renderer
            .iter()
            .map(|program| format!("--post-renderer={program}"))
            .chain(arguments)
            .collect()
    }

    /// `selector-guard helm WORDS`, for the same cluster and namespace. A token is left out, since this is printed.
    pub fn command_for(&self, words: &[&str]) -> String {
        let Target { namespace, context, kubeconfig, .. } = &self.target;
        let mut words = [&["selector-guard", "helm"], words].concat();
        for (option, value) in
            [("--namespace", namespace), ("--kube-context", context), ("--kubeconfig", kubeconfig)]
        {
            words.extend(value.iter().flat_map(|value| [option, value]));
        }
        shlex::try_join(words).unwrap_or_default()
    }

    pub fn route(&self) -> Route<'_> {
        let asks_for_help = self.arguments.iter().any(|argument| argument == "--help" || argument == "-h");
        match self.command.as_deref() {
            Some("migrate") => Route::Migration,
            Some("rollback") if !asks_for_help => Route::Rollback,
            Some(command) if !NOT_RENDERING.contains(&command) && !asks_for_help => match command {
                "install" | "upgrade" => Route::Release,
                "template" => Route::Template,
                plugin => Route::Plugin(plugin),
            },
            _ => Route::Harmless,
        }
    }
}

/// `--name=value`, and the short forms `-nshop`, `-n=shop` and `-in shop`.
fn split_option(argument: &str) -> (&str, Option<&str>) {
    if argument.starts_with("--") {
        return argument.split_once('=').map_or((argument, None), |(name, value)| (name, Some(value)));
    }
    match argument
        .strip_prefix('-')
        .and_then(|letters| letters.trim_start_matches(['i', 'g']).strip_prefix('n'))
    {
        Some("") => ("-n", None),
        Some(value) => ("-n", Some(value.strip_prefix('=').unwrap_or(value))),
        None => (argument, None),
    }
}

fn is_true(text: &str) -> bool {
    matches!(text, "1" | "t" | "T" | "true" | "True" | "TRUE")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> HelmCall {
        let environment = |name: &str| (name == "HELM_NAMESPACE").then(|| "from-environment".to_owned());
        HelmCall::read(&shlex::split(line).unwrap(), environment)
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
                    (call.target.namespace.as_deref(), call.route()),
                    (Some("shop"), Route::Release),
                    "{line}"
                );
            }
        }
        assert_eq!(
            read("upgrade web . --description -n").target.namespace.as_deref(),
            Some("from-environment")
        );
    }

    #[test]
    fn only_the_post_renderer_is_taken_out() {
        let call = read(
            "upgrade web . --post-renderer ./mine --wait --post-renderer-args=--a=b --kube-context prod",
        );
        assert_eq!(call.arguments.join(" "), "upgrade web . --wait --kube-context prod");
        assert_eq!(
            (call.post_renderer.as_deref(), &call.post_renderer_arguments[..]),
            (Some("./mine"), &["--a=b".to_owned()][..])
        );
    }

    #[test]
    fn a_rollbacks_release_and_revision_are_told_from_its_options() {
        let call = read("--kube-context prod rollback --timeout 5m web --wait --history-max 3 2 -n shop");
        assert_eq!(
            (call.operands.join(" "), call.connection.join(" ")),
            ("web 2".into(), "--kube-context prod -n shop".into())
        );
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
