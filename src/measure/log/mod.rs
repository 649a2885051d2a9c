//! Reads ptxas's and the device linker's reports out of a build's output.
//!
//! Bytes become lines (`lines`), lines become messages (`message`, `figures`), and messages
//! become records (`records`, `interleaved`). The linker's records are joined to ptxas's last (`link`).

mod build_info;
mod figures;
mod interleaved;
mod lines;
mod link;
mod message;
mod problems;
mod reader;
mod records;
mod remarks;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::model::{Diagnostic, Function, Measurement, Text};
use build_info::BuildInfo;
pub use message::without_clone_number;
pub use reader::LogReader;
use records::Records;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Reads a saved log, which may be gzipped and may be UTF-16. `label` names it in messages.
pub fn read(mut input: impl Read, label: &str) -> io::Result<Log> {
    let mut head = Vec::new();
    input.by_ref().take(2).read_to_end(&mut head)?;
    let input = head.as_slice().chain(input);
    if head == GZIP_MAGIC {
        read_text(MultiGzDecoder::new(input), label)
    } else {
        read_text(input, label)
    }
}

fn read_text(input: impl Read, label: &str) -> io::Result<Log> {
    let mut text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);
    let mut reader = LogReader::new(label);
    let mut buffer = vec![0; 128 << 10];
    loop {
        match text.read(&mut buffer) {
            Ok(0) => return Ok(reader.finish()),
            Ok(count) => reader.push(&buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                let mut log = reader.finish();
                log.diagnostics.push(problems::cut_archive(label));
                return Ok(log);
            }
            Err(error) => return Err(error),
        }
    }
}

/// What one or more logs reported, before the linker's figures are joined to ptxas's.
#[derive(Clone, Debug, Default)]
pub struct Log {
    records: Records,
    info: BuildInfo,
    diagnostics: Vec<Diagnostic>,
}

impl Log {
    /// Adds the output of another part of the same build.
    pub fn absorb(&mut self, other: Self) {
        self.records.absorb(other.records);
        self.info.absorb(other.info);
        self.diagnostics.extend(other.diagnostics);
    }

    /// Says which file the whole of this output came from.
    pub fn set_source(&mut self, file: &str) {
        let file = Text::from(file);
        for row in self.records.rows_mut() {
            row.source = Some(file.clone());
        }
    }

    /// Drops the versions that banners gave, which may be of a compiler that compiled nothing.
    pub fn forget_banners(&mut self) {
        self.info.forget_toolchains();
    }

    /// Takes note of a compile command of this build: it may show `-rdc`, `-dlto` or `-G`.
    pub fn saw_command(&mut self, words: impl IntoIterator<Item = impl AsRef<str>>) {
        self.info.read_flags(words);
    }

    pub fn is_tangled(&self) -> bool {
        !self.records.tangles.is_empty()
    }

    /// What to say if the code may be relocatable and no device linker reported.
    pub fn unlinked(&self) -> Option<Diagnostic> {
        let is_unlinked = !self.records.compiled.is_empty() && self.records.linked.is_empty();
        self.info.unlinked().filter(|_| is_unlinked)
    }

    /// The kernels that ptxas was seen to compile.
    pub fn symbols(&self) -> impl Iterator<Item = &str> {
        let compiled = self.records.compiled.iter();
        let tangled = self.records.tangles.iter().flat_map(|t| &t.symbols);
        let symbols = compiled.filter_map(|row| row.kernel.symbol.as_ref());
        symbols.chain(tangled).map(|symbol| &**symbol)
    }

    /// Untangles the records for which figures read from binaries prove whose line is whose.
    pub fn settle(&mut self, witness: &[Function]) {
        let settled = interleaved::settle(&mut self.records.tangles, witness);
        self.records.compiled.extend(settled);
    }

    /// The kernels, with an error for whatever is still tangled. `arch` is for records whose
    /// log names none.
    pub fn into_measurement(self, arch: Option<&str>) -> Measurement {
        let Self {
            mut records,
            info,
            mut diagnostics,
        } = self;
        let arch = arch.map(Text::from);
        for row in records.rows_mut().filter(|row| row.arch.is_none()) {
            row.arch.clone_from(&arch);
        }
        diagnostics.extend(problems::tangled(&records.tangles));

        let kernels = link::join(records.compiled, records.linked, arch, &mut diagnostics);
        Measurement {
            toolchain: info.toolchain(),
            kernels,
            functions: distinct(records.functions),
            diagnostics: problems::bounded(diagnostics),
            ..Measurement::default()
        }
    }
}

/// ptxas prints a callee again for each kernel and each clone: repeats say nothing new.
fn distinct(functions: Vec<Function>) -> Vec<Function> {
    let mut places = HashMap::new();
    let mut kept: Vec<Function> = Vec::new();
    for row in functions {
        let original = row.symbol.as_deref().map(without_clone_number);
        let key = (original.map(str::to_owned), row.arch.clone(), row.figures);
        let place = *places.entry(key).or_insert(kept.len());
        match kept.get_mut(place) {
            Some(first) => first.printed_after.extend(row.printed_after),
            None => kept.push(row),
        }
    }
    kept
}
