//! Plain requests to the test control plane, as its administrator.

use std::sync::LazyLock;

use serde_json::Value;

pub struct Api {
    pub kubeconfig: Value,
    client: kube::Client,
    runtime: tokio::runtime::Runtime,
}

pub fn api() -> &'static Api {
    static API: LazyLock<Api> = LazyLock::new(|| {
        let path = std::env::var("TEST_KUBECONFIG").expect("run this under scripts/with-cluster");
        let text = std::fs::read_to_string(path).unwrap();
        let kubeconfig: Value = serde_yaml::from_str(&text).unwrap();
        assert!(
            kubeconfig["clusters"][0]["cluster"]["server"]
                .as_str()
                .unwrap()
                .starts_with("https://127.0.0.1:")
        );
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let client = runtime.block_on(async {
            let config = kube::Config::from_custom_kubeconfig(
                kube::config::Kubeconfig::from_yaml(&text).unwrap(),
                &Default::default(),
            )
            .await;
            kube::Client::try_from(config.unwrap()).unwrap()
        });
        Api { kubeconfig, client, runtime }
    });
    &API
}

impl Api {
    /// A failure's answer is its `Status` object.
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        serde_json::from_str(&self.send(request.body(body).unwrap()).1).unwrap()
    }

    pub fn send(&self, request: http::Request<Vec<u8>>) -> (u16, String) {
        match self.runtime.block_on(self.client.request_text(request)) {
            Ok(body) => (200, body),
            Err(kube::Error::Api(status)) => (status.code, serde_json::to_string(&status).unwrap()),
            Err(error) => panic!("{error}"),
        }
    }
}
