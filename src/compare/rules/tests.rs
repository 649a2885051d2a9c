use super::*;
use crate::config::policy::Settings;
use crate::model::Kind;
use crate::report::sentence::Sentence;

fn message(fired: &Fired) -> String {
    Sentence::new(fired.rule, Kind::Kernel, None, &fired.hit.evidence).to_string()
}

fn figures(registers: u32) -> Figures {
    let zero = Some(0);
    Figures {
        registers: Some(registers),
        spill_stores: zero,
        spill_loads: zero,
        stack: zero,
        shared: zero,
        ..Figures::default()
    }
}

fn with_block(size: u32) -> Settings {
    let mut settings = Settings::default();
    settings.block_size = Some(size);
    settings
}

fn shown(before: Option<Figures>, after: Figures, arch: &str, settings: &Settings) -> Vec<Fired> {
    let mut hits = on_figures(&Change::cases(
        before,
        after,
        Some(arch),
        settings,
        &Launched::default(),
    ));
    hits.retain(|hit| hit.covered_by.is_empty());
    hits
}

fn rules(before: Figures, after: Figures, arch: &str, settings: &Settings) -> Vec<Rule> {
    shown(Some(before), after, arch, settings)
        .iter()
        .map(|hit| hit.rule)
        .collect()
}

#[test]
fn a_lost_step_says_what_it_costs() {
    let hits = shown(
        Some(figures(56)),
        figures(72),
        "sm_70",
        &Settings::default(),
    );
    let expected = "registers 56 → 72: 36 → 28 warps per SM (block size unknown); \
                   blocks above 896 threads no longer launch";
    assert_eq!(
        (hits.len(), hits[0].rule, message(&hits[0]).as_str()),
        (1, Rule::Occupancy, expected)
    );
}

#[test]
fn a_block_size_decides_what_a_rise_costs() {
    assert_eq!(
        rules(figures(40), figures(48), "sm_80", &Settings::default()),
        [Rule::Occupancy]
    );
    assert_eq!(
        rules(figures(40), figures(48), "sm_80", &with_block(1)),
        [Rule::Registers]
    );
    assert_eq!(
        rules(figures(40), figures(48), "sm_80", &with_block(32)),
        [Rule::Registers]
    );
    assert_eq!(
        rules(figures(56), figures(72), "sm_70", &with_block(1024)),
        [Rule::Launch]
    );
    assert_eq!(
        shown(None, figures(72), "sm_70", &with_block(1024))[0].rule,
        Rule::Launch
    );
}

#[test]
fn a_launch_that_failed_in_the_baseline_too_hides_no_further_loss() {
    let hits = shown(Some(figures(72)), figures(96), "sm_70", &with_block(1024));
    let hits: Vec<_> = hits.iter().map(|hit| (hit.rule, hit.hit.weight)).collect();
    assert_eq!(
        hits,
        [
            (Rule::Launch, Weight::Inherited),
            (Rule::Occupancy, Weight::Usual)
        ]
    );
}

#[test]
fn a_launch_bound_excuses_a_step_with_a_warning() {
    let bounded = |registers| Figures {
        launch_bound: Some(640),
        ..figures(registers)
    };
    let hits = shown(
        Some(bounded(40)),
        bounded(48),
        "sm_80",
        &Settings::default(),
    );
    assert_eq!(
        (hits.len(), hits[0].rule, hits[0].hit.weight),
        (1, Rule::Registers, Weight::Doubtful)
    );
    assert_eq!(
        rules(bounded(32), bounded(56), "sm_80", &Settings::default()),
        [Rule::Occupancy]
    );
    let small = Figures {
        launch_bound: Some(128),
        ..figures(32)
    };
    assert_eq!(
        rules(small, small, "sm_80", &with_block(256)),
        [Rule::Launch]
    );
}

#[test]
fn shared_memory_counts_at_the_block_size_or_else_at_the_likely_ones() {
    let shared = |bytes| Figures {
        shared: Some(bytes),
        ..figures(32)
    };
    assert_eq!(
        [9000, 12000].map(|bytes| rules(
            shared(1024),
            shared(bytes),
            "sm_80",
            &Settings::default()
        )),
        [[Rule::SharedMemory], [Rule::Occupancy]]
    );
    assert_eq!(
        rules(shared(1024), shared(40000), "sm_80", &with_block(256)),
        [Rule::Occupancy]
    );
    let mut dynamic = with_block(256);
    dynamic.dynamic_shared = 160_000;
    assert_eq!(
        rules(shared(1024), shared(40000), "sm_80", &dynamic),
        [Rule::Launch]
    );
}

#[test]
fn spills_are_judged_by_counts_or_else_by_memory() {
    let none = Settings::default();
    let spilling = |stores, loads, stack| Figures {
        spill_stores: stores,
        spill_loads: loads,
        stack: Some(stack),
        ..figures(32)
    };
    let old = spilling(Some(8), Some(8), 8);
    assert_eq!(rules(old, old, "sm_80", &none), []);
    assert_eq!(
        rules(old, spilling(Some(4), Some(12), 4), "sm_80", &none),
        [Rule::Spills]
    );
    assert_eq!(
        rules(old, spilling(Some(8), Some(8), 64), "sm_80", &none),
        [Rule::Stack]
    );
    assert_eq!(
        rules(old, spilling(None, None, 8), "sm_80", &none),
        [Rule::UnmeasuredSpills]
    );
    assert_eq!(
        rules(figures(32), spilling(None, None, 8), "sm_80", &none),
        [Rule::Spills]
    );
    assert_eq!(
        rules(
            spilling(None, None, 0),
            spilling(Some(0), Some(0), 8),
            "sm_80",
            &none
        ),
        [Rule::Stack]
    );
    let old_ptxas = |registers, local| Figures {
        registers: Some(registers),
        local,
        ..Figures::default()
    };
    assert_eq!(
        rules(
            old_ptxas(64, None),
            old_ptxas(32, Some(940)),
            "sm_12",
            &none
        ),
        [Rule::Spills]
    );
}

#[test]
fn budgets_hold_whatever_the_baseline_says() {
    let mut settings = Settings::default();
    settings.budgets.0.registers = Some(64);
    assert_eq!(rules(figures(64), figures(64), "sm_80", &settings), []);
    assert_eq!(
        rules(figures(65), figures(65), "sm_80", &settings),
        [Rule::Budget]
    );
    settings.budgets.0.spill_stores = Some(0);
    let unseen = Figures {
        spill_stores: None,
        spill_loads: None,
        stack: Some(8),
        ..figures(32)
    };
    assert_eq!(
        rules(unseen, unseen, "sm_80", &settings),
        [Rule::UnmeasuredSpills]
    );
}

#[test]
fn any_rise_counts_on_an_unknown_architecture() {
    assert_eq!(
        rules(figures(16), figures(17), "sm_999", &Settings::default()),
        [Rule::Occupancy]
    );
}

#[test]
fn only_a_drop_of_a_quarter_asks_for_timings() {
    let message = |after| {
        message(
            &shown(
                Some(figures(40)),
                figures(after),
                "sm_80",
                &Settings::default(),
            )[0],
        )
    };
    assert!(message(30).contains("recomputes") && !message(31).contains("recomputes"));
}
