//! The `SelectorGuard` resource, or a ConfigMap that stands in for it.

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
    /// Keys to keep out of the selectors of workloads that the baseline lacks.
    pub strip: Strip,
    /// Files or folders that show what is running: locks, earlier renders or `kubectl get` dumps.
    pub baseline: Vec<String>,
    /// A baseline in place. Pins outrank files.
    pub pins: Vec<Record>,
    /// The namespace of objects that name none.
    pub namespace: Option<String>,
    /// Raises a rule to `error`, or turns it `off`. Errors cannot be lowered.
    pub rules: IndexMap<Rule, Level>,
    /// Errors about these objects are warnings. Each is `KIND/NAME`, and may have globs.
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub accept: Vec<Accept>,
    /// Reads the baseline from the cluster, which outranks pins.
    #[serde(deserialize_with = "own_files::yaml_1_1_bool")]
    pub live: bool,
    /// For an entry under `validators:`. Reports as `check` does, and returns no items.
    #[serde(deserialize_with = "own_files::yaml_1_1_bool")]
    pub validate_only: bool,
    /// The host deletes and creates again any object that it cannot update, as Flux does with `spec.force`.
    /// Nothing is then pinned, or refused as immutable.
    #[serde(deserialize_with = "own_files::yaml_1_1_bool")]
    pub host_recreates: bool,
    /// The function adds a ConfigMap to its output, which a `PatchTransformer` after it deletes again. That patch
    /// fails the build if kustomize has skipped the function, as it does in silence without `--enable-exec`.
    #[serde(deserialize_with = "own_files::yaml_1_1_bool")]
    pub prove_run: bool,
    /// Further workload and consumer kinds.
    pub kinds: Vec<Kind>,
}

#[derive(Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Strip {
    /// Names or globs.
    pub keys: Vec<String>,
    /// The keys that the kustomization in the working directory injects.
    #[serde(deserialize_with = "own_files::yaml_1_1_bool")]
    pub common_labels: Option<bool>,
    /// Stripping always covers claim templates and Job templates, so this may only be `true`.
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
            // Unquoted, `off` is YAML 1.1 for false.
            Some("off" | "false") => Ok(Self::Off),
            other => Err(D::Error::unknown_variant(other.unwrap_or_default(), &["error", "warning", "off"])),
        }
    }
}

#[derive(Clone, Default)]
pub struct Config {
    pub spec: Spec,
    /// The node that holds the spec's fields.
    pub origin: Option<Origin>,
    /// The spec as a `SelectorGuard` would have it, even if it came from a ConfigMap.
    #[cfg_attr(not(target_family = "wasm"), expect(dead_code, reason = "only the playground asks"))]
    pub written: Value,
}

impl Config {
    pub fn from_text(text: &str) -> Result<Self> {
        Self::from_source(Source::from_text("config", text)?)
    }

    /// The file of a kustomize entry also has the built-in transformer that goes with `proveRun`.
    pub fn from_source(source: Arc<Source>) -> Result<Self> {
        let stream = Stream::read_all(source)?;
        let mut roots = stream
            .roots()
            .filter(|root| root.node.get("apiVersion").and_then(Node::as_str) != Some("builtin"));
        let config = roots.next();
        if let Some(second) = roots.next() {
            return Err(
                Error::new("this file must hold one document").at(second.locate(&Path::dotted("kind")))
            );
        }
        config.map_or_else(|| Ok(Self::default()), |origin| Self::read(&origin))
    }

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
                error.with_help("remove it, and record what is running with `selector-guard lock --live --output selectors.lock.yaml`; with that file in `spec.baseline`, nothing that runs is stripped")
            });
        }
        for (rule, level) in &self.spec.rules {
            if rule.severity() == Severity::Error && *level != Level::Error {
                return refuse(
                    format!(
                        "`{}` is an error, and errors cannot be lowered; `accept` does that for one object",
                        rule.name()
                    ),
                    Path::dotted("rules").join(rule.name()),
                );
            }
        }
        for (index, row) in self.spec.kinds.iter().enumerate() {
            let path = Path::dotted("kinds").with(Step::Index(index));
            if row.group.contains('/') {
                return refuse(format!("`{}` must be a group without a version", row.group), path);
            }
            let says_nothing =
                row.consumers.is_empty() && row.scale_target.is_none() && row.immutable.is_empty();
            if row.template.is_none() && (row.selector.is_some() || says_nothing) {
                return refuse(
                    format!(
                        "the row for {} needs a `template`, or only `consumers` or `immutable`",
                        row.kind
                    ),
                    path,
                );
            }
        }
        Ok(())
    }

    /// The host as far as the config tells. Whoever reads the input may know the program too.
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

/// Each key is a field of the spec, such as `strip.keys`. Each value is YAML, or a list joined by commas.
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
