//! Finds the limits that have outlived their cause, by compiling the kernels that changed without them.

use itertools::Itertools;

use super::side_effects::{Touched, summary};
use super::{JudgedRun, edit, setmaxnreg};
use crate::compare::rules::Launched;
use crate::fix::advice::goal::Candidate;
use crate::gpu::file_type::FileType;
use crate::gpu::product::Product;
use crate::gpu::{self, Pin};
use crate::model::{
    Effect, Evidence, Finding, Fix, FixKind, FixStatus, Function, Level, Rule, SourceEdit,
};
use crate::replay::{self, Runner, Tweak, key_of};
use crate::source::{self, Site};

/// A limit, and the kernels under it that changed.
pub struct Limit<'a> {
    site: Site,
    rows: Vec<&'a Function>,
    edit: SourceEdit,
    patch: Option<String>,
    words: String,
}

/// Nothing is compiled yet.
pub fn limits<'a>(run: JudgedRun<'a>, findings: &[Finding]) -> Vec<Limit<'a>> {
    let has_changed = |row: &&Function| {
        let mut old = run
            .baseline
            .into_iter()
            .flat_map(|before| before.rows_named(&row.name, &row.arch))
            .peekable();
        let is_same = |old: &Function| {
            old.figures.agrees_with(&row.figures)
                && old.code.zip(row.code).is_none_or(|(old, new)| old == new)
        };
        old.peek().is_some()
            && !old.any(is_same)
            && gpu::vendor(row.arch.as_deref()).pin == Pin::Registers
    };
    let is_wanted = |row: &&Function| {
        run.gate.settings(row).rule(Rule::StaleLimit).level != Level::Off
            && !findings.iter().any(|found| {
                found.name == row.name && (found.is_loss() || found.rule == Rule::Occupancy)
            })
    };
    let changed = Vec::from_iter(
        run.measurement
            .kernels
            .iter()
            .filter(has_changed)
            .filter(is_wanted),
    );
    let Some(index) = source::index_of(run.root, changed.iter().copied()) else {
        return Vec::new();
    };
    let placed = changed
        .into_iter()
        .filter_map(|row| Some((Site::sole(&index.sites_of(row))?.clone(), row)));
    let groups =
        placed.into_group_map_by(|(site, _)| (site.path.clone(), site.definition.name_start));
    let limit = |(_, all): (_, Vec<(Site, &'a Function)>)| {
        let (site, rows) = (all[0].0.clone(), all.iter().map(|one| one.1).collect());
        let text = std::fs::read(run.root.join(&*site.path)).ok()?;
        let (edit, words) = edit::removal(&site, &text)?;
        Some(Limit {
            patch: edit::patch(&text, &edit),
            site,
            rows,
            edit,
            words,
        })
    };
    groups
        .into_iter()
        .sorted_by(|a, b| a.0.cmp(&b.0))
        .filter_map(limit)
        .collect()
}

/// Its findings, if its removal harms no kernel of any file that reads it, and no other build may need it.
pub fn check(limit: &Limit, run: JudgedRun, runner: &Runner) -> Option<Vec<Finding>> {
    let units = runner.units;
    let own = Vec::from_iter(limit.rows.iter().filter_map(|row| units.holder(row)));
    let is_shared = FileType::of(&*limit.site.path) == Some(FileType::Header);
    (run.variants.is_empty() && !(run.partial && is_shared)).then_some(())?;
    let (mut findings, tweak) = (Vec::new(), Tweak::Edit(limit.edit.clone()));
    for (nth, &unit) in own
        .iter()
        .chain(units.readers(&limit.site.path))
        .unique()
        .enumerate()
    {
        (nth < own.iter().unique().count() || !findings.is_empty()).then_some(())?;
        // The driver compiles PTX for another GPU, where the limit may be needed.
        Product(&units[unit].compile.all_words())
            .ptx_only_archs()
            .next()
            .is_none()
            .then_some(())?;
        let [control, trial] = replay::parallel_map(&[&Tweak::Nothing, &tweak], |tweak| {
            runner.measure(unit, tweak).ok()
        })
        .try_into()
        .ok()?;
        let (control, trial) = (control?, trial?);
        let spilled = |side: &replay::Compiled| {
            side.rows
                .functions
                .iter()
                .filter_map(|row| row.figures.spill_bytes())
                .map(u64::from)
                .sum::<u64>()
        };
        (spilled(&trial) <= spilled(&control)).then_some(())?;
        for before in &control.rows.kernels {
            let key = key_of(before);
            let after = trial.named(&key).exactly_one().ok()?;
            if after.figures == before.figures {
                continue;
            }
            let is_it = |row: &&Function| {
                replay::key(&row.name, row.symbol.as_deref(), &row.arch) == key
                    && row.figures.agrees_with(&before.figures)
            };
            let row = run
                .measurement
                .kernels
                .iter()
                .find(is_it)
                .filter(|_| !setmaxnreg::is_suspect(before))?;
            let touched = Touched {
                kind: row.kind,
                name: row.name.clone(),
                arch: row.arch.clone(),
                settings: run.gate.settings(row),
                launched: Launched {
                    seen: row.launches.clone(),
                    ..Launched::default()
                },
                baseline: None,
                control: before.figures,
                trial: after.figures,
                asked_blocks: None,
            };
            touched
                .harm(false)
                .or(touched.more_stack())
                .is_none()
                .then_some(())?;
            findings.extend(
                limit
                    .rows
                    .iter()
                    .any(|own| own.is_alike(row))
                    .then(|| finding(limit, row, &touched))
                    .flatten(),
            );
        }
    }
    Some(findings.into_iter().unique_by(Finding::key).collect())
}

fn finding(limit: &Limit, row: &Function, touched: &Touched) -> Option<Finding> {
    let effect = Effect::StaleLimit(touched.trial.registers?, touched.gain()?);
    let note = format!(
        "It has {}, and no other kernel is harmed.",
        summary(&touched.trial, &row.arch)
    );
    let fix = Fix {
        status: FixStatus::Verified,
        recommended: true,
        result: Some(touched.result()),
        patch: limit.patch.clone(),
        edit: Some(limit.edit.clone()),
        ..Candidate {
            kind: FixKind::Removal,
            value: 0,
        }
        .untried(format!("remove {}", limit.words), note)
    };
    // A trial never changes the verdict.
    let level = touched
        .settings
        .rule(Rule::StaleLimit)
        .level
        .max(Level::Warning);
    let mut finding = Finding {
        symbol: row.symbol.clone(),
        arch: row.arch.clone(),
        after: Some(touched.settings.standing_of(row)),
        fixes: vec![fix],
        ..Finding::new(
            Rule::StaleLimit,
            level,
            row.name.clone(),
            Evidence {
                effect,
                ..Evidence::default()
            },
        )
    };
    finding.location = source::location(&finding, std::slice::from_ref(&limit.site));
    Some(finding)
}
