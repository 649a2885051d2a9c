//! Tries a `maxnreg` for Triton's kernels, by having the run's own Triton compile them again.

use std::io::Cursor;
use std::process::Command;
use std::time::Instant;

use serde_json::Value;

use super::JudgedRun;
use super::side_effects::{Touched, summary};
use crate::compare::rules::Launched;
use crate::gpu::names::Specialisation;
use crate::model::{Figures, Finding, Fix, FixKind, FixStatus, Function};
use crate::read::binary::Reader;
use crate::replay;
use crate::util::process::ask_within;

const SCRIPT: &str = include_str!("compile.py");
const WHERE: &str = "Give it to this configuration alone, in its `triton.Config` or at its launch.";

/// A fix that cannot be tried by the deadline stays as it is.
pub fn try_fixes(run: JudgedRun, deadline: Instant, findings: &mut [Finding]) {
    let tried = replay::parallel_map(findings, |finding| try_fix(finding, run, deadline));
    for (finding, fix) in findings.iter_mut().zip(tried) {
        finding.fixes = fix.map_or(std::mem::take(&mut finding.fixes), |fix| vec![fix]);
    }
}

fn try_fix(finding: &Finding, run: JudgedRun, deadline: Instant) -> Option<Fix> {
    let fix = (finding.fixes.first()).filter(|fix| fix.kind == FixKind::Maxnreg)?;
    let (wanted, figures) = (
        Specialisation::parse(&finding.name)?,
        finding.after?.figures,
    );
    // One configuration serves every type and alignment of the arguments, and every architecture.
    let is_reached = |row: &&Function| {
        Specialisation::parse(&row.name)
            .is_some_and(|own| own.function == wanted.function && own.settings == wanted.settings)
    };
    let is_own = |row: &Function| {
        (&row.name, &row.arch) == (&finding.name, &finding.arch)
            && row.figures.agrees_with(&figures)
    };
    let mut rows = Vec::from_iter(run.measurement.kernels.iter().filter(is_reached));
    rows.sort_by_key(|row| !is_own(row));
    let loosens = Some(fix.value) > figures.registers;
    let (mut result, mut objection) = (None, None);
    for row in &rows {
        (row.setmaxnreg != Some(true)).then_some(())?;
        let control =
            compile(row, None, deadline).filter(|control| control.agrees_with(&row.figures))?;
        let stored = run
            .baseline
            .into_iter()
            .flat_map(|all| all.rows_named(&row.name, &row.arch));
        let touched = Touched {
            kind: row.kind,
            name: row.name.clone(),
            arch: row.arch.clone(),
            settings: run.gate.settings(row),
            launched: Launched {
                seen: row.launches.clone(),
                ..Launched::default()
            },
            baseline: stored.map(|old| old.figures).min(),
            control,
            trial: compile(row, Some(fix.value), deadline)?,
            asked_blocks: None,
        };
        let harm = touched.harm(loosens).map(|harm| harm.words);
        objection = match is_own(row) {
            true => {
                result = Some(touched.result());
                let stays =
                    touched.fires(finding.rule, finding.before.map(|before| before.figures));
                (harm.map(|harm| format!("it {harm}")))
                    .or(stays.map(|message| format!("the finding stays ({message})")))
            }
            false => harm.map(|harm| format!("{} {harm}", row.name)),
        };
        if objection.is_some() {
            break;
        }
    }
    let figures = summary(&result?.figures, &finding.arch);
    Some(Fix {
        status: objection
            .as_ref()
            .map_or(FixStatus::Verified, |_| FixStatus::Rejected),
        recommended: objection.is_none(),
        note: Some(objection.map_or_else(
            || format!("It has {figures}. {WHERE}"),
            |why| format!("With it {why}."),
        )),
        result,
        ..fix.clone()
    })
}

fn compile(row: &Function, maxnreg: Option<u32>, deadline: Instant) -> Option<Figures> {
    let (record, scratch) = (row.triton_record.as_deref()?, tempfile::tempdir().ok()?);
    std::fs::write(scratch.path().join("record.json"), record).ok()?;
    let record: Value = serde_json::from_str(record).ok()?;
    let mut command = Command::new(record["kernel"]["python"].as_str()?);
    command
        .args(["-B", "-c", SCRIPT, "record.json"])
        .args(maxnreg.map(|count| count.to_string()))
        .env("TRITON_CACHE_DIR", scratch.path())
        .current_dir(scratch.path());
    ask_within(
        &mut command,
        deadline.checked_duration_since(Instant::now())?,
    )?;
    let binary = Cursor::new(std::fs::read(scratch.path().join("trial.cubin")).ok()?);
    let contents = Reader::default()
        .read(binary, &mut Cursor::new(Vec::new()))
        .ok()?;
    Some(contents.cubins.first()?.kernels.first()?.figures)
}
