//! The observer's side of the proxy: it follows each exchange, and hands its messages to its caller's tap.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use hyper::StatusCode;

use super::body_reader::BodyReader;
use super::budget::Budget;
use super::callers::{CallerSink, Callers};
use super::metrics::{Dropped, Metrics};
use super::notes::{Answered, Asked, Ending, Note, Progress};
use super::sender::{Key, Sender, announced_key};
use super::timings::Timings;
use crate::proxy::Side;
use crate::proxy::line_reader::Line;
use crate::proxy::observer::Reader;
use crate::proxy::recorder::Recorder;
use crate::proxy::tap::{Carrier, Sink, Tap};
use crate::routing::model::event::What;
use crate::routing::model::turn::Outcome;
use crate::routing::stats::trial::Trial;
use crate::sse::Kind;

/// The memory for all unfinished requests, and for all unfinished replies. A message that finds no room is dropped.
const UNFINISHED: [usize; 2] = [32 << 20, 256 << 20];

/// Whose an exchange is.
struct Owner {
    key: Key,
    is_anonymous: bool,
    carrier: Carrier,
    path: Option<Box<str>>,
    /// Whether the caller counts this exchange among its open streams.
    is_streaming: bool,
    /// The old transport's session lasts as long as its stream.
    ends_session: bool,
    /// The session that the reply opens. The reply's body, with the server's instructions, is still the sender's.
    opened_session: Option<Key>,
}

struct Exchange {
    owner: Owner,
    /// For each side, while there is something to read.
    bodies: [Option<BodyReader>; 2],
    status: Option<StatusCode>,
    /// The host that the request named, for the session that its reply may open.
    host: Option<String>,
}

pub struct Exchanges {
    open: HashMap<u64, Box<Exchange>>,
    callers: Callers,
    budgets: [Budget; 2],
    metrics: Arc<Metrics>,
    /// Dropped requests that the relay has put into the metrics itself.
    counted_by_relay: usize,
}

/// All that a step is taken with.
struct Scene<'a> {
    callers: &'a mut Callers,
    recorder: &'a mut Recorder,
    at: Instant,
}

impl Scene<'_> {
    fn tap(&mut self, key: Key) -> Option<(&mut Tap, CallerSink<'_>)> {
        self.callers.tap(key, self.recorder)
    }
}

impl Exchanges {
    pub fn new(blank: Tap, trial: Option<Trial>, metrics: Arc<Metrics>) -> Self {
        let callers = Callers::new(blank, trial, Timings::new(metrics.tool_seconds.clone()));
        Self { open: HashMap::default(), callers, budgets: UNFINISHED.map(Budget::new), metrics, counted_by_relay: 0 }
    }

    fn step(&mut self, number: u64, step: Progress, at: Instant, bytes: &[u8], recorder: &mut Recorder) -> Option<()> {
        let scene = &mut Scene { callers: &mut self.callers, recorder, at };
        match step {
            Progress::Asked(asked) => _ = self.open.insert(number, Exchange::new(number, asked, scene).into()),
            Progress::Bytes(side) => self.open.get_mut(&number)?.feed(side, bytes, &self.budgets[side as usize], scene),
            Progress::Gap(side) => self.open.get_mut(&number)?.gap(side, scene),
            Progress::RequestEnded => self.open.get_mut(&number)?.finish(Side::Host, scene),
            Progress::Answered(answered) => self.open.get_mut(&number)?.answered(&answered, scene),
            Progress::Ended(ending) => self.open.remove(&number)?.end(ending, scene),
        }
        Some(())
    }
}

impl Reader for Exchanges {
    type Label = Note;
    const LARGE_FILE: usize = 512 << 10;

    fn read(&mut self, note: Note, at: Instant, bytes: &[u8], recorder: &mut Recorder) {
        match note {
            Note::Exchange(number, step) => {
                if catch_unwind(AssertUnwindSafe(|| self.step(number, step, at, bytes, recorder))).is_err() {
                    self.open.get_mut(&number).map(|exchange| std::mem::take(&mut exchange.bodies));
                    recorder.dropped(1);
                }
            }
            Note::Unseen(count) => {
                self.counted_by_relay += count;
                recorder.dropped(count);
            }
            Note::Upstream { is_up } => recorder.note_upstream(is_up),
            Note::Tidy => self.callers.tidy(recorder),
            Note::Count(answer) => _ = answer.send(self.callers.awaited_calls()),
        }
    }

    fn write(&mut self, recorder: &mut Recorder) {
        if !recorder.write(None) {
            self.callers.doubt_catalogs();
        }
        let losses = recorder.take_losses();
        let skipped = losses.skipped - std::mem::take(&mut self.counted_by_relay);
        self.metrics.dropped(Dropped::Message).inc_by(skipped as u64);
        self.metrics.dropped(Dropped::Spool).inc_by(losses.unwritten as u64);
    }

    fn close(&mut self, recorder: &mut Recorder) {
        self.callers.close_all(recorder);
        recorder.event(Instant::now(), What::Closed);
    }
}

