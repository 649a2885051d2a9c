//! What a repeated compile gave.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::build::recompile::{ToolFailure, cubins_in};
use crate::gpu::file_type::FileType;
use crate::gpu::names;
use crate::model::{Code, Diagnostic, Figures, Function, Level, Measurement, Text, sort_and_merge};
use crate::read::binary::Cubin;
use crate::read::log::Log;
use crate::util::files;

/// What stays the same for a function from compile to compile: its signature and architecture.
pub type Key = (Text, Option<Text>);

pub fn key(name: &str, symbol: Option<&str>, arch: &Option<Text>) -> Key {
    (names::signature(name, symbol).into(), arch.clone())
}

/// The key of a row of a [`Compiled`].
pub fn key_of(row: &Function) -> Key {
    (row.name.clone(), row.arch.clone())
}

pub type Outcome = Result<Arc<Compiled>, Failure>;

#[derive(Clone, Debug)]
pub enum Failure {
    /// What it does not do, with the tool's first complaint: `does not compile: ...`. Then all that the tool printed.
    Refused(String, String),
    /// With the reason, which is no fault of the change.
    NotRun(String),
}

impl Failure {
    /// `job` is `compile` or `link`.
    pub(super) fn of(error: anyhow::Error, job: &str) -> Self {
        match error.downcast::<ToolFailure>() {
            Err(error) => Self::NotRun(format!("{error:#}")),
            Ok(tool) if tool.status.code().is_none() => {
                Self::NotRun(format!("the {job} was ended by {}", tool.status))
            }
            Ok(tool) => Self::Refused(
                match tool.complaint() {
                    Some(line) => format!("does not {job}: {:.300}", line.trim()),
                    None => format!("does not {job}: {}", tool.status),
                },
                tool.output,
            ),
        }
    }

    /// Why nothing can be tried on a file whose control failed.
    pub fn of_control(self, label: &str) -> String {
        match self {
            Self::Refused(why, _) => format!("apart from its build, {label} {why}"),
            Self::NotRun(why) => why,
        }
    }
}

pub struct Compiled {
    /// Named by their signatures, and sorted.
    pub rows: Measurement,
    pub cubins: Vec<Arc<Cubin>>,
    /// Empty unless it was kept.
    pub ptx: String,
}

impl Compiled {
    /// From the compiler's report, and what its output adds: launch bounds and the lines that spill.
    pub(super) fn read(report: Log, output: &Path) -> Result<Self> {
        let mut rows = report.into_measurement(None);
        let is_error =
            |found: &&Diagnostic| found.level == Level::Error && !found.is(Code::UnlinkedRdc);
        if let Some(error) = rows.diagnostics.iter().find(is_error) {
            bail!("{}", error.message);
        }
        let cubins = cubins_in(output).unwrap_or_default();
        let built = cubins.iter().flat_map(|cubin| &cubin.kernels);
        let built: HashMap<_, &Function> = built
            .map(|row| ((row.symbol.clone(), row.arch.clone()), row))
            .collect();
        for row in &mut rows.kernels {
            if let Some(own) = built.get(&(row.symbol.clone(), row.arch.clone())) {
                (row.figures.launch_bound, row.bound_known) = (own.figures.launch_bound, true);
                (row.spills, row.setmaxnreg) = (own.spills.clone(), own.setmaxnreg);
                (
                    row.split,
                    row.figures.setmaxnreg_inc,
                    row.figures.setmaxnreg_dec,
                ) = (
                    own.split.clone(),
                    own.figures.setmaxnreg_inc,
                    own.figures.setmaxnreg_dec,
                );
                (row.code, row.figures.array_stack) = (own.code, own.figures.array_stack);
            }
        }
        let unreported = cubins.iter().filter(|cubin| cubin.is_unreported);
        rows.kernels
            .extend(unreported.flat_map(|cubin| cubin.kernels.clone()));
        // A report does not say what a file of device functions alone was compiled for.
        if !cubins.is_empty() && cubins.iter().all(|cubin| cubin.marks_spills) {
            rows.functions = cubins
                .iter()
                .flat_map(|cubin| cubin.spilling.clone())
                .collect();
        }
        let kept = output
            .parent()
            .into_iter()
            .flat_map(|folder| files::entries(folder.to_owned()));
        let ptx = kept
            .filter(|path| FileType::of(path) == Some(FileType::Ptx))
            .flat_map(std::fs::read_to_string);
        Ok(Self {
            ptx: ptx.collect(),
            ..Self::new(rows, cubins)
        })
    }

    pub(super) fn new(mut rows: Measurement, cubins: Vec<Arc<Cubin>>) -> Self {
        names::assign(&mut rows);
        for rows in [&mut rows.kernels, &mut rows.functions] {
            for row in rows.iter_mut() {
                row.name = names::signature(&row.name, row.symbol.as_deref()).into();
            }
            sort_and_merge(rows);
        }
        Self {
            rows,
            cubins,
            ptx: String::new(),
        }
    }

    /// The kernels and device functions of this key.
    pub fn named<'a>(&'a self, (name, arch): &Key) -> impl Iterator<Item = &'a Function> {
        self.rows.rows_named(name, arch)
    }

    pub fn find(&self, key: &Key, figures: &Figures) -> Option<&Function> {
        self.named(key).find(|row| row.figures.agrees_with(figures))
    }
}
