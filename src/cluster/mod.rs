//! A blocking client for the Kubernetes API server. This file has the connection, timeouts, paged lists and error
//! messages. The submodules build reads, writes, discovery and dry runs on top of it.

mod client_key;
mod discovery;
pub mod dry_run;
mod inventory;
mod kubeconfig;
mod live;
mod migrations;
mod read;
mod target;
mod write;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use kube_core::Request;
use kube_core::params::ListParams;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use self::discovery::Discovered;
use crate::problem::{Error, Result};

pub use discovery::Resource;
pub use live::wanted_namespaces;
pub use migrations::JOURNAL_KEY;
pub use read::{Read, Unread, Want, Which};
pub use target::Target;
pub use write::{Write, WriteOptions};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The time limit for one request with all its retries. The kube crate retries after a 429, 503 or 504, and honours
/// `Retry-After`.
const TIMEOUT_WITH_RETRIES: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 250;
/// The largest number of requests that are sent in parallel.
pub const CONCURRENCY: usize = 16;

/// A connection to one cluster. Clones share the connection.
#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
    config: Arc<kube::Config>,
    pub runtime: Arc<tokio::runtime::Runtime>,
    /// When set, every request fails at this time, instead of after [`TIMEOUT_WITH_RETRIES`].
    deadline: Option<Instant>,
    pub context: String,
    pub server: String,
    /// The namespace for objects whose manifests name none.
    pub namespace: String,
    /// Options such as `--context prod`, which make a kubectl command in a message reach this same cluster.
    pub kubectl_options: Arc<[String]>,
    discovered: Arc<Mutex<Discovered>>,
    /// Whether reads draw a progress bar when stderr is a terminal.
    shows_progress: bool,
}

/// A request that did not succeed.
#[derive(Clone)]
pub struct ApiError {
    /// The HTTP status code, or `None` if no usable answer came from the API server.
    pub status: Option<u16>,
    /// The `Status` object that the API server sent, or null.
    pub answer: Box<Value>,
    pub error: Error,
}

pub type ApiResult<T = Value> = std::result::Result<T, ApiError>;
type BuiltRequest = std::result::Result<http::Request<Vec<u8>>, kube_core::request::Error>;

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::new(format!("{error:#}"))
    }
}

impl ApiError {
    pub fn is_forbidden(&self) -> bool {
        self.status == Some(403)
    }

    /// Returns the API server's own message. It may quote the object, including the data of a Secret.
    pub fn message(&self) -> &str {
        self.answer["message"].as_str().unwrap_or_default()
    }

    pub fn unanswered(error: Error) -> Self {
        Self { status: None, answer: Box::default(), error }
    }
}

impl From<ApiError> for Error {
    fn from(failure: ApiError) -> Self {
        failure.error
    }
}

impl Cluster {
    pub fn connect(target: &Target) -> Result<Self> {
        client_key::accept_any_certificate_version();
        Self::connect_on(tokio::runtime::Builder::new_current_thread(), target)
    }

    /// Connects using a Tokio runtime that the caller has configured.
    pub fn connect_on(mut runtime: tokio::runtime::Builder, target: &Target) -> Result<Self> {
        let runtime = Arc::new(runtime.enable_all().build().map_err(|error| setup_error(error.into()))?);
        let (mut config, context) = runtime.block_on(target.config()).map_err(setup_error)?;
        (config.connect_timeout, config.read_timeout) = (Some(CONNECT_TIMEOUT), Some(REQUEST_TIMEOUT));
        let namespace = target.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let server = config.cluster_url.to_string();
        let client = runtime
            .block_on(async { kube::Client::try_from(config.clone()) })
            .map_err(|error| setup_error(error.into()))?;
        Ok(Self {
            client,
            config: Arc::new(config),
            runtime,
            deadline: None,
            context,
            server,
            namespace,
            kubectl_options: target.kubectl_options().into(),
            discovered: Arc::default(),
            shows_progress: false,
        })
    }

    /// Returns the same connection, with every request failing at `deadline`. Its discovery cache starts empty,
    /// because a CRD may have been installed in the meantime.
    pub fn until(&self, deadline: Instant) -> Self {
        Self {
            deadline: Some(deadline),
            kubectl_options: Arc::default(),
            discovered: Arc::default(),
            ..self.clone()
        }
    }

