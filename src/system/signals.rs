//! The ways in which a process is asked to stop.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{self, CtrlBreak, CtrlC, CtrlClose, CtrlShutdown};

pub struct StopSignals {
    #[cfg(unix)]
    signals: [Signal; 2],
    #[cfg(windows)]
    signals: (CtrlC, CtrlBreak, CtrlClose, CtrlShutdown),
}

impl StopSignals {
    /// From now on SIGTERM, Ctrl-C and their likes on Windows no longer end the process. It needs a runtime.
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            #[cfg(unix)]
            signals: [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?],
            #[cfg(windows)]
            signals: (windows::ctrl_c()?, windows::ctrl_break()?, windows::ctrl_close()?, windows::ctrl_shutdown()?),
        })
    }

    pub async fn next(&mut self) {
        #[cfg(unix)]
        futures_util::future::select_all(self.signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
        #[cfg(windows)]
        tokio::select! {
            _ = self.signals.0.recv() => {}
            _ = self.signals.1.recv() => {}
            _ = self.signals.2.recv() => {}
            _ = self.signals.3.recv() => {}
        }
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
