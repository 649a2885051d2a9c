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
const OPTIONS: [&str; 3] = ["num_warps", "num_stages", "num_ctas"];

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
    let is_own_name = |row: &&Function| row.name == finding.name;
    let record = record(run.measurement.kernels.iter().find(is_own_name)?)?;
    // A configuration serves all that differ only in what the launch gives. With no autotuner, one launch may serve them all.
    let tuned = record["kernel"]["tuned"].as_array();
    let keys = tuned
        .into_iter()
        .flat_map(|names| names.iter().filter_map(Value::as_str).chain(OPTIONS));
    let is_reached = |row: &&Function| {
        Specialisation::parse(&row.name).is_some_and(|own| {
            own.function == wanted.function
                && keys
                    .clone()
                    .all(|key| own.setting(key) == wanted.setting(key))
        })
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
        let Some(trial) = compile(row, Some(fix.value), deadline) else {
            (Instant::now() < deadline).then_some(())?;
            objection = Some(format!("{} does not compile", row.name));
            break;
        };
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
            trial,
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
    let figures = summary(&result.unwrap_or_default().figures, &finding.arch);
    let place = tuned.map_or(
        "at the launch",
        |_| "in a `triton.Config` that no other function shares",
    );
    Some(Fix {
        status: objection
            .as_ref()
            .map_or(FixStatus::Verified, |_| FixStatus::Rejected),
        recommended: objection.is_none(),
        note: Some(objection.map_or_else(
            || format!("It has {figures}. Give it {place}."),
            |why| format!("With it {why}."),
        )),
        result,
        ..fix.clone()
    })
}

fn record(row: &Function) -> Option<Value> {
    serde_json::from_str(row.triton_record.as_deref()?).ok()
}

fn compile(row: &Function, maxnreg: Option<u32>, deadline: Instant) -> Option<Figures> {
    let (record, scratch) = (record(row)?, tempfile::tempdir().ok()?);
    std::fs::write(scratch.path().join("record.json"), record.to_string()).ok()?;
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
