//! Reads OpenTelemetry's spans and log records, and keeps of each only what routing needs.

mod conventions;
pub mod file;
mod json;
mod messages;
mod offers;
mod protobuf;
mod record;

use self::conventions::{Meaning, Names};
use self::messages::{Message, Pick};
use self::offers::Offers;
use self::record::Record;
use crate::hosts::arguments;
use crate::routing::Millis;
use crate::routing::judge::conversation::Reply;
use crate::routing::model::hook::{ArgumentKey, HostCall};
use crate::routing::model::span::{ModelCall, Span, SpanKind};

/// The most bytes of a request, compressed or not. It is the limit that the protocol recommends.
pub const MAX_BODY: usize = 20 << 20;
const MAX_SPANS: usize = 50_000;
const MAX_ATTRIBUTES: usize = 50_000;
/// The most picks and values of distinct tool lists in one request. Each takes a few hundred bytes once it is built.
const MAX_KEPT_VALUES: usize = 200_000;

const WITHOUT_IDS: &str = "a span needs a trace id of 16 bytes and a span id of 8, in hex if it is sent as JSON";
const WITHOUT_SPAN: &str = "a log record with a model's messages needs the trace id and span id of that model's call";
const TOO_WIDE: &str = "a span or log record may have at most 50,000 attributes";
const OLDER_EVENTS: &str = "routewatch does not read a log record for each message; set \
    OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// Why nothing of a request is taken. It never quotes the request.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the request cannot be read: {0}")]
    Malformed(String),
    #[error("a request may hold at most {0}; send smaller batches, as with OTEL_BSP_MAX_EXPORT_BATCH_SIZE=64")]
    TooLarge(String),
}

impl Refusal {
    pub fn too_long() -> Self {
        Self::TooLarge(format!("{} MiB, compressed or not", MAX_BODY >> 20))
    }
}

/// What came of one request.
#[derive(Debug, Default)]
pub struct Batch {
    pub spans: Vec<Span>,
    /// How many records could not be used, and why the last could not.
    pub rejected: usize,
    pub reason: &'static str,
}

#[derive(Clone)]
pub struct Decoder {
    pub key: ArgumentKey,
    pub keeps_replies: bool,
}

impl Decoder {
    /// Reads a request for traces or for logs.
    pub fn decode(&self, body: &[u8], encoding: Encoding) -> Result<Batch, Refusal> {
        let (mut batch, mut offers, mut picks) = (Batch::default(), Offers::default(), 0);
        let sink = |record: Record| {
            match self.span(&record, &mut offers) {
                Ok(None) => {}
                Ok(Some(span)) => {
                    if let SpanKind::Model(call) = &span.kind {
                        picks += call.picks.len();
                    }
                    batch.spans.push(span);
                }
                Err(reason) => {
                    batch.rejected += 1;
                    batch.reason = reason;
                }
            }
            if batch.spans.len() > MAX_SPANS {
                return Err(Refusal::TooLarge(format!("{MAX_SPANS} spans")));
            }
            if picks + offers.values > MAX_KEPT_VALUES {
                return Err(Refusal::TooLarge(format!(
                    "{MAX_KEPT_VALUES} values in its different tool lists and its picks"
                )));
            }
            Ok(())
        };
        match encoding {
            Encoding::Protobuf => protobuf::read(body, sink)?,
            Encoding::Json => json::read(body, sink)?,
        }
        Ok(batch)
    }

