//! The thread that turns copies of relayed bytes into spool files. Whatever befalls it, the relay goes on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::queue::{Batch, Consumer, Queue};
use super::recorder::{Recorder, Recording};
use super::tap::Tap;
use crate::system::notice;

/// How long events gather before they are written: briefly as a rule, and longer in a flood, to make fewer files.
const LINGER: Duration = Duration::from_millis(5);
const LINGER_IN_FLOOD: Duration = Duration::from_millis(100);
const FLOOD: usize = 32;
/// How long the edge waits at its end for a disk that does not answer.
const LAST_WRITE: Duration = Duration::from_millis(1500);

/// Makes events of what one transport puts into the queue.
pub trait Reader {
    type Label: Send + 'static;
    /// Events are written once they take this many bytes. Larger files cost less time, and more memory.
    const LARGE_FILE: usize;

    fn read(&mut self, label: Self::Label, at: Instant, bytes: &[u8], recorder: &mut Recorder);
    /// Has the recorder write what it holds.
    fn write(&mut self, recorder: &mut Recorder);
    fn close(&mut self, recorder: &mut Recorder);
}

/// `reader` is given a tap that has seen nothing yet. Dropping the result writes the last events.
pub fn start<R: Reader>(
    queue: Arc<Queue<R::Label>>,
    recording: Recording,
    reader: impl FnOnce(Tap) -> R + Send + 'static,
) -> Option<Consumer<R::Label>> {
    let started = Consumer::start("observer", queue, LAST_WRITE, move |queue| {
        let (capture, overlay) = (recording.capture, recording.overlay.clone());
        if let Some(recorder) = Recorder::new(recording) {
            let tap = Tap::new(capture, overlay, recorder.argument_key());
            watch(queue, reader(tap), recorder);
        }
    });
    started.inspect_err(|error| notice(format!("nothing is recorded: cannot start a thread: {error}"))).ok()
}

fn watch<R: Reader>(queue: &Queue<R::Label>, mut reader: R, mut recorder: Recorder) {
    let (mut batch, mut linger) = (Batch::default(), LINGER);
    loop {
        reader.write(&mut recorder);
        recorder.see_to_monitor();
        queue.wait();
        recorder.review();
        let deadline = Instant::now() + linger;
        let mut chunks = 0;
        while chunks == 0 || (Instant::now() < deadline && recorder.unwritten() < R::LARGE_FILE) {
            let is_open = queue.take(&mut batch, deadline);
            recorder.read_clock();
            chunks += batch.len();
            batch.drain().for_each(|(label, at, bytes)| reader.read(label, at, bytes, &mut recorder));
            if !is_open {
                reader.close(&mut recorder);
                reader.write(&mut recorder);
                return recorder.finish();
            }
        }
        linger = if chunks >= FLOOD { LINGER_IN_FLOOD } else { LINGER };
    }
}