    fn with_progress(&self) -> Self {
        Self { shows_progress: true, ..self.clone() }
    }

    /// Returns a connection that does not retry. This is for evictions, where a 429 means that a
    /// PodDisruptionBudget forbids the eviction, and not that the API server is busy.
    fn without_retries(&self) -> ApiResult<Self> {
        let mut config = kube::Config::clone(&self.config);
        config.default_retry = false;
        let client = self.runtime.block_on(async { kube::Client::try_from(config) });
        let client = client.map_err(|error| ApiError::unanswered(setup_error(error.into())))?;
        Ok(Self { client, ..self.until(Instant::now() + REQUEST_TIMEOUT) })
    }

    /// Sends a request and returns the JSON answer. The client may retry, so the request must be safe to repeat.
    fn send(&self, request: BuiltRequest) -> ApiResult {
        let request = request.map_err(|error| ApiError::unanswered(Error::new(error.to_string())))?;
        self.runtime.block_on(async { self.interpret(&describe(&request), &self.exchange(request).await?) })
    }

    /// Sends a request and returns the raw HTTP response. An error status such as 404 is not an `Err` here.
    async fn exchange(&self, request: http::Request<Vec<u8>>) -> ApiResult<http::Response<Bytes>> {
        let what = describe(&request);
        let exchange = async {
            let (head, body) = self.client.send(request.map(kube::client::Body::from)).await?.into_parts();
            anyhow::Ok(http::Response::from_parts(head, body.collect_bytes().await?))
        };
        self.in_time(&what, exchange).await
    }

    /// Turns a response into its JSON body, or into an error. `what` names the request, as in `GET /api/v1/pods`.
    fn interpret(&self, what: &str, response: &http::Response<Bytes>) -> ApiResult {
        let (status, body) = (response.status(), response.body());
        let fail = |status, cause: &str| ApiError {
            status,
            answer: Box::default(),
            error: Error::new(format!("context {}: {what}: {cause}", self.context)),
        };
        let answer = serde_json::from_slice::<Value>(body);
        if status.is_success() {
            return answer
                .map_err(|error| fail(None, &format!("{} did not answer with JSON: {error}", self.server)));
        }
        let answer = answer.unwrap_or_default();
        // The API server reports an error as a Status object, or as one line of text for an API group that it does
        // not serve. HTML therefore comes from something else.
        if body.trim_ascii_start().starts_with(b"<") {
            let cause = format!(
                "{} answered with a web page (HTTP {}), so a proxy or a gateway is in the way",
                self.server,
                status.as_u16()
            );
            return Err(fail(None, &cause));
        }
        let message = answer["message"].as_str().or(status.canonical_reason()).unwrap_or_default();
        let error = fail(Some(status.as_u16()), &format!("{} (HTTP {})", message.trim(), status.as_u16()));
        Err(ApiError { answer: answer.into(), ..error })
    }

    fn wait_for<T>(&self, what: &str, request: impl Future<Output = anyhow::Result<T>>) -> ApiResult<T> {
        self.runtime.block_on(self.in_time(what, request))
    }

    /// Awaits `request` within the time limit, and turns a connection failure or a timeout into an error.
    async fn in_time<T>(&self, what: &str, request: impl Future<Output = anyhow::Result<T>>) -> ApiResult<T> {
        let timeout = self
            .deadline
            .map_or(TIMEOUT_WITH_RETRIES, |deadline| deadline.saturating_duration_since(Instant::now()));
        let cause = match tokio::time::timeout(timeout, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => format!("cannot reach {}: {}", self.server, cause_of(&error)),
            Err(_) => format!("{} was busy, or did not answer, for {timeout:.0?}", self.server),
        };
        Err(ApiError::unanswered(Error::new(format!("context {}: {what}: {cause}", self.context))))
    }

    /// Fetches one object. Returns `None` if it does not exist.
    pub fn get(&self, url: &str) -> ApiResult<Option<Value>> {
        absent_as_none(
            self.send(
                http::Request::get(url).body(Vec::new()).map_err(kube_core::request::Error::BuildRequest),
            ),
        )
    }

    /// Lists a collection, following all its pages. With `only_metadata`, each item has only its `metadata`.
    pub fn list(&self, url: &str, parameters: ListParams, only_metadata: bool) -> ApiResult<Vec<Value>> {
        self.list_as(url, parameters, only_metadata, |item| item)
    }

