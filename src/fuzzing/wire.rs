//! The parsers that see a server's and a host's bytes.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use crate::config::CaptureSettings;
use crate::json;
use crate::overlay::OverlayFile;
use crate::proxy::Side;
use crate::proxy::capture::Capture;
use crate::proxy::http::rewrite::Events;
use crate::proxy::line_reader::LineReader;
use crate::proxy::rewriter::Rewriter;
use crate::proxy::stdio::filter::Filter;
use crate::proxy::tap::listed::Listed;
use crate::proxy::tap::{Sink, Tap};
use crate::routing::model::catalog::REQUEST_ARGUMENT;
use crate::routing::model::event::What;
use crate::routing::model::overlay::{Entry, Overlay};
use crate::sse::{Event, Kind, read_all};

struct Spool;

impl Sink for Spool {
    fn event(&mut self, _: Instant, what: What) {
        let line = serde_json::to_string(&what).expect("an event can be written");
        serde_json::from_str::<What>(&line).expect("an event that was written can be read");
    }

    fn catalog(&mut self, _: Instant, catalog: Listed) -> Arc<Listed> {
        let line = serde_json::to_string(&catalog).expect("a catalogue can be written");
        serde_json::from_str::<What>(&line).expect("a catalogue that was written can be read");
        catalog.into()
    }

    fn dropped(&mut self, _: usize) {}

    fn host(&mut self, _: &str) {}
}

fn rewriter() -> Rewriter {
    let described = Entry { description: Some("New.".into()), ..Entry::default() };
    let tools = [("a".into(), described), ("b".into(), Entry { is_hidden: true, ..Entry::default() })];
    let overlay = Overlay { instructions: Some("New.".into()), tools: tools.into() };
    let capture = Capture::new(&CaptureSettings { description: "D".into(), required: true });
    Rewriter { capture: Some(capture), overlay: Some(Arc::new(OverlayFile::unchecked(overlay))), trial: None }
}

/// Lines come in turn from the host and the server. The first byte says how they are cut, and whether they are padded
/// past the length at which they are skimmed.
pub fn line(input: &[u8]) {
    let Some((&plan, input)) = input.split_first() else { return };
    let (mut tap, mut reader) = (Tap::new(true, None, None), LineReader::default());
    let mut filters = Filter::pair(rewriter());
    for (line, side) in input.split_inclusive(|&byte| byte == b'\n').zip([Side::Host, Side::Server].into_iter().cycle())
    {
        let (filter, mut relayed) = (&mut filters[side as usize], Vec::new());
        for (place, chunk) in line.chunks(usize::from(plan) + 1).enumerate() {
            relayed.extend_from_slice(filter.feed(chunk));
            reader.feed(chunk, |line| tap.line(side, line, Instant::now(), &mut Spool));
            reader.extend(if place == 0 && plan == 0 { &[b' '; 65 << 10] } else { &[] });
        }
        relayed.extend_from_slice(filter.finish());
        check_relayed(side, line, &relayed);
    }
    tap.close(Instant::now(), &mut Spool);
}

fn check_relayed(side: Side, sent: &[u8], relayed: &[u8]) {
    assert_eq!(sent.ends_with(b"\n"), relayed.ends_with(b"\n"));
    if json::messages(&json::readable(sent)).next().is_none() {
        assert_eq!(sent, relayed, "what is no message passes as it is");
    }
    let Ok(mut message) = serde_json::from_slice::<Value>(sent) else { return };
    let rewritten: Value = serde_json::from_slice(relayed).expect("JSON stays JSON");
    if side == Side::Host && message.get("jsonrpc").is_some() && message["method"] == "tools/call" {
        message
            .pointer_mut("/params/arguments")
            .and_then(Value::as_object_mut)
            .map(|all| all.shift_remove(REQUEST_ARGUMENT));
        assert_eq!(rewritten, message, "a call loses the argument, and nothing else");
    }
}

/// How a stream is cut changes neither its events nor, through a rewriter that has nothing to do, its bytes.
pub fn sse(input: &[u8]) {
    let Some((&plan, stream)) = input.split_first() else { return };
    let chunk = usize::from(plan) + 1;
    let whole = read_all(stream, usize::MAX);
    assert_eq!(read_all(stream, chunk), whole);
    let rewritten = |edit: fn(Kind, &[u8]) -> Option<Vec<u8>>| {
        let (mut rewriter, mut output) = (Events::new(&[Kind::Message], Box::new(edit)), Vec::new());
        stream.chunks(chunk).for_each(|input| rewriter.feed(input, false, &mut output));
        rewriter.feed(&[], true, &mut output);
        output
    };
    assert_eq!(rewritten(|_, _| None), stream);
    let shouted = read_all(&rewritten(|_, data| Some(data.to_ascii_uppercase())), chunk);
    let upper =
        |events: &[Event]| events.iter().map(|(kind, data)| (*kind, data.to_ascii_uppercase())).collect::<Vec<_>>();
    assert_eq!((upper(&shouted.0), &shouted.1), (upper(&whole.0), &whole.1));
}
