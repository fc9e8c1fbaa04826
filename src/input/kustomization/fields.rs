//! The fields of a kustomization that affect the labels and names of its objects.
//!
//! kustomize decodes its files with Go's JSON decoder, which ignores the case of field names: `commonlabels` works as
//! well as `commonLabels`. So every field name is converted to lower case before it is deserialized here.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::input::own_files;
use crate::model::Origin;
use crate::problem::Result;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Kustomization {
    resources: Vec<String>,
    /// The older name of `resources`.
    bases: Vec<String>,
    pub components: Vec<String>,
    pub transformers: Vec<String>,
    pub generators: Vec<String>,
    pub configurations: Vec<String>,
    #[serde(rename = "helmcharts")]
    helm_charts: Vec<Chart>,
    /// The older form of `helmCharts`.
    #[serde(rename = "helmchartinflationgenerator")]
    older_charts: Vec<Chart>,
    #[serde(rename = "commonlabels")]
    pub common_labels: Map<String, Value>,
    pub labels: Vec<LabelSet>,
    #[serde(rename = "nameprefix")]
    pub name_prefix: String,
    #[serde(rename = "namesuffix")]
    pub name_suffix: String,
    pub namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chart {
    #[serde(alias = "chartname")]
    name: String,
}

/// An item of `labels`, or a `LabelTransformer`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LabelSet {
    #[serde(alias = "labels")]
    pub pairs: Map<String, Value>,
    #[serde(rename = "includeselectors")]
    include_selectors: bool,
    #[serde(rename = "includetemplates")]
    include_templates: bool,
    #[serde(alias = "fieldspecs")]
    fields: Vec<FieldSpec>,
}

/// The contents of the files listed under `configurations`. They name further fields that `labels` writes to, which
/// can include the selector of a custom kind.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Configuration {
    labels: Vec<FieldSpec>,
    #[serde(rename = "templatelabels")]
    template_labels: Vec<FieldSpec>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct FieldSpec {
    path: String,
}

impl Kustomization {
    pub fn resources(&self) -> impl Iterator<Item = &String> {
        self.resources.iter().chain(&self.bases)
    }

    pub fn chart_names(&self) -> impl Iterator<Item = &String> {
        self.helm_charts.iter().chain(&self.older_charts).map(|chart| &chart.name)
    }

    /// Returns the `namePrefix` and the `nameSuffix`.
    pub fn affixes(&self) -> (&str, &str) {
        (&self.name_prefix, &self.name_suffix)
    }
}

impl LabelSet {
    /// Whether kustomize writes these labels into selectors, because of `includeSelectors` or because a field spec
    /// has "selector" in its path.
    pub fn reaches_selectors(&self, configuration: &Configuration) -> bool {
        let templates: &[FieldSpec] =
            if self.include_templates { &configuration.template_labels } else { &[] };
        let mut fields = self.fields.iter().chain(&configuration.labels).chain(templates);
        self.include_selectors || fields.any(|field| field.path.to_ascii_lowercase().contains("selector"))
    }
}

impl Configuration {
    pub fn merge(&mut self, other: Self) {
        self.labels.extend(other.labels);
        self.template_labels.extend(other.template_labels);
    }
}

pub fn read_fields<T: serde::de::DeserializeOwned>(root: &Origin) -> Result<T> {
    own_files::from_value(&in_lower_case(root.value()), |path| root.locate(path))
}

/// Converts every field name to lower case. Label keys are data and not field names, so they keep their case.
fn in_lower_case(value: Value) -> Value {
    let field = |(name, value): (String, Value)| {
        let name = name.to_ascii_lowercase();
        let is_label_map = value.is_object() && ["commonlabels", "pairs", "labels"].contains(&name.as_str());
        (name, if is_label_map { value } else { in_lower_case(value) })
    };
    match value {
        Value::Object(map) => map.into_iter().map(field).collect(),
        Value::Array(items) => items.into_iter().map(in_lower_case).collect(),
        scalar => scalar,
    }
}
