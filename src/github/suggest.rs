//! Verified source fixes as suggested changes, each offered once.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::api::{ChangedFile, Comment, Pull, Repository};
use crate::model::{Finding, Fix, FixStatus, SourceEdit};
use crate::report::SPEED_NOT_MEASURED;
use crate::report::markup::{block, code, prose};
use crate::report::sentence::Sentence;
use crate::util::digest::digest;

/// The most suggestions in one review. More would bury it.
const MOST: usize = 10;
const LONGEST_EDIT: usize = 10_000;

struct Suggestion<'a> {
    finding: &'a Finding,
    fix: &'a Fix,
    edit: &'a SourceEdit,
}

/// Posts, as one review, the suggestions that are in the diff and were not made before.
pub fn post(
    repository: &Repository,
    pull: &Pull,
    own_login: &str,
    findings: &[&Finding],
) -> Result<()> {
    let mut suggestions = verified(findings);
    if suggestions.is_empty() {
        return Ok(());
    }
    let path = |tail| format!("pulls/{}/{tail}", pull.number);
    let made = || -> Result<HashSet<String>> {
        let comments: Vec<Comment> = repository.client.list(&path("comments"), None)?;
        let own = comments.iter().filter(|comment| comment.is_by(own_login));
        Ok(own
            .filter_map(|comment| comment.body.lines().next())
            .map(str::to_owned)
            .collect())
    };
    let (files, earlier) = (repository.changed_files(pull.number)?, made()?);
    suggestions.retain(|s| is_in_diff(s.edit, &files) && !earlier.contains(&s.marker()));
    suggestions.truncate(MOST);
    let Some(first) = suggestions.first() else {
        return Ok(());
    };
    let is_timed = suggestions.iter().all(|s| s.fix.time_ratio.is_some());
    let speed = if is_timed {
        "It timed them too."
    } else {
        SPEED_NOT_MEASURED
    };
    let review = json!({
        "commit_id": pull.head.sha,
        "event": "COMMENT",
        "body": format!("regguard compiled each of these changes. {speed}"),
        "comments": suggestions.iter().map(Suggestion::json).collect::<Vec<_>>(),
    });
    repository.client.post(&path("reviews"), &review, || {
        Ok(made()?.contains(&first.marker()))
    })
}

/// One verified edit for each line, unless another variant's trial rejected the same fix.
fn verified<'a>(findings: &[&'a Finding]) -> Vec<Suggestion<'a>> {
    let with_status = |status| {
        let fixes = findings
            .iter()
            .flat_map(|&finding| finding.fixes.iter().map(move |fix| (finding, fix)));
        fixes.filter(move |(_, fix)| fix.status == status)
    };
    // A rejected fix has no edit to compare.
    let key = |finding: &'a Finding, fix: &Fix| (&finding.name, fix.kind, fix.value);
    let rejected: HashSet<_> = with_status(FixStatus::Rejected)
        .map(|(finding, fix)| key(finding, fix))
        .collect();
    let all = with_status(FixStatus::Verified).filter_map(|(finding, fix)| {
        Some(Suggestion {
            finding,
            fix,
            edit: fix.edit.as_ref()?,
        })
    });
    let mut all = Vec::from_iter(all);
    // One edit may serve several instantiations.
    let harmful: HashSet<_> = all
        .iter()
        .filter(|s| rejected.contains(&key(s.finding, s.fix)))
        .map(|s| s.edit)
        .collect();
    all.retain(|s| !harmful.contains(s.edit) && s.edit.new.len() <= LONGEST_EDIT);
    let place = |s: &Suggestion<'a>| (&s.edit.path, s.edit.line);
    all.into_iter().unique_by(place).collect()
}

