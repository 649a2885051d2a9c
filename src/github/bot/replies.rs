//! What the bot answers, and what its commit says.

use crate::compare::shards::Variant;
use crate::github::api::{Pull, WORKFLOW_LOGIN};
use crate::github::artifact::{Leg, MEASUREMENT, PREFIX};
use crate::github::comments::ROOM;
use crate::github::commit::File;
use crate::report::markup::{block, prose, shorten};
use crate::util::{diff, shell};

pub const HELP: &str = "\
| Comment | Effect |
|:--|:--|
| `/regguard accept` | Commits the reported figures to this branch as the new baseline |
| `/regguard accept SHA` | The same, only if that commit was reported. A fork needs the whole SHA |
| `/regguard accept [SHA] GLOB...` | Accepts only the kernels that match, as in `/regguard accept gemm* \"scan<1, 2>\"` |
| `/regguard help` | Shows this |

A command is the first line of a new comment. Accepting needs write access.";

const LISTED_CHANGES: usize = 20;

pub fn declined(reason: &str) -> String {
    format!("**Not accepted:** {}", prose(reason))
}

pub fn failed(error: &str) -> String {
    format!(
        "**The bot could not finish:** {}\n\nUnless the branch has its commit, repeat the command.",
        prose(error)
    )
}

fn listed(changes: &[String]) -> String {
    let mut lines: Vec<String> = changes
        .iter()
        .take(LISTED_CHANGES)
        .map(|line| shorten(line, 300))
        .collect();
    if changes.len() > LISTED_CHANGES {
        lines.push("… the diff has the rest".to_owned());
    }
    lines.join("\n")
}

pub fn commit_body(login: &str, pull: &Pull, comment_url: &str, changes: &[String]) -> String {
    // In a commit's message, GitHub acts on `@name`, `fixes #1`, links and `[skip ci]`.
    // The indent keeps a line from being a trailer.
    let quiet = listed(changes)
        .replace(['@', '#'], " ")
        .replace("://", ": //")
        .replace('[', "(")
        .replace(']', ")");
    let quiet: Vec<String> = quiet
        .lines()
        .map(|line| format!("  {}", line.replace(char::is_control, " ")))
        .collect();
    format!(
        "{}\n\nMeasured for {}.\nAccepted by {login} in {comment_url}",
        quiet.join("\n"),
        pull.head.sha,
    )
}

pub fn committed(sha: &str, changes: &[String], own_login: &str) -> String {
    let next = match own_login {
        WORKFLOW_LOGIN => {
            "GitHub holds back the checks of a workflow's own commit: press **Approve workflows to run** below. \
             Where there is no such button, close and reopen this pull request."
        }
        _ => "The checks now run on that commit.",
    };
    format!(
        "**Accepted** in {sha}.\n\n{}{next} Pull the branch before you push again.",
        block("", &listed(changes))
    )
}

/// For a branch that the bot cannot write to.
pub fn patch(
    reason: &str,
    files: &[File],
    variants: &[Variant],
    run: u64,
    repository: &str,
    globs: &[String],
) -> String {
    // Every line of a patch has a prefix, so none can end the here-document.
    let patch: String = files
        .iter()
        .map(|file| diff::patch(&file.path, file.old.as_deref(), &file.new))
        .collect();
    let command = block(
        "diff",
        &format!("git apply --index <<'PATCH'\n{patch}PATCH"),
    );
    let command = if command.len() < ROOM - 5000 {
        command
    } else {
        block("sh", &download(variants, run, repository, globs))
    };
    format!(
        "**Accepted, but the bot cannot write to this branch:** {}\n\n\
         The author can paste this into a shell at the repository's root, then commit and push:\n\n{command}",
        prose(reason)
    )
}

/// The same update, where its patch is too large for a comment.
fn download(variants: &[Variant], run: u64, repository: &str, globs: &[String]) -> String {
    let quote = |word: &str| shell::command_line(&[word]);
    let only: String = globs
        .iter()
        .map(|glob| format!(" --only={}", quote(glob)))
        .collect();
    let mut steps = vec![format!(
        "d=$(mktemp -d) && gh run download {run} --repo {repository} --pattern '{PREFIX}*' --dir \"$d\""
    )];
    for variant in variants {
        let Some((_, gate_files)) = &variant.measured else {
            continue;
        };
        let partial = if gate_files.partial { " --partial" } else { "" };
        let inputs: String = variant
            .shards
            .iter()
            .map(|&shard| Leg {
                variant: variant.report.variant.clone(),
                shard,
            })
            .map(|leg| format!(" \"$d\"/{}/{MEASUREMENT}", leg.artifact_name()))
            .collect();
        steps.push(format!(
            "regguard update --baseline {}{partial}{only}{inputs}",
            quote(&gate_files.baseline_path)
        ));
    }
    steps.join(" &&\n")
}
