//! `POST /v1/traces` and `/v1/logs`, by the rules of OTLP over HTTP.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use hyper::{HeaderMap, StatusCode, header};
use prost::encoding::{bytes, int64, string};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Monitor;
use super::routes::{Failure, current_settings};
use crate::otlp::{self, Batch, Decoder, Encoding, MAX_BODY, Refusal};

pub const PATHS: [&str; 3] = ["/v1/traces", "/v1/logs", "/v1/metrics"];
/// The most bytes that all requests may hold together.
const MAX_HELD: usize = 64 << 20;
/// One request can be decoded while another is stored.
const AT_ONCE: usize = 2;
const LONGEST_UPLOAD: Duration = Duration::from_secs(30);

pub struct Limits {
    bytes: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { bytes: Semaphore::new(MAX_HELD).into(), turns: Semaphore::new(AT_ONCE).into() }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Malformed(_) => Self(StatusCode::BAD_REQUEST, refusal.to_string()),
            Refusal::TooLarge(_) => Self(StatusCode::PAYLOAD_TOO_LARGE, refusal.to_string()),
        }
    }
}

pub async fn add(State(monitor): State<Arc<Monitor>>, request: Request) -> Result<Response, Failure> {
    let (head, mut body) = request.into_parts();
    let received = async { Ok((format(&head.headers)?, receive(&mut body, &monitor.otlp_limits).await?)) };
    let received = timeout(LONGEST_UPLOAD, received).await.unwrap_or_else(|_| Err(busy("the body came too slowly")));
    if received.is_err() {
        // A client that is still sending would see a broken connection, and not the answer.
        tokio::spawn(timeout(LONGEST_UPLOAD, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
    let ((encoding, is_gzip), (body, room)) = received?;

    let turn = monitor.otlp_limits.turns.clone().acquire_owned().await.map_err(anyhow::Error::from)?;
    let key = monitor.home.argument_key().map_err(anyhow::Error::from)?;
    let decoder = Decoder { key, keeps_replies: current_settings(&monitor)?.store.keep_replies };
    // The work goes on if the client hangs up, so the permits go with it.
    let decoding = tokio::task::spawn_blocking(move || {
        let _room = room;
        let body = if is_gzip { otlp::read_bounded(flate2::bufread::MultiGzDecoder::new(&*body))? } else { body };
        decoder.decode(&body, encoding).map(|batch| (batch, turn))
    });
    let (batch, _turn) = decoding.await.map_err(anyhow::Error::from)??;
    if !batch.spans.is_empty() {
        monitor.store.add_spans(&batch.spans).await?;
    }
    Ok(success(&batch, encoding, head.uri.path()))
}

pub async fn refuse_metrics() -> Failure {
    Failure(
        StatusCode::NOT_FOUND,
        "routewatch takes traces and logs, but no metrics; set OTEL_METRICS_EXPORTER=none".into(),
    )
}

/// Not every exporter tries again after a 429, as all do after a 503.
fn busy(reason: &str) -> Failure {
    Failure(StatusCode::SERVICE_UNAVAILABLE, format!("{reason}; try again"))
}

fn header_value(headers: &HeaderMap, name: header::HeaderName) -> String {
    let value = headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim().to_lowercase()
}

pub fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    match header_value(headers, header::CONTENT_TYPE).as_str() {
        "application/x-protobuf" => Some(Encoding::Protobuf),
        "application/json" => Some(Encoding::Json),
        _ => None,
    }
}

/// The body's encoding, and whether it is compressed.
fn format(headers: &HeaderMap) -> Result<(Encoding, bool), Failure> {
    let unsupported = |cure: &str| Failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, cure.into());
    let cure = "send application/x-protobuf or application/json, as with OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf";
    let encoding = encoding(headers).ok_or_else(|| unsupported(cure))?;
    match header_value(headers, header::CONTENT_ENCODING).as_str() {
        "" | "identity" => Ok((encoding, false)),
        "gzip" => Ok((encoding, true)),
        _ => Err(unsupported("compress with gzip, or not at all")),
    }
}

/// Room is taken as the bytes come, so a sender that stalls holds only what it has sent.
async fn receive(body: &mut Body, limits: &Limits) -> Result<(Vec<u8>, OwnedSemaphorePermit), Failure> {
    let take = |bytes: usize| {
        limits
            .bytes
            .clone()
            .try_acquire_many_owned(bytes as u32)
            .map_err(|_| busy("too many traces are coming at once"))
    };
    let (mut received, mut room) = (Vec::new(), take(0)?);
    if body.size_hint().lower() > MAX_BODY as u64 {
        return Err(Refusal::too_long().into());
    }
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| Refusal::Malformed("its body broke off".into()))?;
        let Some(chunk) = frame.data_ref() else { continue };
        if received.len() + chunk.len() > MAX_BODY {
            return Err(Refusal::too_long().into());
        }
        room.merge(take(chunk.len())?);
        received.extend_from_slice(chunk);
    }
    Ok((received, room))
}

fn success(batch: &Batch, encoding: Encoding, path: &str) -> Response {
    let (mut json, mut protobuf) = (json!({}), Vec::new());
    if batch.rejected > 0 {
        let count = if path == "/v1/logs" { "rejectedLogRecords" } else { "rejectedSpans" };
        json["partialSuccess"] = json!({count: batch.rejected.to_string(), "errorMessage": batch.reason});
        let mut partial = Vec::new();
        int64::encode(1, &(batch.rejected as i64), &mut partial);
        string::encode(2, &batch.reason.to_owned(), &mut partial);
        bytes::encode(1, &partial, &mut protobuf);
    }
    either(encoding, &json, protobuf)
}

/// A failure as a `google.rpc.Status`. An exporter drops its spans at a 507, though a full store may soon have room.
pub fn status(Failure(status, message): &Failure, encoding: Option<Encoding>) -> Response {
    let mut protobuf = Vec::new();
    string::encode(2, message, &mut protobuf);
    let body = either(encoding.unwrap_or(Encoding::Json), &json!({"message": message}), protobuf);
    match *status {
        StatusCode::SERVICE_UNAVAILABLE | StatusCode::INSUFFICIENT_STORAGE => {
            (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "2")], body).into_response()
        }
        StatusCode::UNAUTHORIZED => (*status, [(header::WWW_AUTHENTICATE, "Bearer")], body).into_response(),
        _ => (*status, body).into_response(),
    }
}

fn either(encoding: Encoding, json: &serde_json::Value, protobuf: Vec<u8>) -> Response {
    match encoding {
        Encoding::Json => axum::Json(json).into_response(),
        Encoding::Protobuf => ([(header::CONTENT_TYPE, "application/x-protobuf")], protobuf).into_response(),
    }
}
