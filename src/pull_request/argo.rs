//! How Argo CD renders an Application: each of its sources is a chart, a kustomization or a folder of manifests.
//!
//! <https://argo-cd.readthedocs.io/en/stable/user-guide/application-specification/>

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::flux::fields_of;
use super::lookup::Lookup;
use super::target::{Recipe, Rendering, name_of};
use super::tree::{Tree, folder_of, is_yaml};
use crate::render::{ChartLocation, ChartRelease, MissingInput, RemoteChart, ValuesSource, items, text_of};
use crate::yaml::to_block;

/// Returns how to render each source of an Application. A source that only provides values files to another source,
/// through `ref`, is left out.
pub fn renderings_of_application(lookup: Lookup) -> Vec<Rendering> {
    let spec = with_build_environment(lookup.object);
    let mut sources: Vec<_> = items(&spec["sources"]).collect();
    if sources.is_empty() {
        sources.extend(spec.get("source"));
    }
    let destination = &spec["destination"];
    let application =
        Application { lookup, sources: &sources, namespace: text_of(&destination["namespace"]) };
    let only_lends =
        |source: &Value| source["ref"].is_string() && source["path"].is_null() && source["chart"].is_null();
    let rendering = |source: &&Value| Rendering {
        namespace: application.namespace.clone(),
        cluster: text_of(&destination["name"])
            .or(text_of(&destination["server"]))
            .filter(|cluster| !is_its_own_cluster(cluster)),
        ..application.rendering_of(source)
    };
    sources.iter().filter(|source| !only_lends(source)).map(rendering).collect()
}

/// Whether a destination's name or server means the cluster that Argo CD itself runs in.
fn is_its_own_cluster(cluster: &str) -> bool {
    cluster == "in-cluster" || cluster == "https://kubernetes.default.svc"
}

/// Returns the Application's `spec`, with `$ARGOCD_APP_NAME` and `$ARGOCD_APP_NAMESPACE` replaced. These are the
/// variables of Argo CD's build environment whose values the Application itself gives.
fn with_build_environment(application: &Value) -> Value {
    let namespace = application["spec"]["destination"]["namespace"].as_str().unwrap_or_default();
    let mut text = application["spec"].to_string();
    // `ARGOCD_APP_NAMESPACE` is replaced first, because `ARGOCD_APP_NAME` is a prefix of it. The form `${NAME}` has
    // already become the placeholder `var.NAME`: see `flux/variables.rs`.
    for (variable, value) in [("ARGOCD_APP_NAMESPACE", namespace), ("ARGOCD_APP_NAME", name_of(application))]
    {
        text = text.replace(&format!("${variable}"), value).replace(&format!("var.{variable}"), value);
    }
    serde_json::from_str(&text).unwrap_or_else(|_| application["spec"].clone())
}

struct Application<'a> {
    lookup: Lookup<'a>,
    sources: &'a [&'a Value],
    namespace: Option<String>,
}

