//! Finds the edit, the flag or the compiler behind an error, by compiling without it.
//!
//! For the worst error, `probe` compiles its kernel alone with the whole change and with none of it, and `search` narrows
//! that down. The revert that mends it is then tried for all the other errors, before the next one gets a search.

mod change;
mod edits;
mod finder;
mod probe;
mod search;
mod subject;
mod toolchain;

use std::cell::LazyCell;
use std::collections::HashMap;

use itertools::Itertools;

use crate::config::policy::Policy;
use crate::model::{Measurement, Report, Text};
use crate::replay::{Runner, parallel_map};
use finder::{Finder, Found};
use subject::Subject;
pub use subject::is_wanted;

/// What a run was judged against.
#[derive(Clone, Copy)]
pub struct Past<'a> {
    pub measurement: &'a Measurement,
    /// The commits that may have given a kernel's old figures, the likeliest first.
    pub commits: &'a dyn Fn(&Text) -> Vec<String>,
    /// The run's `--cuda`.
    pub cuda: Option<&'a str>,
}

/// Gives the report's errors their causes, as far as the runner's time lasts.
pub fn find(report: &mut Report, run: &Measurement, past: Past, policy: &Policy, runner: &Runner) {
    let subject =
        |(at, finding)| Subject::of(at, finding, run, past.measurement, policy, &report.variant);
    let subjects = report
        .findings
        .iter()
        .enumerate()
        .filter(|(_, finding)| is_wanted(finding))
        .filter_map(subject);
    let placed = Vec::from_iter(
        subjects.filter_map(|subject| Some((runner.units.holder(subject.row)?, subject))),
    );
    let finder = Finder {
        runner,
        sides: [past.measurement, run],
    };
    let (mut causes, mut changes, mut blames) = (HashMap::new(), HashMap::new(), HashMap::new());
    for (nth, (unit, subject)) in placed.iter().enumerate() {
        let commits = LazyCell::new(|| {
            (past.commits)(
                subject
                    .finding
                    .previous_name
                    .as_ref()
                    .unwrap_or(&subject.finding.name),
            )
        });
        if causes.contains_key(&subject.at) || runner.time_left().is_err() {
            continue;
        }
        let mut is_elsewhere = true;
        for commit in commits
            .iter()
            .map(Some)
            .chain(commits.is_empty().then_some(None))
        {
            let change = changes.entry(commit.cloned()).or_insert_with(|| {
                commit
                    .map(|commit| finder.change_since(commit))
                    .unwrap_or_default()
            });
            let found = finder.search(change, *unit, subject);
            is_elsewhere &= matches!(found, Found::Elsewhere);
            if let Found::Revert(hunks, cause) = found {
                tracing::debug!(kernel = &*subject.row.name, cause = cause.text, "explained");
                causes.insert(subject.at, *cause);
                let open = placed[nth..]
                    .iter()
                    .filter(|(_, other)| !causes.contains_key(&other.at));
                let open = Vec::from_iter(
                    open.map(|(unit, other)| (*unit, other))
                        .into_group_map()
                        .into_iter()
                        .sorted_by_key(|(_, all)| all[0].at),
                );
                causes.extend(
                    parallel_map(&open, |(unit, others)| {
                        finder.spread(change, &hunks, *unit, others)
                    })
                    .into_iter()
                    .flatten()
                    .flatten(),
                );
                break;
            }
        }
        if let Some(change) = report.toolchain_change.as_ref().filter(|_| is_elsewhere) {
            let blame = blames
                .entry(*unit)
                .or_insert_with(|| toolchain::blame(change, past.cuda, *unit, runner));
            causes.extend(
                toolchain::cause(change, blame.as_ref(), subject).map(|cause| (subject.at, cause)),
            );
        }
    }
    for (at, cause) in causes {
        report.findings[at].cause = Some(cause);
    }
}
