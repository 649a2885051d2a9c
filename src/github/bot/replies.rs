//! What the bot answers, and what its commit says.

use itertools::Itertools;

use super::plan::Plan;
use crate::github::api::WORKFLOW_LOGIN;
use crate::github::comments::ROOM;
use crate::github::commit::File;
use crate::report::markup::{block, code, prose, shorten};
use crate::util::diff;

pub const HELP: &str = "\
| Comment | Effect |
|:--|:--|
| `/regguard accept` | Commits the reported figures to this branch as the new baseline |
| `/regguard accept SHA` | The same, only if that commit was reported. A fork needs the whole SHA |
| `/regguard accept [SHA] GLOB...` | Accepts only the kernels that match, as in `/regguard accept gemm* \"scan<1, 2>\"` |
| `/regguard help` | Shows this |

A command is the first line of a new comment, and remarks go below it. Accepting needs write access.";

pub const FAILED: &str = "**The bot could not finish:**";

const MOST_LISTED: usize = 20;
const MOST_REMARKS: usize = 5;

pub fn declined(reason: &str) -> String {
    format!("**Not accepted:** {}", prose(reason))
}

pub fn failed(error: &str) -> String {
    format!(
        "{FAILED} {}\n\nUnless the branch has its commit, repeat the command.",
        prose(error)
    )
}

fn listed(all: &[String]) -> String {
    let mut lines = Vec::from_iter(all.iter().take(MOST_LISTED).map(|line| shorten(line, 300)));
    lines.extend(
        (all.len() > MOST_LISTED).then(|| format!("… and {} more", all.len() - MOST_LISTED)),
    );
    lines.join("\n")
}

/// What a new baseline leaves red or loses, and what it leaves out.
pub fn remarks(plan: &Plan) -> String {
    let mut text = String::new();
    if !plan.still_failing.is_empty() {
        text += "**The gate will still fail** on what was not accepted, or is a limit of the policy, such as a `budget`:\n\n";
        text += &block("", &listed(&plan.still_failing));
    }
    for (lead, remarks) in [
        ("Not accepted", &plan.left_out),
        ("Warning", &plan.warnings),
    ] {
        let remarks = remarks.iter().take(MOST_REMARKS);
        text.extend(
            remarks.map(|remark| format!("**{lead}:** {}\n\n", prose(&shorten(remark, 500)))),
        );
    }
    text
}

/// `cause` is the last line.
pub fn commit_body(changes: &[String], measured: &str, cause: &str) -> String {
    // In a commit's message, GitHub acts on `@name`, `fixes #1`, links and `[skip ci]`.
    // The indent keeps a line from being a trailer.
    let quiet = listed(changes)
        .replace(['@', '#'], " ")
        .replace("://", ": //")
        .replace('[', "(")
        .replace(']', ")");
    let indented = |line: &str| format!("  {}", line.replace(char::is_control, " "));
    let quiet = quiet.lines().map(indented).join("\n");
    format!("{quiet}\n\nMeasured for {measured}.\n{cause}")
}

fn how_checks_start(own_login: &str) -> &'static str {
    match own_login {
        WORKFLOW_LOGIN => {
            "GitHub holds back the checks of a workflow's own commit: press **Approve workflows to run** below. \
             Where there is no such button, close and reopen this pull request."
        }
        _ => "The checks now run on that commit.",
    }
}

pub fn committed(sha: &str, changes: &[String], remarks: &str, own_login: &str) -> String {
    format!(
        "**Accepted** in {sha}.\n\n{}{remarks}{} Pull the branch before you push again.",
        block("", &listed(changes)),
        how_checks_start(own_login)
    )
}

/// What stands above the report in the bot's own pull request.
pub fn proposal(branch: &str, has_failed: bool, plan: &Plan, own_login: &str) -> String {
    let lead = match has_failed {
        true => format!(
            "The gate fails on {}. Merge this to accept the new figures, or fix the cause and close it.",
            code(branch)
        ),
        false => format!(
            "The baseline of {} is out of date. Merge this to record its figures.",
            code(branch)
        ),
    };
    format!(
        "{lead}\n\n{}{}{}\n\n",
        block("", &listed(&plan.changes)),
        remarks(plan),
        how_checks_start(own_login)
    )
}

/// For a branch that the bot cannot write to. `script` does the same as the patch, where that is too large.
pub fn patch(reason: &str, files: &[File], script: &str, remarks: &str) -> String {
    // Every line of a patch has a prefix, so none can end the here-document.
    let patch: String = files
        .iter()
        .map(|file| diff::patch(&file.path, file.old.as_deref(), &file.new))
        .collect();
    let command = block(
        "diff",
        &format!("git apply --index <<'PATCH'\n{patch}PATCH"),
    );
    let command = if command.len() + remarks.len() < ROOM - 5000 {
        command
    } else {
        block("sh", script)
    };
    format!(
        "**Accepted, but the bot cannot write to this branch:** {}\n\n\
         {remarks}The author can paste this into a shell at the repository's root, then commit and push:\n\n{command}",
        prose(reason)
    )
}
