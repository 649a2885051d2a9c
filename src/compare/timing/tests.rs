use super::*;
use crate::model::{Figures, Ran, Shape};

const SHAPE: Shape = Shape {
    grid: [100, 1, 1],
    block: [256, 1, 1],
    dynamic_shared: 0,
};

fn row(registers: u32) -> Function {
    let figures = Figures {
        registers: Some(registers),
        ..Figures::default()
    };
    Function::kernel(Some("k".into()), Some("sm_90a".into()), figures)
}

/// A trace for each time, of one launch.
fn rounds(registers: u32, nanoseconds: [u64; 5], change: impl Fn(&mut Ran)) -> Vec<Trace> {
    let trace = |time| {
        let mut ran = Ran {
            registers: [registers].into(),
            is_foreign: false,
            times: [(SHAPE, vec![time])].into(),
        };
        change(&mut ran);
        Trace::from([(("k".into(), 90), ran)])
    };
    nanoseconds.map(trace).into()
}

fn against_steady(registers: u32, new: &[Trace]) -> Result<Timed, Doubt> {
    let old = rounds(32, [100_000; 5], |_| {});
    ratio::compare(
        Runs {
            row: &row(32),
            rounds: &old,
        },
        Runs {
            row: &row(registers),
            rounds: new,
        },
    )
}

#[test]
fn a_difference_counts_only_beyond_the_noise() {
    let answer = |microseconds: [u64; 5]| {
        let timed = against_steady(
            40,
            &rounds(40, microseconds.map(|time| time * 1000), |_| {}),
        )
        .unwrap();
        (timed.is_slower(), timed.is_no_slower())
    };
    assert_eq!(answer([111, 110, 110, 111, 110]), (true, false));
    assert_eq!(answer([101, 102, 102, 101, 102]), (false, true));
    // One slow first run, as on a cold GPU, does not widen the margin for noise.
    assert_eq!(answer([300, 100, 100, 101, 100]), (false, true));
    assert_eq!(answer([90, 120, 100, 85, 115]), (false, false));
    assert_eq!(answer([100, 130, 110, 95, 125]), (false, false));
    assert_eq!(answer([50, 65, 55, 45, 60]), (false, true));
}

#[test]
fn what_ran_must_be_what_was_built_and_launched_alike() {
    let doubt = |built, ran, change: fn(&mut Ran)| {
        against_steady(built, &rounds(ran, [100_000; 5], change)).err()
    };
    assert_eq!(doubt(40, 32, |_| {}), Some(Doubt::OtherCode));
    assert_eq!(
        doubt(32, 32, |ran| ran.is_foreign = true),
        Some(Doubt::OtherCode)
    );
    assert_eq!(doubt(40, 40, |ran| ran.is_foreign = true), None);
    let larger_grid = |ran: &mut Ran| {
        drop(ran.times.insert(
            Shape {
                grid: [900, 1, 1],
                ..SHAPE
            },
            vec![900_000],
        ))
    };
    assert_eq!(doubt(40, 40, larger_grid), Some(Doubt::OtherLaunches));
    let ampere = Function {
        arch: Some("sm_80".into()),
        ..row(40)
    };
    assert_eq!(
        ratio::find(&ampere, &rounds(40, [1; 5], |_| {})[0]).err(),
        Some(Doubt::OtherGpu)
    );
}

#[test]
fn launches_that_only_one_build_has_leave_no_ratio() {
    let warmed_up = rounds(40, [2_000; 5], |ran| {
        ran.times.values_mut().for_each(|times| times.push(300_000))
    });
    assert_eq!(
        against_steady(40, &warmed_up).err(),
        Some(Doubt::OtherLaunches)
    );
}

type Times<'a> = &'a [(u32, u64)];

/// A build in which each kernel has its registers, and for each block size its microseconds.
fn build(kernels: &[(&str, u32, Times)]) -> (Measurement, Vec<Trace>) {
    let (mut measurement, mut trace) = (Measurement::default(), Trace::new());
    for &(name, registers, times) in kernels {
        measurement.kernels.push(Function {
            name: name.into(),
            symbol: Some(name.into()),
            ..row(registers)
        });
        let times = times.iter().map(|&(threads, time)| {
            (
                Shape {
                    block: [threads, 1, 1],
                    ..SHAPE
                },
                vec![time * 1000],
            )
        });
        trace.insert(
            (name.into(), 90),
            Ran {
                registers: [registers].into(),
                is_foreign: false,
                times: times.collect(),
            },
        );
    }
    (measurement, vec![trace; 5])
}

fn side((measurement, rounds): &(Measurement, Vec<Trace>)) -> Side<'_> {
    Side {
        measurement,
        rounds,
    }
}

