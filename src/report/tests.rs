//! What Markdown keeps in the open, whatever its room.

use super::comment::{Comment, Offer};
use super::markdown::{self, Page};
use crate::model::{
    Code, Evidence, Finding, Fix, FixKind, FixStatus, Level, Location, Measurement, Report, Rule,
    Scope,
};

/// A finding whose recommended fix has this value, and a patch of its own.
fn mended(level: Level, name: &str, path: &str, value: u32) -> Finding {
    let fix = Fix {
        kind: FixKind::Maxnreg,
        value,
        text: format!("__maxnreg__({value})"),
        status: FixStatus::Verified,
        recommended: true,
        result: None,
        time_ratio: None,
        note: Some("It fits. ".repeat(20)),
        patch: Some(format!("+patch {value}.\n")),
        edit: None,
        build_line: None,
    };
    let path = path.to_owned();
    Finding {
        fixes: vec![fix],
        location: Some(Location {
            path,
            line: Some(1),
        }),
        ..Finding::new(Rule::Occupancy, level, name.into(), Evidence::default())
    }
}

fn report(findings: Vec<Finding>) -> Report {
    let mut report = Report::unjudged(&Measurement::default(), &Scope::default(), Vec::new());
    report.findings = findings;
    report.renew_verdict();
    report
}

/// Errors with these values, and more notices than any page has room for.
fn crowded(values: std::ops::Range<u32>) -> Report {
    let errors = values.map(|n| mended(Level::Error, &format!("k{n}"), "a.cu", n));
    let notice = |n| {
        Finding::new(
            Rule::Registers,
            Level::Notice,
            format!("calm{n}").into(),
            Evidence::default(),
        )
    };
    report(errors.chain((0..2000).map(notice)).collect())
}

fn unfolded(markdown: &str) -> String {
    let parts = markdown.split("</details>");
    parts
        .filter_map(|part| part.split("<details>").next())
        .collect()
}

fn comment(reports: &[Report]) -> String {
    let page = Page {
        files_url: None,
        room: 60_000,
    };
    let comment = Comment {
        project: None,
        reports,
        head: "abc",
        run_url: "url",
        absence: None,
        offer: Offer::Accept,
    };
    let text = comment.markdown(page);
    assert!(text.len() <= page.room, "{}", text.len());
    unfolded(&text)
}

#[test]
fn each_recommended_fix_is_shown_once() {
    let report = report(vec![
        mended(Level::Error, "mix<0>", "a.cu", 1),
        mended(Level::Error, "mix<1>", "a.cu", 1),
        mended(Level::Error, "mix<2>", "a.cu", 2),
        mended(Level::Error, "mix<3>", "b.cu", 3),
        mended(Level::Error, "mix", "a.cu", 4),
        mended(Level::Warning, "stir", "a.cu", 5),
    ]);
    for open in [
        unfolded(&markdown::report(&report, Page::UNBOUNDED)),
        comment(&[report]),
    ] {
        assert_eq!(open.matches("🔴 **").count(), 3, "{open}");
        for value in 1..=5 {
            assert_eq!(
                open.matches(&format!("+patch {value}.")).count(),
                1,
                "{open}"
            );
        }
    }
}

#[test]
fn errors_take_their_room_first_in_any_number_of_variants() {
    for counts in [&[500][..], &[2; 40], &[450, 1, 1, 1], &[1, 1, 1, 450]] {
        let mut total = 0;
        let next = |count: &u32| {
            crowded(
                total..{
                    total += count;
                    total
                },
            )
        };
        let open = comment(&Vec::from_iter(counts.iter().map(next)));
        for n in 0..total {
            assert!(open.contains(&format!("`k{n}`")), "{n} of {counts:?}");
            assert!(
                open.contains(&format!("`__maxnreg__({n})`")),
                "{n} of {counts:?}"
            );
        }
    }
    let open = comment(&[crowded(0..5000), crowded(5000..5001)]);
    assert!(open.contains("more did not fit") && open.contains("`k5000`"));
}

#[test]
fn no_error_about_the_run_is_folded() {
    let gaps = (0..9).map(|n| Code::BuildFailed.says(format!("gap{n}")));
    let report = Report::unjudged(&Measurement::default(), &Scope::default(), gaps.collect());
    assert_eq!(comment(&[report]).matches("🔴 gap").count(), 9);
}
