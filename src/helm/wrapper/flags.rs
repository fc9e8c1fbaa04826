//! Splits Helm's command line into options and operands, using a table of Helm's options.
//!
//! The split depends only on which options take a value. In `--description rollback upgrade web .` the command is
//! `upgrade`, because `rollback` is the value of `--description`. An option that is not in the table is treated as
//! a switch, and is passed to Helm as it was typed.

/// The options that take a value under every command that has them, in both Helm 3 and Helm 4.
const WITH_A_VALUE: [&[&str]; 4] = [
    // Helm's global options.
    &[
        "burst-limit",
        "color",
        "colour",
        "content-cache",
        "kube-apiserver",
        "kube-as-group",
        "kube-as-user",
        "kube-ca-file",
        "kube-context",
        "kube-tls-server-name",
        "kube-token",
        "kubeconfig",
        "namespace",
        "qps",
        "registry-config",
        "repository-cache",
        "repository-config",
        "v",
    ],
    // Options of `install`, `upgrade`, `template` and `rollback`.
    &[
        "api-versions",
        "ca-file",
        "cert-file",
        "description",
        "history-max",
        "key-file",
        "keyring",
        "kube-version",
        "labels",
        "name-template",
        "output",
        "output-dir",
        "password",
        "post-renderer",
        "post-renderer-args",
        "repo",
        "set",
        "set-file",
        "set-json",
        "set-literal",
        "set-string",
        "show-only",
        "timeout",
        "username",
        "values",
        "version",
    ],
    // selector-guard's own options, which may follow the word `helm`.
    &["accept", "report"],
    // Options of `selector-guard helm migrate`.
    &["journal", "only", "revision"],
];
/// Each one-letter option, with its long name.
const SHORT: [(char, &str); 11] = [
    ('a', "api-versions"),
    ('f', "values"),
    ('g', "generate-name"),
    ('h', "help"),
    ('i', "install"),
    ('l', "labels"),
    ('n', "namespace"),
    ('o', "output"),
    ('s', "show-only"),
    ('v', "v"),
    ('y', "yes"),
];

/// Whether the option takes a value. Only `--server-side` depends on the command: it is a switch for `install` and
/// `template`, and takes `true`, `false` or `auto` for the other commands.
fn takes_a_value(name: &str, command: Option<&str>) -> bool {
    WITH_A_VALUE.iter().any(|names| names.contains(&name))
        || (name == "server-side" && !matches!(command, Some("install" | "template")))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Word {
    /// A word that is neither an option nor an option's value. The first operand is the command.
    Operand(String),
    Option(Flag),
    /// `--`, after which every word is an operand.
    EndOfOptions,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    /// The option's long name without dashes, such as `namespace` for `-n`.
    pub name: String,
    pub value: Option<String>,
    /// The one or two words that were typed, such as `["-n", "shop"]`.
    pub typed: Vec<String>,
}

impl Flag {
    pub fn new(name: &str, value: &str) -> Self {
        Self { name: name.into(), value: Some(value.into()), typed: vec![format!("--{name}={value}")] }
    }
}

pub fn split(arguments: &[String]) -> Vec<Word> {
    let (mut words, mut command) = (Vec::new(), None);
    let mut rest = arguments.iter();
    while let Some(argument) = rest.next() {
        if argument == "--" {
            words.push(Word::EndOfOptions);
            words.extend(rest.by_ref().cloned().map(Word::Operand));
        } else if argument.len() < 2 || !argument.starts_with('-') {
            command.get_or_insert(argument.as_str());
            words.push(Word::Operand(argument.clone()));
        } else {
            for mut flag in flags_in(argument) {
                if flag.value.is_none() && takes_a_value(&flag.name, command) {
                    flag.value = rest.next().cloned();
                    flag.typed.extend(flag.value.clone());
                }
                words.push(Word::Option(flag));
            }
        }
    }
    words
}

/// Parses one argument that starts with `-`. It may hold several short options: `-inshop` is `--install
/// --namespace=shop`.
fn flags_in(argument: &str) -> Vec<Flag> {
    let flag = |name: &str, value: Option<&str>, typed: String| Flag {
        name: name.into(),
        value: value.map(String::from),
        typed: vec![typed],
    };
    if let Some(long) = argument.strip_prefix("--") {
        let (name, value) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
        return vec![flag(name, value, argument.into())];
    }
    let (mut flags, mut letters) = (Vec::new(), &argument[1..]);
    while !letters.is_empty() {
        let Some((letter, name)) = SHORT.iter().find(|(letter, _)| letters.starts_with(*letter)) else {
            return vec![flag(argument, None, argument.into())];
        };
        let after = &letters[1..];
        if after.starts_with('=') || (takes_a_value(name, None) && !after.is_empty()) {
            flags.push(flag(name, Some(after.strip_prefix('=').unwrap_or(after)), format!("-{letters}")));
            break;
        }
        flags.push(flag(name, None, format!("-{letter}")));
        letters = after;
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    fn operands(line: &str) -> String {
        let operand = |word| if let Word::Operand(text) = word { Some(text) } else { None };
        split(&shlex::split(line).unwrap()).into_iter().filter_map(operand).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_operand_is_told_from_an_options_value() {
        assert_eq!(
            operands("--kube-insecure-skip-tls-verify rollback --timeout 5m web --wait 2"),
            "rollback web 2"
        );
        assert_eq!(operands("--description --wait -if - upgrade web -- -chart"), "upgrade web -chart");
        assert_eq!(operands("upgrade --server-side true web chart"), "upgrade web chart");
        assert_eq!(operands("install --server-side web chart"), "install web chart");
    }
}
