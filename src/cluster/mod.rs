//! A blocking client for the API server, with timeouts and bounded retries.

mod discovery;
mod fixed;
mod inventory;
mod kubeconfig;
mod live;
mod target;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use indicatif::ProgressBar;
use kube_core::Request;
use kube_core::params::ListParams;
use serde_json::Value;

use crate::finding::{Error, Result};

pub use discovery::Resource;
pub use live::NOT_ENDED;
pub use target::Target;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_DELAYS: [Duration; 4] =
    [Duration::from_millis(250), Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];
/// For a server that says when to come back, as a busy one does: how often, and how long at most.
const MAX_INVITED_RETRIES: usize = 10;
const LONGEST_INVITED_DELAY: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 250;

pub struct Cluster {
    pub client: kube::Client,
    pub runtime: Arc<tokio::runtime::Runtime>,
    /// After this, no answer is of any use.
    deadline: Option<Instant>,
    pub context: String,
    pub server: String,
    /// For objects that name none.
    pub namespace: String,
    pub kubectl_options: Arc<[String]>,
    /// The discovery documents read so far, by path. The table has many kinds of the same groups.
    discovered: Mutex<IndexMap<String, Value>>,
}

/// A request that did not succeed.
pub struct Failure {
    /// `None` if no answer came.
    pub status: Option<u16>,
    pub error: Error,
}