    /// Like [`list`](Self::list), but converts each item as its page arrives, so that only one page is in memory as
    /// JSON.
    fn list_as<T>(
        &self,
        url: &str,
        parameters: ListParams,
        only_metadata: bool,
        convert: impl Fn(Value) -> T,
    ) -> ApiResult<Vec<T>> {
        // A caller sets a resource version to read from the API server's cache. That list is not paged, because the
        // kube crate drops the resource version from a request that has a limit.
        let mut parameters =
            if parameters.resource_version.is_some() { parameters } else { parameters.limit(PAGE_SIZE) };
        let mut items = Vec::new();
        loop {
            let page = self.page(url, &parameters, only_metadata, |item| items.push(convert(item)));
            match page {
                // The token for the next page has expired. As client-go does, start again with one unpaged request,
                // which needs no token.
                Err(ApiError { status: Some(410), .. }) if parameters.limit.is_some() => {
                    (parameters.limit, parameters.continue_token, items) = (None, None, Vec::new());
                }
                Err(failure) => return Err(failure),
                Ok(Some(token)) => parameters = parameters.continue_token(&token),
                Ok(None) => return Ok(items),
            }
        }
    }

    /// Fetches one page of a list, passes each item to `take`, and returns the token for the next page, if any. The
    /// items are parsed one at a time, because parsed JSON takes ten times as much memory as its text.
    fn page(
        &self,
        url: &str,
        parameters: &ListParams,
        only_metadata: bool,
        mut take: impl FnMut(Value),
    ) -> ApiResult<Option<String>> {
        #[derive(Deserialize)]
        struct Page<'p> {
            #[serde(borrow, deserialize_with = "Option::deserialize")]
            items: Option<Vec<&'p RawValue>>,
            #[serde(default)]
            metadata: Value,
        }
        let request = Request::new(url);
        let request =
            if only_metadata { request.list_metadata(parameters) } else { request.list(parameters) };
        let request = request.map_err(|error| ApiError::unanswered(Error::new(error.to_string())))?;
        let what = describe(&request);
        let response = self.runtime.block_on(self.exchange(request))?;
        let page = if response.status().is_success() {
            serde_json::from_slice::<Page>(response.body()).ok()
        } else {
            None
        };
        let Some(Page { items, metadata }) = page else {
            self.interpret(&what, &response)?;
            return Err(ApiError::unanswered(Error::new(format!(
                "context {}: {url} is not a Kubernetes list",
                self.context
            ))));
        };
        for item in items.unwrap_or_default() {
            take(serde_json::from_str(item.get()).unwrap_or_default());
        }
        Ok(metadata["continue"].as_str().filter(|token| !token.is_empty()).map(String::from))
    }
}

fn describe<Body>(request: &http::Request<Body>) -> String {
    format!("{} {}", request.method(), request.uri().path())
}

fn setup_error(error: anyhow::Error) -> Error {
    Error::new(format!(
        "cannot set up access to the cluster: {}",
        login_failure(&error).unwrap_or_else(|| format!("{error:#}"))
    ))
}

fn cause_of(error: &anyhow::Error) -> String {
    login_failure(error).unwrap_or_else(|| error.root_cause().to_string())
}

/// Returns a safe message if the error came from the kubeconfig's login (exec) plugin. The kube crate's own message
/// repeats the plugin's environment and output, either of which can hold a credential.
fn login_failure(error: &anyhow::Error) -> Option<String> {
    use kube::client::AuthError;
    let cause = match error.chain().find_map(|cause| cause.downcast_ref())? {
        AuthError::AuthExecStart(cause) => format!("cannot be run: {cause}"),
        AuthError::AuthExecRun { .. } => "failed".to_owned(),
        AuthError::ReadTokenFile(..) => return None,
        _ => "gave no usable credential".to_owned(),
    };
    Some(format!(
        "the kubeconfig's login plugin {cause}; run `kubectl version` to see the plugin's own message"
    ))
}

/// Turns a 404 into `Ok(None)`.
pub fn absent_as_none<T>(answer: ApiResult<T>) -> ApiResult<Option<T>> {
    match answer {
        Err(ApiError { status: Some(404), .. }) => Ok(None),
        other => other.map(Some),
    }
}
