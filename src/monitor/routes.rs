//! The monitor's HTTP routes.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, JsonRejection};
use axum::extract::{DefaultBodyLimit, Query, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper::{StatusCode, header};
use serde_json::json;

use super::{Monitor, api, guard, metrics};
use crate::config::Settings;
use crate::config::pause;
use crate::report::html::{self, View};
use crate::store::Filter;
use crate::store::fault::{self, Fault};
use crate::system;

const INDEX: &str = "routewatch\n\n\
    GET  /          what to fix, the rates and the turns\n\
    GET  /metrics   routing rates, for Prometheus\n\
    GET  /healthz   whether the monitor can reach its store\n\
    POST /v1/turns  finished turns, from a host of your own\n";

struct Failure(StatusCode, String);

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("{}", fault::explain(&error));
        if let Ok(home) = crate::config::Home::locate() {
            fault::note(&home, &error);
        }
        match Fault::of(&error) {
            Some(full @ (Fault::OverLimit | Fault::DiskFull)) => {
                Self(StatusCode::INSUFFICIENT_STORAGE, format!("the store is full. {}", full.cure()))
            }
            _ => {
                Self(StatusCode::SERVICE_UNAVAILABLE, "the store failed; the monitor's log says how. Try again.".into())
            }
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        // A browser then asks for the token.
        let challenge =
            (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Basic realm=\"routewatch\"")]);
        (self.0, challenge, Json(json!({"error": self.1}))).into_response()
    }
}

pub fn router(monitor: Arc<Monitor>) -> Router {
    Router::new()
        .route("/", get(page))
        .route("/v1/labels", post(label))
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

#[derive(serde::Deserialize, Default)]
#[serde(default)]
struct Choices {
    server: String,
    since: String,
    q: String,
    disputed: Option<String>,
}

async fn page(State(monitor): State<Arc<Monitor>>, Query(choices): Query<Choices>) -> Result<Response, Failure> {
    let Monitor { home, store, settings, .. } = &*monitor;
    let since = match choices.since.as_str() {
        "" => system::before(settings.monitor.window),
        since => crate::config::parse::since(since)
            .map_err(|cure| Failure(StatusCode::BAD_REQUEST, format!("since: {cure}")))?,
    };
    monitor.freshen().await;
    let filter = Filter { server: Some(choices.server).filter(|name| !name.is_empty()), since, first_shadow: None };
    let (report, filter) = super::report(home, store, &settings.shadow, filter).await?;
    let view =
        View { is_live: true, since: choices.since, search: choices.q, is_disputed_only: choices.disputed.is_some() };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, format!("{}; frame-ancestors 'none'", html::policy())),
        (header::CACHE_CONTROL, "no-store".into()),
        (header::REFERRER_POLICY, "same-origin".into()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
    ];
    Ok((headers, axum::response::Html(html::render(&report, store, &filter, &view).await?)).into_response())
}

#[derive(serde::Deserialize)]
struct Label {
    turn: i64,
    server: String,
    tool: Option<String>,
    #[serde(default)]
    remove: bool,
}

/// It must be declared as JSON, which another site's page cannot do unasked.
async fn label(
    State(monitor): State<Arc<Monitor>>,
    label: Result<Json<Label>, JsonRejection>,
) -> Result<StatusCode, Failure> {
    let shape = r#"send {"turn", "server", "tool"} as application/json"#;
    let Json(label) = label.map_err(|refused| Failure(refused.status(), shape.into()))?;
    match monitor.store.label(label.turn, &label.server, (!label.remove).then_some(label.tool.as_deref())).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(Failure(StatusCode::NOT_FOUND, "that turn or tool is not there any more; reload the page".into())),
    }
}

async fn health(State(monitor): State<Arc<Monitor>>) -> Result<&'static str, Failure> {
    monitor.store.has_connections().await?;
    Ok("ok\n")
}

async fn scrape(State(monitor): State<Arc<Monitor>>) -> Result<Response, Failure> {
    monitor.freshen().await;
    let page = metrics::render(&monitor.store, monitor.settings.monitor.window, &monitor.settings.shadow).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page).into_response())
}

async fn add_turns(
    State(monitor): State<Arc<Monitor>>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Failure> {
    let body = body
        .map_err(|refused| Failure(refused.status(), format!("send a body of at most {} MiB", api::MAX_BODY >> 20)))?;
    // An exclusion holds from now on, and not only once the monitor has been restarted.
    let unreadable = "the monitor's settings cannot be read, so nothing is recorded; `routewatch doctor` says why";
    let settings =
        Settings::load(&monitor.home).map_err(|_| Failure(StatusCode::SERVICE_UNAVAILABLE, unreadable.into()))?;
    let turns = api::parse(&body, system::now(), settings.store.keep_replies);
    let (mut turns, is_paused) =
        (turns.map_err(|reason| Failure(StatusCode::BAD_REQUEST, reason))?, pause::is_paused(&monitor.home));
    turns.iter_mut().for_each(|turn| turn.is_withheld = is_paused || !settings.privacy.admits_api_turn(turn));
    let _turn = monitor.posting.lock().await;
    // The catalogue and the calls of these very turns may still be in the spool.
    monitor.store.take_in().await?;
    let (stored, excluded) =
        (monitor.store.add_turns(&turns).await?, turns.iter().filter(|turn| turn.is_withheld).count());
    let mut reply = json!({"stored": stored, "duplicates": turns.len() - stored - excluded});
    if excluded > 0 {
        reply["excluded"] = excluded.into();
    }
    Ok(Json(reply).into_response())
}
