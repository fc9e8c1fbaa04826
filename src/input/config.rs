//! Reads and validates the config, which is a `SelectorGuard` resource or a ConfigMap with the same settings.
//!
//! The doc comments on `SelectorGuard`, `Spec` and `Strip` are published in `krm/selector-guard.schema.json`.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::{Stream, own_files};
use crate::input::Accept;
use crate::model::{Host, Kind, Kinds, Origin, Record, labels};
use crate::problem::{Error, Result, Rule, Severity};
use crate::yaml::{Node, Path, Source, Step};

pub const API_VERSION: &str = "selector-guard.dev/v1alpha1";

/// Keeps the selectors of Kubernetes workloads stable.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct SelectorGuard {
    #[cfg_attr(test, schemars(extend("const" = API_VERSION)))]
    api_version: Option<String>,
    #[cfg_attr(test, schemars(extend("const" = "SelectorGuard")))]
    kind: Option<String>,
    #[serde(rename = "metadata")]
    #[cfg_attr(test, schemars(with = "Option<IndexMap<String, Value>>"))]
    _metadata: Option<IgnoredAny>,
    #[serde(default)]
    spec: Spec,
}

#[derive(Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Spec {
    /// The label keys to keep out of the selectors of workloads that are not in the baseline.
    pub strip: Strip,
    /// Files or folders that show what is running: lock files, earlier renders or `kubectl get` dumps.
    pub baseline: Vec<String>,
    /// The running selectors of workloads, written directly in the config. A pin takes precedence over a baseline
    /// file.
    pub pins: Vec<Record>,
    /// The namespace to assume for objects that have no `metadata.namespace`.
    pub namespace: Option<String>,
    /// Sets a rule's severity to `error` or `warning`, or turns the rule `off`. Errors cannot be lowered.
    pub rules: IndexMap<Rule, Level>,
    /// Errors about these objects are reported as warnings. Each entry is `KIND/NAME` or `KIND/NAMESPACE/NAME`, and
    /// may have globs, as in `Service/web-*`.
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub accept: Vec<Accept>,
    /// Reads the baseline from the cluster. The cluster takes precedence over pins and files.
    #[serde(deserialize_with = "own_files::yaml_1_1_bool")]
    pub live: bool,
    /// Reports findings as `selector-guard check` does, and repairs nothing. Set this for an entry under kustomize's
    /// `validators:`, which must return no items.
    #[serde(deserialize_with = "own_files::yaml_1_1_bool")]
    pub validate_only: bool,
    /// Set this if the tool that applies the manifests deletes and recreates any object that it cannot update, as
    /// Flux does with `spec.force`. No selector is then pinned, and no change is refused as immutable.
    #[serde(deserialize_with = "own_files::yaml_1_1_bool")]
    pub host_recreates: bool,
    /// Makes the build fail if kustomize skips this function, which it does silently without `--enable-exec`. The
    /// function adds a ConfigMap to its output, and a `PatchTransformer` after the function deletes that ConfigMap.
    /// If the function did not run, the ConfigMap is missing and the patch fails.
    #[serde(deserialize_with = "own_files::yaml_1_1_bool")]
    pub prove_run: bool,
    /// Custom kinds that have a pod template or that select pods, in addition to the built-in kinds.
    pub kinds: Vec<Kind>,
}

#[derive(Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Strip {
    /// Label keys to strip. Each may be a glob, such as `app.opendatahub.io/*`.
    pub keys: Vec<String>,
    /// Also strips the label keys that the kustomization in the working directory adds to selectors.
    #[serde(deserialize_with = "own_files::yaml_1_1_bool")]
    pub common_labels: Option<bool>,
    /// This may only be `true`, because keys are always stripped from volume claim templates and Job templates too.
    #[serde(deserialize_with = "own_files::yaml_1_1_bool")]
    all_immutable_fields: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "lowercase"))]
pub enum Level {
    Error,
    Warning,
    Off,
}

impl<'de> Deserialize<'de> for Level {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        match labels::text_of(&Value::deserialize(deserializer)?).as_deref() {
            Some("error") => Ok(Self::Error),
            Some("warning") => Ok(Self::Warning),
            // Kubernetes tools read an unquoted `off` as the boolean false, and may pass it on as `false`.
            Some("off" | "false") => Ok(Self::Off),
            other => Err(D::Error::unknown_variant(other.unwrap_or_default(), &["error", "warning", "off"])),
        }
    }
}

#[derive(Clone, Default)]
pub struct Config {
    pub spec: Spec,
    /// Where the spec's fields are in the config file, so that an error can point at the right line.
    pub origin: Option<Origin>,
    /// The spec as plain data, in the layout of a `SelectorGuard`'s `spec` even if it came from a ConfigMap.
    #[cfg_attr(not(target_family = "wasm"), expect(dead_code, reason = "only the playground asks"))]
    pub written: Value,
}

impl Config {
    pub fn from_text(text: &str) -> Result<Self> {
        Self::from_source(Source::from_text("config", text)?)
    }

    /// Reads a config file, which must have at most one config. Documents with `apiVersion: builtin` are ignored,
    /// because the file of a kustomize entry also holds the `PatchTransformer` that `proveRun` needs.
    pub fn from_source(source: Arc<Source>) -> Result<Self> {
        let stream = Stream::read_all(source)?;
        let mut roots = stream
            .roots()
            .filter(|root| root.node.get("apiVersion").and_then(Node::as_str) != Some("builtin"));
        let config = roots.next();
        if let Some(second) = roots.next() {
            return Err(Error::new("this file must hold one document, but it has a second one here")
                .at(second.locate(&Path::dotted("kind"))));
        }
        config.map_or_else(|| Ok(Self::default()), |origin| Self::read(&origin))
    }

