//! The monitor's HTTP routes.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper::{StatusCode, header};
use serde_json::json;

use super::{Monitor, api, guard, metrics};
use crate::system;

const INDEX: &str = "routewatch\n\n\
    GET  /metrics   routing rates, for Prometheus\n\
    GET  /healthz   whether the monitor can reach its store\n\
    POST /v1/turns  finished turns, from a host of your own\n\n\
    `routewatch report` shows the rates with the requests behind them.\n";

struct Failure(StatusCode, String);

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("{error:#}");
        Self(StatusCode::SERVICE_UNAVAILABLE, "the store failed; the monitor's log says how. Try again.".into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

pub fn router(monitor: Arc<Monitor>) -> Router {
    Router::new()
        .route("/", get(INDEX))
        .route("/healthz", get(health))
        .route("/metrics", get(scrape))
        .route("/v1/turns", post(add_turns))
        .fallback((StatusCode::NOT_FOUND, INDEX))
        .layer(DefaultBodyLimit::max(api::MAX_BODY))
        .layer(middleware::from_fn_with_state(monitor.clone(), admit))
        .with_state(monitor)
}

async fn admit(State(monitor): State<Arc<Monitor>>, request: Request, next: Next) -> Result<Response, Failure> {
    guard::check(&monitor.settings.monitor, request.uri().path(), request.headers())
        .map_err(|(status, reason)| Failure(status, reason))?;
    monitor.is_needed();
    Ok(next.run(request).await)
}

async fn health(State(monitor): State<Arc<Monitor>>) -> Result<&'static str, Failure> {
    monitor.store.has_connections().await?;
    Ok("ok\n")
}

async fn scrape(State(monitor): State<Arc<Monitor>>) -> Result<Response, Failure> {
    monitor.store.take_in().await?;
    let page = metrics::render(&monitor.store, monitor.settings.monitor.window, &monitor.settings.shadow).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page).into_response())
}

async fn add_turns(
    State(monitor): State<Arc<Monitor>>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Failure> {
    let body = body
        .map_err(|refused| Failure(refused.status(), format!("send a body of at most {} MiB", api::MAX_BODY >> 20)))?;
    let turns = api::parse(&body, system::now()).map_err(|reason| Failure(StatusCode::BAD_REQUEST, reason))?;
    // The catalogue and the calls of these very turns may still be in the spool.
    monitor.store.take_in().await?;
    let stored = monitor.store.add_turns(&turns).await?;
    Ok(Json(json!({"stored": stored, "duplicates": turns.len() - stored})).into_response())
}
