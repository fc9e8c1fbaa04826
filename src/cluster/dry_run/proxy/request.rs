//! Decides which requests the proxy allows, and what it sends to the API server in their place.
//!
//! The proxy holds the user's credentials, so it never forwards a request as it came. Each request is rebuilt from
//! the parts that are known to be harmless, and a write always gets `dryRun=All`.

use http::{HeaderMap, Method, header};

/// The body of every DELETE that the proxy sends. If a DELETE has a body, the API server ignores `?dryRun=All` in
/// the URL and really deletes the object. So the caller's body is replaced by this one, which asks for a dry run
/// itself.
const DRY_DELETION: &str =
    r#"{"apiVersion":"v1","kind":"DeleteOptions","dryRun":["All"],"propagationPolicy":"Background"}"#;
/// The query parameters that are forwarded for a read. Any other parameter is dropped.
const READ_PARAMETERS: [&str; 7] =
    ["labelSelector", "fieldSelector", "limit", "continue", "resourceVersion", "timeout", "hash"];
/// The query parameters that are forwarded for a write. The caller's own `dryRun` is not among them.
const WRITE_PARAMETERS: [&str; 4] = ["fieldManager", "fieldValidation", "force", "timeout"];

/// A request from Helm or kubectl that the proxy has parsed and allows.
pub struct AllowedRequest {
    pub method: Method,
    pub path: String,
    /// The collection or object that the request is about. It is `None` for discovery, the server's version and the
    /// OpenAPI documents.
    pub address: Option<Address>,
    parameters: Vec<String>,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

/// The parts of a resource path such as `namespaces/shop/services/web`. A collection has no `name`.
#[derive(Debug, PartialEq)]
pub struct Address {
    pub namespace: Option<String>,
    pub plural: String,
    pub name: Option<String>,
}

impl AllowedRequest {
    /// Parses a request. Returns `None` for anything that an install or an apply does not need, such as a watch, a
    /// Pod's `exec`, or the deletion of a whole collection. `path` does not include the proxy's secret.
    pub fn new(method: Method, path: &str, query: &str, headers: HeaderMap, body: Vec<u8>) -> Option<Self> {
        let segments: Vec<_> = path.strip_prefix('/')?.split('/').collect();
        let could_lead_elsewhere = |segment: &&str| {
            let decoded = percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
            matches!(&*decoded, "" | "." | "..") || decoded.contains(['/', '%', '?', '\\'])
        };
        if segments.iter().any(could_lead_elsewhere) {
            return None;
        }
        let address = match &segments[..] {
            ["version" | "api" | "apis"] | ["api", _] | ["apis", _] | ["apis", _, _] | ["openapi", ..] => {
                None
            }
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => Some(Address::read(rest)?),
            _ => return None,
        };
        let is_named = address.as_ref().map(|address| address.name.is_some());
        let allowed = match (method.as_str(), is_named) {
            ("GET", _) if !query.contains("watch=") => &READ_PARAMETERS[..],
            ("POST", Some(false)) | ("PUT" | "PATCH" | "DELETE", Some(true)) => &WRITE_PARAMETERS[..],
            _ => return None,
        };
        let is_allowed = |pair: &&str| {
            pair.split_once('=').is_some_and(|(name, _)| allowed.contains(&name)) && !pair.contains(';')
        };
        let parameters = query.split('&').filter(is_allowed).map(String::from).collect();
        Some(Self { method, path: path.to_owned(), address, parameters, headers, body })
    }

    pub fn header(&self, name: header::HeaderName) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn has_a_field_manager(&self) -> bool {
        self.parameters.iter().any(|pair| pair.starts_with("fieldManager="))
    }

    /// Builds the request for the API server. A write becomes a dry run, and of the caller's headers only `Accept`,
    /// `Content-Type` and `User-Agent` can be passed on.
    pub fn for_api_server(&self) -> http::Result<http::Request<Vec<u8>>> {
        let (dry_run, accept, content_type, body) = match self.method {
            Method::GET => (None, self.header(header::ACCEPT), "application/json", Vec::new()),
            Method::DELETE => {
                (Some("dryRun=All"), "application/json", "application/json", DRY_DELETION.into())
            }
            _ => {
                (Some("dryRun=All"), "application/json", self.header(header::CONTENT_TYPE), self.body.clone())
            }
        };
        let query: Vec<_> = dry_run.into_iter().chain(self.parameters.iter().map(String::as_str)).collect();
        http::Request::builder()
            .method(self.method.clone())
            .uri(format!("{}?{}", self.path, query.join("&")))
            .header(header::ACCEPT, accept)
            .header(header::CONTENT_TYPE, content_type)
            .header(header::USER_AGENT, self.header(header::USER_AGENT))
            .body(body)
    }
}

impl Address {
    /// Parses the path segments after the API group and version. Returns `None` for a subresource, such as
    /// `pods/web/exec`.
    fn read(segments: &[&str]) -> Option<Self> {
        let (namespace, plural, name) = match *segments {
            ["watch" | "proxy", ..] | ["namespaces", _, "status" | "finalize"] => return None,
            [plural] => (None, plural, None),
            [plural, name] => (None, plural, Some(name)),
            ["namespaces", namespace, plural] => (Some(namespace), plural, None),
            ["namespaces", namespace, plural, name] => (Some(namespace), plural, Some(name)),
            _ => return None,
        };
        Some(Self {
            namespace: namespace.map(String::from),
            plural: plural.into(),
            name: name.map(String::from),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(method: &str, target: &str) -> Option<http::Request<Vec<u8>>> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut headers = HeaderMap::new();
        headers.insert("impersonate-user", "admin".parse().unwrap());
        let request = AllowedRequest::new(method.parse().unwrap(), path, query, headers, b"{}".into())?;
        Some(request.for_api_server().unwrap())
    }

    #[test]
    fn every_write_is_a_dry_run_whatever_the_caller_asks() {
        let site = "/api/v1/namespaces/shop/configmaps/site";
        let patch = sent("PATCH", &format!("{site}?dryRun=&force=true&fieldManager=a;dryRun=")).unwrap();
        assert_eq!(patch.uri().query(), Some("dryRun=All&force=true"));
        assert!(!patch.headers().contains_key("impersonate-user"));
        let deletion: serde_json::Value =
            serde_json::from_slice(sent("DELETE", site).unwrap().body()).unwrap();
        assert_eq!(deletion["dryRun"][0], "All");
    }

    #[test]
    fn what_is_not_understood_is_not_sent() {
        for (method, target) in [
            ("GET", "/api/v1/namespaces/shop/pods/web/exec?command=sh"),
            ("GET", "/api/v1/nodes/one/proxy"),
            ("GET", "/api/v1/namespaces/shop/pods/web%2Fexec"),
            ("GET", "/openapi/../api/v1/nodes/one/proxy"),
            ("GET", "/api/v1/pods?watch=true"),
            ("GET", "/logs"),
            ("POST", "/api/v1/namespaces/shop/pods/web/eviction"),
            ("POST", "/version"),
            ("PUT", "/api/v1/namespaces/shop/finalize"),
            ("DELETE", "/api/v1/namespaces/shop/pods"),
            ("CONNECT", "/api/v1/namespaces/shop"),
        ] {
            assert!(sent(method, target).is_none(), "{method} {target}");
        }
        assert!(sent("GET", "/apis/apps/v1/namespaces/shop/deployments?labelSelector=a%3Db").is_some());
    }
}