impl Application<'_> {
    fn rendering_of(&self, source: &Value) -> Rendering {
        let tree = self.lookup.tree();
        if !source["plugin"].is_null() {
            return Recipe::unknown(
                "it is rendered by an Argo CD plugin, which selector-guard cannot run",
                source,
            )
            .into();
        }
        if let Some(chart) = remote_chart(source) {
            return self.release(source, ChartLocation::Remote(chart));
        }
        let Some(folder) = self.in_this_repository(source, source["path"].as_str().unwrap_or_default())
        else {
            return Recipe::unknown(
                "its source is another repository, or a path that this repository does not have",
                source,
            )
            .into();
        };
        let source = &self.with_overrides(source, &folder);
        let rendering = if source["directory"].is_null() && tree.has_chart_in(&folder) {
            self.release(source, ChartLocation::Folder(folder))
        } else if source["directory"].is_null() && tree.kustomization_in(&folder).is_some() {
            Recipe::Kustomization { edits: kustomize_edits(&source["kustomize"], &folder, tree), folder }
                .into()
        } else {
            let mut unread = Vec::new();
            if let Some(options) = source["directory"].get("jsonnet") {
                unread.push(MissingInput::new("its Jsonnet files".into(), options));
            }
            Rendering {
                unread,
                ..Recipe::Manifests(manifests_in(&folder, &source["directory"], tree)).into()
            }
        };
        let revision = text_of(&source["targetRevision"]).filter(|revision| revision != "HEAD");
        Rendering { revision: revision.into(), ..rendering }
    }

    /// Returns the source with the options from the `.argocd-source.yaml` files in its folder, which override the
    /// Application's own.
    fn with_overrides(&self, source: &Value, folder: &Path) -> Value {
        let mut source = source.clone();
        for suffix in [String::new(), format!("-{}", name_of(self.lookup.object))] {
            for overrides in
                self.lookup.tree().documents(&folder.join(format!(".argocd-source{suffix}.yaml"))).iter()
            {
                merge(&mut source, &fields_of(overrides, &["helm", "kustomize", "directory"]));
            }
        }
        source
    }

    /// Resolves a path in a source. Returns `None` if the source is another repository, or if the path does not
    /// exist.
    fn in_this_repository(&self, source: &Value, path: &str) -> Option<PathBuf> {
        let found = self.lookup.tree().find(Path::new(""), path)?;
        // A clone with no remote has no URL to compare. The source is then taken to be this repository if its path
        // exists here, unless that path is the root, which every repository has.
        let is_local = self.lookup.is_this_repository(source["repoURL"].as_str().unwrap_or_default());
        is_local.unwrap_or(found != Path::new("")).then_some(found)
    }

    /// Returns the Helm release for a chart source. As in Argo CD, `values` or `valuesObject` overrides the
    /// `valueFiles`, and `parameters` overrides both.
    fn release(&self, source: &Value, chart: ChartLocation) -> Rendering {
        let helm = &source["helm"];
        let name = text_of(&helm["releaseName"]).unwrap_or(name_of(self.lookup.object).to_owned());
        let mut release =
            ChartRelease::new(chart, name, text_of(&helm["namespace"]).or(self.namespace.clone()));
        let mut unread = Vec::new();
        for named in items(&helm["valueFiles"]).filter_map(Value::as_str) {
            let is_optional = helm["ignoreMissingValueFiles"] == true;
            match self.values_file(named, &release.chart, is_optional) {
                Some(values) => release.values.push(values),
                None if is_optional && !named.contains("://") => {}
                None => unread.push(MissingInput::new(
                    format!("the values file {named}, which is not in the repository"),
                    // Another revision of the source that has the file may give other values.
                    &json!([
                        named,
                        self.sources.iter().filter(|source| source["ref"].is_string()).collect::<Vec<_>>()
                    ]),
                )),
            }
        }
        let inline = if helm["valuesObject"].is_object() {
            Some(to_block(&helm["valuesObject"]))
        } else {
            text_of(&helm["values"])
        };
        if let Some(text) = inline {
            release.values.push(ValuesSource::Text(text));
        }
        release.options.extend(items(&helm["parameters"]).map(set_option));
        if let Some(version) = text_of(&helm["kubeVersion"]) {
            release.options.push(format!("--kube-version={version}"));
        }
        release.options.extend(
            items(&helm["apiVersions"])
                .filter_map(text_of)
                .map(|version| format!("--api-versions={version}")),
        );
        if let Some(parameters) = helm.get("fileParameters") {
            unread.push(MissingInput::new("its `fileParameters`".into(), parameters));
        }
        Rendering { unread, ..Recipe::Release(release).into() }
    }

    /// Finds one of a source's `valueFiles`. Returns `None` for a URL, and for a file that should be in this
    /// repository and is not.
    ///
    /// `$values/prod.yaml` is in the source whose `ref` is `values`. For a chart in this repository, a name that
    /// starts with `/` is relative to the repository's root. Any other name is relative to the chart.
    fn values_file(&self, named: &str, chart: &ChartLocation, is_optional: bool) -> Option<ValuesSource> {
        if let Some((reference, path)) = named.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
            let lender = self.sources.iter().find(|source| source["ref"] == reference)?;
            return self.in_this_repository(lender, path).map(ValuesSource::File);
        }
        match chart {
            _ if named.contains("://") => None,
            ChartLocation::Remote(_) => Some(ValuesSource::InChart { path: named.to_owned(), is_optional }),
            ChartLocation::Folder(_) if named.starts_with('/') => {
                self.lookup.tree().find(Path::new(""), named).map(ValuesSource::File)
            }
            ChartLocation::Folder(folder) => self.lookup.tree().find(folder, named).map(ValuesSource::File),
        }
    }
}

/// Returns the chart that a source takes from a Helm repository or an OCI registry, or `None` for a Git source.
///
/// An OCI registry is written either without a scheme and with a `chart` field, or as an `oci://` URL that ends in
/// the chart's name.
fn remote_chart(source: &Value) -> Option<RemoteChart> {
    let url = source["repoURL"].as_str()?.trim_end_matches('/');
    let (repository, name) = match source["chart"].as_str() {
        Some(name) if url.starts_with("oci://") && url.ends_with(&format!("/{name}")) => {
            url.rsplit_once('/')?
        }
        Some(name) => (url, name),
        None if url.starts_with("oci://") => url.rsplit_once('/')?,
        None => return None,
    };
    let repository =
        if repository.contains("://") { repository.to_owned() } else { format!("oci://{repository}") };
    let version = text_of(&source["targetRevision"]).unwrap_or_default();
    Some(RemoteChart { repository, name: name.to_owned(), version, is_plain_http: false })
}

