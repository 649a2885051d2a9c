//! Compiles a unit with some parts of a change taken back.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use regex::regex;

use super::change::{Change, Part, Parts};
use super::subject::Subject;
use crate::build::includes::without_dots;
use crate::gpu::compilers::Family;
use crate::gpu::file_type::FileType;
use crate::read::ptx;
use crate::replay::{Compiled, Outcome, Rewrite, Runner, parallel_map};
use crate::source::alone;
use crate::util::words::identifiers;

/// The files that a unit may read, each with its text or its place in the change.
pub type Files = BTreeMap<PathBuf, Result<usize, Vec<u8>>>;

#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub runner: &'a Runner<'a>,
    pub change: &'a Change,
    pub unit: usize,
    /// Of the unit, and of those that it calls into.
    pub files: &'a BTreeMap<usize, Files>,
    /// Only these kernels are compiled. With none, all are.
    pub alone: &'a [&'a Subject<'a>],
}

/// The files of a unit and of its callees' units.
pub fn files(runner: &Runner, change: &Change, unit: usize) -> BTreeMap<usize, Files> {
    let mut includes = change.includes();
    let text = |path: &Path| {
        change
            .gone
            .get(path)
            .cloned()
            .unwrap_or_else(|| std::fs::read(path).unwrap_or_default())
    };
    let file = |path: PathBuf| (path.clone(), change.place(&path).ok_or_else(|| text(&path)));
    let of_unit = |at: usize| {
        let mut paths = runner.units[at].scan(&mut includes);
        if paths
            .iter()
            .any(|path| includes.scan(path).has_computed_include)
        {
            paths.extend(change.places.keys().cloned());
        }
        (at, paths.into_iter().map(file).collect())
    };
    runner.with_callees(unit).into_iter().map(of_unit).collect()
}

impl<'a> Probe<'a> {
    pub fn whole(
        runner: &'a Runner<'a>,
        change: &'a Change,
        unit: usize,
        files: &'a BTreeMap<usize, Files>,
    ) -> Self {
        Self {
            runner,
            change,
            unit,
            files,
            alone: &[],
        }
    }

    /// The ways to compile these kernels, the quickest first.
    pub fn ways(self, subjects: &'a [&'a Subject<'a>]) -> impl Iterator<Item = Self> {
        let alone = self.can_stand_alone(subjects).then_some(Self {
            alone: subjects,
            ..self
        });
        alone.into_iter().chain([self])
    }

    /// The sources as they are, and with these parts taken back.
    pub fn compile_both(
        &self,
        reverted: &Parts,
        keeps_ptx: bool,
    ) -> Option<[Option<Arc<Compiled>>; 2]> {
        let both = parallel_map(&[&Parts::new(), reverted], |parts| {
            self.compile(parts, keeps_ptx).ok()
        });
        both.try_into().ok()
    }

    fn can_stand_alone(&self, subjects: &[&Subject]) -> bool {
        let unit = &self.runner.units[self.unit];
        matches!(
            unit.compile.family,
            Family::Nvcc | Family::Clang | Family::Amdgpu
        ) && FileType::of(&unit.source).is_some_and(FileType::is_cpp)
            && !unit.arguments.relocatable
            && subjects.iter().all(|subject| subject.can_stand_alone())
    }

    fn changed(&self) -> impl Iterator<Item = (&PathBuf, usize)> {
        self.files
            .values()
            .flatten()
            .filter_map(|(path, file)| Some((path, *file.as_ref().ok()?)))
    }

    /// Every edit to a file that it reads.
    pub fn edits(&self) -> Parts {
        let of_file = |(_, at): (_, usize)| {
            (0..self.change.files[at].diff.edits.len()).map(move |nth| Part::Edit(at, nth))
        };
        self.changed().flat_map(of_file).collect()
    }

    fn reduced(&self, text: Vec<u8>) -> Vec<u8> {
        let kernels = Vec::from_iter(self.alone.iter().flat_map(|subject| subject.spellings()));
        if kernels.is_empty() {
            text
        } else {
            alone::keep(&text, &kernels)
        }
    }

    /// The edits that change only comments, white space or bodies that are left out.
    pub fn idle_edits(&self) -> Parts {
        let mut idle = Parts::new();
        for (_, at) in self
            .changed()
            .filter(|(path, _)| FileType::of(path).is_some_and(FileType::is_cpp))
        {
            let diff = &self.change.files[at].diff;
            let gist =
                |reverted| alone::gist(&self.reduced(diff.text(|nth| Some(nth) == reverted)));
            let now = gist(None);
            let in_time = (0..diff.edits.len()).take_while(|_| self.runner.time_left().is_ok());
            idle.extend(
                in_time
                    .filter(|&nth| gist(Some(nth)) == now)
                    .map(|nth| Part::Edit(at, nth)),
            );
        }
        idle
    }

