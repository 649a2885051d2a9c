use super::super::{Weight, on_figures};
use super::*;

/// `40: 128 256+4096 1024? ...` is a kernel of 40 registers with three launches. `?` marks one that may be for another architecture
/// and `!` one with no opt-in. `...` says that there may be others, and `part` that part of the build was
/// read. With no colon, launches were not looked for. `40/256` has a launch bound.
fn side(text: &str) -> (Figures, Option<Arc<Launches>>) {
    let (figures, list) = text
        .split_once(':')
        .map_or((text, None), |(a, b)| (a, Some(b)));
    let mut numbers = figures.split('/').map(|number| number.parse().unwrap());
    let figures = Figures {
        registers: numbers.next(),
        launch_bound: numbers.next(),
        ..Figures::default()
    };
    let launch = |word: &str| {
        let mut numbers = word.trim_end_matches(['?', '!']).split('+').map(str::parse);
        let threads = numbers.next()?.ok()?;
        Some(Launch {
            for_other_arch: word.ends_with('?'),
            lacks_opt_in: word.ends_with('!'),
            ..Launch::new(
                threads,
                numbers.next().unwrap_or(Ok(0)).ok(),
                BlockOrigin::HostCode,
            )
        })
    };
    let launches = list.map(|list| {
        let extent = match list.split(' ').next_back() {
            Some("...") => Extent::Some,
            Some("part") => Extent::Part,
            _ => Extent::All,
        };
        Arc::new(Launches::new(
            list.split(' ').filter_map(launch).collect(),
            extent,
        ))
    });
    (figures, launches)
}

/// The rules that are shown on sm_80, with `?` after one that only warns.
fn judged(before: &str, after: &str, settings: &Settings, is_part: bool) -> String {
    let (before, stored) = (!before.is_empty()).then(|| side(before)).unzip();
    let (after, seen) = side(after);
    let launched = Launched {
        stored: stored.flatten(),
        seen,
        is_part,
        split: None,
    };
    let fired = on_figures(&Change::cases(
        before,
        after,
        Some("sm_80"),
        settings,
        &launched,
    ));
    let shown = fired.iter().filter(|fired| fired.covered_by.is_empty());
    let words = shown.map(|fired| match fired.hit.weight {
        Weight::Inherited | Weight::Uncertain => format!("{}?", fired.rule),
        Weight::Harmless => "resized".to_owned(),
        _ => fired.rule.to_string(),
    });
    Vec::from_iter(words).join(" ")
}

#[track_caller]
fn gives(rows: &[(&str, &str, &str)]) {
    for (before, after, expected) in rows {
        let found = judged(before, after, &Settings::default(), false);
        assert_eq!(found, *expected, "{before} → {after}");
    }
}

#[test]
fn only_this_runs_whole_list_of_launches_excuses_a_lost_step() {
    gives(&[
        ("40", "48: 1024", "registers"),
        ("40", "48: 1024 ...", "occupancy"),
        ("40", "48: 128 1024", "occupancy"),
        ("40: 1024", "48", "occupancy"),
        ("40: 128", "48: 1024", "occupancy"),
        // Part of a build is enough where the baseline shows that nothing else launches the kernel.
        ("40: 1024", "48: 1024 part", "registers"),
        ("40", "48: 1024 part", "occupancy"),
        ("40: 1024 ...", "48: 1024 part", "occupancy"),
        ("40: 128 1024", "48: 1024 part", "occupancy"),
        ("40: 128", "48: 1024 part", "occupancy"),
    ]);
}

#[test]
fn a_new_block_size_is_judged_only_for_whether_it_launches() {
    gives(&[
        ("40: 256", "40: 1024", "resized"),
        ("36: 256", "40: 1024", "resized registers"),
        ("196: 256", "196: 1024", "launch"),
        ("196: 256", "196: 256 1024", "launch"),
        ("196: ...", "196: 1024", "launch"),
        ("", "196: 1024", "launch"),
        ("56: 1024", "72", "launch"),
    ]);
}