/// Converts an item of `helm.parameters` to a `--set` or `--set-string` option. Like Argo CD, it escapes the commas
/// in the value, unless the value is a list such as `{a,b}`.
fn set_option(parameter: &Value) -> String {
    let mut value = text_of(&parameter["value"]).unwrap_or_default();
    if !(value.starts_with('{') && value.ends_with('}')) {
        value = value.replace("\\,", ",").replace(',', "\\,");
    }
    let option = if parameter["forceString"] == true { "--set-string" } else { "--set" };
    format!("{option}={}={value}", parameter["name"].as_str().unwrap_or_default())
}

/// The fields that Argo CD adds to the kustomization with `kustomize edit`.
fn kustomize_edits(options: &Value, folder: &Path, tree: &Tree) -> Value {
    let mut edits =
        fields_of(options, &["namePrefix", "nameSuffix", "namespace", "commonAnnotations", "patches"]);
    if let Some(labels) = options.get("commonLabels") {
        if options["labelWithoutSelector"] == true {
            edits["labels"] =
                json!([{"pairs": labels, "includeTemplates": options["labelIncludeTemplates"] == true}]);
        } else {
            edits["commonLabels"] = labels.clone();
        }
    }
    let is_used = |component: &&Value| {
        options["ignoreMissingComponents"] != true
            || tree.find(folder, component.as_str().unwrap_or_default()).is_some()
    };
    edits["components"] = items(&options["components"]).filter(is_used).cloned().collect();
    edits["images"] = items(&options["images"]).filter_map(Value::as_str).map(image_override).collect();
    edits
}

/// Converts an Argo CD image override, such as `web=registry/web:2`, `web:2` or `web@sha256:...`, to an item of a
/// kustomization's `images`.
fn image_override(written: &str) -> Value {
    let (old_name, image) =
        written.split_once('=').map_or((None, written), |(old_name, image)| (Some(old_name), image));
    let (image, digest) =
        image.split_once('@').map_or((image, None), |(image, digest)| (image, Some(digest)));
    let tagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (name, tag) = tagged.map_or((image, None), |(name, tag)| (name, Some(tag)));
    let fields = json!({"name": old_name.unwrap_or(name), "newName": name, "newTag": tag, "digest": digest});
    fields_of(&fields, &["name", "newName", "newTag", "digest"])
}

/// Returns the files that Argo CD reads from a folder of plain manifests, given the source's `directory` options.
fn manifests_in(folder: &Path, options: &Value, tree: &Tree) -> Vec<PathBuf> {
    let is_taken = |file: &&PathBuf| {
        let within = file.strip_prefix(folder).unwrap_or(file).to_string_lossy();
        is_yaml(file)
            && (options["recurse"] == true || folder_of(file) == folder)
            && text_of(&options["include"]).is_none_or(|glob| matches(&glob, &within))
            && text_of(&options["exclude"]).is_none_or(|glob| !matches(&glob, &within))
            && !tree.text(file).contains("+argocd:skip-file-rendering")
    };
    tree.files_under(folder).filter(is_taken).cloned().collect()
}

/// Whether the path matches an `include` or `exclude` glob. The glob may have one list of choices, as in
/// `{*.yaml,*.yml}`.
fn matches(glob: &str, path: &str) -> bool {
    let parts = glob.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    let (before, (choices, after)) = parts.unwrap_or((glob, ("", "")));
    choices.split(',').any(|choice| WildMatch::new(&format!("{before}{choice}{after}")).matches(path))
}

/// Merges maps key by key, and replaces anything else, as a JSON merge patch does.
fn merge(value: &mut Value, patch: &Value) {
    match (value, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                merge(fields.entry(key).or_insert(Value::Null), change);
            }
        }
        (value, _) => *value = patch.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_is_recognised_in_each_of_its_spellings() {
        for source in [
            json!({"repoURL": "host/charts", "chart": "web"}),
            json!({"repoURL": "oci://host/charts/web", "path": "."}),
            json!({"repoURL": "oci://host/charts/web", "chart": "web"}),
        ] {
            let chart = remote_chart(&source).unwrap();
            assert_eq!((&*chart.repository, &*chart.name), ("oci://host/charts", "web"));
        }
        assert_eq!(remote_chart(&json!({"repoURL": "https://host/fleet.git", "path": "web"})), None);
    }

    #[test]
    fn commas_are_escaped_except_in_a_list() {
        assert_eq!(
            set_option(&json!({"name": "a", "value": "x,y", "forceString": true})),
            r"--set-string=a=x\,y"
        );
        assert_eq!(set_option(&json!({"name": "a", "value": "{x,y}"})), "--set=a={x,y}");
    }

    #[test]
    fn a_registrys_port_is_no_tag() {
        assert_eq!(image_override("web=host:5000/web"), json!({"name": "web", "newName": "host:5000/web"}));
        assert_eq!(image_override("web:2"), json!({"name": "web", "newName": "web", "newTag": "2"}));
    }

    #[test]
    fn a_glob_can_list_choices() {
        assert!(matches("{*.yml,prod/*}", "prod/web.yaml") && !matches("*.{yml,json}", "web.yaml"));
    }
}
