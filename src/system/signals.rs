//! The ways in which a process is asked to stop.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct StopSignals {
    #[cfg(unix)]
    signals: [Signal; 2],
    #[cfg(windows)]
    interrupt: tokio::signal::windows::CtrlC,
}

impl StopSignals {
    /// From now on SIGTERM and Ctrl-C no longer end the process. It needs a runtime.
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            #[cfg(unix)]
            signals: [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?],
            #[cfg(windows)]
            interrupt: tokio::signal::windows::ctrl_c()?,
        })
    }

    pub async fn next(&mut self) {
        #[cfg(unix)]
        let [terminate, interrupt] = &mut self.signals;
        #[cfg(unix)]
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        #[cfg(windows)]
        self.interrupt.recv().await;
    }
}

/// False where there is no gentle way to ask.
#[cfg(unix)]
pub fn ask_to_stop(pid: u32) -> bool {
    // SAFETY: it only sends a signal.
    unsafe { libc::kill(pid.cast_signed(), libc::SIGTERM) == 0 }
}

#[cfg(windows)]
pub fn ask_to_stop(_pid: u32) -> bool {
    false
}
