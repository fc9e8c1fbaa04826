//! The post-renderer that Helm starts under `selector-guard helm`. The wrapper has planned the repair already, so
//! this process only makes the planned edits to Helm's render.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::guard::rewritten;
use crate::helm::final_newline::{self, FinalString};
use crate::helm::post_render;
use crate::helm::wrapper::Relayed;
use crate::input::{Render, Stream};
use crate::model::Object;
use crate::problem::{Error, Result};
use crate::repair::{Edit, Plan};
use crate::run::delivery::{self, Audience, Response};
use crate::run::{Options, Settings};
use crate::system::files;
use crate::yaml::{Node, Path, Source, Step};

/// A plan's edits, in a form that can be applied to another render of the same chart. Helm renders the chart again
/// for each run, and functions such as `randAlpha` give other values each time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Repair {
    objects: Vec<Planned>,
    final_strings: Vec<FinalString>,
}

/// One rendered object, and the edits planned for it, if any.
#[derive(Clone, Serialize, Deserialize)]
struct Planned {
    /// The object's group, kind, namespace, name and hook annotation.
    identity: Value,
    /// The object's kind, namespace, hook annotation and pod labels. These identify an object whose name changes
    /// with each render, such as `seed-{{ randAlpha 6 }}`.
    likeness: Value,
    edits: Vec<PlannedEdit>,
}

#[derive(Clone, Serialize, Deserialize)]
struct PlannedEdit {
    /// The field to set, as map keys and list indexes: `["spec", "ingress", 0, "from"]`.
    path: Vec<Value>,
    value: Value,
    /// The field's value in the render for which the edit was planned.
    replaces: Value,
}

fn identity(object: &Object) -> Value {
    let id = &object.id;
    json!([id.group, id.kind, id.namespace, id.name, object.annotation("helm.sh/hook")])
}

fn likeness(object: &Object) -> Value {
    json!([object.id.kind, object.id.namespace, object.annotation("helm.sh/hook"), object.pod_labels()])
}

impl Repair {
    /// Extracts the edits from `plan`. Returns `None` if the plan changes nothing.
    pub fn of(render: &Render, plan: &Plan, source: Arc<Source>) -> Option<Self> {
        let changes_it =
            |position: &usize| !plan.changed_parts(*position, &render.objects[*position]).is_empty();
        if !plan.edits.keys().any(changes_it) {
            return None;
        }
        let planned = |(position, object): (usize, &Object)| {
            let edit = |Edit { path, value }: &Edit| {
                let part = |step: &Step| match step {
                    Step::Key(key) => json!(key.as_str()),
                    Step::Index(index) => json!(index),
                };
                PlannedEdit {
                    path: path.0.iter().map(part).collect(),
                    value: value.value(),
                    replaces: object.get(path),
                }
            };
            let edits = plan.edits.get(&position).into_iter().flatten().map(edit).collect();
            Planned { identity: identity(object), likeness: likeness(object), edits }
        };
        Some(Self {
            objects: render.objects.iter().enumerate().map(planned).collect(),
            final_strings: Stream::read_all(source)
                .map(|plain| final_newline::final_strings(&plain))
                .unwrap_or_default(),
        })
    }

    /// Matches the planned edits to the objects of a new render: by name where possible, and otherwise by
    /// `likeness`.
    fn plan_for(&self, render: &Render) -> Result<Plan> {
        let mut renamed: IndexMap<_, _> =
            self.objects.iter().map(|planned| (&planned.identity, planned)).collect();
        let by_identity = renamed.clone();
        for object in &render.objects {
            renamed.swap_remove(&identity(object));
        }
        let by_likeness: IndexMap<_, _> =
            renamed.into_values().map(|planned| (&planned.likeness, planned)).collect();

        let mut plan = Plan::default();
        for (position, object) in render.objects.iter().enumerate() {
            let planned = by_identity.get(&identity(object)).or_else(|| by_likeness.get(&likeness(object)));
            for edit in planned.iter().flat_map(|planned| &planned.edits) {
                plan.edits.entry(position).or_default().push(edit.for_object(object)?);
            }
        }
        Ok(plan)
    }
}

impl PlannedEdit {
    /// Turns this into an edit of `object`. Fails if the field is in a list item whose value is not the planned
    /// one.
    fn for_object(&self, object: &Object) -> Result<Edit> {
        let step = |part: &Value| match part.as_u64() {
            Some(index) => Step::Index(index as usize),
            None => Step::Key(part.as_str().unwrap_or_default().into()),
        };
        let path = Path(self.path.iter().map(step).collect());
        // A list item is addressed only by its index, and a chart may render a list in a random order. The edit
        // must not land on another item.
        if path.list_item().is_some() && object.get(&path) != self.replaces {
            let error = Error::new(format!(
                "{}: the chart rendered `{path}` differently in the rehearsal and in this run, so the planned repair cannot be applied",
                object.id
            ));
            return Err(error.with_help(
                "make the chart render this list in the same order each time, for example with `sortAlpha`",
            ));
        }
        Ok(Edit { path, value: Node::from(&self.value) })
    }
}

/// Reads Helm's render from stdin and prints the repaired render. Returns the exit code.
pub fn run(system: &Relayed, options: &Options) -> u8 {
    let mut response = Response { audience: Audience::Nobody, ..Response::default() };
    match post_render(system, options) {
        Ok(text) => response.output = text.into(),
        Err(error) => response.findings = vec![error.into()],
    }
    delivery::deliver(system, options, response)
}

fn post_render(system: &Relayed, options: &Options) -> Result<String> {
    let (repair, settings) = (&system.instructions.repair, Settings::read(system, options)?);
    let source =
        post_render::never_empty(post_render::with_stranded_aliases_resolved(files::read(system, "-")?)?)?;
    let source = final_newline::with_final_strings_restored(source, &repair.final_strings)?;
    let streams = [Stream::read(source, &settings.kinds)?];
    let render = Render::of(&streams, &settings.kinds, settings.host)?;
    Ok(rewritten(&render, &repair.plan_for(&render)?, &[])?.text())
}