fn judged(
    old: &(Measurement, Vec<Trace>),
    new: &(Measurement, Vec<Trace>),
    policy: &str,
) -> Report {
    let (policy, scope) = (Policy::parse(policy, "policy").unwrap(), Scope::default());
    let mut report = crate::compare::judge(Some(&old.0), &new.0, &policy, &scope);
    judge(&mut report, side(old), side(new), &policy, &scope);
    report
}

#[test]
fn a_time_excuses_one_rule_at_the_block_sizes_that_ran() {
    let old = build(&[("k", 32, &[(32, 900), (256, 100)])]);
    let levels = |new: &_, policy| {
        Vec::from_iter(
            judged(&old, new, policy)
                .findings
                .iter()
                .map(|found| format!("{} {}", found.rule, found.level)),
        )
    };
    let same = build(&[("k", 96, &[(32, 900), (256, 100)])]);
    assert_eq!(levels(&same, "extends: default"), ["occupancy notice"]);
    assert_eq!(
        levels(&same, "extends: strict"),
        ["registers error", "occupancy notice"]
    );
    assert_eq!(
        levels(&same, "kernels: [{match: k, block_size: 512}]"),
        ["occupancy error"]
    );
    // One size gains what the other loses.
    assert_eq!(
        levels(
            &build(&[("k", 96, &[(32, 600), (256, 350)])]),
            "extends: default"
        ),
        ["occupancy error"]
    );
    let slower = build(&[("k", 96, &[(32, 2700), (256, 300)])]);
    assert_eq!(
        levels(&slower, "rules: {occupancy: warning, slower: error}"),
        ["slower error", "occupancy warning"]
    );
    let mut namesakes = same;
    namesakes.0.kernels[0].copies = 2;
    assert_eq!(levels(&namesakes, "extends: default")[0], "occupancy error");
}

#[test]
fn shards_keep_what_their_jobs_timed() {
    use crate::compare::shards::{JobResult, combine};
    use crate::config::{baseline, gate_files::GateFiles};
    use crate::model::{Shard, Verdict};
    let [old, new] = [32, 96].map(|registers| build(&[("k", registers, &[(256, 100)])]));
    let together = |policy: &str, is_timed: [bool; 2]| {
        let job = |(is_timed, index): (bool, u32)| {
            let untimed = || {
                crate::compare::judge(
                    Some(&old.0),
                    &new.0,
                    &Policy::parse(policy, "policy").unwrap(),
                    &Scope::default(),
                )
            };
            let gate_files = GateFiles {
                baseline_path: "b.yml".into(),
                baseline: Some(baseline::print(&old.0)),
                policy_path: None,
                policy: policy.into(),
                partial: false,
            };
            let report = if is_timed {
                judged(&old, &new, policy)
            } else {
                untimed()
            };
            (
                Some(Shard { index, count: 2 }),
                Ok(JobResult {
                    parent: None,
                    report,
                    measurement: new.0.clone(),
                    gate_files,
                }),
            )
        };
        combine("default", is_timed.into_iter().zip(1..).map(job).collect())
            .report
            .verdict
    };
    assert_eq!(together("extends: default", [true, true]), Verdict::Pass);
    assert_eq!(together("extends: default", [true, false]), Verdict::Fail);
    assert_eq!(together("extends: strict", [true, true]), Verdict::Fail);
}

#[test]
fn a_fix_that_slows_another_kernel_is_rejected() {
    use crate::model::{Fix, FixKind, FixStatus};
    let pair = |registers, own, other| {
        build(&[
            ("k", registers, &[(256, own)]),
            ("other", 32, &[(256, other)]),
        ])
    };
    let (old, new) = (pair(32, 100, 100), pair(96, 200, 100));
    let with_other_at = |time| {
        let mut report = judged(&old, &new, "extends: default");
        let result = report.findings[0].before;
        report.findings[0].fixes.push(Fix {
            kind: FixKind::Maxrregcount,
            value: 32,
            text: String::new(),
            status: FixStatus::Verified,
            recommended: true,
            result,
            time_ratio: None,
            note: None,
            patch: None,
            edit: None,
            build_line: None,
        });
        judge_fix(
            &mut report,
            &[(0, 0)],
            side(&new),
            side(&pair(32, 100, time)),
        );
        report.findings.remove(0).fixes.remove(0)
    };
    assert!(with_other_at(100).recommended);
    let harmful = with_other_at(500);
    assert!(
        !harmful.is_offered()
            && harmful
                .note
                .unwrap()
                .contains("other takes 5.00 times as long")
    );
}
