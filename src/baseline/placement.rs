//! Settles the namespace of objects that name none, so that a render and a baseline can be matched.

use indexmap::{IndexMap, IndexSet};

use super::Snapshot;
use crate::model::{Id, Object};
use crate::problem::{Error, Result, listed};
use crate::yaml::{Location, Path};

type Namesakes = IndexMap<Id, IndexSet<Option<String>>>;

/// Rewrites the snapshots' ids in place, and returns the render's. A namespace may stay unknown.
pub fn fill_in_namespaces(
    render: &[Object],
    snapshots: &mut [Snapshot],
    default: Option<&str>,
) -> Result<Vec<Id>> {
    if let Some(default) = default {
        let place = |id: &Id| id.in_namespace(id.namespace.as_deref().or(Some(default)));
        snapshots.iter_mut().flat_map(|snapshot| &mut snapshot.entries).for_each(|(id, _)| *id = place(id));
        return Ok(render.iter().map(|object| place(&object.id)).collect());
    }
    let running = namesakes(snapshots.iter().flat_map(|snapshot| &snapshot.entries).map(|(id, _)| id));
    let rendered = namesakes(render.iter().map(|object| &object.id));
    for (id, entry) in snapshots.iter_mut().flat_map(|snapshot| &mut snapshot.entries) {
        // Where the render names no namespace either, both go wherever the rest of the baseline says.
        let is_unplaced_there_too = rendered.get(id).is_some_and(|namespaces| namespaces.contains(&None));
        *id = if is_unplaced_there_too {
            beside_namesake(id, &entry.citation.location, &running, "baseline")?
        } else {
            beside_namesake(id, &entry.citation.location, &rendered, "render")?
        };
    }
    render
        .iter()
        .map(|object| {
            beside_namesake(
                &object.id,
                &object.origin.locate(&Path::dotted("metadata.name")),
                &running,
                "baseline",
            )
        })
        .collect()
}

fn namesakes<'a>(ids: impl Iterator<Item = &'a Id>) -> Namesakes {
    let mut namesakes = Namesakes::new();
    for id in ids {
        namesakes.entry(id.in_namespace(None)).or_default().insert(id.namespace.clone());
    }
    namesakes
}

fn beside_namesake(id: &Id, location: &Option<Location>, others: &Namesakes, side: &str) -> Result<Id> {
    // The keys have no namespace, so an id that has one finds nothing and stays as it is.
    let namespaces: Vec<_> = others.get(id).into_iter().flatten().flatten().collect();
    match namespaces[..] {
        [] => Ok(id.clone()),
        [only] => Ok(id.in_namespace(Some(only))),
        _ => Err(Error::new(format!(
            "{id} is ambiguous: it has no namespace, and the {side} has one in each of {}",
            listed(namespaces)
        ))
        .at(location.clone())
        .with_help("say which with `--namespace`, or `spec.namespace`")),
    }
}
