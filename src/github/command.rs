//! What a comment asks of the bot.

#[derive(Debug, PartialEq, Eq)]
pub enum Command {
    Help,
    Accept(Accept),
    /// An `accept` with a quote left open.
    Unreadable,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Accept {
    /// The commit that the writer saw, perhaps abbreviated, in lower case.
    pub sha: Option<String>,
    /// The kernels to accept; none means all.
    pub globs: Vec<String>,
}

impl Command {
    /// A command is a comment's first line. One that is quoted or only mentioned is not.
    pub fn parse(body: &str) -> Option<Self> {
        let line = body.trim_start().lines().next()?;
        let mut words = line.split_whitespace();
        match (words.next()?, words.next()?) {
            ("/regguard", "help") => Some(Self::Help),
            ("/regguard", "accept") => Some(accept(line).map_or(Self::Unreadable, Self::Accept)),
            _ => None,
        }
    }
}

fn accept(line: &str) -> Option<Accept> {
    // Backticks keep Markdown away from a `*`, and phones curl quotes.
    let line = line
        .replace(['`', '“', '”'], "\"")
        .replace(['\t', '\u{a0}'], " ");
    let mut globs = split(&line)?.split_off(2);
    let is_sha = |word: &String| {
        (7..=64).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let sha = globs
        .first()
        .is_some_and(is_sha)
        .then(|| globs.remove(0).to_lowercase());
    Some(Accept { sha, globs })
}

/// Splits at spaces outside quotes. A shell's rules would drop a glob's backslashes and all that
/// follows a `#`, and so accept more than was asked.
fn split(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut rest = line.trim_start();
    while let Some(first) = rest.chars().next() {
        let (word, tail) = match first {
            '"' | '\'' => rest[1..].split_once(first)?,
            _ => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
        };
        words.push(word.to_owned());
        rest = tail.trim_start();
    }
    Some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accept(sha: Option<&str>, globs: &[&str]) -> Option<Command> {
        Some(Command::Accept(Accept {
            sha: sha.map(str::to_owned),
            globs: globs.iter().map(|&glob| glob.to_owned()).collect(),
        }))
    }

    #[test]
    fn reads_the_commit_and_the_globs() {
        assert_eq!(
            Command::parse("/regguard accept\r\nIt is faster."),
            accept(None, &[])
        );
        assert_eq!(
            Command::parse(" /regguard  accept ABCDEF0 "),
            accept(Some("abcdef0"), &[])
        );
        assert_eq!(
            Command::parse(r"/regguard accept add `scan<1, 2>` 'a b' “c d” #1 e\*"),
            accept(None, &["add", "scan<1, 2>", "a b", "c d", "#1", r"e\*"])
        );
        assert_eq!(
            Command::parse("/regguard accept 'open"),
            Some(Command::Unreadable)
        );
        assert_eq!(Command::parse("/regguard help"), Some(Command::Help));
    }

    #[test]
    fn ignores_what_only_mentions_a_command() {
        let others = [
            "",
            "/regguard",
            "/regguard acceptable",
            "/regguardian accept",
            "> /regguard accept",
            "`/regguard accept`",
            "Should I write\n/regguard accept",
        ];
        for body in others {
            assert_eq!(Command::parse(body), None, "{body}");
        }
    }
}
