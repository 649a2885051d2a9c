//! Markdown in which other people's text stays text, and which stays within a size.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::util::inert::{inert_lines, is_active};

/// Names of deep templates run to kilobytes.
const LONGEST_CODE: usize = 200;
const LONGEST_PROSE: usize = 1500;

/// Shortens to `limit` characters. Names differ most at their ends, so the middle goes.
pub fn shorten(text: &str, limit: usize) -> String {
    let count = text.chars().count();
    if count <= limit {
        return text.to_owned();
    }
    let tail = limit / 3;
    let head = text.chars().take(limit - tail - 1);
    head.chain(['…'])
        .chain(text.chars().skip(count - tail))
        .collect()
}

fn one_line(text: &str) -> String {
    text.replace(is_active, " ")
}

/// A run of backticks longer than any in the text.
fn backticks(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// Inline code, safe in a table's cell too. GitHub finds no mention or link in code.
pub fn code(text: &str) -> String {
    whole_code(&shorten(text, LONGEST_CODE))
}

fn whole_code(text: &str) -> String {
    let text = one_line(text);
    // A table is cut at pipes before backticks are read.
    if text.contains('|') || text.trim().is_empty() {
        return html_code(&text);
    }
    let ticks = backticks(&text, 1);
    let pad = if ticks.len() > 1 { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// Inline code for where backticks do not work.
pub fn html_code(text: &str) -> String {
    let entity = |c: char| match c {
        // E-mail addresses are found after entities are read, but not across a tag.
        '@' => "&#64;<wbr>".to_owned(),
        _ if is_active(c) => " ".to_owned(),
        _ if c.is_ascii_punctuation() => format!("&#{};", u32::from(c)),
        _ => c.to_string(),
    };
    format!(
        "<code>{}</code>",
        text.chars().map(entity).collect::<String>()
    )
}

/// A sentence. What it holds in backticks becomes code, and so does any word that Markdown or
/// GitHub would act on: an escape alone does not stop a mention.
pub fn prose(text: &str) -> String {
    let text = one_line(&shorten(text, LONGEST_PROSE));
    let mut out = String::new();
    let mut rest = text.as_str();
    while let Some((before, (quoted, after))) = rest
        .split_once('`')
        .and_then(|(before, tail)| Some((before, tail.split_once('`')?)))
    {
        push_words(&mut out, before);
        push_code(&mut out, quoted);
        rest = after;
    }
    push_words(&mut out, rest);
    out.trim().to_owned()
}

fn push_code(out: &mut String, text: &str) {
    if out.ends_with('`') {
        out.push(' ');
    }
    out.push_str(&whole_code(text));
}

fn push_words(out: &mut String, text: &str) {
    for piece in text.split_inclusive(' ') {
        let word = piece.trim_end_matches([' ', '.', ',', ';', ':']);
        match is_plain(word) {
            true => out.push_str(word),
            false => push_code(out, word),
        }
        out.push_str(&piece[word.len()..]);
    }
}

fn is_plain(word: &str) -> bool {
    let lower = word.to_ascii_lowercase();
    word.chars()
        .all(|c| !c.is_ascii_punctuation() || "\"%'()+,-./;=?_".contains(c))
        && word
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .all(|part| part.trim_matches('_') == part)
        && !lower.contains("www.")
        && !lower.contains("gh-")
}

/// A fenced block, which no line of the text can close.
pub fn block(language: &str, text: &str) -> String {
    let (fence, text) = (backticks(text, 3), &inert_lines(text));
    format!(
        "{fence}{language}\n{}\n{fence}\n\n",
        text.strip_suffix('\n').unwrap_or(text)
    )
}

/// `summary` is HTML: other people's text goes through [`html_code`].
pub fn folded(summary: &str, body: &str) -> String {
    format!("<details><summary>{summary}</summary>\n\n{body}</details>\n\n")
}

/// Joins the first items that fit in `room` bytes, and counts them.
pub fn fit(items: impl IntoIterator<Item = String>, room: usize) -> (String, usize) {
    let (mut text, mut count) = (String::new(), 0);
    for item in items {
        if text.len() + item.len() > room {
            break;
        }
        text.push_str(&item);
        count += 1;
    }
    (text, count)
}

/// Makes text safe in a URL's path or query. Slashes stay.
pub fn url_path(text: &str) -> String {
    const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'.')
        .remove(b'-')
        .remove(b'_');
    utf8_percent_encode(text, UNSAFE).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_cannot_be_left() {
        assert_eq!(code("scan<1, true>"), "`scan<1, true>`");
        assert_eq!(code("a`` @all\n# b"), "``` a`` @all # b ```");
        assert_eq!(
            code(r"operator\|*"),
            "<code>operator&#92;&#124;&#42;</code>"
        );
        assert_eq!(code("a@b.co|"), "<code>a&#64;<wbr>b&#46;co&#124;</code>");
        assert_eq!(block("diff", "```\n"), "````diff\n```\n````\n\n");
    }

    #[test]
    fn prose_turns_active_words_into_code() {
        let plain = "56 → 72 registers on sm_70: 36 → 28 warps (-22%); see a/b.cu.";
        assert_eq!(prose(plain), plain);
        assert_eq!(
            prose("ask @all, see #1 or <img src=x> [a](b) _c_ www.x.org"),
            "ask `@all`, see `#1` or `<img` `src=x>` `[a](b)` `_c_` `www.x.org`"
        );
        assert_eq!(prose("run `a *`*b* `c"), "run `a *` `*b*` `` `c ``");
    }

    #[test]
    fn shortening_keeps_both_ends() {
        assert_eq!(shorten("αβγδεζηθικ", 6), "αβγ…ικ");
        assert_eq!(shorten("αβγδεζ", 6), "αβγδεζ");
    }
}
