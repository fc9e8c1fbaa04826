//! A blocking client for the API server, with timeouts.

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
/// For one request with all its retries. kube retries a 429, 503 or 504, and honours `Retry-After`.
const TIMEOUT_WITH_RETRIES: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 250;
/// How many requests are under way at once.
pub const CONCURRENCY: usize = 16;

#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
    config: Arc<kube::Config>,
    pub runtime: Arc<tokio::runtime::Runtime>,
    /// After this, no answer is of any use.
    deadline: Option<Instant>,
    pub context: String,
    pub server: String,
    /// For objects that name none.
    pub namespace: String,
    pub kubectl_options: Arc<[String]>,
    discovered: Arc<Mutex<Discovered>>,
    /// A long read draws a progress bar, if stderr is a terminal.
    shows_progress: bool,
}

/// A request that did not succeed.
#[derive(Clone)]
pub struct ApiError {
    /// `None` if no answer came.
    pub status: Option<u16>,
    /// The `Status` object that came with it, or null.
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

    /// What the API server said, which may quote the object.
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

    pub fn connect_on(mut runtime: tokio::runtime::Builder, target: &Target) -> Result<Self> {
        let runtime = Arc::new(runtime.enable_all().build().map_err(|error| unusable(error.into()))?);
        let (mut config, context) = runtime.block_on(target.config()).map_err(unusable)?;
        (config.connect_timeout, config.read_timeout) = (Some(CONNECT_TIMEOUT), Some(REQUEST_TIMEOUT));
        let namespace = target.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let server = config.cluster_url.to_string();
        let client = runtime
            .block_on(async { kube::Client::try_from(config.clone()) })
            .map_err(|error| unusable(error.into()))?;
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

    /// The same connection for work that has to end in time. It discovers the kinds anew, since a CRD may
    /// have been installed in the meantime.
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

    /// For a request to which a 429 is a real answer, as it is to an eviction that a budget forbids.
    fn without_retries(&self) -> ApiResult<Self> {
        let mut config = kube::Config::clone(&self.config);
        config.default_retry = false;
        let client = self.runtime.block_on(async { kube::Client::try_from(config) });
        let client = client.map_err(|error| ApiError::unanswered(unusable(error.into())))?;
        Ok(Self { client, ..self.until(Instant::now() + REQUEST_TIMEOUT) })
    }

    /// Every request that this program makes is safe to repeat.
    fn send(&self, request: BuiltRequest) -> ApiResult {
        let request = request.map_err(|error| ApiError::unanswered(Error::new(error.to_string())))?;
        self.runtime.block_on(async { self.interpret(&describe(&request), &self.exchange(request).await?) })
    }

    /// The answer as it came, whatever its status.
    async fn exchange(&self, request: http::Request<Vec<u8>>) -> ApiResult<http::Response<Bytes>> {
        let what = describe(&request);
        let exchange = async {
            let (head, body) = self.client.send(request.map(kube::client::Body::from)).await?.into_parts();
            anyhow::Ok(http::Response::from_parts(head, body.collect_bytes().await?))
        };
        self.in_time(&what, exchange).await
    }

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
        // Kubernetes answers with a Status, or with one line of text for a group that it does not serve.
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

    /// `None` if it is not there.
    pub fn get(&self, url: &str) -> ApiResult<Option<Value>> {
        absent_as_none(
            self.send(
                http::Request::get(url).body(Vec::new()).map_err(kube_core::request::Error::BuildRequest),
            ),
        )
    }

    /// Every page. With `only_metadata`, the items have nothing else.
    pub fn list(&self, url: &str, parameters: ListParams, only_metadata: bool) -> ApiResult<Vec<Value>> {
        self.list_as(url, parameters, only_metadata, |item| item)
    }

    /// The same, with each item converted as its page arrives, so that only one page is held as JSON.
    fn list_as<T>(
        &self,
        url: &str,
        parameters: ListParams,
        only_metadata: bool,

        convert: impl Fn(Value) -> T,
    ) -> ApiResult<Vec<T>> {
        // The server's cache is read whole, and kube drops the resource version of a request with a limit.
        let mut parameters =
            if parameters.resource_version.is_some() { parameters } else { parameters.limit(PAGE_SIZE) };
        let mut items = Vec::new();
        loop {
            let page = self.page(url, &parameters, only_metadata, |item| items.push(convert(item)));
            match page {
                // The token for the next page has expired. As client-go does, start again with no pages, which cannot.
                Err(ApiError { status: Some(410), .. }) if parameters.limit.is_some() => {
                    (parameters.limit, parameters.continue_token, items) = (None, None, Vec::new());
                }
                Err(failure) => return Err(failure),
                Ok(Some(token)) => parameters = parameters.continue_token(&token),
                Ok(None) => return Ok(items),
            }
        }
    }

    /// Returns the token for the next page. Parsed JSON is ten times the size of its text, so the items are parsed and
    /// handed to `take` one at a time.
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
        let page =
            serde_json::from_slice::<Page>(response.body()).ok().filter(|_| response.status().is_success());
        let Some(Page { items, metadata }) = page else {
            self.interpret(&what, &response)?;
            return Err(ApiError::unanswered(Error::new(format!(
                "context {}: {url} is not a Kubernetes list",
                self.context
            ))));
        };
        items
            .into_iter()
            .flatten()
            .for_each(|item| take(serde_json::from_str(item.get()).unwrap_or_default()));
        Ok(metadata["continue"].as_str().filter(|token| !token.is_empty()).map(String::from))
    }
}

fn describe<Body>(request: &http::Request<Body>) -> String {
    format!("{} {}", request.method(), request.uri().path())
}

fn unusable(error: anyhow::Error) -> Error {
    Error::new(format!(
        "cannot set up access to the cluster: {}",
        login_failure(&error).unwrap_or_else(|| format!("{error:#}"))
    ))
}

fn cause_of(error: &anyhow::Error) -> String {
    login_failure(error).unwrap_or_else(|| error.root_cause().to_string())
}

/// kube's own message repeats a login plugin's environment and output, either of which can hold a credential.
fn login_failure(error: &anyhow::Error) -> Option<String> {
    use kube::client::AuthError;
    let cause = match error.chain().find_map(|cause| cause.downcast_ref())? {
        AuthError::AuthExecStart(cause) => format!("cannot be run: {cause}"),
        AuthError::AuthExecRun { .. } => "failed".to_owned(),
        AuthError::ReadTokenFile(..) => return None,
        _ => "gave no usable credential".to_owned(),
    };
    Some(format!("the kubeconfig's login plugin {cause}; `kubectl version` shows what it says"))
}

pub fn absent_as_none<T>(answer: ApiResult<T>) -> ApiResult<Option<T>> {
    match answer {
        Err(ApiError { status: Some(404), .. }) => Ok(None),
        other => other.map(Some),
    }
}
