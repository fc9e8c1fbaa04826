//! The two functions that the npm library and the playground call. Each returns a JSON string, whose shape
//! `npm/types.ts` describes.

use serde_json::{Value, json};

use crate::finding::Finding;
use crate::guard::{Filtered, for_one_render};
use crate::input::{Render, Stream};
use crate::output::reduced;
use crate::problem::Result;
use crate::repair::Purpose;
use crate::repair::graph::Graph;
use crate::yaml::{Revision, Source};

/// Repairs a render, and returns an `Outcome` as JSON. Input that cannot be read gives exit code 2 and one finding.
/// With `parses_all`, syntax errors are also reported in documents that are normally skipped, such as ConfigMaps.
#[cfg_attr(not(feature = "node-command"), wasm_bindgen::prelude::wasm_bindgen)]
pub fn repair(render: &str, baseline: Option<String>, config: Option<String>, parses_all: bool) -> String {
    let unusable = |error: crate::problem::Error| {
        let findings = [Finding::from(error)];
        json!({"exitCode": 2, "output": null, "findings": findings, "workloads": [], "graph": Graph::default(), "spec": null})
    };
    outcome(render, baseline.as_deref(), config.as_deref(), parses_all).unwrap_or_else(unusable).to_string()
}

/// Returns the `Input` as JSON with only kinds, names, labels and selectors left in it, for a share link. Returns
/// `null` if the input cannot be read.
#[cfg_attr(not(feature = "node-command"), wasm_bindgen::prelude::wasm_bindgen)]
pub fn reduce(render: &str, baseline: Option<String>, config: Option<String>) -> String {
    reduced_input(render, baseline.as_deref(), config.as_deref()).unwrap_or_default().to_string()
}

fn outcome(render: &str, baseline: Option<&str>, config: Option<&str>, parses_all: bool) -> Result<Value> {
    if parses_all {
        Stream::read_all(Source::from_text("render", render)?)?;
        Stream::read_all(Source::from_text("baseline", baseline.unwrap_or_default())?)?;
    }
    let (guard, stream) = for_one_render(render, baseline, config)?;
    let render = Render::of(std::slice::from_ref(&stream), &guard.kinds, guard.config.host())?;
    let Filtered { output, findings, workloads } = guard.filter(&render, guard.plan(&render)?)?;
    let baseline = guard.baseline_for(&render)?;
    let plan = guard.plan_against(&render, &baseline, Purpose::Repair);
    let refused =
        findings.iter().filter(|finding| finding.is_error()).filter_map(Finding::object_id).collect();
    let graph = Graph::of(&plan, &render.objects, &baseline, &refused);
    Ok(json!({
        "exitCode": u8::from(findings.iter().any(Finding::is_error)),
        "output": output.as_ref().map(Revision::text),
        "findings": findings,
        "workloads": workloads,
        "graph": graph,
        "spec": guard.config.written,
    }))
}

fn reduced_input(render: &str, baseline: Option<&str>, config: Option<&str>) -> Result<Value> {
    let (guard, stream) = for_one_render(render, baseline, config)?;
    let kinds = &guard.kinds;
    let mut input = json!({"render": reduced::reduce(&stream, kinds)?});
    if let Some(text) = baseline {
        let stream = Stream::read(Source::from_text("baseline", text)?, kinds)?;
        input["baseline"] = reduced::reduce(&stream, kinds)?.into();
    }
    if !guard.config.written.is_null() {
        input["config"] = reduced::reduce_config(&guard.config.written).into();
    }
    Ok(input)
}
