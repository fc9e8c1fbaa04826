//! Runs the command in a folder of its own, and reads what it wrote.

pub mod immutable;
pub mod manifests;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::Value;

pub use manifests::*;

/// `SELECTOR_GUARD` names another build to test, such as the npm package's.
pub fn program() -> PathBuf {
    std::env::var_os("SELECTOR_GUARD").unwrap_or(env!("CARGO_BIN_EXE_selector-guard").into()).into()
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The Rust files in and below a folder of this repository.
pub fn rust_files_in(folder: &str) -> Vec<PathBuf> {
    let (mut folders, mut files) = (vec![in_repository(folder)], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                files.push(path);
            }
        }
    }
    files
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.write(name, contents);
        self
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// With the build under test first on PATH, and no way to a real cluster or Helm home.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let search = [self.path("bin"), program().parent().unwrap().into()]
            .into_iter()
            .chain(std::env::split_paths(&inherited));
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .current_dir(self.path(""))
            .env("PATH", std::env::join_paths(search).unwrap());
        command
            .env("HOME", self.path(""))
            .env("KUBECONFIG", self.path("kubeconfig"))
            .env_remove("KUBERNETES_SERVICE_HOST");
        for variable in ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "NO_COLOR"] {
            command.env_remove(variable);
        }
        command
    }

    /// Runs a shell line, which fails if any part of a pipeline does.
    #[cfg(unix)]
    pub fn sh(&self, line: &str) -> Run {
        Run::of(self.command("bash -o pipefail -c").arg(line), b"")
    }

    pub fn guard(&self, arguments: &str, stdin: impl AsRef<[u8]>) -> Run {
        Run::of(&mut self.command(&format!("selector-guard {arguments}")), stdin.as_ref())
    }
}

pub struct Run {
    pub code: i32,
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command, stdin: &[u8]) -> Self {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            spawned.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let mut pipe = child.stdin.take().unwrap();
        let done = std::thread::scope(|scope| {
            scope.spawn(move || pipe.write_all(stdin));
            child.wait_with_output().unwrap()
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: done.status.code().unwrap_or(-1),
            stdout: text(&done.stdout),
            stderr: text(&done.stderr),
            bytes: done.stdout,
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stderr, self.stdout.chars().take(3000).collect::<String>());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text) || self.stdout.contains(text),
            "{text:?} is not in:\n{}{}",
            self.stderr,
            self.stdout
        );
        self
    }

    #[track_caller]
    pub fn refuses(self, rule: &str) -> Self {
        assert_eq!(self.stdout, "");
        self.exits(1).says(&format!("error[{rule}]"))
    }

    #[track_caller]
    pub fn rejects(self, cause: &str) -> Self {
        assert_eq!(self.stdout, "");
        self.exits(2).says(cause)
    }

    /// The rules in the text findings, in order.
    pub fn rules(&self) -> Vec<&str> {
        let titles = self
            .stderr
            .lines()
            .chain(self.stdout.lines())
            .filter_map(|line| line.split_once("]: ")?.0.split_once('['));
        titles
            .filter(|(severity, _)| ["info", "warning", "error"].contains(severity))
            .map(|(_, rule)| rule)
            .collect()
    }

    /// The findings of `--format json`, each as its rule and its object's kind and name.
    #[track_caller]
    pub fn results(&self) -> Vec<String> {
        let text = if self.stderr.starts_with('{') { &self.stderr } else { &self.stdout };
        let report: Value = serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in:\n{text}"));
        let words = |result: &Value| {
            let fields =
                [&result["tags"]["rule"], &result["resourceRef"]["kind"], &result["resourceRef"]["name"]];
            Vec::from_iter(fields.into_iter().filter_map(Value::as_str)).join(" ")
        };
        report["results"].as_array().unwrap().iter().map(words).collect()
    }

    #[track_caller]
    pub fn object(&self, kind: &str, name: &str) -> Value {
        let found = objects(&self.stdout)
            .into_iter()
            .find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("no {kind} {name} in:\n{}{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn selector(&self, kind: &str, name: &str) -> Value {
        self.object(kind, name)["spec"]["selector"].clone()
    }

    #[track_caller]
    pub fn pod_labels(&self, kind: &str, name: &str) -> Value {
        self.object(kind, name)["spec"]["template"]["metadata"]["labels"].clone()
    }
}

/// Filters `new` with `old` as the baseline.
pub fn upgrade(old: &[Value], new: &[Value]) -> Run {
    Folder::new().with("old.yaml", stream(old)).guard("--verbose --baseline old.yaml", stream(new))
}

/// Read by another parser than the product's.
pub fn documents(text: &str) -> Vec<Value> {
    let read = |document| {
        let mut value =
            serde_yaml::Value::deserialize(document).unwrap_or_else(|error| panic!("{error} in:\n{text}"));
        value.apply_merge().unwrap();
        serde_json::to_value(value).unwrap()
    };
    serde_yaml::Deserializer::from_str(text).map(read).filter(|value| !value.is_null()).collect()
}

/// With lists opened.
pub fn objects(text: &str) -> Vec<Value> {
    documents(text)
        .into_iter()
        .flat_map(|document| document["items"].as_array().cloned().unwrap_or_else(|| vec![document]))
        .collect()
}