impl Exchange {
    fn new(number: u64, asked: Asked, scene: &mut Scene) -> Self {
        let (key, has_session, is_anonymous) = match asked.sender {
            Sender::InSession(session) => (session, true, false),
            Sender::Loose { endpoint, .. } if scene.callers.get(endpoint).is_some() => (endpoint, true, false),
            Sender::Loose { identity, has_credentials, .. } => (identity, false, !has_credentials),
        };
        let withholds_words = asked.withholds_words;
        let owner = Owner {
            key,
            is_anonymous,
            carrier: Carrier { exchange: number, is_sessionless: !has_session, withholds_words, is_refused: false },
            path: asked.path,
            is_streaming: false,
            ends_session: asked.ends_session && has_session,
            opened_session: None,
        };
        Self { owner, bodies: [Some(BodyReader::new(false, asked.coding)), None], status: None, host: None }
    }

    fn feed(&mut self, side: Side, bytes: &[u8], budget: &Budget, scene: &mut Scene) {
        let Some(body) = &mut self.bodies[side as usize] else { return };
        if body.feed(bytes, budget, &mut |kind, line| self.owner.message(side, kind, line, scene)).is_err() {
            self.gap(side, scene);
        }
    }

    fn gap(&mut self, side: Side, scene: &mut Scene) {
        let body = &mut self.bodies[side as usize];
        if body.is_none() {
            return;
        }
        body.take_if(|body| !body.skip_gap());
        match scene.tap(self.owner.key) {
            Some((tap, mut sink)) if side == Side::Server => tap.missed_reply(self.owner.carrier.exchange, &mut sink),
            _ => scene.recorder.dropped(1),
        }
    }

    fn finish(&mut self, side: Side, scene: &mut Scene) {
        if let Some(body) = self.bodies[side as usize].take() {
            body.finish(&mut |kind, line| self.owner.message(side, kind, line, scene));
        }
        if side == Side::Host && self.owner.carrier.is_sessionless {
            self.host = scene.callers.get(self.owner.key).and_then(|caller| caller.identity.name.host.clone());
        }
    }

    fn answered(&mut self, answered: &Answered, scene: &mut Scene) {
        let is_success = answered.status.is_success();
        self.status = Some(answered.status);
        self.owner.ends_session &= is_success;
        self.owner.carrier.is_refused = matches!(answered.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        if is_success
            && self.owner.carrier.is_sessionless
            && let Some(session) = answered.session
        {
            scene.callers.admit(session, false, scene.at, scene.recorder).identity.name.host = self.host.take();
            self.owner.opened_session = Some(session);
        }
        if answered.is_stream || answered.is_json {
            self.bodies[Side::Server as usize] = Some(BodyReader::new(answered.is_stream, answered.coding));
        }
        if answered.is_stream && !self.owner.carrier.is_sessionless {
            self.owner.count_stream(scene);
        }
    }

    fn end(mut self, ending: Ending, scene: &mut Scene) {
        let is_resumable = self.bodies[Side::Server as usize].as_ref().is_some_and(BodyReader::is_resumable);
        if ending == Ending::Whole {
            self.finish(Side::Server, scene);
        }
        // The upstream ended the exchange before the request was whole.
        if ending != Ending::HungUp && self.bodies[Side::Host as usize].as_ref().is_some_and(BodyReader::has_begun) {
            scene.recorder.dropped(1);
        }
        let (Owner { key, carrier, is_streaming, ends_session, .. }, at) = (self.owner, scene.at);
        if let Some((tap, mut sink)) = scene.tap(key) {
            match self.status {
                Some(StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) => {
                    tap.redirected(carrier.exchange)
                }
                Some(status) if !status.is_success() => tap.abandon(carrier, Outcome::RpcError, at, &mut sink),
                // In a session, the reply may come by another exchange.
                Some(status) if !carrier.is_sessionless && (is_resumable || status == StatusCode::ACCEPTED) => {}
                _ if ending == Ending::HungUp => tap.abandon(carrier, Outcome::Cancelled, at, &mut sink),
                _ => tap.abandon(carrier, Outcome::Lost, at, &mut sink),
            }
        }
        if is_streaming && let Some(caller) = scene.callers.get(key) {
            caller.open_streams = caller.open_streams.saturating_sub(1);
        }
        if ends_session {
            scene.callers.close(key, scene.at, scene.recorder);
        }
    }
}

impl Owner {
    fn message(&mut self, side: Side, kind: Kind, line: Line, scene: &mut Scene) {
        match (kind, &line) {
            (Kind::Endpoint, Line::Whole(address)) if self.carrier.is_sessionless => {
                let path = self.path.as_deref().unwrap_or("/");
                let Some(key) = announced_key(path, String::from_utf8_lossy(address).trim()) else { return };
                self.key = key;
                self.is_anonymous = false;
                self.carrier.is_sessionless = false;
                self.ends_session = true;
                self.count_stream(scene);
            }
            (Kind::Message, Line::Whole([])) | (Kind::Endpoint | Kind::Other, _) => {}
            (Kind::Message, _) => {
                if side == Side::Host {
                    scene.callers.admit(self.key, self.is_anonymous, scene.at, scene.recorder).identity.doubt_host();
                }
                let at = scene.at;
                let Some((tap, mut sink)) = scene.tap(self.key) else { return };
                tap.carrier = self.carrier;
                tap.line(side, line, at, &mut sink);
                if let Some(session) = self.opened_session
                    && let Some(text) = tap.instructions.take()
                    && let Some(caller) = scene.callers.get(session)
                {
                    caller.tap.instructions = Some(text);
                }
            }
        }
    }

    fn count_stream(&mut self, scene: &mut Scene) {
        self.is_streaming = true;
        scene.callers.admit(self.key, false, scene.at, scene.recorder).open_streams += 1;
    }
}
