//! Works out how Flux builds a Kustomization: from which folder, with which added fields, and with which variables.
//!
//! <https://fluxcd.io/flux/components/kustomize/kustomizations/>

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::{Variables, data_of, fields_of, local_path, patches_and_images};
use crate::pull_request::lookup::Lookup;
use crate::pull_request::roots::is_hidden;
use crate::pull_request::target::{Recipe, Rendering};
use crate::pull_request::tree::Tree;
use crate::render::{items, text_of};

/// Returns how to render the Flux Kustomization in `lookup.object`.
pub fn rendering_of_kustomization(lookup: Lookup) -> Rendering {
    let (spec, tree) = (&lookup.object["spec"], lookup.tree());
    let Some((folder, revision)) =
        local_path(lookup, &spec["sourceRef"], spec["path"].as_str().unwrap_or_default())
    else {
        let source =
            lookup.find(&spec["sourceRef"]).map(|source| fields_of(&source["spec"], &["url", "ref"]));
        let fields = ["sourceRef", "path", "patches", "images", "components", "postBuild", "targetNamespace"];
        let kind = spec["sourceRef"]["kind"].as_str().unwrap_or("source");
        return Recipe::unknown(
            format!("its {kind} is not known to be this repository, or its `path` does not exist here"),
            &json!([fields_of(spec, &fields), source]),
        )
        .into();
    };

    let mut edits = patches_and_images(spec);
    for (field, in_kustomize) in
        [("targetNamespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")]
    {
        if let Some(text) = text_of(&spec[field]) {
            edits[in_kustomize] = text.into();
        }
    }
    let is_used = |component: &&Value| {
        spec["ignoreMissingComponents"] != true
            || tree.find(&folder, component.as_str().unwrap_or_default()).is_some()
    };
    edits["components"] = items(&spec["components"]).filter(is_used).cloned().collect();
    if tree.kustomization_in(&folder).is_none() {
        edits["resources"] = resources_in(&folder, tree).into_iter().collect();
    }

    let mut rendering = Rendering {
        revision,
        recreates: spec["force"] == true,
        cluster: spec.get("kubeConfig").map(Value::to_string),
        ..Recipe::Kustomization { folder, edits }.into()
    };
    rendering.variables = variables_of(lookup, &spec["postBuild"]);
    rendering
}

/// Returns the `resources` of the kustomization that Flux generates for a folder that has none. These are all the
/// manifests under the folder, except that a subfolder with its own kustomization is listed as a whole.
fn resources_in(folder: &Path, tree: &Tree) -> BTreeSet<String> {
    let mut resources = BTreeSet::new();
    for file in tree.files_under(folder).filter(|file| !is_hidden(file, folder)) {
        let within = file.strip_prefix(folder).unwrap_or(file);
        let subfolders = within.ancestors().skip(1).filter(|subfolder| *subfolder != Path::new(""));
        let outermost =
            subfolders.filter(|subfolder| tree.kustomization_in(&folder.join(subfolder)).is_some()).last();
        // Flux fails on a YAML file that is not a manifest. In a repository that works, `.sourceignore` must
        // therefore hide such a file, so it is skipped here too.
        let is_a_manifest = || {
            file.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
                && tree.text(file).contains("kind")
        };
        match outermost {
            Some(subfolder) => resources.insert(subfolder.to_string_lossy().into_owned()),
            None if is_a_manifest() => resources.insert(within.to_string_lossy().into_owned()),
            None => false,
        };
    }
    resources
}

/// Collects the variables of `postBuild`. A later item of `substituteFrom` overrides an earlier one, and `substitute`
/// overrides them all.
fn variables_of(lookup: Lookup, post_build: &Value) -> Variables {
    let mut variables = Variables::default();
    let mut has_read_all = true;
    let mut add = |pairs: &serde_json::Map<String, Value>| {
        for (name, value) in pairs {
            variables.values.insert(name.clone(), text_of(value).unwrap_or_default().replace('\n', ""));
        }
    };
    for reference in items(&post_build["substituteFrom"]) {
        match data_of(lookup, reference) {
            Ok(data) => add(&data),
            Err(_) => has_read_all = false,
        }
    }
    if let Some(pairs) = post_build["substitute"].as_object() {
        add(pairs);
    }
    // With no variable at all, Flux leaves `${NAME}` as it is, unless `substituteStrategy` is `Always`.
    variables.is_complete =
        has_read_all && (!variables.values.is_empty() || post_build["substituteStrategy"] == "Always");
    variables
}