pub type Answer<T = Value> = std::result::Result<T, Failure>;
type Built = std::result::Result<http::Request<Vec<u8>>, kube_core::request::Error>;

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Cluster {
    pub fn connect(target: &Target) -> Result<Self> {
        Self::connect_on(tokio::runtime::Builder::new_current_thread(), target)
    }

    pub fn connect_on(mut runtime: tokio::runtime::Builder, target: &Target) -> Result<Self> {
        let unusable =
            |error: anyhow::Error| Error::new(format!("cannot set up access to the cluster: {error:#}"));
        let runtime = Arc::new(runtime.enable_all().build().map_err(|error| unusable(error.into()))?);
        let (mut config, context) = runtime.block_on(target.config()).map_err(unusable)?;
        (config.connect_timeout, config.default_retry) = (Some(CONNECT_TIMEOUT), false);
        let namespace = target.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let server = config.cluster_url.to_string();
        let client = runtime
            .block_on(async { kube::Client::try_from(config) })
            .map_err(|error| unusable(error.into()))?;
        Ok(Self {
            client,
            runtime,
            deadline: None,
            context,
            server,
            namespace,
            kubectl_options: target.kubectl_options().into(),
            discovered: Default::default(),
        })
    }

    /// The same connection for work that has to end in time. It discovers the kinds anew, since a CRD may
    /// have been installed in the meantime.
    pub fn until(&self, deadline: Instant) -> Self {
        Self {
            client: self.client.clone(),
            runtime: self.runtime.clone(),
            deadline: Some(deadline),
            context: self.context.clone(),
            server: self.server.clone(),
            namespace: self.namespace.clone(),
            kubectl_options: Arc::default(),
            discovered: Mutex::default(),
        }
    }

    /// Every request that this program makes is safe to repeat.
    pub fn send(&self, build: impl Fn() -> Built) -> Answer {
        let mut own_delays = RETRY_DELAYS.into_iter();
        let mut invitations = 0..MAX_INVITED_RETRIES;
        loop {
            let (answer, retry_after) = self.send_once(build());
            let delay = match (&answer, retry_after) {
                (Err(Failure { status: Some(429 | 500..), .. }), Some(asked)) => {
                    invitations.next().map(|_| asked.min(LONGEST_INVITED_DELAY))
                }
                (Err(Failure { status: Some(429 | 500..), .. }), None) => own_delays.next(),
                _ => None,
            };
            let Some(delay) = delay.filter(|delay| self.time_left().is_none_or(|left| *delay < left)) else {
                return answer;
            };
            std::thread::sleep(delay);
        }
    }

    fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// The answer, and its `Retry-After`.
    fn send_once(&self, request: Built) -> (Answer, Option<Duration>) {
        let what = request
            .as_ref()
            .map(|request| format!("{} {}", request.method(), request.uri().path()))
            .unwrap_or_default();
        let fail = |status, cause: &str| {
            Err(Failure { status, error: Error::new(format!("context {}: {what}: {cause}", self.context)) })
        };
        let exchange = async {
            let (head, body) = self.client.send(request?.map(kube::client::Body::from)).await?.into_parts();
            anyhow::Ok((head, body.collect_bytes().await?))
        };
        let patience = self.time_left().unwrap_or(REQUEST_TIMEOUT);
        let (head, body) = match self
            .runtime
            .block_on(async { tokio::time::timeout(patience, exchange).await })
        {
            Ok(Ok(parts)) => parts,
            Ok(Err(error)) => {
                return (fail(None, &format!("cannot reach {}: {}", self.server, error.root_cause())), None);
            }
            Err(_) => {
                return (fail(None, &format!("{} did not answer within {patience:.0?}", self.server)), None);
            }
        };
        let retry_after = head
            .headers
            .get(http::header::RETRY_AFTER)
            .and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let answer = match (head.status.is_success(), serde_json::from_slice::<Value>(&body)) {
            (true, Ok(body)) => Ok(body),
            (true, Err(error)) => fail(None, &format!("{} did not answer with JSON: {error}", self.server)),
            (false, status) => {
                let status = status.unwrap_or_default();
                let message =
                    status["message"].as_str().or(head.status.canonical_reason()).unwrap_or_default();
                fail(
                    Some(head.status.as_u16()),
                    &format!("{} (HTTP {})", message.trim(), head.status.as_u16()),
                )
            }
        };
        (answer, retry_after.map(Duration::from_secs))
    }

    /// `None` if it is not there.
    pub fn get(&self, url: &str) -> Answer<Option<Value>> {
        absent_as_none(self.send(|| {
            http::Request::get(url).body(Vec::new()).map_err(kube_core::request::Error::BuildRequest)
        }))
    }

    /// Every page. With `only_metadata`, the items have nothing else.
    pub fn list(&self, url: &str, parameters: ListParams, only_metadata: bool) -> Answer<Vec<Value>> {
        self.list_as(url, parameters, only_metadata, &ProgressBar::hidden(), |item| item)
    }

    /// The same, with each item converted as its page arrives, so that only one page is held as JSON.
    pub fn list_as<T>(
        &self,
        url: &str,
        parameters: ListParams,
        only_metadata: bool,
        progress: &ProgressBar,
        convert: impl Fn(Value) -> T,
    ) -> Answer<Vec<T>> {
        let mut parameters = parameters.limit(PAGE_SIZE);
        let mut items = Vec::new();
        loop {
            let mut page = match self.page(url, &parameters, only_metadata) {
                // The token for the next page has expired. As client-go does, start again with no pages, which cannot.
                Err(Failure { status: Some(410), .. }) if parameters.limit.is_some() => {
                    (parameters.limit, parameters.continue_token, items) = (None, None, Vec::new());
                    continue;
                }
                answer => answer?,
            };
            if let Value::Array(more) = page["items"].take() {
                items.extend(more.into_iter().map(&convert));
            }
            let remaining = page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0);
            progress.set_length(remaining.saturating_add(items.len() as u64));
            progress.set_position(items.len() as u64);
            match page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()) {
                Some(token) => parameters = parameters.continue_token(token),
                None => return Ok(items),
            }
        }
    }

    fn page(&self, url: &str, parameters: &ListParams, only_metadata: bool) -> Answer {
        let request = Request::new(url);
        let page = self.send(|| {
            if only_metadata { request.list_metadata(parameters) } else { request.list(parameters) }
        })?;
        if matches!(page.get("items"), Some(Value::Array(_) | Value::Null)) {
            return Ok(page);
        }
        let error = Error::new(format!("context {}: {url} is not a Kubernetes list", self.context));
        Err(Failure { status: None, error })
    }
}

pub fn absent_as_none<T>(answer: Answer<T>) -> Answer<Option<T>> {
    match answer {
        Err(Failure { status: Some(404), .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// `None` if the account may not read it.
pub fn unless_forbidden<T>(answer: Answer<T>) -> Answer<Option<T>> {
    match answer {
        Err(Failure { status: Some(403), .. }) => Ok(None),
        other => other.map(Some),
    }
}
