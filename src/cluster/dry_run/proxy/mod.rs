//! A proxy on loopback that lets Helm or kubectl rehearse: reads pass through, and every write becomes a dry run.
//!
//! ```text
//! helm upgrade ...  ──▶  this proxy  ──▶  API server
//! ```
//!
//! The proxy acts with the user's credentials, so other local processes must not be able to use it. A Kubernetes
//! client sends no token over plain HTTP, so a random secret is the first segment of the URL's path instead. A request
//! without that secret gets a 401. [`request`] decides what may be sent on, and [`recorder`] decides what is answered.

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
use self::request::AllowedRequest;
use crate::cluster::Cluster;

pub use recorder::{Caller, Recording};

/// The largest request body that the proxy reads. It is far above the API server's own limit of 3 MiB, so that the
/// user sees the API server's error for an object that is too large.
const LARGEST_BODY: usize = 64 << 20;
/// The name of the context, the cluster and the user in the proxy's kubeconfig.
pub const CONTEXT: &str = "selector-guard-rehearsal";

/// What a program needs to reach the proxy.
pub struct ProxyAccess {
    pub url: String,
    pub kubeconfig: PathBuf,
    /// A temporary folder for `KUBECACHEDIR`. A client names its discovery cache after the server's URL, which
    /// differs on every run, so each run would otherwise leave a new cache in `~/.kube/cache`.
    pub cache: PathBuf,
}

struct Proxy {
    /// The SHA-256 hash of the secret. Comparing hashes keeps the response time from revealing the secret.
    secret_hash: [u8; 32],
    recorder: Recorder,
}

/// Starts the proxy, builds a command with `program`, and serves requests until `run` has run that command. Returns
/// the result of `run`, and the recorded writes. The proxy's kubeconfig and the client's cache go into `folder`.
pub fn serve<T: Send>(
    cluster: &Cluster,
    caller: Caller,
    folder: &Path,
    program: impl FnOnce(&ProxyAccess) -> anyhow::Result<Command>,
    run: impl FnOnce(Command) -> T + Send,
) -> anyhow::Result<(T, Recording)> {
    let mut random = [0; 24];
    getrandom::fill(&mut random)
        .map_err(|error| anyhow::anyhow!("there is no source of randomness: {error}"))?;
    let secret = BASE64_URL_SAFE_NO_PAD.encode(random);
    let listener = cluster.runtime.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let access = ProxyAccess {
        url: format!("http://{}/{secret}", listener.local_addr()?),
        kubeconfig: folder.join("kubeconfig"),
        cache: folder.join("cache"),
    };
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": CONTEXT,
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT, "namespace": cluster.namespace}}],
        "clusters": [{"name": CONTEXT, "cluster": {"server": access.url}}],
        "users": [{"name": CONTEXT, "user": {}}],
    });
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    serde_json::to_writer(&mut file, &kubeconfig)?;
    file.persist(&access.kubeconfig)?;

    let proxy = Arc::new(Proxy {
        secret_hash: Sha256::digest(&secret).into(),
        recorder: Recorder::new(cluster.clone(), caller),
    });
    let router = axum::Router::new().fallback(answer).with_state(proxy.clone());
    let command = program(&access)?;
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

/// Handles one request: checks the secret, rejects a request that is not allowed, and gives the rest to the
/// recorder.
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
    match AllowedRequest::new(
        head.method,
        path,
        head.uri.query().unwrap_or_default(),
        head.headers,
        body.into(),
    ) {
        Some(request) => proxy.recorder.answer(request).await,
        None => recorder::failure(
            405,
            "selector-guard does not forward this kind of request to the API server during a rehearsal",
        ),
    }
}
