//! What a comment asks of the bot.

const NAME: &str = "/regguard";
/// No kernel's name ends in one.
const FULL_STOPS: [char; 2] = ['.', '!'];

#[derive(Debug, PartialEq, Eq)]
pub enum Command {
    Help,
    Accept(Accept),
    /// An `accept` with a quote left open.
    Unreadable,
    /// Anything else that is addressed to the bot.
    Unknown,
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
        let rest = line
            .get(..NAME.len())
            .filter(|start| start.eq_ignore_ascii_case(NAME))
            .map(|_| &line[NAME.len()..])?;
        if rest.starts_with(char::is_alphanumeric) {
            return None;
        }
        let (verb, words) = rest
            .trim_start()
            .split_once(char::is_whitespace)
            .unwrap_or((rest.trim_start(), ""));
        Some(match &*verb.trim_end_matches(FULL_STOPS).to_lowercase() {
            _ if !rest.is_empty() && !rest.starts_with(char::is_whitespace) => Self::Unknown,
            "" | "help" => Self::Help,
            "accept" => accept(words).map_or(Self::Unreadable, Self::Accept),
            _ => Self::Unknown,
        })
    }
}

fn accept(words: &str) -> Option<Accept> {
    // Backticks keep Markdown away from a `*`, and phones curl quotes.
    let words = words
        .trim_end()
        .trim_end_matches(FULL_STOPS)
        .replace(['`', '“', '”'], "\"");
    let mut globs = split(&words.replace(['\t', '\u{a0}'], " "))?;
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
    fn forgives_case_and_a_full_stop_but_guesses_no_verb() {
        for body in [
            "/regguard Accept",
            "/regguard accept.",
            "/Regguard ACCEPT! ",
        ] {
            assert_eq!(Command::parse(body), accept(None, &[]), "{body}");
        }
        assert_eq!(
            Command::parse("/regguard accept abcdef0 `a.` b."),
            accept(Some("abcdef0"), &["a.", "b"])
        );
        assert_eq!(Command::parse("/regguard"), Some(Command::Help));
        for body in [
            "/regguard acceptable",
            "/regguard accept?",
            "/regguard please accept",
            "/regguard-accept",
            "/regguard: accept",
        ] {
            assert_eq!(Command::parse(body), Some(Command::Unknown), "{body}");
        }
    }

    #[test]
    fn ignores_what_only_mentions_a_command() {
        let others = [
            "",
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