impl Suggestion<'_> {
    /// Without the line's number, which later pushes move.
    fn marker(&self) -> String {
        let key = json!([
            self.finding.name,
            self.edit.path,
            self.edit.old,
            self.edit.new
        ]);
        format!("<!-- regguard suggestion {} -->", digest(&key.to_string()))
    }

    fn json(&self) -> Value {
        let Self { finding, fix, edit } = self;
        let body = format!(
            "{}\n{}: {}\n\n{}Verified: {}",
            self.marker(),
            code(&finding.name),
            prose(&Sentence::of(finding).to_string()),
            block("suggestion", &edit.new.lines().join("\n")),
            prose(fix.note.as_deref().unwrap_or("it removes this finding.")),
        );
        let last = edit.line as usize + edit.old.lines().count() - 1;
        let mut comment = json!({"path": edit.path, "line": last, "side": "RIGHT", "body": body});
        if last > edit.line as usize {
            comment["start_line"] = edit.line.into();
            comment["start_side"] = "RIGHT".into();
        }
        comment
    }
}

/// Whether one hunk shows exactly these lines at this place. The edit was made on the merge
/// commit, where they may stand elsewhere.
fn is_in_diff(edit: &SourceEdit, files: &[ChangedFile]) -> bool {
    let old: Vec<&str> = edit.old.lines().collect();
    let shows = |hunk: &str| {
        let mut lines = hunk.lines();
        let (_, range) = lines.next()?.split_once('+')?;
        let start: u32 = range.split([',', ' ']).next()?.parse().ok()?;
        let right = lines.filter_map(|line| line.strip_prefix([' ', '+']));
        let there = right
            .skip(edit.line.checked_sub(start)? as usize)
            .take(old.len());
        Some(there.eq(old.iter().map(|line| line.trim_end_matches('\r'))))
    };
    let patch = files
        .iter()
        .find(|file| file.filename == edit.path)
        .and_then(|file| file.patch.as_ref());
    !old.is_empty()
        && patch.is_some_and(|patch| patch.split("\n@@").any(|hunk| shows(hunk) == Some(true)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fix_that_another_variant_rejected_is_not_suggested() {
        use crate::model::{Evidence, FixKind, Level, Rule};
        let finding = |name: &str, status, value| {
            let edit = SourceEdit {
                path: "k.cu".into(),
                line: 1,
                old: "a".into(),
                new: "b".into(),
            };
            let fix = Fix {
                kind: FixKind::Maxnreg,
                value,
                text: String::new(),
                status,
                recommended: false,
                result: None,
                time_ratio: None,
                note: None,
                patch: None,
                edit: (status == FixStatus::Verified).then_some(edit),
                build_line: None,
            };
            Finding {
                fixes: vec![fix],
                ..Finding::new(
                    Rule::Occupancy,
                    Level::Error,
                    name.into(),
                    Evidence::default(),
                )
            }
        };
        let [one, two] = ["k<1>", "k<2>"].map(|name| finding(name, FixStatus::Verified, 56));
        let beside = |other: Finding| verified(&[&one, &two, &other]).len();
        assert_eq!(beside(finding("k<2>", FixStatus::Rejected, 56)), 0);
        assert_eq!(beside(finding("k<3>", FixStatus::Rejected, 56)), 1);
    }

    #[test]
    fn an_edit_must_match_the_right_side_of_one_hunk() {
        let patch = "@@ -1,2 +1,2 @@\n a\n-x\n+b\n@@ -9 +9,2 @@ a+b\n i\n+j";
        let files = [ChangedFile {
            filename: "k.cu".into(),
            patch: Some(patch.into()),
        }];
        let shown = |path: &str, line, old: &str| {
            is_in_diff(
                &SourceEdit {
                    path: path.into(),
                    line,
                    old: old.into(),
                    new: String::new(),
                },
                &files,
            )
        };
        assert!(shown("k.cu", 1, "a\nb") && shown("k.cu", 10, "j"));
        assert!(!shown("k.cu", 2, "x") && !shown("k.cu", 9, "j") && !shown("k.cu", 2, "b\ni"));
        assert!(!shown("other.cu", 1, "a") && !shown("k.cu", 1, ""));
    }
}
