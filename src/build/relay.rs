//! Shows a build's output as it comes, and reads it on the way.

use std::io::PipeReader;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::io::AsyncReadExt;
use tokio::process::ChildStdout;
use tokio::time::timeout;

use super::screen::Screen;
use crate::read::log::{Log, LogReader};
use crate::util::process;

#[cfg(unix)]
type Handle = std::os::fd::OwnedFd;
#[cfg(windows)]
type Handle = std::os::windows::io::OwnedHandle;

const CHUNK: usize = 64 * 1024;
/// More than the largest pipe holds: the rest is a daemon's chatter.
const LAST_CHUNKS: usize = 32;
const PATIENCE: Duration = Duration::from_millis(200);

/// Relays one build, in a thread of its own: a slow reader must not hold up signals.
pub struct Relaying {
    ending: Arc<AtomicBool>,
    thread: JoinHandle<Result<Log>>,
}

impl Relaying {
    pub fn start(output: PipeReader, quiet: bool) -> Self {
        let ending = Arc::new(AtomicBool::new(false));
        let (screen, flag) = (Screen::for_build(quiet), ending.clone());
        let thread = thread::spawn(move || {
            process::block_on(async { Ok(listen(output, screen, &flag).await) })?
        });
        Self { ending, thread }
    }

    /// Whether every process of the build has closed its output.
    pub fn is_closed(&self) -> bool {
        self.thread.is_finished()
    }

    pub fn finish(self) -> Result<Log> {
        self.ending.store(true, SeqCst);
        self.thread
            .join()
            .map_err(|_| anyhow!("cannot read the build's output"))?
    }
}

async fn listen(output: PipeReader, mut screen: Screen, ending: &AtomicBool) -> Result<Log> {
    let mut reader = LogReader::new("the build's output");
    let mut output = ChildStdout::from_std(Handle::from(output).into())?;
    let mut chunk = vec![0; CHUNK];
    let mut left = LAST_CHUNKS;
    while left > 0 {
        let ending = ending.load(SeqCst);
        match timeout(PATIENCE, output.read(&mut chunk)).await {
            Ok(Ok(length @ 1..)) => {
                screen.show(&chunk[..length]);
                reader.push(&chunk[..length]);
                left -= usize::from(ending);
            }
            Err(_) if !ending => screen.flush(),
            _ => break,
        }
    }
    screen.end_line();
    Ok(reader.finish())
}