    pub fn compile(&self, reverted: &Parts, keeps_ptx: bool) -> Outcome {
        self.runner.rewritten(self.unit, |unit| {
            let is_own = unit == self.unit;
            let is_reverted = |at: usize| {
                reverted
                    .range(Part::Edit(at, 0)..Part::Edit(at + 1, 0))
                    .next()
                    .is_some()
            };
            (is_own
                || self.files[&unit]
                    .values()
                    .flatten()
                    .any(|&at| is_reverted(at)))
            .then_some(())?;
            let text = |file: &Result<usize, Vec<u8>>| match file {
                Ok(at) => self.change.files[*at]
                    .diff
                    .text(|nth| reverted.contains(&Part::Edit(*at, nth))),
                Err(text) => text.clone(),
            };
            let texts = self.files[&unit]
                .iter()
                .map(|(path, file)| (path.clone(), self.reduced(text(file))));
            let mut rewrite = Rewrite {
                texts: texts.collect(),
                dropped: Vec::new(),
                added: Vec::new(),
                keeps_ptx,
            };
            for part in reverted.iter().filter(|_| is_own) {
                if let Part::Flag(old, new) = part {
                    rewrite.added.extend(old.clone());
                    rewrite.dropped.extend(new.clone());
                }
            }
            self.leave_out_others(&mut rewrite);
            Some(rewrite)
        })
    }

    /// Names the kernels that stand alone, and drops the architectures that have no finding.
    fn leave_out_others(&self, rewrite: &mut Rewrite) {
        let unit = &self.runner.units[self.unit];
        let mention = |(nth, subject): (usize, &&Subject)| {
            alone::mention(
                &subject.spellings(),
                rewrite.texts.values().map(Vec::as_slice),
                nth,
            )
        };
        let lines = String::from_iter(self.alone.iter().enumerate().map(mention));
        if let Some(source) = rewrite
            .texts
            .get_mut(&unit.source)
            .filter(|_| !self.alone.is_empty())
        {
            source.extend(lines.bytes());
            let archs = Vec::from_iter(
                self.alone
                    .iter()
                    .flat_map(|subject| subject.row.arch.as_deref()),
            );
            let is_other = |option: &String| {
                regex!("^--?(?:gencode|generate-code|offload-arch|cuda-gpu-arch)=").is_match(option)
                    && !archs.iter().any(|arch| option.contains(arch))
            };
            rewrite
                .dropped
                .extend(unit.arguments.device_options().into_iter().filter(is_other));
            // An empty body may lack its `return`.
            rewrite.added.push("-w".to_owned());
        }
    }

    /// The changed file that a compiler means by the path of its copy.
    fn copied(&self, spelled: &str) -> Option<usize> {
        let spelled = without_dots(spelled.as_ref());
        self.changed()
            .find(|(path, _)| spelled.ends_with(path.strip_prefix("/").unwrap_or(path)))
            .map(|(_, at)| at)
    }

    /// For each edit, how much of a kernel's code its lines give, in a compile with these parts taken back.
    pub fn add_weights(
        &self,
        compiled: &Compiled,
        symbol: &str,
        reverted: &Parts,
        weights: &mut HashMap<Part, usize>,
    ) {
        let mut owners = HashMap::new();
        for ((path, line), count) in ptx::lines(&compiled.ptx, symbol) {
            let own = owners.entry(path).or_insert_with(|| {
                let at = self.copied(path)?;
                Some((
                    at,
                    self.change.files[at]
                        .diff
                        .lines(|nth| reverted.contains(&Part::Edit(at, nth))),
                ))
            });
            if let Some((at, lines)) = own
                && let Some((_, Some(nth))) = lines.get(line.wrapping_sub(1))
            {
                *weights.entry(Part::Edit(*at, *nth)).or_default() += count;
            }
        }
    }

    /// The edits that hold a compiler's errors, or else that mention what those are about.
    pub fn suspects(&self, output: &str, reverted: &Parts) -> Parts {
        let (mut suspects, mut words) = (Parts::new(), Vec::new());
        for found in regex!(r#"(?m)^(.+?)[(:](\d+)[):][\d:]* (?:\w+ )?error[^:]*: (.*)"#)
            .captures_iter(output)
        {
            let line = self.copied(&found[1]).and_then(|at| {
                let lines = self.change.files[at]
                    .diff
                    .lines(|nth| reverted.contains(&Part::Edit(at, nth)));
                let (text, edit) = *lines.get(found[2].parse::<usize>().ok()?.checked_sub(1)?)?;
                Some((
                    String::from_utf8_lossy(text),
                    edit.map(|nth| Part::Edit(at, nth)),
                ))
            });
            let (text, edit) = line.unwrap_or_default();
            match (
                edit.filter(|edit| !reverted.contains(edit)),
                regex!(r#"["'](?:\w+::)*(\w+)"#).captures(&found[3]),
            ) {
                (Some(edit), _) => drop(suspects.insert(edit)),
                (None, Some(quoted)) => words.push(quoted[1].to_owned()),
                (None, None) => words.extend(
                    regex!(r"(\w+)\s*[(<]")
                        .captures_iter(&text)
                        .map(|call| call[1].to_owned()),
                ),
            }
        }
        let mentions = |part: &Part| matches!(part, &Part::Edit(at, nth) if identifiers(&self.change.files[at].diff.text_of(nth)).any(|word| words.iter().any(|own| own == word)));
        suspects.extend(self.edits().into_iter().filter(mentions));
        suspects
    }
}
