//! A Flux HelmRelease: its chart, its release name, its values and its post-renderers.
//!
//! <https://fluxcd.io/flux/components/helm/helmreleases/>

use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{data_of, fields_of, local_path, patches_and_images};
use crate::pull_request::lookup::Lookup;
use crate::pull_request::target::{Recipe, Rendering, name_of, namespace_of};
use crate::render::{Chart, MissingInput, Release, RemoteChart, Values, items, text_of};
use crate::yaml::to_block;

const MAX_RELEASE_NAME: usize = 53;

pub fn rendering_of_release(lookup: Lookup) -> Rendering {
    let (object, spec) = (lookup.object, &lookup.object["spec"]);
    let namespace = text_of(&spec["targetNamespace"]).or(namespace_of(object).map(String::from));
    let (mut release, revision) = match chart_of(lookup) {
        Ok(found) => found,
        Err((reason, source)) => {
            let fields = ["chart", "chartRef", "values", "valuesFrom", "postRenderers", "releaseName"];
            return Recipe::unknown(reason, &json!([fields_of(spec, &fields), source])).into();
        }
    };
    (release.name, release.namespace) = (release_name(object), namespace.clone());

    let mut unread = Vec::new();
    for reference in items(&spec["valuesFrom"]) {
        unread.extend(add_values_from(lookup, reference, &mut release).err());
    }
    if spec["values"].is_object() {
        release.values.push(Values::Text(to_block(&spec["values"])));
    }
    release.post_renderers =
        items(&spec["postRenderers"]).map(|renderer| patches_and_images(&renderer["kustomize"])).collect();
    let cluster = spec.get("kubeConfig").map(Value::to_string).or(lookup.holder.rendering.cluster.clone());
    Rendering { namespace, cluster, revision, unread, ..Recipe::Release(release).into() }
}

/// Flux shortens a name that is too long for Helm to 40 characters and a hash.
fn release_name(object: &Value) -> String {
    let name = match (text_of(&object["spec"]["releaseName"]), text_of(&object["spec"]["targetNamespace"])) {
        (Some(name), _) => name,
        (None, Some(namespace)) => format!("{namespace}-{}", name_of(object)),
        (None, None) => name_of(object).to_owned(),
    };
    if name.len() <= MAX_RELEASE_NAME {
        return name;
    }
    let hash = format!("{:x}", Sha256::digest(&name));
    format!("{}-{}", &name[..name.floor_char_boundary(40)], &hash[..12])
}

/// A release of the chart with its `valuesFiles`, and the Git revision of a chart in this repository. The error has
/// the reason why the chart cannot be had, and what is known of its source.
fn chart_of(lookup: Lookup) -> Result<(Release, Value), (String, Value)> {
    let spec = &lookup.object["spec"];
    let release_of = |chart| Release::new(chart, String::new(), None);
    let find = |reference: &Value| {
        let name = format!(
            "{} {}",
            reference["kind"].as_str().unwrap_or("source"),
            reference["name"].as_str().unwrap_or_default()
        );
        let missing = || {
            (
                format!("its {name} is not in the repository, or differs from one folder to another"),
                Value::Null,
            )
        };
        lookup.find(reference).map(|source| &source["spec"]).ok_or_else(missing)
    };
    let template = match spec["chartRef"]["kind"].as_str() {
        Some("OCIRepository") => {
            return Ok((release_of(Chart::Remote(in_oci_repository(find(&spec["chartRef"])?))), Value::Null));
        }
        Some(_) => find(&spec["chartRef"])?,
        None => &spec["chart"]["spec"],
    };
    let (name, source_ref) = (template["chart"].as_str().unwrap_or_default(), &template["sourceRef"]);
    let is_optional = template["ignoreMissingValuesFiles"] == true;
    let values_files: Vec<_> =
        items(&template["valuesFiles"]).chain([&template["valuesFile"]]).filter_map(text_of).collect();

    let (mut release, mut revision) = (None, Value::Null);
    if source_ref["kind"] == "HelmRepository" {
        let source = find(source_ref)?;
        let chart = RemoteChart {
            repository: text_of(&source["url"]).unwrap_or_default(),
            name: name.to_owned(),
            version: text_of(&template["version"]).unwrap_or_default(),
            is_plain_http: source["insecure"] == true,
        };
        let values =
            values_files.iter().map(|path| Values::InChart { path: path.clone(), is_optional }).collect();
        release = Some(Release { values, ..release_of(Chart::Remote(chart)) });
    } else if let Some((folder, followed)) = local_path(lookup, source_ref, name) {
        // These files are relative to the repository, and not to the chart.
        let found = values_files.iter().filter_map(|path| {
            let file = lookup.tree().find(Path::new(""), path);
            if is_optional { file } else { Some(file.unwrap_or(path.trim_start_matches('/').into())) }
        });
        release =
            Some(Release { values: found.map(Values::File).collect(), ..release_of(Chart::Folder(folder)) });
        revision = followed;
    }
    let release = release.ok_or_else(|| {
        let source = lookup.find(source_ref).map(|source| fields_of(&source["spec"], &["url", "ref"]));
        ("its chart is in another Git repository or in a bucket".to_owned(), json!([template, source]))
    })?;
    Ok((Release { drops_default_values: !values_files.is_empty(), ..release }, revision))
}

