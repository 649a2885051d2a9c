//! Narrows a change down to the revert that mends one finding, and tries that for others.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::change::{self, Change, Part, Parts};
use super::probe::{self, Probe};
use super::search::{Search, Trial};
use super::subject::{Mended, Subject};
use crate::gpu::file_type::FileType;
use crate::model::{Cause, CauseKind, Measurement};
use crate::replay::{Compiled, Failure, Runner};
use crate::util::console;
use crate::util::words::some_of;

/// How many of the hunks, and then of the runs of lines, in a kernel's line table are tried by themselves.
const LIKELY_HUNKS: usize = 4;
const LIKELY_LINES: usize = 6;
/// How many reverts are tried within the hunks that were found. Other errors wait for their turn.
const FINER_TRIES: usize = 12;

pub enum Found {
    /// Its hunks, the likeliest first.
    Revert(Vec<Parts>, Box<Cause>),
    /// The finding stays with all of the change taken back.
    Elsewhere,
    Unknown,
}

pub struct Finder<'a> {
    pub runner: &'a Runner<'a>,
    pub sides: [&'a Measurement; 2],
}

impl Finder<'_> {
    pub fn change_since(&self, commit: &str) -> Change {
        let units = self.runner.units;
        let is_read = |path: &str| {
            FileType::of(path).is_some_and(FileType::is_code) || !units.readers(path).is_empty()
        };
        Change::since(units.root, commit, is_read)
    }

    fn flags(&self, unit: usize, subject: &Subject) -> Parts {
        let source = subject.row.unit.as_ref().map(|unit| unit.stored_source());
        let [Some(old), Some(new)] = self.sides.map(|side| side.flags.get(source.as_ref()?)) else {
            return Parts::new();
        };
        // A macro that no file mentions is not stored.
        let stored = HashSet::<_>::from_iter(new.iter().flat_map(|flags| flags.split_whitespace()));
        let options = self.runner.units[unit].compile.arguments().device_options();
        change::flags(
            old,
            &Vec::from_iter(
                options
                    .iter()
                    .map(|option| &**option)
                    .filter(|option| stored.contains(option)),
            ),
        )
    }

    pub fn search(&self, change: &Change, unit: usize, subject: &Subject) -> Found {
        let (files, own) = (probe::files(self.runner, change, unit), [subject]);
        let whole = Probe::whole(self.runner, change, unit, &files);
        let (flags, edits) = (self.flags(unit, subject), whole.edits());
        let all = &flags | &edits;
        if all.is_empty() {
            return Found::Elsewhere;
        }
        console::note(format_args!(
            "finding the cause: compiling {} without parts of the change",
            self.runner.units[unit].label
        ));
        let ends = |probe: Probe| {
            let [control, old] = probe.compile_both(&all, all.len() > 1)?;
            let control = control.filter(|control| subject.in_control(control).is_some())?;
            let is_same = |old: &Arc<Compiled>| {
                subject
                    .in_trial(old, &control)
                    .iter()
                    .any(|row| subject.old_code.is_none_or(|code| row.code == Some(code)))
            };
            (probe.alone.is_empty() || old.as_ref().is_some_and(is_same)).then_some((control, old?))
        };
        let Some((probe, (control, old))) = whole
            .ways(&own)
            .find_map(|probe| Some((probe, ends(probe)?)))
        else {
            return Found::Unknown;
        };
        let Some(mended) = subject.mended_in(&old, &control) else {
            return Found::Elsewhere;
        };

        let mut weights = HashMap::new();
        for (compiled, reverted) in [(&control, &Parts::new()), (&old, &all)] {
            for symbol in subject
                .in_trial(compiled, &control)
                .iter()
                .flat_map(|row| &row.symbol)
            {
                probe.add_weights(compiled, symbol, reverted, &mut weights);
            }
        }
        let weight = |parts: &Parts| {
            parts
                .iter()
                .filter_map(|part| weights.get(part))
                .sum::<usize>()
        };
        let heaviest_first = |pieces: Vec<Parts>| {
            Vec::from_iter(
                pieces
                    .into_iter()
                    .sorted_by_key(|piece| Reverse(weight(piece))),
            )
        };
        let hunks = |parts: &Parts| heaviest_first(change.hunks(parts));
        let singles = |parts: &Parts| {
            heaviest_first(parts.iter().map(|part| [part.clone()].into()).collect())
        };
        let compile = |reverted: &Parts| match probe.compile(reverted, false) {
            Ok(trial) => subject
                .mended_in(&trial, &control)
                .filter(|&now| {
                    reverted.iter().all(Part::keeps_work) || subject.is_restored(now, mended)
                })
                .map_or(Trial::Fails, Trial::Mends),
            Err(Failure::Refused(_, output)) => Trial::Broken(probe.suspects(&output, reverted)),
            Err(Failure::NotRun(_)) if self.runner.time_left().is_err() => Trial::OutOfTime,
            Err(Failure::NotRun(_)) => Trial::Fails,
        };
        let live = &all - &probe.idle_edits();
        let likely = hunks(&live)
            .into_iter()
            .filter(|hunk| weight(hunk) > 0)
            .take(LIKELY_HUNKS);
        let first = singles(&flags)
            .into_iter()
            .chain((flags.len() > 1).then(|| flags.clone()))
            .chain(likely);
        let first = Vec::from_iter(first);
        let mut search = Search::new((live, mended), compile);
        search.try_each(&first);
        // A hunk that changes a signature takes every call along, which one of its lines may not.
        if hunks(&search.best.0).len() > 2 {
            search.try_each(&Vec::from_iter(
                singles(&search.best.0).into_iter().take(LIKELY_LINES),
            ));
        }
        search.shrink(hunks);
        let is_wide = search.is_out_of_time && hunks(&search.best.0).len() > 1;
        search.tries = FINER_TRIES;
        search.shrink(singles);
        let (hunks, mended) = (hunks(&search.best.0), search.best.1);
        let mut cause = cause(change, &hunks, subject, mended);
        cause
            .text
            .extend(is_wide.then_some("; the time ran out before this was narrowed down"));
        if hunks.is_empty() {
            Found::Unknown
        } else {
            Found::Revert(hunks, cause.into())
        }
    }

    /// The causes of those of a unit's findings that this revert mends too.
    pub fn spread(
        &self,
        change: &Change,
        hunks: &[Parts],
        unit: usize,
        subjects: &[&Subject],
    ) -> Option<Vec<(usize, Cause)>> {
        let files = probe::files(self.runner, change, unit);
        let whole = Probe::whole(self.runner, change, unit, &files);
        let all = &self.flags(unit, subjects[0]) | &whole.edits();
        let hunks = Vec::from_iter(hunks.iter().filter(|hunk| hunk.is_subset(&all)).cloned());
        let reverted = Some(Parts::from_iter(hunks.iter().flatten().cloned()))
            .filter(|parts| !parts.is_empty())?;
        let try_with = |probe: Probe| {
            let [control, trial] = probe.compile_both(&reverted, false)?;
            Some((
                control.filter(|control| {
                    subjects
                        .iter()
                        .all(|subject| subject.in_control(control).is_some())
                })?,
                trial,
            ))
        };
        let (control, trial) = whole.ways(subjects).find_map(try_with)?;
        let trial = trial?;
        let explained = |subject: &&Subject| {
            Some((
                subject.at,
                cause(
                    change,
                    &hunks,
                    subject,
                    subject.mended_in(&trial, &control).filter(|&now| {
                        reverted.iter().all(Part::keeps_work) || subject.is_restored(now, None)
                    })?,
                ),
            ))
        };
        Some(subjects.iter().filter_map(explained).collect())
    }
}

fn cause(change: &Change, hunks: &[Parts], subject: &Subject, result: Mended) -> Cause {
    let names = Vec::from_iter(hunks.iter().sorted().map(|hunk| change.name(hunk)));
    let name = match &names[..] {
        [first, second] => format!("{first} and {second}"),
        _ => some_of(names.iter(), 3),
    };
    let edits = Vec::from_iter(hunks.iter().filter_map(|hunk| change.lines(hunk)));
    Cause {
        kind: if edits.is_empty() {
            CauseKind::Flag
        } else {
            CauseKind::Edit
        },
        text: format!("without {name} {}", subject.describe(result)),
        name,
        result,
        lines: edits.first().cloned(),
        edits: if edits.len() > 1 { edits } else { Vec::new() },
    }
}
