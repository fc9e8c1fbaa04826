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
use crate::render::{Chart, MissingInput, Release, RemoteChart, Values, items, text_of};
use crate::yaml::to_block;

/// One for each source. A source that only lends its files to another, under a `ref`, has none.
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

fn is_its_own_cluster(cluster: &str) -> bool {
    cluster == "in-cluster" || cluster == "https://kubernetes.default.svc"
}

/// The `spec`, with the two variables of Argo CD's build environment that the Application itself determines.
fn with_build_environment(application: &Value) -> Value {
    let namespace = application["spec"]["destination"]["namespace"].as_str().unwrap_or_default();
    let mut text = application["spec"].to_string();
    // NAMESPACE comes first, since NAME is a part of it. `var.` is what `${...}` has become by now.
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
            return Recipe::unknown("it is rendered by a plugin", source).into();
        }
        if let Some(chart) = remote_chart(source) {
            return self.release(source, Chart::Remote(chart));
        }
        let Some(folder) = self.in_this_repository(source, source["path"].as_str().unwrap_or_default())
        else {
            return Recipe::unknown("its source is not this repository", source).into();
        };
        let rendering = if source["directory"].is_null() && tree.has_chart_in(&folder) {
            self.release(source, Chart::Folder(folder))
        } else if source["directory"].is_null() && tree.kustomization_in(&folder).is_some() {
            Recipe::Kustomization { edits: kustomize_edits(&source["kustomize"], &folder, tree), folder }
                .into()
        } else {
            Recipe::Manifests(manifests_in(&folder, &source["directory"], tree)).into()
        };
        let revision = text_of(&source["targetRevision"]).filter(|revision| revision != "HEAD");
        Rendering { revision: revision.into(), ..rendering }
    }

    fn in_this_repository(&self, source: &Value, path: &str) -> Option<PathBuf> {
        let found = self.lookup.tree().find(Path::new(""), path)?;
        // Every repository has a root, so for a clone with no remote only a longer path is a sign.
        let is_local = self.lookup.is_this_repository(source["repoURL"].as_str().unwrap_or_default());
        is_local.unwrap_or(found != Path::new("")).then_some(found)
    }

    /// The values files come first, then `values` or `valuesObject`, and the parameters outrank both.
    fn release(&self, source: &Value, chart: Chart) -> Rendering {
        let helm = &source["helm"];
        let name = text_of(&helm["releaseName"]).unwrap_or(name_of(self.lookup.object).to_owned());
        let mut release = Release::new(chart, name, text_of(&helm["namespace"]).or(self.namespace.clone()));
        let mut unread = Vec::new();
        for named in items(&helm["valueFiles"]).filter_map(Value::as_str) {
            let is_optional = helm["ignoreMissingValueFiles"] == true;
            match self.values_file(named, &release.chart, is_optional) {
                Some(values) => release.values.push(values),
                None if is_optional && !named.contains("://") => {}
                None => unread.push(MissingInput::new(
                    format!("the values file {named}, which is not in the repository"),
                    &json!(named),
                )),
            }
        }
        let inline = if helm["valuesObject"].is_object() {
            Some(to_block(&helm["valuesObject"]))
        } else {
            text_of(&helm["values"])
        };
        release.values.extend(inline.map(Values::Text));
        release.options.extend(items(&helm["parameters"]).map(set_option));
        release
            .options
            .extend(text_of(&helm["kubeVersion"]).map(|version| format!("--kube-version={version}")));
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

    /// A name such as `$values/prod.yaml` is in the source whose `ref` is `values`. Any other is beside the chart.
    fn values_file(&self, named: &str, chart: &Chart, is_optional: bool) -> Option<Values> {
        if let Some((reference, path)) = named.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
            let lender = self.sources.iter().find(|source| source["ref"] == reference)?;
            return self.in_this_repository(lender, path).map(Values::File);
        }
        match chart {
            _ if named.contains("://") => None,
            Chart::Remote(_) => Some(Values::InChart { path: named.to_owned(), is_optional }),
            Chart::Folder(_) if named.starts_with('/') => {
                self.lookup.tree().find(Path::new(""), named).map(Values::File)
            }
            Chart::Folder(folder) => self.lookup.tree().find(folder, named).map(Values::File),
        }
    }
}

/// A registry is written without a scheme and with a `chart`, or as `oci://` with the chart's name at the end.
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

/// Argo CD escapes the commas in a value, unless that is a list such as `{a,b}`.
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

/// From `web=registry/web:2`, `web:2` or `web@sha256:...`.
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

/// A glob may have one list of choices, as in `{*.yaml,*.yml}`.
fn matches(glob: &str, path: &str) -> bool {
    let parts = glob.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    let (before, (choices, after)) = parts.unwrap_or((glob, ("", "")));
    choices.split(',').any(|choice| WildMatch::new(&format!("{before}{choice}{after}")).matches(path))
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
