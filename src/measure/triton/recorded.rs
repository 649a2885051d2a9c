//! The kernels that a run compiled or took from Triton's cache.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::record::Record;
use crate::build::triton::Output;
use crate::measure::sources;
use crate::model::{Code, Compiler, Diagnostic, Function, Measurement, Text};
use crate::read::binary::Reader;
use crate::read::log::Log;
use crate::util::words::listed;

#[derive(Default)]
pub struct Recorded {
    measurement: Measurement,
    /// Triton's own symbol for each kernel, in their order.
    symbols: Vec<Text>,
    /// Their names with any `maxnreg`, in that order too.
    full_names: Vec<Text>,
    /// Several processes may record one kernel: its name, its file and its code.
    seen: HashSet<(Text, Option<PathBuf>, u128)>,
    /// Why some kernels gave no figures.
    faults: BTreeSet<String>,
    /// The commands that loaded Triton without the hook.
    unhooked: BTreeSet<String>,
    imported_triton: bool,
}

impl Recorded {
    pub fn of(output: Output) -> Self {
        let mut recorded = Self {
            unhooked: output.unhooked,
            imported_triton: output.imported_triton,
            ..Self::default()
        };
        let mut reader = Reader::default();
        for record in &output.records {
            if let Err(error) = recorded.add(record, &mut reader) {
                recorded.faults.insert(format!("{error:#}"));
            }
        }
        if output.has_cut_record {
            let fault = "a record was cut short, as by a full disk or a killed process";
            recorded.faults.insert(fault.to_owned());
        }
        recorded.tell_apart();
        recorded
    }

    /// Configurations that differ only in `maxnreg` get it in their names.
    fn tell_apart(&mut self) {
        let key = |row: &Function| (row.symbol.clone(), row.source.clone(), row.arch.clone());
        let mut spellings: HashMap<_, HashSet<&Text>> = HashMap::new();
        for (row, full) in self.measurement.kernels.iter().zip(&self.full_names) {
            spellings.entry(key(row)).or_default().insert(full);
        }
        for (row, full) in self.measurement.kernels.iter_mut().zip(&self.full_names) {
            if spellings[&key(row)].len() > 1 {
                row.symbol = Some(full.clone());
            }
        }
    }

    fn add(&mut self, record: &[u8], reader: &mut Reader) -> Result<()> {
        let (line, binary) = record.split_at(memchr::memchr(b'\n', record).map_or(0, |at| at + 1));
        let Record {
            version,
            kernel,
            error,
        } = serde_json::from_slice(line).context("a record is of a form that is not known")?;
        let Some(kernel) = kernel else {
            bail!("Triton {version} does not describe them as 3.3 to 3.9 do ({error})");
        };
        let symbol = &*kernel.metadata.name;
        let contents = reader
            .read(Cursor::new(binary), &mut Cursor::new(Vec::new()))
            .with_context(|| format!("cannot read the code of {symbol}"))?;
        let found = contents.cubins.iter().find_map(|cubin| {
            let mut rows = cubin.kernels.iter();
            Some((
                cubin,
                rows.find(|row| row.symbol.as_deref() == Some(symbol))?,
            ))
        });
        let Some((cubin, row)) = found else {
            let code = contents.foreign.unwrap_or("no kernel of that name");
            bail!("the binary of {symbol} holds {code}");
        };
        let name = Text::from(kernel.name(false));
        let full_name = Text::from(kernel.name(true));
        if !(self.seen).insert((full_name.clone(), kernel.file.clone(), cubin.hash)) {
            return Ok(());
        }
        self.full_names.push(full_name);
        let mut row = Function {
            symbol: Some(name),
            triton_record: std::str::from_utf8(line).ok().map(Text::from),
            source: (kernel.file.as_deref().and_then(Path::to_str)).map(Text::from),
            ..row.clone()
        };
        kernel.metadata.apply(&mut row, &version);
        // Triton brings a ptxas of its own, which a cubin names as `nvcc`.
        let assembler = cubin.compiler.as_ref().filter(|own| &*own.family == "nvcc");
        let assembler = assembler.map(|own| Compiler::new("ptxas", &own.version));
        let compilers = row.producer.as_deref().cloned().into_iter();
        self.measurement
            .toolchain
            .extend(compilers.chain(assembler));
        self.measurement
            .functions
            .extend_from_slice(&cubin.spilling);
        self.measurement.kernels.push(row);
        self.symbols.push(symbol.into());
        Ok(())
    }

    pub(super) fn symbols(&self) -> HashSet<&str> {
        self.symbols.iter().map(|symbol| &**symbol).collect()
    }

    /// Takes ptxas's reports of these kernels out of the log, which `TRITON_DUMP_PTXAS_LOG` puts
    /// there, and keeps their notes.
    pub fn take_from(&mut self, log: &mut Log) {
        if self.symbols.is_empty() {
            return;
        }
        let keep = |logged: &mut Function| {
            let mut is_other = true;
            for (row, symbol) in self.measurement.kernels.iter_mut().zip(&self.symbols) {
                if logged.symbol.as_ref() == Some(symbol)
                    && logged.arch == row.arch
                    && logged.figures.agrees_with(&row.figures)
                {
                    (row.notes, row.notes_known) = (logged.notes.clone(), logged.notes_known);
                    is_other = false;
                }
            }
            is_other
        };
        log.retain(keep, |_| true);
    }

    /// What the run used and did not record.
    pub fn gaps(&self) -> impl Iterator<Item = Diagnostic> {
        let faults = listed(&self.faults).map(|faults| {
            Code::UnmeasuredCompile.says(format!(
                "Triton compiled kernels that gave no figures: {faults}. Run it with an empty \
                 TRITON_CACHE_DIR, and give that folder as an input."
            ))
        });
        let unhooked = listed(&self.unhooked).map(|commands| {
            Code::UnmeasuredCompile.says_mildly(format!(
                "{commands} loaded Triton, and any kernels that it compiled were not recorded. Python must get \
                 REGGUARD_RUN and the PYTHONPATH that regguard sets: add to the end of that, and do not \
                 run Python with -E, -I or -S."
            ))
        });
        faults.into_iter().chain(unhooked)
    }

    /// Why a run that imported Triton would have no kernels.
    pub fn why_empty(&self) -> Option<&'static str> {
        if !self.unhooked.is_empty() {
            return Some("the run loaded Triton, and was not recorded");
        }
        self.imported_triton.then_some(
            "the run imported Triton, but compiled no kernel. Launch them, or with no GPU call their `warmup`. \
             Skipped tests and TRITON_INTERPRET compile none",
        )
    }

    /// With a `root`, the kernels' files below it are listed as covered.
    pub fn into_measurement(mut self, root: Option<&Path>) -> Measurement {
        if let Some(root) = root {
            sources::record_exact(&mut self.measurement, root);
        }
        self.measurement
    }
}
