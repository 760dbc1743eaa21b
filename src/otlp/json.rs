//! OTLP in JSON, where ids are in hex, and a number may come as a string.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Refusal;
use super::record::{Attributes, Record, Value};
use crate::json;
use crate::routing::model::text::bounded_name;

/// These bound what is built for a request, and for one structured value. A real request has a value for each 15 bytes or more.
const MAX_VALUES: usize = 2_000_000;
const MAX_VALUES_OF_ATTRIBUTE: usize = 200_000;

/// Protobuf's JSON allows `null` for any field.
type List<T> = Option<Vec<T>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    #[serde(borrow, alias = "resourceLogs")]
    resource_spans: List<Resource<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resource<'a> {
    #[serde(borrow)]
    resource: Option<&'a RawValue>,
    #[serde(alias = "scopeLogs")]
    scope_spans: List<Scope<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scope<'a> {
    #[serde(borrow)]
    scope: Option<&'a RawValue>,
    spans: List<&'a RawValue>,
    log_records: List<&'a RawValue>,
}

/// A span, a log record, a resource or a scope.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item<'a> {
    trace_id: Option<String>,
    span_id: Option<String>,
    parent_span_id: Option<String>,
    #[serde(borrow, alias = "eventName")]
    name: Option<&'a RawValue>,
    #[serde(alias = "timeUnixNano")]
    start_time_unix_nano: Option<&'a RawValue>,
    #[serde(alias = "observedTimeUnixNano")]
    end_time_unix_nano: Option<&'a RawValue>,
    dropped_attributes_count: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
    attributes: List<Pair<'a>>,
}

#[derive(Deserialize)]
struct Pair<'a> {
    #[serde(borrow, default)]
    key: Cow<'a, str>,
    value: Option<&'a RawValue>,
}

impl<'a> Item<'a> {
    fn read(item: Option<&'a RawValue>) -> Result<Self, Refusal> {
        let malformed = |_| Refusal::Malformed("a field of a span or log record has the wrong type".into());
        item.map_or(Ok(Self::default()), |item| serde_json::from_str(item.get()).map_err(malformed))
    }

    fn name(&self) -> String {
        self.name.and_then(|name| json::parse(name.get()).ok()?.as_str().map(Into::into)).unwrap_or_default()
    }

    fn attributes(&self) -> Attributes<'_> {
        let pairs = self.attributes.iter().flatten();
        Attributes(pairs.filter_map(|pair| Some((&*pair.key, Value::Json(pair.value?.get())))).collect())
    }
}

pub fn read(body: &[u8], mut sink: impl FnMut(Record) -> Result<(), Refusal>) -> Result<(), Refusal> {
    let body = json::readable(body);
    if body.len() > MAX_VALUES && json::count_values(&body) > MAX_VALUES {
        return Err(Refusal::TooLarge(format!("{MAX_VALUES} values")));
    }
    // serde's own message may quote the user's words.
    let request: Request = serde_json::from_str(&body).map_err(|error| {
        Refusal::Malformed(format!("it is not OTLP in JSON, at line {} and column {}", error.line(), error.column()))
    })?;
    for resource in request.resource_spans.into_iter().flatten() {
        let service = Item::read(resource.resource)?.attributes().name(&["service.name"]);
        for scope in resource.scope_spans.into_iter().flatten() {
            let library = bounded_name(&Item::read(scope.scope)?.name());
            let spans = scope.spans.into_iter().flatten().map(|span| (span, false));
            for (item, is_log) in spans.chain(scope.log_records.into_iter().flatten().map(|log| (log, true))) {
                let item = Item::read(Some(item))?;
                let id = |id: &Option<String>| id.as_ref().and_then(|id| hex::decode(id).ok()).unwrap_or_default();
                let status = item.status.and_then(|status| json::object(status.get())?.get("code"));
                let (start, end) = (number(item.start_time_unix_nano), number(item.end_time_unix_nano));
                sink(Record {
                    is_log,
                    trace: id(&item.trace_id),
                    id: id(&item.span_id),
                    parent: id(&item.parent_span_id),
                    name: &item.name(),
                    start: if is_log && start == 0 { end } else { start },
                    end,
                    is_error: status.is_some_and(|code| ["2", "\"STATUS_CODE_ERROR\""].contains(&code.raw())),
                    has_dropped_attributes: number(item.dropped_attributes_count) > 0,
                    library: &library,
                    service: service.as_deref(),
                    attributes: item.attributes(),
                })?;
            }
        }
    }
    Ok(())
}

fn number(value: Option<&RawValue>) -> u64 {
    let digits = value.map_or("", |value| value.get().trim_matches('"'));
    digits.parse().unwrap_or_else(|_| digits.parse::<f64>().unwrap_or_default() as u64)
}

/// serde_json reads 128 levels, and each level of a structured value takes four.
pub fn text(value: &str) -> Option<Cow<'static, str>> {
    if value.len() > MAX_VALUES_OF_ATTRIBUTE && json::count_values(value) > MAX_VALUES_OF_ATTRIBUTE {
        return None;
    }
    Some(match plain(json::parse(value).ok()?) {
        serde_json::Value::String(text) => text.into(),
        other => other.to_string().into(),
    })
}

/// The value that an `AnyValue` stands for.
fn plain(any: serde_json::Value) -> serde_json::Value {
    use serde_json::Value::{Array, Null, Object, String};
    let Object(members) = any else { return Null };
    let items = |mut list: serde_json::Value| match list.get_mut("values").map(serde_json::Value::take) {
        Some(Array(items)) => items.into_iter(),
        _ => Vec::new().into_iter(),
    };
    let pair = |mut pair: serde_json::Value| {
        Some((pair["key"].as_str()?.to_owned(), pair.get_mut("value").map_or(Null, |value| plain(value.take()))))
    };
    for (kind, value) in members.into_iter().filter(|(_, value)| !value.is_null()) {
        return match (kind.as_str(), value) {
            ("intValue" | "doubleValue", String(digits)) => digits.parse().map_or(Null, serde_json::Value::Number),
            ("stringValue" | "boolValue" | "intValue" | "doubleValue", value) => value,
            ("arrayValue", list) => items(list).map(plain).collect(),
            ("kvlistValue", list) => Object(items(list).filter_map(pair).collect()),
            _ => continue,
        };
    }
    Null
}
