//! One run of a compiler or a device link, with its own report and its own output.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::compile::Compile;
use crate::gpu::file_type::{self, FileType};
use crate::gpu::product::Product;
use crate::model::Toolchain;
use crate::util::files;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// `None` where the build ran ptxas itself.
    pub compile: Option<Compile>,
    /// A digest of that ptxas and its arguments.
    pub assembly: Option<String>,
    /// A link has none. There are several only where they go into one output.
    pub sources: Vec<PathBuf>,
    pub output: PathBuf,
    /// Of the output as this step left it. `None` if it wrote none.
    pub hash: Option<u64>,
    /// Another name for that file, in case the build deletes or replaces it.
    pub kept: Option<PathBuf>,
    pub status: Status,
    /// What ptxas and nvlink printed.
    pub report: String,
    pub toolchain: Toolchain,
    pub started: SystemTime,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Succeeded,
    /// With the first line that names an error, if any does.
    Failed(String),
    /// It ran where the hook did not reach, so only its command is known.
    Escaped,
    /// An earlier build ran it, and its output is still up to date.
    Remembered,
    /// regguard compiled its source apart from any build, so only `kept` has its object.
    Apart,
}

impl Step {
    /// A step for each output of one command. They have no hash yet.
    pub fn split(
        compile: Option<Compile>,
        (sources, outputs): (Vec<PathBuf>, Vec<PathBuf>),
        status: Status,
        report: String,
        started: SystemTime,
    ) -> Vec<Self> {
        let whole = Self {
            compile,
            assembly: None,
            sources,
            output: PathBuf::new(),
            hash: None,
            kept: None,
            status,
            report,
            toolchain: Toolchain::default(),
            started,
        };
        let reports = whole.reports_by_source();
        let step = |(at, output): (usize, &PathBuf)| {
            let mut step = whole.clone();
            step.output = files::real_but_last(output);
            if outputs.len() > 1 && at < whole.sources.len() {
                step.sources = vec![whole.sources[at].clone()];
                step.report = reports
                    .as_ref()
                    .map_or(&*whole.report, |all| all[at])
                    .to_owned();
            }
            step
        };
        outputs.iter().enumerate().map(step).collect()
    }

    /// Notes the output that it has just written.
    pub fn hash_output(&mut self) {
        let is_written = |facts| files::is_written(&facts, self.started);
        let is_own = !self.has_failed() && self.output.metadata().is_ok_and(is_written);
        self.hash = is_own.then(|| files::hash(&self.output)).flatten();
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.status, Status::Failed(_))
    }

    /// Whether it also links, so that its output may hold other code than its sources'.
    pub fn links(&self) -> bool {
        self.status != Status::Apart
            && (self.compile.as_ref()).is_some_and(|compile| Product(&compile.all_words()).links())
    }

    /// The file that still has what it wrote.
    pub fn written(&self) -> Option<&Path> {
        let is_it = |path: &&Path| match self.status {
            Status::Remembered => path.is_file(),
            _ => files::hash(path) == self.hash,
        };
        (self.hash.is_some() || self.status == Status::Remembered).then_some(())?;
        [Some(&*self.output), self.kept.as_deref()]
            .into_iter()
            .flatten()
            .find(is_it)
    }

    /// Its report cut into one part for each source, where the order of ptxas's runs shows whose each is.
    pub fn reports_by_source(&self) -> Option<Vec<&str>> {
        if self.sources.len() <= 1 {
            return Some(self.sources.iter().map(|_| &*self.report).collect());
        }
        let words = self.compile.as_ref()?.all_words();
        let is_parallel = |word: &String| {
            word.starts_with("--threads")
                || word
                    .strip_prefix("-t")
                    .is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
        };
        if words.iter().any(is_parallel) || Product(&words).ptxas_runs() == 0 {
            return None;
        }
        // A run's notes come before its first figure, so it starts where the run before it ended.
        let (mut starts, mut end, mut at) = (Vec::new(), 0, 0);
        for line in self.report.split_inclusive('\n') {
            at += line.len();
            if line.starts_with("ptxas") && line.contains(" bytes gmem") {
                starts.push(end);
            }
            if [
                " bytes gmem",
                " bytes stack frame",
                ": Used ",
                ": Compile time",
            ]
            .iter()
            .any(|last| line.contains(last))
            {
                end = at;
            }
        }
        let each = Some(starts.len() / self.sources.len())
            .filter(|&each| each > 0 && each * self.sources.len() == starts.len())?;
        let cuts = Vec::from_iter(starts.into_iter().step_by(each).chain([self.report.len()]));
        Some(
            cuts.windows(2)
                .map(|part| &self.report[part[0]..part[1]])
                .collect(),
        )
    }
}

/// Follows each output that the build moved to a new file below `dir`, as with `-o $@.tmp && mv $@.tmp $@`.
pub(super) fn follow_moves(steps: &mut [Step], dir: &Path, since: SystemTime) {
    let outputs = HashSet::<_>::from_iter(steps.iter().map(|step| step.output.clone()));
    let by_hash = LazyCell::new(|| {
        let is_new = |path: &PathBuf| {
            matches!(
                FileType::of(path),
                Some(FileType::Object | FileType::DeviceCode)
            ) && !outputs.contains(path)
                && path
                    .metadata()
                    .is_ok_and(|facts| files::is_written(&facts, since))
        };
        let all = ignore::WalkBuilder::new(dir)
            .standard_filters(false)
            .build()
            .flatten();
        (all.map(ignore::DirEntry::into_path).filter(is_new))
            .into_group_map_by(|path| files::hash(path))
    });
    for step in steps {
        let is_gone =
            step.hash.is_some() && !step.output.exists() && !file_type::is_probe(&step.output);
        if is_gone && let Some([only]) = by_hash.get(&step.hash).map(Vec::as_slice) {
            step.output = only.clone();
        }
    }
}
