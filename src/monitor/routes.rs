//! The monitor's HTTP routes.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, JsonRejection};
use axum::extract::{DefaultBodyLimit, Query, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper::{HeaderMap, StatusCode, header};
use serde_json::json;

use super::{Monitor, api, guard, traces};
use crate::config::{Settings, parse, pause};
use crate::report::html::{self, View};
use crate::routing::DAY;
use crate::routing::model::records::Key;
use crate::routing::privacy::blackout::is_blacked_out;
use crate::store::Filter;
use crate::store::fault::{self, Fault};
use crate::store::reviews::Dismissal;
use crate::system;

const INDEX: &str = "routewatch\n\n\
    GET  /           what to fix, the rates and the turns\n\
    GET  /metrics    routing rates, for Prometheus\n\
    GET  /healthz    whether the monitor can reach its store\n\
    POST /v1/turns   finished turns, from a host of your own\n\
    POST /v1/traces  an agent's OpenTelemetry traces, over OTLP\n\
    POST /v1/logs    the log records that hold those traces' words\n";

#[derive(Clone)]
pub struct Failure(pub StatusCode, pub String);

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
        (self.0, challenge, axum::Extension(self.clone()), Json(json!({"error": self.1}))).into_response()
    }
}

pub fn router(monitor: Arc<Monitor>) -> Router {
    Router::new()
        .route("/", get(page))
        .route("/v1/labels", post(label))
        .route("/v1/dismissals", post(dismiss))
        .route("/healthz", get(health))
        .route("/metrics", get(scrape))
        .route("/v1/turns", post(|monitor, body| add_turns(api::parse, monitor, body)))
        .route("/v1/traces", post(traces::add))
        .route("/v1/logs", post(traces::add))
        .route("/v1/metrics", post(traces::refuse_metrics))
        .fallback((StatusCode::NOT_FOUND, INDEX))
        .layer(DefaultBodyLimit::max(api::MAX_BODY))
        .layer(middleware::from_fn_with_state(monitor.clone(), admit))
        .with_state(monitor)
}

/// A person who opens the page gets its failures as a page, an exporter gets them as OTLP has them, and any other program as JSON.
async fn admit(State(monitor): State<Arc<Monitor>>, request: Request, next: Next) -> Response {
    let wants_page = request.uri().path() == "/" && wants_html(request.headers());
    let (is_otlp, encoding) = (traces::PATHS.contains(&request.uri().path()), traces::encoding(request.headers()));
    let reply = match guard::check(&monitor.settings.monitor, request.uri().path(), request.headers()) {
        Err(refusal) => refusal.into_response(),
        Ok(()) => {
            monitor.needs.notify_one();
            next.run(request).await
        }
    };
    if is_otlp && let Some(failure) = reply.extensions().get() {
        return traces::status(failure, encoding);
    }
    if wants_page
        && let Some(Failure(_, reason)) = reply.extensions().get()
        && let Ok(page) = html::problem(reason)
    {
        let (mut head, _) = reply.into_parts();
        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.remove(header::CONTENT_TYPE);
        return (head, as_page(page)).into_response();
    }
    reply
}

fn wants_html(headers: &HeaderMap) -> bool {
    headers.get(header::ACCEPT).and_then(|types| types.to_str().ok()).is_some_and(|types| types.contains("text/html"))
}

fn as_page(page: String) -> impl IntoResponse {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, format!("{}; frame-ancestors 'none'", html::policy())),
        (header::CACHE_CONTROL, "no-store".into()),
        (header::REFERRER_POLICY, "same-origin".into()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
    ];
    (headers, axum::response::Html(page))
}

async fn page(
    State(monitor): State<Arc<Monitor>>,
    Query(view): Query<View>,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let Monitor { home, store, settings, .. } = &*monitor;
    let chosen = Some(view.since.trim()).filter(|since| !since.is_empty()).map(parse::period).transpose();
    if !wants_html(&headers)
        && let Err(cure) = &chosen
    {
        return Err(Failure(StatusCode::BAD_REQUEST, format!("since: {cure}")));
    }
    let span = Duration::from_millis(settings.monitor.window.unsigned_abs());
    let window = match settings.monitor.window % DAY {
        0 => format!("{}d", settings.monitor.window / DAY),
        _ => humantime::format_duration(span).to_string(),
    };
    let problem = chosen
        .as_ref()
        .err()
        .map(|cure| format!("The period was not understood: {cure}. This shows the last {window}."));
    let status = if problem.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    let period = chosen.ok().flatten().unwrap_or(parse::Period::Last(settings.monitor.window));
    monitor.freshen().await;
    let server = Some(view.server.clone()).filter(|name| !name.is_empty());
    let filter = Filter { server, since: period.start(), ..Filter::default() };
    let (report, filter) = super::report(home, store, &settings.shadow, filter, period).await?;
    let view = View { window: Some(window), problem, ..view };
    Ok((status, as_page(html::render(&report, store, &filter, &view).await?)).into_response())
}

