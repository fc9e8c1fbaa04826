//! Warns when a Flux HelmRelease or OCIRepository, or an Argo CD Application, has changed. The controller renders
//! the chart later, so the chart's workloads are not in this render and their selectors cannot be compared.

use indexmap::IndexMap;

use crate::baseline::Baseline;
use crate::model::Object;
use crate::problem::{Problem, Rule};
use crate::yaml::Path;

/// Returns a `not-compared` problem for each object whose chart, version or values differ from the baseline's.
pub(super) fn changed(rendered: &[Object], baseline: &Baseline) -> Vec<Problem> {
    let id_of = |object: &Object| object.id.in_namespace(baseline.namespace_of(object));
    let running: IndexMap<_, _> = baseline.related.iter().map(|object| (id_of(object), object)).collect();
    let problem = |object: &Object| {
        let earlier = running.get(&id_of(object))?;
        let field =
            fields_that_render(object).iter().find(|field| object.field(field) != earlier.field(field))?;
        let what = format!(
            "`{field}` changed, and the workloads of its chart are not in this render, so they are not compared"
        );
        let problem = Problem::about(Rule::NotCompared, object, &Path::dotted("metadata.name"), what);
        Some(problem.with_help(format!(
            "to compare those workloads, save the chart's values as values.yaml and run: {}",
            command_for(object)
        )))
    };
    rendered.iter().filter_map(problem).collect()
}

/// Returns the fields of the object that decide what its chart renders. The list is empty for any other kind.
fn fields_that_render(object: &Object) -> &'static [&'static str] {
    let has_a_chart =
        || ["spec.source.chart", "spec.source.helm", "spec.sources"].iter().any(|field| object.has(field));
    match (object.id.group.as_str(), object.id.kind.as_str()) {
        ("helm.toolkit.fluxcd.io", "HelmRelease") => {
            &["spec.chart", "spec.chartRef", "spec.values", "spec.valuesFrom", "spec.postRenderers"]
        }
        ("source.toolkit.fluxcd.io", "OCIRepository") => &["spec.url", "spec.ref"],
        ("argoproj.io", "Application") if has_a_chart() => &["spec.source", "spec.sources"],
        _ => &[],
    }
}

/// Returns a `helm template … | selector-guard check --live` command for the object's chart. Whatever the object
/// does not say is left as a placeholder, such as `CHART`.
fn command_for(object: &Object) -> String {
    let first = |fields: &[&str]| fields.iter().find_map(|field| object.text(field));
    let release = first(&["spec.releaseName", "spec.source.helm.releaseName"]).unwrap_or(&object.id.name);
    let chart = match (object.text("spec.chart.spec.sourceRef.name"), object.text("spec.chart.spec.chart")) {
        (Some(repository), Some(chart)) => format!("{repository}/{chart}"),
        _ => first(&["spec.source.chart", "spec.url"]).unwrap_or("CHART").to_owned(),
    };
    let namespace = first(&["spec.targetNamespace", "spec.destination.namespace", "metadata.namespace"])
        .unwrap_or("NAMESPACE");
    let mut words =
        vec!["helm", "template", release, &chart, "--namespace", namespace, "--values", "values.yaml"];
    let version = first(&["spec.chart.spec.version", "spec.source.targetRevision", "spec.ref.tag"]);
    words.extend(version.into_iter().flat_map(|version| ["--version", version]));
    words.extend(object.text("spec.source.repoURL").into_iter().flat_map(|url| ["--repo", url]));
    let line = |words: Vec<&str>| shlex::try_join(words).unwrap_or_default();
    format!(
        "{} | {}",
        line(words),
        line(vec!["selector-guard", "check", "--live", "--context", "CONTEXT", "--namespace", namespace])
    )
}