    /// Reads and validates a `SelectorGuard` or a ConfigMap, which may be a whole file or a `functionConfig`.
    pub fn read(origin: &Origin) -> Result<Self> {
        let value = origin.value();
        let ((spec, written), field) = match value["kind"].as_str() {
            _ if value.is_null() => (Default::default(), "spec"),
            Some("ConfigMap") => (read_config_map(&value["data"], origin)?, "data"),
            _ => ((read_resource(&value, origin)?, value["spec"].clone()), "spec"),
        };
        let config = Self { spec, written, origin: origin.node.get(field).map(|node| origin.descend(node)) };
        config.validate()?;
        Ok(config)
    }

    fn validate(&self) -> Result<()> {
        let refuse = |message: String, path: Path| {
            Err(Error::new(message).at(self.origin.as_ref().and_then(|origin| origin.locate(&path))))
        };
        if self.spec.strip.all_immutable_fields == Some(false) {
            let message =
                "stripping always covers every immutable field, so `allImmutableFields` cannot be false"
                    .into();
            return refuse(message, Path::dotted("strip.allImmutableFields")).map_err(|error: Error| {
                error.with_help("remove `allImmutableFields`; to keep running workloads from being stripped, record them with `selector-guard lock --live --output selectors.lock.yaml` and list that file in `spec.baseline`")
            });
        }
        for (rule, level) in &self.spec.rules {
            if rule.severity() == Severity::Error && *level != Level::Error {
                return refuse(
                    format!(
                        "the rule `{}` is an error, and errors cannot be lowered; to accept the error for one object, list the object in `spec.accept`",
                        rule.name()
                    ),
                    Path::dotted("rules").join(rule.name()),
                );
            }
        }
        for (index, row) in self.spec.kinds.iter().enumerate() {
            let path = Path::dotted("kinds").with(Step::Index(index));
            if row.group.contains('/') {
                return refuse(
                    format!(
                        "`{}` must be an API group without a version, such as `apps` and not `apps/v1`",
                        row.group
                    ),
                    path,
                );
            }
            let says_nothing =
                row.consumers.is_empty() && row.scale_target.is_none() && row.immutable.is_empty();
            if row.template.is_none() && (row.selector.is_some() || says_nothing) {
                return refuse(
                    format!(
                        "the `kinds` entry for {} needs a `template`, the path of its pod template; a kind without pods must have no `selector`, and must set `consumers`, `scaleTarget` or `immutable`",
                        row.kind
                    ),
                    path,
                );
            }
        }
        Ok(())
    }

    /// Returns what the config says about the tool that applies the output. The config does not say which tool that
    /// is, so a caller that knows must fill in `program`.
    pub fn host(&self) -> Host {
        Host { recreates: self.spec.host_recreates, ..Host::default() }
    }

    pub fn kinds(&self) -> Kinds {
        Kinds::with(&self.spec.kinds)
    }
}

fn read_resource(value: &Value, origin: &Origin) -> Result<Spec> {
    let refuse = |field: &str, expected: &str| {
        Error::new(format!("a config's `{field}` must be {expected}")).at(origin.locate(&Path::dotted(field)))
    };
    if value["kind"].as_str().is_some_and(|kind| kind != "SelectorGuard") {
        return Err(refuse("kind", "SelectorGuard or ConfigMap"));
    }
    let resource: SelectorGuard = own_files::read(origin)?;
    match (resource.api_version, resource.kind) {
        (Some(version), _) if version != API_VERSION => Err(refuse("apiVersion", API_VERSION)),
        _ => Ok(resource.spec),
    }
}

/// Reads the `data` of a ConfigMap as a spec, and also returns that spec as plain data.
///
/// Each key is a field of the spec, such as `strip.keys`, and each value is YAML. `strip.keys`, `baseline` and
/// `accept` also take a comma-separated list.
fn read_config_map(data: &Value, origin: &Origin) -> Result<(Spec, Value)> {
    let locate = |key: &str| origin.locate(&Path::dotted("data").with(Step::Key(key.into())));
    let data = labels::read(data).map_err(|fault| Error::new(fault).at(locate("")))?;
    let mut spec = json!({});
    for (key, text) in &data {
        let is_key_list = key == "strip" && !text.contains(':');
        let field = if is_key_list { "strip.keys" } else { key };
        let value = match field {
            "namespace" => json!(text),
            "strip.keys" | "baseline" | "accept" if !text.starts_with(['[', '-']) => {
                text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).collect()
            }
            _ => {
                let parsed = Stream::single(Source::from_text(key, text)?)
                    .map_err(|error| Error::new(error.to_string()).at(locate(key)))?;
                parsed.map(|root| root.value()).unwrap_or_default()
            }
        };
        Path::dotted(field).set(&mut spec, value);
    }
    let typed = own_files::from_value(&spec, |path| {
        locate(data.keys().find(|key| path.to_string().starts_with(*key)).map_or("", String::as_str))
    })?;
    Ok((typed, spec))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_published_schema_is_current() {
        let schema =
            serde_json::to_string_pretty(&schemars::schema_for!(super::SelectorGuard)).unwrap() + "\n";
        crate::generated::assert_current("krm/selector-guard.schema.json", &schema);
    }
}
