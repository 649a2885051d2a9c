//! Takes a build's output as it comes and hands each line to whatever reads its kind.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;

use super::Log;
use super::assembler::{Assembler, Event};
use super::build_info::BuildInfoReader;
use super::failures::FailureReader;
use super::figures::{Fields, Usage};
use super::lines::{self, Extent, Line, Splitter};
use super::message::{self, MAX_NAME_BYTES, Message};
use super::problems::Problems;
use super::records::{Entry, Gap, Records};
use super::remarks::Remarks;
use crate::model::Text;

/// With more jobs than this, the prefixes are taken for line numbers.
const MAX_JOBS: usize = 4096;

/// Words without which a line cannot be part of a record.
static HINTS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("ptxas|nvlink|registers|frame|Compiling +entry|properties").unwrap()
});

/// Text that belongs to a record, with or without its tag.
static RECORD_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = "[Uu]sed +[0-9]+ +registers|Compiling +entry +function|Function +properties +for\
                   |[0-9] +bytes +(stack +frame,|spill +stores)";
    Regex::new(phrases).unwrap()
});

/// What is left of a line of figures that has lost its beginning.
static FIGURES_TAIL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"bytes +([slc]mem|spill +loads)|registers, +used").unwrap());

/// Reads one stream of output, in pieces of any size.
pub struct LogReader {
    splitter: Splitter,
    state: State,
}

impl LogReader {
    /// `label` names the stream in messages.
    pub fn new(label: &str) -> Self {
        let label = Text::from(label);
        Self {
            splitter: Splitter::default(),
            state: State {
                problems: Problems::new(label.clone()),
                all: Assembler::new(label.clone()),
                by_job: Some(BTreeMap::new()),
                label,
                ..State::default()
            },
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.splitter.push(bytes, |line| self.state.read(line));
    }

    pub fn finish(mut self) -> Log {
        self.splitter.finish(|line| self.state.read(line));
        self.state.finish()
    }
}

/// How this log's records end, by which a last line with no line end is judged.
#[derive(Default)]
struct Style {
    has_compile_times: bool,
    has_short_usage: bool,
    /// Before sm_90, ptxas prints `cmem[0]` or `smem` for every kernel.
    expects_memory: bool,
}

#[derive(Default)]
struct State {
    label: Text,
    problems: Problems,
    /// One copy of each symbol and architecture.
    names: HashSet<Text>,
    build_info: BuildInfoReader,
    remarks: Remarks,
    failures: FailureReader,
    /// How often ptxas began a report.
    runs: usize,
    style: Style,
    /// The records if the log is one stream.
    all: Assembler,
    /// The records if each job is a stream, for as long as every line names its job.
    by_job: Option<BTreeMap<u32, Assembler>>,
}

impl State {
    fn read(&mut self, line: Line) {
        let text = lines::plain(line.bytes);
        if line.extent == Extent::Piece {
            if RECORD_TEXT.is_match(&text) {
                self.problems.long_line(line.number);
            }
            return;
        }
        let hinted = message::is_unwrapped(&text) || HINTS.is_match(&text);
        if line.extent == Extent::Unterminated && message::is_cut_opening(&text) {
            return self.problems.cut_line(line.number);
        }
        match hinted.then(|| message::parse(&text)).flatten() {
            Some(message) => {
                if let Some(event) = self.event(message, line, &text) {
                    self.assemble(event, line.number, &text);
                }
            }
            None if line.number == 1 && FIGURES_TAIL.is_match(&text) => {
                self.problems.gap(&Gap::Beginning { line: 1 });
            }
            None if hinted && RECORD_TEXT.is_match(&text) => {
                self.problems.untagged(line.number, &text);
            }
            None => {
                let awaited = self.build_info.commands.awaited();
                self.failures.read(&text, &self.label, line.number, awaited);
                self.build_info.read(&text);
            }
        }
    }

