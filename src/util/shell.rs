//! Quoting and splitting for a POSIX shell.

use itertools::Itertools;

/// Words as a line for a POSIX shell.
pub fn command_line(words: &[impl AsRef<str>]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=,:+@%".contains(c);
    let quote = |word: &str| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => quoted(word),
    };
    words.iter().map(|word| quote(word.as_ref())).join(" ")
}

/// One shell word.
pub fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

/// The commands of a line, without its comment, and the `(` and `)` of its subshells. Quotes and substitutions stay whole.
pub fn commands(line: &str) -> Vec<&str> {
    let (mut found, mut start, mut closers) = (Vec::new(), 0, Vec::new());
    let (mut chars, mut last) = (line.char_indices(), ' ');
    while let Some((at, char)) = chars.next() {
        match (closers.last(), char) {
            (Some(&closer), _) if char == closer => drop(closers.pop()),
            (Some('\''), _) => {}
            (_, '\\') => drop(chars.next()),
            (open, '(') if last == '$' || open == Some(&')') => closers.push(')'),
            (Some('"'), '\'') => {}
            (_, '"' | '\'' | '`') => closers.push(char),
            (None, '#') if last.is_whitespace() => return [found, vec![&line[start..at]]].concat(),
            (None, '&') if last == '>' => {}
            (None, ';' | '&' | '|' | '(' | ')') => {
                found.push(&line[start..at]);
                found.extend(matches!(char, '(' | ')').then(|| &line[at..=at]));
                start = at + 1;
            }
            _ => {}
        }
        last = char;
    }
    found.push(&line[start..]);
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_is_split_only_where_the_shell_would() {
        let line = r#"(cd 'a;b' && x "it's; $(y "|")" \; `z;`) 2>&1|tee; w $((1))a#b # c; d"#;
        let mut found = super::commands(line);
        found.retain(|command| !command.trim().is_empty());
        let own = r#" x "it's; $(y "|")" \; `z;`"#;
        assert_eq!(
            found,
            ["(", "cd 'a;b' ", own, ")", " 2>&1", "tee", " w $((1))a#b "]
        );
    }
}
