//! Shows a build's output as it comes, and reads it on the way.

use std::io::PipeReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use tokio::io::AsyncReadExt;
use tokio::process::ChildStdout;
use tokio::time::timeout;

use super::{Compile, Screen, spool};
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
    thread: JoinHandle<Result<(Log, Vec<Compile>)>>,
}

impl Relaying {
    pub fn start(output: PipeReader, run_dir: &Path, quiet: bool) -> Self {
        let ending = Arc::new(AtomicBool::new(false));
        let listener = Listener {
            screen: Screen::for_build(quiet),
            run_dir: run_dir.to_owned(),
            launched: Log::default(),
            compiles: Vec::new(),
        };
        let flag = ending.clone();
        let thread = thread::spawn(move || {
            process::block_on(async { Ok(listener.listen(output, &flag).await) })?
        });
        Self { ending, thread }
    }

    /// Whether every process of the build has closed its output.
    pub fn is_closed(&self) -> bool {
        self.thread.is_finished()
    }

    /// The log, and the compiles that launchers recorded.
    pub fn finish(self) -> Result<(Log, Vec<Compile>)> {
        self.ending.store(true, SeqCst);
        self.thread
            .join()
            .map_err(|_| anyhow!("cannot read the build's output"))?
    }
}

struct Listener {
    screen: Screen,
    run_dir: PathBuf,
    launched: Log,
    compiles: Vec<Compile>,
}

impl Listener {
    async fn listen(
        mut self,
        output: PipeReader,
        ending: &AtomicBool,
    ) -> Result<(Log, Vec<Compile>)> {
        let mut reader = LogReader::new("the build's output");
        let mut output = ChildStdout::from_std(Handle::from(output).into())?;
        let mut chunk = vec![0; CHUNK];
        let mut collected = Instant::now();
        let mut left = LAST_CHUNKS;
        while left > 0 {
            let ending = ending.load(SeqCst);
            match timeout(PATIENCE, output.read(&mut chunk)).await {
                Ok(Ok(length @ 1..)) => {
                    self.screen.show(&chunk[..length]);
                    reader.push(&chunk[..length]);
                    left -= usize::from(ending);
                }
                Err(_) if !ending => self.screen.flush(),
                _ => break,
            }
            if self.screen.is_between_lines() && collected.elapsed() > PATIENCE {
                // An error will recur below, once the build no longer needs its output read.
                let _ = self.collect();
                collected = Instant::now();
            }
        }
        self.screen.end_line();
        self.collect()
            .context("cannot read what `regguard launch` recorded")?;
        let mut log = reader.finish();
        log.absorb(self.launched);
        Ok((log, self.compiles))
    }

    fn collect(&mut self) -> Result<()> {
        for record in spool::collect(&self.run_dir)? {
            let record = record?;
            let source = record.compile.as_ref().and_then(Compile::source);
            self.screen.show(record.figures.as_bytes());
            self.screen.end_line();
            let mut reader = LogReader::new(&format!(
                "the output for {}",
                source.as_deref().unwrap_or("a compile")
            ));
            reader.push(record.figures.as_bytes());
            let mut log = reader.finish();
            if let Some(source) = source {
                log.set_source(&source);
            }
            self.launched.absorb(log);
            self.compiles.extend(record.compile);
        }
        Ok(())
    }
}