#[derive(serde::Deserialize)]
struct Label {
    turn: Key,
    /// Other turns that get the same label.
    #[serde(default)]
    alike: Vec<Key>,
    server: String,
    tool: Option<String>,
    #[serde(default)]
    remove: bool,
}

/// A label must be declared as JSON, which another site's page cannot do unasked.
async fn label(
    State(monitor): State<Arc<Monitor>>,
    label: Result<Json<Label>, JsonRejection>,
) -> Result<StatusCode, Failure> {
    let shape = r#"send {"turn", "server", "tool"} as application/json"#;
    let Json(label) = label.map_err(|refused| Failure(refused.status(), shape.into()))?;
    let turns = [vec![label.turn], label.alike].concat();
    match monitor.store.label(&turns, &label.server, (!label.remove).then_some(label.tool.as_deref())).await? {
        0 => Err(Failure(StatusCode::NOT_FOUND, "that turn or tool is not there any more; reload the page".into())),
        _ => Ok(StatusCode::NO_CONTENT),
    }
}

#[derive(serde::Deserialize)]
struct Dismiss {
    #[serde(flatten)]
    dismissal: Dismissal,
    remove: bool,
}

async fn dismiss(
    State(monitor): State<Arc<Monitor>>,
    asked: Result<Json<Dismiss>, JsonRejection>,
) -> Result<StatusCode, Failure> {
    let shape = "send a finding as the page gives it, as application/json";
    let Json(Dismiss { dismissal, remove }) = asked.map_err(|refused| Failure(refused.status(), shape.into()))?;
    let is_hash = |text: &String| text.len() <= 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_known = monitor.store.servers().await?.iter().any(|server| server.name == dismissal.server);
    if !(is_known && dismissal.parts.iter().flatten().chain([&dismissal.finding, &dismissal.wording]).all(is_hash)) {
        return Err(Failure(StatusCode::NOT_FOUND, "that finding is not there any more; reload the page".into()));
    }
    monitor.store.set_dismissed(&dismissal, !remove).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn health(State(monitor): State<Arc<Monitor>>) -> Result<&'static str, Failure> {
    monitor.store.has_connections().await?;
    Ok("ok\n")
}

async fn scrape(State(monitor): State<Arc<Monitor>>) -> Result<Response, Failure> {
    monitor.freshen().await;
    let page = monitor.metrics().await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page).into_response())
}

/// An exclusion holds from now on, and not only once the monitor has been restarted.
pub fn current_settings(monitor: &Monitor) -> Result<Settings, Failure> {
    let unreadable = "the monitor's settings cannot be read, so nothing is recorded; `routewatch doctor` says why";
    Settings::load(&monitor.home).map_err(|_| Failure(StatusCode::SERVICE_UNAVAILABLE, unreadable.into()))
}

async fn add_turns(
    parse: api::Parser,
    State(monitor): State<Arc<Monitor>>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Failure> {
    let body = body
        .map_err(|refused| Failure(refused.status(), format!("send a body of at most {} MiB", api::MAX_BODY >> 20)))?;
    let settings = current_settings(&monitor)?;
    let now = system::now();
    let turns = parse(&body, now, settings.store.keep_replies, monitor.home.argument_key().ok().as_ref());
    let (mut turns, is_paused) =
        (turns.map_err(|reason| Failure(StatusCode::BAD_REQUEST, reason))?, pause::is_paused(&monitor.home));
    let has_past = turns.iter().any(|turn| turn.at < now);
    let blackouts = if has_past { monitor.store.blackouts().await? } else { Vec::new() };
    for turn in &mut turns {
        let is_unwanted = turn.at < now && blackouts.iter().any(|(key, all)| is_blacked_out(turn, all, key));
        turn.is_withheld = is_paused || is_unwanted || !settings.privacy.admits(turn) || turn.offered.is_empty();
    }
    let excluded = turns.iter().filter(|turn| turn.is_withheld).count();
    let _turn = monitor.posting.lock().await;
    // The catalogue and the calls of these very turns may still be in the spool.
    monitor.store.take_in().await?;
    let receipt = monitor.store.add_turns(&turns).await?;
    let mut reply = json!({"stored": receipt.added, "duplicates": receipt.repeated});
    if excluded > 0 {
        reply["excluded"] = excluded.into();
    }
    Ok(Json(reply).into_response())
}
