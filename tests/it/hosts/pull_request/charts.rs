//! Charts: in the repository, and from a chart repository on loopback that HelmReleases and Applications name.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::*;
use crate::hosts::helm::{install_helm, write_chart};

/// Serves the chart `web`. Its selector is `app: web` in versions 1.0.0 and 1.1.0, and `app: shop` in 2.0.0.
struct ChartRepository {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl ChartRepository {
    fn start() -> Self {
        let folder = Folder::new();
        install_helm(&folder, 4);
        write_chart(&folder, &[deployment("{{ .Release.Name }}", "app={{ .Values.app }}", "")]);
        for (version, app) in [("1.0.0", "web"), ("1.1.0", "web"), ("2.0.0", "shop")] {
            folder.write("chart/values.yaml", format!("app: {app}"));
            folder.sh(&format!("helm package chart --version {version} --destination served")).exits(0);
        }
        folder.sh("helm repo index served").exits(0);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let repository =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = repository.requests.clone();
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let lines = BufReader::new(&connection).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap().to_owned();
                let body = std::fs::read(folder.path(&format!("served{path}"))).unwrap_or_default();
                requests.lock().unwrap().push(path);
                let head =
                    format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
                let _ = connection.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        repository
    }

    fn take_downloads(&self) -> Vec<String> {
        let mut requests = std::mem::take(&mut *self.requests.lock().unwrap());
        requests.retain(|path| path.ends_with(".tgz"));
        requests.sort();
        requests
    }

    fn as_flux_source(&self) -> String {
        stream(&[object("source.toolkit.fluxcd.io/v1", "HelmRepository", "ours", json!({"url": self.url}))])
    }
}

fn helm_release(name: &str, more: Value) -> Value {
    let chart = json!({"spec": {"chart": "web", "version": "1.0.0", "sourceRef": {"kind": "HelmRepository", "name": "ours"}}});
    object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, more.with("/chart", chart))
}

fn with_helm(folder: Folder, major: u8) -> Folder {
    install_helm(&folder, major);
    branched(folder)
}

#[test]
#[ignore = "needs Helm"]
fn a_chart_bump_in_a_helm_release_is_caught_at_its_line_and_repaired_by_a_post_renderer() {
    let charts = ChartRepository::start();
    for major in [3, 4] {
        let releases = stream(&[helm_release("front", json!({})), helm_release("back", json!({}))]);
        let folder = Folder::new()
            .with("sources/ours.yaml", charts.as_flux_source())
            .with("apps/kustomization.yaml", "namespace: shop\nresources: [web.yaml]\n")
            .with("apps/web.yaml", releases);
        let folder = with_helm(folder, major);
        replace(&folder, "apps/web.yaml", "1.0.0", "1.1.0");
        folder.guard("check --base main", "").exits(0).says("compared 2 workloads: 0 errors, 0 warnings");
        assert_eq!(charts.take_downloads(), ["/web-1.0.0.tgz", "/web-1.1.0.tgz"]);

        replace(&folder, "apps/web.yaml", "1.1.0", "2.0.0");
        let line = 1 + folder.read("apps/web.yaml").lines().position(|line| line.contains("2.0.0")).unwrap();
        let run = folder.guard("check --base main", "").exits(1).says("Deployment front");
        run.says(&format!("apps/web.yaml:{line}:"))
            .says("`selector-guard patches --base main apps/web.yaml`");
        folder.guard("patches --base main apps/web.yaml", "").exits(0).says("Wrote apps/web.yaml");
        assert_eq!(folder.read("apps/web.yaml").matches("postRenderers").count(), 2);
        folder.guard("check --base main", "").exits(0).says("compared 2 workloads: 0 errors, 0 warnings");

        replace(&folder, "apps/web.yaml", "2.0.0", "3.0.0");
        folder.guard("check --base main", "").exits(0).says("cannot fetch the chart web 3.0.0");
        charts.take_downloads();
    }
}