    fn event(&mut self, message: Message, line: Line, text: &str) -> Option<Event> {
        match message {
            Message::Start => {
                self.runs += 1;
                self.build_info.commands.saw_report();
                return Some(Event::Start(self.remarks.start_run()));
            }
            Message::Entry { name, arch } => return self.entry(name, arch, line),
            Message::Properties(name) => return Some(Event::Properties(self.symbol(name, line)?)),
            Message::Frame(frame) => return Some(Event::Frame(frame)),
            Message::Usage(fields) => return self.usage(&fields, line).map(Event::Usage),
            Message::CompileTime => {
                self.style.has_compile_times = true;
                return Some(Event::CompileTime);
            }
            Message::LinkProperties { name, target } => {
                let target = target.map(|arch| self.share(arch));
                return Some(Event::LinkProperties(self.symbol(name, line)?, target));
            }
            Message::LinkUsage(fields) => return self.link_usage(&fields, line),
            Message::Remark(body) => self.remarks.read(body, line.number, &mut self.problems),
            Message::Failure(whole) => self.problems.tool_failed(line.number, whole),
            Message::Unreadable if line.extent == Extent::Unterminated => {
                self.problems.cut_line(line.number);
            }
            Message::Unreadable => self.problems.unreadable(line.number, text),
        }
        None
    }

    fn share(&mut self, name: &str) -> Text {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let new = Text::from(name);
            self.names.insert(new.clone());
            new
        })
    }

    fn symbol(&mut self, name: &str, line: Line) -> Option<Text> {
        if name.len() > MAX_NAME_BYTES {
            self.problems.long_name(line.number);
            return None;
        }
        self.build_info.saw_symbol(name);
        Some(self.share(name))
    }

    fn entry(&mut self, name: &str, arch: Option<&str>, line: Line) -> Option<Event> {
        let generation = arch.and_then(|arch| lines::number(arch.strip_prefix("sm_")?));
        self.style.expects_memory = generation.is_some_and(|(number, _)| number < 90);
        self.build_info.commands.saw_report();
        Some(Event::Entry(Entry {
            symbol: self.symbol(name, line)?,
            arch: arch.map(|arch| self.share(arch)),
            said: self.remarks.take(name),
            announced: self.build_info.commands.last.clone(),
        }))
    }

    fn usage(&mut self, fields: &Fields, line: Line) -> Option<Usage> {
        let mut usage = self.known_fields(fields, line)?;
        let style = &mut self.style;
        if fields.reaches_memory() || !fields.suffix.is_empty() {
            return Some(usage);
        }
        if line.extent == Extent::Whole {
            style.has_short_usage |= style.expects_memory;
        } else if style.has_compile_times || (style.expects_memory && !style.has_short_usage) {
            self.problems.cut_line(line.number);
            return None;
        } else {
            usage.shared = None;
            self.problems.perhaps_cut_line(line.number);
        }
        Some(usage)
    }

    fn link_usage(&mut self, fields: &Fields, line: Line) -> Option<Event> {
        let usage = self.known_fields(fields, line)?;
        if line.extent == Extent::Unterminated && usage.local.is_none() {
            self.problems.cut_line(line.number);
            return None;
        }
        let target = message::target(fields.suffix).map(|arch| self.share(arch));
        Some(Event::LinkUsage(usage, target))
    }

    fn known_fields(&mut self, fields: &Fields, line: Line) -> Option<Usage> {
        if let Some(label) = fields.unknown {
            self.problems.unknown_field(line.number, label);
        }
        fields.usage()
    }

    fn assemble(&mut self, event: Event, line: u64, text: &str) {
        if let Some(jobs) = &mut self.by_job {
            match message::job(text) {
                Some(job) if jobs.len() < MAX_JOBS => jobs
                    .entry(job)
                    .or_insert_with(|| Assembler::new(self.label.clone()))
                    .push(event.clone(), line),
                _ => self.by_job = None,
            }
        }
        self.all.push(event, line);
    }

    fn finish(mut self) -> Log {
        let mut records = self.all.finish();
        if let Some(jobs) = self.by_job {
            let mut apart = Records::default();
            for job in jobs.into_values() {
                apart.absorb(job.finish());
            }
            if apart.gaps.is_empty() {
                records = apart;
            }
        }
        for gap in records.gaps.drain(..) {
            self.problems.gap(&gap);
        }
        if let Some(line) = records.frameless_from {
            self.problems.no_frames(line);
        }
        self.remarks.finish(&mut records, &mut self.problems);
        let info = self.build_info.finish(&mut records);
        // An old or filtered log does not show where a run begins, so any record may be one.
        let runs = if self.runs == 0 {
            records.compiled.len()
        } else {
            self.runs
        };
        Log {
            saw_linker: false,
            shows_runs: self.runs > 0,
            runs,
            failures: self.failures.failures,
            lacks: self.failures.lacks,
            records,
            info,
            diagnostics: self.problems.finish(),
        }
    }
}