/// A digest outranks a range, and a range outranks a tag.
fn in_oci_repository(source: &Value) -> RemoteChart {
    let url = source["url"].as_str().unwrap_or_default().trim_end_matches('/');
    let (repository, name) = url.rsplit_once('/').unwrap_or((url, ""));
    let (name, version) = match text_of(&source["ref"]["digest"]) {
        Some(digest) => (format!("{name}@{digest}"), None),
        None => (name.to_owned(), text_of(&source["ref"]["semver"]).or(text_of(&source["ref"]["tag"]))),
    };
    // A tag cannot have a `+`, so Helm pushes the version 1.0.0+build under the tag 1.0.0_build.
    let version = version.filter(|version| version != "latest").unwrap_or_default().replace('_', "+");
    RemoteChart {
        repository: repository.to_owned(),
        name,
        version,
        is_plain_http: source["insecure"] == true,
    }
}

/// An item with a `targetPath` sets one value, and outranks `spec.values`, as `--set` outranks `--values`.
fn add_values_from(lookup: Lookup, reference: &Value, release: &mut Release) -> Result<(), MissingInput> {
    let key = reference["valuesKey"].as_str().unwrap_or("values.yaml");
    let text = match data_of(lookup, reference) {
        Ok(data) => data.get(key).and_then(text_of).unwrap_or_default(),
        Err(_) if reference["optional"] == true && lookup.find(reference).is_none() => return Ok(()),
        Err(unread) => {
            // It is most likely a password, and a chart that requires one would not render without.
            release
                .options
                .extend(text_of(&reference["targetPath"]).map(|path| format!("--set-string={path}=unknown")));
            return Err(unread);
        }
    };
    let Some(path) = text_of(&reference["targetPath"]) else {
        release.values.push(Values::Text(text));
        return Ok(());
    };
    let unquoted = ['"', '\''].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote));
    release.options.push(match unquoted {
        _ if reference["literal"] == true => format!("--set-literal={path}={text}"),
        Some(text) => format!("--set-string={path}={text}"),
        None => format!("--set={path}={text}"),
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_release_is_named_as_flux_names_it() {
        let named =
            |name: &str, spec: Value| release_name(&json!({"metadata": {"name": name}, "spec": spec}));
        assert_eq!(named("web", json!({})), "web");
        assert_eq!(named("web", json!({"targetNamespace": "shop"})), "shop-web");
        assert_eq!(named("web", json!({"targetNamespace": "shop", "releaseName": "front"})), "front");
        // The example in Flux's own manual.
        assert_eq!(
            named("with-a-nice-object-name", json!({"targetNamespace": "a-very-lengthy-target-namespace"})),
            "a-very-lengthy-target-namespace-with-a-n-97af5d7f41f3"
        );
    }

    #[test]
    fn a_digest_outranks_a_tag() {
        let chart = in_oci_repository(
            &json!({"url": "oci://host/charts/web", "ref": {"tag": "1.0.0", "digest": "sha256:1"}}),
        );
        assert_eq!(
            (&*chart.repository, &*chart.name, &*chart.version),
            ("oci://host/charts", "web@sha256:1", "")
        );
    }
}