#[test]
#[ignore = "needs Helm"]
fn values_are_read_from_another_folder_and_encrypted_ones_are_named() {
    let charts = ChartRepository::start();
    let from = json!({"valuesFrom": [{"kind": "ConfigMap", "name": "settings"}, {"kind": "Secret", "name": "login"}]});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"values.yaml": "ENC[one]"}, "sops": {}});
    let generator = "configMapGenerator: [{name: settings, files: [values.yaml], options: {disableNameSuffixHash: true}}]";
    let folder = Folder::new()
        .with("apps/all.yaml", charts.as_flux_source() + &stream(&[helm_release("web", from), secret]))
        .with("settings/kustomization.yaml", generator)
        .with("settings/values.yaml", "app: web\n");
    let folder = with_helm(folder, 4);
    folder.write("settings/values.yaml", "# The label\napp: other\n");
    folder
        .guard("check --base main", "")
        .exits(1)
        .says("settings/values.yaml:2")
        .says("Secret login, which is encrypted");

    folder.write("settings/values.yaml", "app: web\n");
    replace(&folder, "apps/all.yaml", "ENC[one]", "ENC[two]");
    folder.guard("check --base main", "").exits(0).says("warning[not-compared]");
}

#[test]
#[ignore = "needs Helm"]
fn an_application_takes_its_chart_from_one_source_and_its_values_from_another() {
    let charts = ChartRepository::start();
    let sources = json!([
        {"repoURL": charts.url, "chart": "web", "targetRevision": "1.0.0", "helm": {"valueFiles": ["$own/settings/prod.yaml"]}},
        {"repoURL": "https://example.com/fleet.git", "ref": "own"},
    ]);
    let application = object("argoproj.io/v1alpha1", "Application", "web", json!({"sources": sources}));
    let folder = Folder::new()
        .with("argo/web.yaml", stream(&[application]))
        .with("settings/prod.yaml", "replicas: 2\n");
    let folder = with_helm(folder, 4);
    replace(&folder, "argo/web.yaml", "1.0.0", "2.0.0");
    let run = folder.guard("check --base main", "").exits(1).says("app=shop");
    assert!(!run.stdout.contains("patches --base"), "Argo CD takes no patches for a chart: {}", run.stdout);
    folder.write("settings/prod.yaml", "app: web\n");
    folder.guard("check --base main", "").exits(0).says("compared 1 workload");
}

#[test]
#[ignore = "needs Helm"]
fn a_dependency_is_rendered_in_the_version_that_each_side_has_locked() {
    let charts = ChartRepository::start();
    let dependency = |version: &str| {
        format!("dependencies: [{{name: web, version: '{version}', repository: '{}'}}]\n", charts.url)
    };
    let folder = Folder::new()
        .with("shop/Chart.yaml", format!("apiVersion: v2\nname: shop\nversion: 1.0.0\n{}", dependency("*")))
        .with("shop/Chart.lock", dependency("1.0.0"));
    let folder = with_helm(folder, 4);
    folder.write("shop/Chart.lock", dependency("1.1.0"));
    folder.guard("check --base main", "").exits(0).says("compared 1 workload");
    folder.write("shop/Chart.lock", dependency("2.0.0"));
    folder.guard("check --base main", "").exits(1).says("shop/Chart.lock:1");
    assert!(!folder.path("shop/charts").exists());
}

#[test]
#[ignore = "needs Helm"]
fn a_chart_is_rendered_with_each_values_file() {
    let folder = Folder::new().with("a.yaml", "name: web").with("b.yaml", "name: other");
    write_chart(&folder, &[deployment("web", "app={{ .Values.name }}", "")]);
    let folder = with_helm(folder, 4);
    write_chart(&folder, &[deployment("web", "app=web", "")]);
    folder.guard("check --base main --values a.yaml chart", "").exits(0);
    let run = folder.guard("check --base main --values a.yaml --values b.yaml chart", "").exits(1);
    assert_eq!(run.says("chart with b.yaml").says("chart/templates/all.yaml").rules(), ["selector-changed"]);
}
