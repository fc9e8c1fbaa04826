//! The server's HTTP routes: the two admission endpoints of each mode, the health probes and the metrics.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use kube::core::DynamicObject;
use kube::core::admission::AdmissionReview;

use super::{Mode, Server, review};

/// An AdmissionReview has the old and the new object, and the API server accepts no object above 3 MiB.
const LARGEST_BODY: usize = 7 << 20;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Review = Json<AdmissionReview<DynamicObject>>;

pub fn router(server: Arc<Server>) -> Router {
    let mut router = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics));
    for mode in Mode::ALL {
        let name = mode.name();
        router = router
            .route(
                &format!("/{name}/{{secret}}"),
                post(move |server, secret, body| admit(server, mode, secret, body)),
            )
            .route(&format!("/held/{name}"), post(move |server, review| admit_held(server, mode, review)));
    }
    // Read the body even for a 404. An answer that comes earlier resets the stream, and the caller may never see it.
    let router = router.fallback(async |_body: Bytes| StatusCode::NOT_FOUND);
    router.layer(DefaultBodyLimit::max(LARGEST_BODY)).with_state(server)
}

/// Answers a review of an object that is not held, if the URL has the right secret. This entry has
/// `failurePolicy: Ignore`, so on an HTTP error the API server goes on as if the webhook were not installed.
async fn admit(
    State(server): State<Arc<Server>>,
    mode: Mode,
    Path(offered): Path<String>,
    Json(review): Review,
) -> Result<Review, StatusCode> {
    let secret = server.path_secret.read().unwrap_or_else(PoisonError::into_inner).clone();
    if !secret.is_some_and(|secret| secret.is(&offered)) {
        return Err(StatusCode::NOT_FOUND);
    }
    let request = review.try_into().map_err(|_| StatusCode::BAD_REQUEST)?;
    Ok(Json(review::answer(server, mode, request).await.into_review()))
}

/// Answers a review of a held object, if the review has the object's real UID (see `access`). This entry has
/// `failurePolicy: Fail`, so on an HTTP error the API server refuses the request.
async fn admit_held(
    State(server): State<Arc<Server>>,
    mode: Mode,
    Json(review): Review,
) -> Result<Review, StatusCode> {
    let request: review::Request = review.try_into().map_err(|_| StatusCode::BAD_REQUEST)?;
    let offered = request.old_object.as_ref().and_then(|stored| stored.metadata.uid.clone());
    let real = server.reader.uid_of(&request).await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    if real.is_none() || real != offered {
        return Err(StatusCode::NOT_FOUND);
    }
    Ok(Json(review::answer(server, mode, request).await.into_review()))
}

async fn readiness(State(server): State<Arc<Server>>) -> (StatusCode, &'static str) {
    if server.is_ready.load(Ordering::Relaxed) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
    }
}

async fn metrics(State(server): State<Arc<Server>>) -> impl axum::response::IntoResponse {
    ([(CONTENT_TYPE, OPEN_METRICS)], server.telemetry.metrics())
}