    /// A log record that is not about a model's call gives nothing.
    fn span(&self, record: &Record, offers: &mut Offers) -> Result<Option<Span>, &'static str> {
        if record.is_log && !conventions::has_content(record) {
            let event = record.attributes.text("event.name").unwrap_or(record.name.into());
            return if event == "gen_ai.user.message" { Err(OLDER_EVENTS) } else { Ok(None) };
        }
        if record.attributes.0.len() > MAX_ATTRIBUTES {
            return Err(TOO_WIDE);
        }
        let valid =
            |id: &[u8], length| (id.len() == length && id.iter().any(|byte| *byte != 0)).then(|| hex::encode(id));
        let Some((trace, id)) = valid(&record.trace, 16).zip(valid(&record.id, 8)) else {
            return Err(if record.is_log { WITHOUT_SPAN } else { WITHOUT_IDS });
        };
        let Names { agent, session, user, model } = Names::of(record);
        let kind = match conventions::meaning(record) {
            Meaning::Model { input, tools, output } => {
                let (tools, is_offer_cut) = offers.read(&tools);
                SpanKind::Model(ModelCall {
                    model,
                    words: input.words,
                    is_continued: input.is_continued,
                    offer: tools.as_ref().map(|offer| offer.hash.clone()),
                    is_offer_cut,
                    has_failed: conventions::has_failed(record),
                    tools,
                    ..output.map(|output| self.answer(output)).unwrap_or_default()
                })
            }
            _ if record.is_log => return Ok(None),
            Meaning::Run => SpanKind::Run,
            Meaning::Tool(run) => SpanKind::Tool(run),
            Meaning::Mcp(run) => SpanKind::Mcp(run),
            Meaning::Other => SpanKind::Other,
        };
        let millis = |nanoseconds: u64| (nanoseconds / 1_000_000) as Millis;
        Ok(Some(Span {
            trace,
            id,
            parent: valid(&record.parent, 8),
            start: millis(record.start),
            end: millis(record.end.max(record.start)),
            library: record.library.into(),
            service: record.service.filter(|name| !name.starts_with("unknown_service")).map(Into::into),
            agent,
            session,
            user: user.map(|user| self.key.user(&user)),
            is_partial: record.is_log,
            kind,
            ..Span::default()
        }))
    }

    /// What a model says beside its picks is no reply to the user.
    fn answer(&self, output: Message) -> ModelCall {
        let reply = if output.picks.is_empty() { Reply::read(&output.text, self.keeps_replies) } else { None };
        let picks = output.picks.into_iter().map(|pick| self.call(pick)).collect();
        ModelCall { has_output: true, picks, reply, ..ModelCall::default() }
    }

    fn call(&self, Pick { name, id, arguments }: Pick) -> HostCall {
        let given = arguments.as_deref().and_then(crate::json::object).map(|arguments| arguments.node());
        let fingerprint = given.and_then(|given| arguments::fingerprint(&self.key, Some(given)));
        HostCall { name, id, fingerprint, chosen: arguments::chosen(&self.key, given), ..HostCall::default() }
    }
}

/// All that a reader gives, unless that is more than a request may hold.
pub fn read_bounded(reader: impl std::io::Read) -> Result<Vec<u8>, Refusal> {
    use std::io::Read;
    let mut body = Vec::new();
    let read = reader.take(MAX_BODY as u64 + 1).read_to_end(&mut body);
    read.map_err(|error| Refusal::Malformed(format!("it does not decompress ({error})")))?;
    if body.len() > MAX_BODY { Err(Refusal::too_long()) } else { Ok(body) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_request_is_refused_or_read_without_a_panic(
            is_json: bool,
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..20),
        ) {
            let read = |file: &[u8]| zstd::decode_all(file).unwrap();
            let (mut body, encoding) = if is_json {
                (read(include_bytes!("../../tests/fixtures/otlp/vercel-legacy.zst")), Encoding::Json)
            } else {
                (read(include_bytes!("../../tests/fixtures/otlp/pydantic-off.zst")).split_off(4), Encoding::Protobuf)
            };
            for (place, byte) in &damage {
                *place.get_mut(&mut body) = *byte;
            }
            let batch = Decoder { key: ArgumentKey("k".into()), keeps_replies: true }.decode(&body, encoding);
            prop_assert!(!damage.is_empty() || batch.is_ok_and(|batch| batch.spans.len() >= 16));
        }
    }
}
