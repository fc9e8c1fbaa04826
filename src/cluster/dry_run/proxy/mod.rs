//! A proxy on loopback that lets Helm or kubectl rehearse: reads pass through, and every write becomes a dry run.
//!
//! ```text
//! helm upgrade ...  ──▶  this proxy  ──▶  API server
//! ```
//!
//! Over plain HTTP a Kubernetes client sends no token. So this run's secret is the first part of the URL's path, and
//! a caller without it gets nothing. [`request`] decides what may be sent, and [`recorder`] what is answered.

mod recorder;
mod request;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::StatusCode;
use serde_json::json;
use sha2::{Digest, Sha256};

use self::recorder::Recorder;
use self::request::Understood;
use crate::cluster::Cluster;

pub use recorder::{Caller, Record};

/// The API server takes no more than 3 MiB, and is left to say so itself.
const LARGEST_BODY: usize = 64 << 20;
/// The name of the context, the cluster and the user in the proxy's kubeconfig.
pub const CONTEXT: &str = "selector-guard-rehearsal";

/// What a program needs to reach the proxy.
pub struct Entrance {
    pub url: String,
    pub kubeconfig: PathBuf,
    /// For `KUBECACHEDIR`. A client names its discovery cache after the URL, so every run would leave a new one.
    pub cache: PathBuf,
}

struct Proxy {
    /// Hashes are compared, so that the time it takes tells nothing of the secret.
    secret_hash: [u8; 32],
    recorder: Recorder,
}

/// Serves for as long as `run` runs the command that `program` gives. The kubeconfig and the cache go into `folder`.
pub fn serve<T: Send>(
    cluster: &Cluster,
    caller: Caller,
    folder: &Path,
    program: impl FnOnce(&Entrance) -> anyhow::Result<Command>,
    run: impl FnOnce(Command) -> T + Send,
) -> anyhow::Result<(T, Record)> {
    let mut random = [0; 24];
    getrandom::fill(&mut random)
        .map_err(|error| anyhow::anyhow!("there is no source of randomness: {error}"))?;
    let secret = BASE64_URL_SAFE_NO_PAD.encode(random);
    let listener = cluster.runtime.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let entrance = Entrance {
        url: format!("http://{}/{secret}", listener.local_addr()?),
        kubeconfig: folder.join("kubeconfig"),
        cache: folder.join("cache"),
    };
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": CONTEXT,
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT, "namespace": cluster.namespace}}],
        "clusters": [{"name": CONTEXT, "cluster": {"server": entrance.url}}],
        "users": [{"name": CONTEXT, "user": {}}],
    });
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    serde_json::to_writer(&mut file, &kubeconfig)?;
    file.persist(&entrance.kubeconfig)?;

    let proxy = Arc::new(Proxy {
        secret_hash: Sha256::digest(&secret).into(),
        recorder: Recorder::new(cluster.clone(), caller),
    });
    let router = axum::Router::new().fallback(answer).with_state(proxy.clone());
    let command = program(&entrance)?;
    let (finish, finished) = tokio::sync::oneshot::channel();
    let result = std::thread::scope(|scope| {
        scope.spawn(|| finish.send(run(command)).is_ok());
        cluster.runtime.block_on(async {
            tokio::select! {
                result = finished => anyhow::Ok(result?),
                _ = axum::serve(listener, router).into_future() => anyhow::bail!("the rehearsal's proxy has stopped"),
            }
        })
    })?;
    Ok((result, proxy.recorder.take_record()))
}

async fn answer(State(proxy): State<Arc<Proxy>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let whole_path = head.uri.path().trim_start_matches('/');
    let (secret, path) = whole_path.split_at(whole_path.find('/').unwrap_or(whole_path.len()));
    if Sha256::digest(secret)[..] != proxy.secret_hash {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let Ok(body) = axum::body::to_bytes(body, LARGEST_BODY).await else {
        return StatusCode::PAYLOAD_TOO_LARGE.into_response();
    };
    match Understood::new(head.method, path, head.uri.query().unwrap_or_default(), head.headers, body.into())
    {
        Some(request) => proxy.recorder.answer(request).await,
        None => recorder::failure(405, "selector-guard's rehearsal does not pass this request on"),
    }
}
