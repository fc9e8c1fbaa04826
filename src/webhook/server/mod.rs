//! `webhook serve`: the HTTPS server that the API server calls, and the background loops that renew its certificate
//! and recheck holds.
//!
//! Any number of replicas can run, with no leader. All that they share is in the cluster: the credentials are in a
//! Secret, and the state of each pin and hold is in an annotation on its object.

mod access;
mod certificates;
mod controllers;
mod credentials;
pub mod manifests;
mod reader;
mod review;
mod routes;
mod telemetry;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use anyhow::Context;
use axum_server::tls_rustls::RustlsConfig;
use tokio::signal::unix::{SignalKind, signal};

use self::access::PathSecret;
use self::credentials::Credentials;
use self::reader::Reader;
use self::telemetry::Telemetry;
use crate::cluster::{Cluster, Target};
use crate::input::Accept;

/// The name of the Secret, the webhook configuration and every other installed object, and their default namespace.
pub const NAME: &str = "selector-guard";
/// How long to keep serving after SIGTERM. Requests go on arriving until the API server has seen the pod leave its
/// Service.
const DRAIN: Duration = Duration::from_secs(2);
/// The webhook's `timeoutSeconds`. After this long the API server lets a request through unchanged, or refuses it if
/// the object is held.
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Options {
    pub listen: SocketAddr,
    /// The namespace that the webhook is installed in, which has its Secret.
    pub namespace: String,
    /// The objects named by `--accept`. An error about one of them is only a warning, and denies no request.
    pub accepted: Vec<Accept>,
    /// The value of `--hold-for`.
    pub longest_wait: Option<Duration>,
    pub certificate_lifetime: Duration,
    pub is_verbose: bool,
}

/// The value of a namespace's `selector-guard.dev/guard` label. The webhook configuration has two entries for each
/// mode: one for held objects, and one for everything else.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Repair,
    Warn,
}

impl Mode {
    const ALL: [Self; 2] = [Self::Repair, Self::Warn];

    fn name(self) -> &'static str {
        match self {
            Self::Repair => "repair",
            Self::Warn => "warn",
        }
    }

    /// Returns the name of this mode's entry in the webhook configuration for objects that are not held.
    fn entry(self) -> String {
        format!("{}.selector-guard.dev", self.name())
    }
}

struct Server {
    options: Options,
    reader: Reader,
    telemetry: Telemetry,
    is_ready: AtomicBool,
    /// The secret part of the admission URL. `None` until it has been read from the Secret.
    path_secret: RwLock<Option<PathSecret>>,
}

/// Runs the webhook server until it gets SIGTERM or SIGINT.
pub fn serve(target: &Target, options: Options) -> anyhow::Result<()> {
    telemetry::log_to_stderr(options.is_verbose);
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(2).max_blocking_threads(64);
    let reader = Reader::new(Cluster::connect_on(runtime, target)?);
    let (runtime, telemetry) =
        (reader.cluster.runtime.clone(), Telemetry::new(reader.cluster.client.clone()));
    let (is_ready, path_secret) = Default::default();
    runtime.block_on(run(Arc::new(Server { options, reader, telemetry, is_ready, path_secret })))
}

async fn run(server: Arc<Server>) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let address = server.options.listen;
    let listener =
        std::net::TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    listener.set_nonblocking(true)?;
    let store = Credentials::new(server.clone());
    let first = store.certificate().await?;
    let tls = RustlsConfig::from_pem(first.certificate.clone().into(), first.key.clone().into()).await?;
    let handle = axum_server::Handle::new();
    let serving = axum_server::from_tcp_rustls(listener, tls.clone())?.handle(handle.clone());
    let serving = serving.serve(routes::router(server.clone()).into_make_service());

    let stop = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
        server.is_ready.store(false, Ordering::Relaxed);
        tokio::time::sleep(DRAIN).await;
        handle.graceful_shutdown(Some(TIMEOUT));
    };
    let beside = async { tokio::join!(stop, store.renew(first, tls), controllers::run(server.clone())) };
    server.is_ready.store(true, Ordering::Relaxed);
    tracing::info!(%address, "listening");
    tokio::select! {
        ended = serving => Ok(ended?),
        _ = beside => anyhow::bail!("the webhook's controllers have stopped"),
    }
}

impl Server {
    /// Whether the webhook may change objects in this namespace. It never does in `kube-system` or in its own
    /// namespace. The webhook configuration excludes both too, but somebody may have edited it.
    fn may_act_in(&self, namespace: &str) -> bool {
        !["", "kube-system", &self.options.namespace].contains(&namespace)
    }
}
