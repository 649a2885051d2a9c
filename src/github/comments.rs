//! The bot's side of a pull request's conversation: one sticky report, and replies.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::api::{Comment, Repository};
use crate::util::console;

/// GitHub takes 65,536 characters; this is in bytes, and leaves a margin.
pub const ROOM: usize = 60_000;

/// What the sticky comment reported on, hidden in its first line.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub head: String,
    pub run: u64,
    pub artifacts: Vec<u64>,
    /// The baselines' folder, so that the projects of one repository get a comment each.
    pub home: String,
}

impl Marker {
    const START: &str = "<!-- regguard report ";
    const END: &str = " -->";

    pub fn print(&self) -> String {
        format!(
            "{}{}{}",
            Self::START,
            json!(self).to_string().replace('>', r"\u003e"),
            Self::END
        )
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
    repository: &'a Repository,
    pub pull: u64,
    /// Anyone can paste a marker, so only this author's count.
    pub own_login: String,
}

impl<'a> Conversation<'a> {
    pub fn open(repository: &'a Repository, pull: u64) -> Result<Self> {
        Ok(Self {
            repository,
            pull,
            own_login: repository.own_login()?,
        })
    }

    fn path(&self) -> String {
        self.repository
            .path(&format!("issues/{}/comments", self.pull))
    }

    fn own_comments(&self) -> Result<impl Iterator<Item = Comment>> {
        let all: Vec<Comment> = self.repository.client.list(&self.path(), None)?;
        Ok(all
            .into_iter()
            .filter(|comment| comment.is_by(&self.own_login)))
    }

    pub fn sticky(&self, home: &str) -> Result<Option<Sticky>> {
        Ok(self.own_comments()?.find_map(|comment| {
            let marker = Marker::parse(&comment.body).filter(|marker| marker.home == home)?;
            Some(Sticky { comment, marker })
        }))
    }

    /// Edits the `earlier` report, or posts the first one.
    pub fn publish(&self, earlier: Option<&Sticky>, marker: &Marker, text: &str) -> Result<()> {
        let body = format!("{}\n{}", marker.print(), text.trim_end());
        let client = &self.repository.client;
        match earlier {
            Some(earlier) if earlier.comment.body == body => Ok(()),
            Some(earlier) => {
                let path = self
                    .repository
                    .path(&format!("issues/comments/{}", earlier.comment.id));
                client.patch(&path, &json!({"body": body}))
            }
            None => client.post(&self.path(), &json!({"body": body}), || {
                Ok(self.sticky(&marker.home)?.is_some())
            }),
        }
    }

    /// Answers a command. A job that is run again does not repeat itself.
    pub fn reply(&self, to: &Comment, text: &str) -> Result<()> {
        let body = format!("<!-- regguard reply to {} -->\n{}", to.id, text.trim_end());
        let exists = || {
            Ok(self
                .own_comments()?
                .any(|comment| comment.body.trim_end() == body))
        };
        if exists()? {
            return Ok(());
        }
        self.repository
            .client
            .post(&self.path(), &json!({"body": body}), exists)
    }

    /// A reaction is a courtesy, so a failure is only noted.
    pub fn react(&self, to: &Comment, content: &str) {
        let path = self
            .repository
            .path(&format!("issues/comments/{}/reactions", to.id));
        if let Err(error) = self
            .repository
            .client
            .post(&path, &json!({"content": content}), || Ok(false))
        {
            console::note(format_args!("could not react to the comment: {error:#}"));
        }
    }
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
        };
        let printed = marker.print();
        assert_eq!(printed.matches("-->").count(), 1);
        assert_eq!(Marker::parse(&format!("text\n{printed}")), None);
        assert_eq!(Marker::parse(&format!("{printed}\r\ntext")), Some(marker));
    }
}
