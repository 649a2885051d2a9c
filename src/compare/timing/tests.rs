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
    // One cold run is no noise.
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
