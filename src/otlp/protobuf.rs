//! OTLP in protobuf. Generated types would copy every string, and build megabytes of history that nobody reads.

use std::borrow::Cow;

use prost::encoding::decode_varint;

use super::record::{Attributes, DEEPEST, Record, Value};
use super::{MAX_ATTRIBUTES, Refusal};
use crate::routing::model::text::bounded_name;

#[derive(Clone, Copy)]
enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// A message whose own fields are known to be well formed.
#[derive(Clone, Copy)]
struct Message<'a>(&'a [u8]);

fn take_field<'a>(rest: &mut &'a [u8]) -> Option<(u64, Field<'a>)> {
    let key = decode_varint(rest).ok()?;
    let field = match key & 7 {
        0 => Field::Number(decode_varint(rest).ok()?),
        1 => Field::Number(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?)),
        2 => {
            let length = usize::try_from(decode_varint(rest).ok()?).ok()?;
            Field::Bytes(rest.split_off(..length)?)
        }
        5 => Field::Number(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?).into()),
        _ => return None,
    };
    (key >> 3 != 0).then_some((key >> 3, field))
}

impl<'a> Message<'a> {
    fn read(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let mut rest = bytes;
        while !rest.is_empty() {
            take_field(&mut rest).ok_or_else(|| Refusal::Malformed("it is not OTLP in protobuf".into()))?;
        }
        Ok(Self(bytes))
    }

    fn fields(mut self) -> impl Iterator<Item = (u64, Field<'a>)> {
        std::iter::from_fn(move || if self.0.is_empty() { None } else { take_field(&mut self.0) })
    }

    fn each(self, wanted: u64) -> impl Iterator<Item = &'a [u8]> {
        self.fields().filter_map(move |(tag, field)| match field {
            Field::Bytes(bytes) if tag == wanted => Some(bytes),
            _ => None,
        })
    }

    fn bytes(self, tag: u64) -> &'a [u8] {
        self.each(tag).next().unwrap_or_default()
    }

    fn text(self, tag: u64) -> &'a str {
        str::from_utf8(self.bytes(tag)).unwrap_or_default()
    }

    fn child(self, tag: u64) -> Result<Self, Refusal> {
        Self::read(self.bytes(tag))
    }

    fn number(self, wanted: u64) -> u64 {
        match self.fields().find(|(tag, _)| *tag == wanted) {
            Some((_, Field::Number(number))) => number,
            _ => 0,
        }
    }

    fn attributes(self, tag: u64) -> Result<Attributes<'a>, Refusal> {
        let pair = |bytes| Self::read(bytes).map(|pair| (pair.text(1), Value::Protobuf(pair.bytes(2))));
        self.each(tag).take(MAX_ATTRIBUTES + 1).map(pair).collect::<Result<_, _>>().map(Attributes)
    }
}

/// Requests for traces and for logs have the same layout down to their records.
pub fn read(body: &[u8], mut sink: impl FnMut(Record) -> Result<(), Refusal>) -> Result<(), Refusal> {
    for resource in Message::read(body)?.each(1) {
        let resource = Message::read(resource)?;
        let service = resource.child(1)?.attributes(1)?.name(&["service.name"]);
        for scope in resource.each(2) {
            let scope = Message::read(scope)?;
            let library = &bounded_name(scope.child(1)?.text(1));
            for message in scope.each(2) {
                sink(Record { library, service: service.as_deref(), ..record(Message::read(message)?)? })?;
            }
        }
    }
    Ok(())
}

/// A file does not say which signal it holds. A span's first field is an id, where a log record has a time.
fn record(message: Message<'_>) -> Result<Record<'_>, Refusal> {
    if message.each(1).next().is_none() && message.number(8) <= u32::MAX.into() {
        let at = if message.number(1) == 0 { message.number(11) } else { message.number(1) };
        return Ok(Record {
            is_log: true,
            trace: message.bytes(9).into(),
            id: message.bytes(10).into(),
            name: message.text(12),
            start: at,
            end: at,
            has_dropped_attributes: message.number(7) > 0,
            attributes: message.attributes(6)?,
            ..Record::default()
        });
    }
    Ok(Record {
        trace: message.bytes(1).into(),
        id: message.bytes(2).into(),
        parent: message.bytes(4).into(),
        name: message.text(5),
        start: message.number(7),
        end: message.number(8),
        is_error: message.child(15)?.number(3) == 2,
        has_dropped_attributes: message.number(10) > 0,
        attributes: message.attributes(9)?,
        ..Record::default()
    })
}

pub fn text(value: &[u8]) -> Option<Cow<'_, str>> {
    if let (1, Field::Bytes(string)) = take_field(&mut { value })? {
        return Some(str::from_utf8(string).map_or_else(|_| String::from_utf8_lossy(string), Cow::from));
    }
    let mut json = Vec::new();
    write_json(value, DEEPEST, &mut json)?;
    String::from_utf8(json).ok().map(Cow::from)
}

fn write_json(value: &[u8], levels_left: usize, json: &mut Vec<u8>) -> Option<()> {
    let write_string = |json: &mut Vec<u8>, bytes| serde_json::to_writer(json, &String::from_utf8_lossy(bytes)).ok();
    match Message::read(value).ok()?.fields().next() {
        Some((1, Field::Bytes(string))) => write_string(json, string)?,
        Some((2, Field::Number(flag))) => serde_json::to_writer(json, &(flag != 0)).ok()?,
        Some((3, Field::Number(whole))) => serde_json::to_writer(json, &whole.cast_signed()).ok()?,
        Some((4, Field::Number(bits))) => serde_json::to_writer(json, &f64::from_bits(bits)).ok()?,
        Some((tag @ (5 | 6), Field::Bytes(list))) => {
            let is_map = tag == 6;
            json.push(if is_map { b'{' } else { b'[' });
            for (at, mut item) in Message::read(list).ok()?.each(1).enumerate() {
                if at > 0 {
                    json.push(b',');
                }
                if is_map {
                    let pair = Message::read(item).ok()?;
                    write_string(json, pair.bytes(1))?;
                    json.push(b':');
                    item = pair.bytes(2);
                }
                write_json(item, levels_left.checked_sub(1)?, json)?;
            }
            json.push(if is_map { b'}' } else { b']' });
        }
        _ => json.extend(b"null"),
    }
    Some(())
}
