//! Works out how Flux renders a HelmRelease: its chart, its release name, its values and its post-renderers.
//!
//! <https://fluxcd.io/flux/components/helm/helmreleases/>

use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{data_of, fields_of, local_path, patches_and_images};
use crate::pull_request::lookup::Lookup;
use crate::pull_request::target::{Recipe, Rendering, name_of, namespace_of};
use crate::render::{ChartLocation, ChartRelease, MissingInput, RemoteChart, ValuesSource, items, text_of};
use crate::yaml::to_block;

const MAX_RELEASE_NAME: usize = 53;

/// Returns how to render the HelmRelease in `lookup.object`.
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
        if let Err(missing) = add_values_from(lookup, reference, &mut release) {
            unread.push(missing);
        }
    }
    if spec["values"].is_object() {
        release.values.push(ValuesSource::Text(to_block(&spec["values"])));
    }
    release.post_renderers =
        items(&spec["postRenderers"]).map(|renderer| patches_and_images(&renderer["kustomize"])).collect();
    let cluster = spec.get("kubeConfig").map(Value::to_string).or(lookup.holder.rendering.cluster.clone());
    Rendering { namespace, cluster, revision, unread, ..Recipe::Release(release).into() }
}

/// Returns the name that Flux gives the Helm release. A name that is too long for Helm is cut to 40 characters,
/// followed by a hash.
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

/// Finds a HelmRelease's chart. Returns a release with only the chart and its `valuesFiles` filled in, and the Git
/// revision that is followed if the chart is in this repository.
///
/// The error has the reason why the chart is not available, and what is known of its source. The caller hashes the
/// latter, to notice when a branch changes it.
fn chart_of(lookup: Lookup) -> Result<(ChartRelease, Value), (String, Value)> {
    let spec = &lookup.object["spec"];
    let release_of = |chart| ChartRelease::new(chart, String::new(), None);
    let find = |reference: &Value| {
        let name = format!(
            "{} {}",
            reference["kind"].as_str().unwrap_or("source"),
            reference["name"].as_str().unwrap_or_default()
        );
        let missing = || {
            (
                format!("its {name} is not in the repository, or is defined differently in several folders"),
                Value::Null,
            )
        };
        lookup.find(reference).map(|source| &source["spec"]).ok_or_else(missing)
    };
    let template = match spec["chartRef"]["kind"].as_str() {
        Some("OCIRepository") => {
            return Ok((
                release_of(ChartLocation::Remote(in_oci_repository(find(&spec["chartRef"])?))),
                Value::Null,
            ));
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
        let values = values_files
            .iter()
            .map(|path| ValuesSource::InChart { path: path.clone(), is_optional })
            .collect();
        release = Some(ChartRelease { values, ..release_of(ChartLocation::Remote(chart)) });
    } else if let Some((folder, followed)) = local_path(lookup, source_ref, name) {
        // For a chart in a Git source, `valuesFiles` are relative to the repository's root, and not to the chart.
        let found = values_files.iter().filter_map(|path| {
            let file = lookup.tree().find(Path::new(""), path);
            if is_optional { file } else { Some(file.unwrap_or(path.trim_start_matches('/').into())) }
        });
        release = Some(ChartRelease {
            values: found.map(ValuesSource::File).collect(),
            ..release_of(ChartLocation::Folder(folder))
        });
        revision = followed;
    }
    let release = release.ok_or_else(|| {
        let source = lookup.find(source_ref).map(|source| fields_of(&source["spec"], &["url", "ref"]));
        (
            "its chart is in another Git repository, in a bucket, or at a path that does not exist here"
                .to_owned(),
            json!([template, source]),
        )
    })?;
    Ok((ChartRelease { drops_default_values: !values_files.is_empty(), ..release }, revision))
}

/// Returns the chart that an OCIRepository's `spec` points at. As in Flux, `ref.digest` takes precedence over
/// `ref.semver`, and that over `ref.tag`.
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

/// Adds one item of `valuesFrom` to the release. Fails if its ConfigMap or Secret cannot be read.
///
/// An item with a `targetPath` sets a single value. It is passed as `--set`, so it overrides `spec.values`, as it
/// does in Flux.
fn add_values_from(
    lookup: Lookup,
    reference: &Value,
    release: &mut ChartRelease,
) -> Result<(), MissingInput> {
    let key = reference["valuesKey"].as_str().unwrap_or("values.yaml");
    let text = match data_of(lookup, reference) {
        Ok(data) => data.get(key).and_then(text_of).unwrap_or_default(),
        Err(_) if reference["optional"] == true && lookup.find(reference).is_none() => return Ok(()),
        Err(unread) => {
            // A single value that cannot be read is most likely a password. It gets a dummy value, because a chart
            // that requires it would otherwise not render.
            if let Some(path) = text_of(&reference["targetPath"]) {
                release.options.push(format!("--set-string={path}=unknown"));
            }
            return Err(unread);
        }
    };
    let Some(path) = text_of(&reference["targetPath"]) else {
        release.values.push(ValuesSource::Text(text));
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