#[test]
fn a_rise_is_judged_in_the_new_block_and_in_the_old() {
    gives(&[
        ("40: 1024", "56: 128", "occupancy"),
        ("40: 128", "64: 1024", "occupancy"),
        ("40/1024", "64/1024", "occupancy"),
        ("40: 1024", "72: 128", "occupancy"),
        ("40: 1024", "56: 128 1024", "occupancy"),
        ("40: 1024 ...", "56: 128", "occupancy"),
    ]);
}

#[test]
fn a_launch_that_failed_in_the_baseline_warns_and_hides_no_other() {
    gives(&[
        ("196: 1024", "196: 1024", "launch?"),
        ("196", "196: 1024", "launch?"),
        ("196: 1024", "196: 896", "launch?"),
        ("196: 1024", "196: 1024+4096", "launch?"),
        ("100: 512 1024", "196: 512 1024", "launch"),
        ("196: 256 1024", "196: 512 1024", "launch"),
        ("32/256: 256 512", "32/256: 256 512", "launch?"),
        ("32/512: 256 512", "32/256: 256 512", "launch"),
    ]);
}

#[test]
fn a_launch_that_never_started_costs_no_occupancy_beside_one_that_does() {
    gives(&[
        ("72: 256 1024", "80: 256 1024", "launch? registers"),
        ("72: 1024", "80: 1024", "launch? occupancy"),
        ("40/512: 512 640", "40/512: 512 640", "launch?"),
    ]);
}

#[test]
fn a_size_that_may_never_be_picked_warns_unless_a_rise_in_registers_stops_it() {
    gives(&[
        ("196: 128? 256?", "196: 128? 1024?", "launch?"),
        ("", "196: 128? 1024?", "launch?"),
        ("", "32/256: 128? 1024?", "launch?"),
        ("", "196: 128? 1024? 1024", "launch"),
        ("", "196: 512 1024?", "launch"),
        ("56: 128? 1024?", "72: 128? 1024?", "launch"),
        ("72: 128? 256?", "196: 128? 1024?", "launch? occupancy"),
    ]);
}

#[test]
fn dynamic_shared_memory_counts() {
    gives(&[
        ("32: 256+1024", "32: 256+40000", "occupancy"),
        ("32: 256+1024", "32: 256+2048", ""),
        ("32", "32: 256+40000", ""),
        ("32: 256+40000", "48: 256+40000", "registers"),
        ("32: 256+1024", "32: 256+200000", "launch"),
        ("32: 256+1024", "32: 256+1024 256+40000", "occupancy"),
        // Each launch is compared with its own old bytes.
        ("32: 256 256+40000", "48: 256+16 256+40016", "occupancy"),
        ("32: 256 256+40000", "32: 256+30000 256+40000", "occupancy"),
        // With a new block size, only what is out of proportion counts.
        ("32: 256+1024", "32: 128+40000", "occupancy"),
        ("32: 64+8192", "32: 256+32768", "resized"),
    ]);
}

#[test]
fn part_of_a_build_cannot_show_that_nothing_opts_in() {
    let of = |is_part| judged("", "32: 256+65536!", &Settings::default(), is_part);
    assert_eq!([of(false), of(true)], ["launch", ""]);
}

#[test]
fn the_policys_block_is_judged_whatever_the_launches_were() {
    let mut settings = Settings::default();
    settings.block_size = Some(1024);
    for (before, after, expected) in [
        ("196: ...", "196: 256", "launch?"),
        ("196: 128", "196: 128 256", "launch?"),
        ("56: 128? 256?", "72: 128? 256?", "launch"),
        ("", "72: 128? 256?", "launch"),
        ("40: 128", "48: 128", "registers"),
    ] {
        let found = judged(before, after, &settings, false);
        assert_eq!(found, expected, "{before} → {after}");
    }
}
