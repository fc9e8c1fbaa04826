//! Decides the namespace of objects that name none, so that a render and a baseline can be matched.
//!
//! A render often leaves `metadata.namespace` out, while a dump always has it. With `--namespace`, that is the
//! answer. Otherwise a rendered Deployment `web` takes the namespace of the baseline's Deployment `web`, or the other
//! way round.

use indexmap::{IndexMap, IndexSet};

use super::Snapshot;
use crate::model::{Id, Object};
use crate::problem::{Error, Result, listed};
use crate::yaml::{Location, Path};

/// For each kind and name (an id with no namespace), the namespaces that have such an object.
type Namesakes = IndexMap<Id, IndexSet<Option<String>>>;

/// Fills in the namespaces of the snapshots' ids in place, and returns the render's ids with theirs filled in. A
/// namespace stays unknown if there is no `default` and neither side names one.
pub fn fill_in_namespaces(
    render: &[Object],
    snapshots: &mut [Snapshot],
    default: Option<&str>,
) -> Result<Vec<Id>> {
    if let Some(default) = default {
        let place = |id: &Id| id.in_namespace(id.namespace.as_deref().or(Some(default)));
        for (id, _) in snapshots.iter_mut().flat_map(|snapshot| &mut snapshot.entries) {
            *id = place(id);
        }
        return Ok(render.iter().map(|object| place(&object.id)).collect());
    }
    let running = namesakes(snapshots.iter().flat_map(|snapshot| &snapshot.entries).map(|(id, _)| id));
    let rendered = namesakes(render.iter().map(|object| &object.id));
    for (id, entry) in snapshots.iter_mut().flat_map(|snapshot| &mut snapshot.entries) {
        // If the render names no namespace for this object either, look for the object elsewhere in the baseline. A
        // pin with no namespace may get one from a dump, for example.
        let is_unplaced_there_too = rendered.get(id).is_some_and(|namespaces| namespaces.contains(&None));
        *id = if is_unplaced_there_too {
            in_namespace_of_namesake(id, &entry.citation.location, &running, "baseline")?
        } else {
            in_namespace_of_namesake(id, &entry.citation.location, &rendered, "render")?
        };
    }
    render
        .iter()
        .map(|object| {
            in_namespace_of_namesake(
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

/// Gives an id with no namespace the namespace of the object of the same kind and name in `others`. It is an error if
/// several namespaces have such an object. `side` is what that error calls `others`.
fn in_namespace_of_namesake(
    id: &Id,
    location: &Option<Location>,
    others: &Namesakes,
    side: &str,
) -> Result<Id> {
    // The keys of `others` have no namespace, so an id that has a namespace matches no key and stays as it is.
    let namespaces: Vec<_> = others.get(id).into_iter().flatten().flatten().collect();
    match namespaces[..] {
        [] => Ok(id.clone()),
        [only] => Ok(id.in_namespace(Some(only))),
        _ => Err(Error::new(format!(
            "{id} is ambiguous: it names no namespace, and the {side} has an object of that kind and name in each of the namespaces {}",
            listed(namespaces)
        ))
        .at(location.clone())
        .with_help("choose the namespace with `--namespace`, or with `spec.namespace` in the config")),
    }
}
