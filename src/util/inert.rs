//! Other people's text, with nothing in it that a terminal or a page would act on.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Whether the character could end a line, start an escape sequence, or reorder the text around it.
pub fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn without(text: &str, is_replaced: impl Fn(char) -> bool) -> Cow<'_, str> {
    match text.contains(&is_replaced) {
        true => text.replace(is_replaced, "\u{fffd}").into(),
        false => text.into(),
    }
}

/// Replaces each active character, line ends included, with U+FFFD.
pub fn inert(text: &str) -> Cow<'_, str> {
    without(text, is_active)
}

/// As [`inert`], but keeps tabs and line ends, without which a patch would not apply.
pub fn inert_lines(text: &str) -> String {
    let lines = text
        .split("\r\n")
        .map(|part| without(part, |c| is_active(c) && !matches!(c, '\n' | '\t')));
    Vec::from_iter(lines).join("\r\n")
}

/// Breaks up, with a space, what GitHub's runner would take for a command: `::` that starts a line, and
/// `##[` anywhere. The runner's comparison skips invisible characters, so this does too.
pub fn defuse(text: &str) -> Cow<'_, str> {
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        let invisible = r"(?:\x1b\[[0-9;]*m|[\p{Cf}\p{Cc}--\r\n])";
        Regex::new(&format!(
            r"(?mR)(^(?:{invisible}|\s)*:){invisible}*(:)|(#{invisible}*#){invisible}*(\[)"
        ))
        .unwrap()
    });
    COMMAND.replace_all(text, "$1$3 $2$4")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_line_ends_and_tabs_stay() {
        assert_eq!(
            inert("a\x1b[2J\u{202e}→\n"),
            "a\u{fffd}[2J\u{fffd}→\u{fffd}"
        );
        assert_eq!(
            inert_lines("a\tb\r\nc\rd\u{9b}\n"),
            "a\tb\r\nc\u{fffd}d\u{fffd}\n"
        );
    }
}
