//! The bot's side of a pull request's conversation: a sticky report for each project, and replies.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::api::{Comment, Repository};
use super::client::Client;
use super::page_url;
use crate::report::{comment, markdown::Page};
use crate::util::console;

/// GitHub takes 65,536 characters; this is in bytes, and leaves a margin.
pub const ROOM: usize = 60_000;

/// A report with links to its commit's files, in the room that is left below `lead`.
pub fn markdown(report: &comment::Comment, lead: &str) -> Result<String> {
    Ok(report.markdown(Page {
        files_url: Some(&page_url(&format!("blob/{}", report.head))?),
        room: ROOM.saturating_sub(lead.len()),
    }))
}

/// What the sticky comment reported on, hidden in its first line.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub head: String,
    pub run: u64,
    pub artifacts: Vec<u64>,
    /// The baselines' folder, so that the projects of one repository get a comment each.
    pub home: String,
    /// The pull request's base branch. Older markers have none of the keys from here on.
    pub base: Option<String>,
    /// The runs of other workflows that hold some of the artifacts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_runs: Vec<u64>,
    /// The policy that the project's step names, for a command that another project's step answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// The variants that did not pass, and that the base branch does not list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unlisted: Vec<String>,
    /// A job left no artifact.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
}

impl Marker {
    const START: &str = "<!-- regguard report ";
    const END: &str = " -->";

    pub fn runs(&self) -> Vec<u64> {
        [&[self.run], &self.other_runs[..]].concat()
    }

    pub fn is_against(&self, branch: &str) -> bool {
        self.base.as_ref().is_none_or(|base| base == branch)
    }

    pub fn print(&self) -> String {
        let json = json!(self).to_string().replace('>', r"\u003e");
        [Self::START, &json, Self::END].concat()
    }

    /// Only the first line counts: further down, a marker could be someone's quoted text.
    fn parse(body: &str) -> Option<Self> {
        let line = body.lines().next()?;
        serde_json::from_str(line.strip_prefix(Self::START)?.strip_suffix(Self::END)?).ok()
    }
}

pub struct Sticky {
    pub comment: Comment,
    pub marker: Marker,
}

pub struct Conversation<'a> {
    client: &'a Client,
    pub pull: u64,
    /// Anyone can paste a marker, so only this author's count.
    pub own_login: String,
}

impl<'a> Conversation<'a> {
    pub fn open(repository: &'a Repository, pull: u64) -> Result<Self> {
        Ok(Self {
            client: &repository.client,
            pull,
            own_login: repository.own_login()?,
        })
    }

    fn path(&self) -> String {
        format!("issues/{}/comments", self.pull)
    }

    fn comments(&self) -> Result<Vec<Comment>> {
        self.client.list(&self.path(), None)
    }

    /// The bot's first report for each project, and what looks like a report but is someone else's.
    pub fn stickies(&self) -> Result<(Vec<Sticky>, Vec<Sticky>)> {
        let all = self.comments()?.into_iter().filter_map(|comment| {
            let marker = Marker::parse(&comment.body)?;
            Some(Sticky { comment, marker })
        });
        let (mut own, others): (Vec<_>, _) =
            all.partition(|sticky| sticky.comment.is_by(&self.own_login));
        own.sort_by(|a, b| a.marker.home.cmp(&b.marker.home));
        own.dedup_by(|later, first| later.marker.home == first.marker.home);
        Ok((own, others))
    }

    pub fn sticky(&self, home: &str) -> Result<Option<Sticky>> {
        let (own, _) = self.stickies()?;
        Ok(own.into_iter().find(|sticky| sticky.marker.home == home))
    }

    /// Edits the `earlier` report, or posts the first one.
    pub fn publish(&self, earlier: Option<&Sticky>, marker: &Marker, text: &str) -> Result<()> {
        let body = format!("{}\n{}", marker.print(), text.trim_end());

        match earlier {
            Some(earlier) if earlier.comment.body == body => Ok(()),
            Some(earlier) => {
                let path = format!("issues/comments/{}", earlier.comment.id);
                self.client.patch(&path, &json!({"body": body}))
            }
            None => self.client.post(&self.path(), &json!({"body": body}), || {
                Ok(self.sticky(&marker.home)?.is_some())
            }),
        }
    }

    /// What the bot has answered to a command.
    pub fn replies(&self, to: &Comment) -> Result<Vec<String>> {
        let marker = reply_marker(to);
        let own = self
            .comments()?
            .into_iter()
            .filter(|comment| comment.is_by(&self.own_login));
        Ok(own
            .filter_map(|comment| Some(comment.body.strip_prefix(&marker)?.trim().to_owned()))
            .collect())
    }

    /// Answers a command. A job that is run again does not repeat itself.
    pub fn reply(&self, to: &Comment, text: &str) -> Result<()> {
        let body = format!("{}\n{}", reply_marker(to), text.trim());
        let exists = || Ok(self.replies(to)?.iter().any(|reply| reply == text.trim()));
        if exists()? {
            return Ok(());
        }
        self.client
            .post(&self.path(), &json!({"body": body}), exists)
    }

    /// A reaction is a courtesy, so a failure is only noted.
    pub fn react(&self, to: &Comment, content: &str) {
        let path = format!("issues/comments/{}/reactions", to.id);
        let body = json!({"content": content});
        if let Err(error) = self.client.post(&path, &body, || Ok(false)) {
            console::note(format_args!("could not react to the comment: {error:#}"));
        }
    }
}

fn reply_marker(to: &Comment) -> String {
    format!("<!-- regguard reply to {} -->", to.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_counts_only_as_the_first_line() {
        let marker = Marker {
            head: "abc".into(),
            run: 1,
            artifacts: vec![2, 3],
            home: "a-->b".into(),
            ..Marker::default()
        };
        let printed = marker.print();
        assert_eq!(printed.matches("-->").count(), 1);
        assert_eq!(Marker::parse(&format!("text\n{printed}")), None);
        assert_eq!(Marker::parse(&format!("{printed}\r\ntext")), Some(marker));
    }

    #[test]
    fn the_first_releases_marker_opens() {
        let text = r#"<!-- regguard report {"artifacts":[2],"head":"abc","home":"","run":1} -->"#;
        let marker = Marker::parse(text).unwrap();
        assert!(marker.is_against("main") && !marker.incomplete);
        assert_eq!(marker.runs(), [1]);
    }
}
