//! The HTTP routes.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use kube::core::DynamicObject;
use kube::core::admission::AdmissionReview;

use super::{Mode, Server, review};

/// A review holds two objects, and the API server takes none above 3 MiB.
const LARGEST_BODY: usize = 7 << 20;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Review = Json<AdmissionReview<DynamicObject>>;

pub fn router(server: Arc<Server>) -> Router {
    let mut router = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics));
    for mode in Mode::ALL {
        router = router
            .route(&format!("/{}", mode.name()), post(move |server, review| admit(server, mode, review)));
    }
    router.layer(DefaultBodyLimit::max(LARGEST_BODY)).with_state(server)
}

/// What is no review gets an HTTP error, on which the API server goes on as if this were not installed.
async fn admit(
    State(server): State<Arc<Server>>,
    mode: Mode,
    Json(review): Review,
) -> Result<Review, StatusCode> {
    let request = review.try_into().map_err(|_| StatusCode::BAD_REQUEST)?;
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
