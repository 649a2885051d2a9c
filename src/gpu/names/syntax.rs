//! Taking a stable name apart.

use std::borrow::Cow;

pub const ANONYMOUS: &str = "(anonymous namespace)";

/// Whether this name is a symbol that the demangler refused.
pub fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z")
}

/// Each byte's position, with the number of brackets around it. A bracket is outside itself.
fn nesting(name: &str) -> impl Iterator<Item = (usize, u8, usize)> {
    // `<` and `>` inside parentheses may be operators, so only parentheses count there.
    let (mut angles, mut rounds) = (0_usize, 0_usize);
    name.bytes().enumerate().map(move |(at, byte)| {
        let before = angles + rounds;
        match byte {
            b'(' | b'{' | b'[' => rounds += 1,
            b')' | b'}' | b']' => rounds = rounds.saturating_sub(1),
            b'<' if rounds == 0 => angles += 1,
            b'>' if rounds == 0 => angles = angles.saturating_sub(1),
            _ => {}
        }
        (at, byte, before.min(angles + rounds))
    })
}

fn outermost(name: &str, wanted: u8) -> impl Iterator<Item = usize> {
    nesting(name)
        .filter(move |&(_, byte, depth)| byte == wanted && depth == 0)
        .map(|(at, ..)| at)
}

/// `f<int>(float*)` as `f<int>`.
pub fn without_parameters(name: &str) -> &str {
    let plain = name.strip_suffix(" const").unwrap_or(name);
    let open = plain
        .ends_with(')')
        .then(|| outermost(plain, b'(').last())
        .flatten();
    // The first pair after `operator` is part of its name.
    open.filter(|&at| at > 0 && !name[..at].ends_with("::operator"))
        .map_or(name, |at| &name[..at])
}

/// `void f<int>(float*)` as `f<int>(float*)`.
pub fn without_return_type(name: &str) -> &str {
    let head = without_parameters(name);
    let head = head.find("operator").map_or(head, |at| &head[..at]);
    outermost(head, b' ')
        .last()
        .map_or(name, |at| &name[at + 1..])
}

/// Drops every parameter list, also those of functions and lambdas among template arguments.
pub fn without_any_parameters(name: &str) -> String {
    let mut plain = String::with_capacity(name.len());
    let mut depth = 0_usize;
    let mut last = ' ';
    for c in name.chars() {
        match c {
            '(' if depth > 0 || last.is_alphanumeric() || matches!(last, '_' | '>') => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => plain.push(c),
            _ => {}
        }
        last = c;
    }
    plain
}

/// Drops the numbers of lambdas and regions, and returns them apart.
pub fn unnumbered(name: &str) -> (String, Vec<u32>) {
    let mut parts = name.split('#');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    let mut numbers = Vec::new();
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
        numbers.extend(part[..part.len() - rest.len()].parse::<u32>());
        plain.push_str(rest);
    }
    (plain, numbers)
}

/// What the name of a lambda or a region shares with those whose numbers shift with its own.
pub fn series(name: &str) -> Option<String> {
    name.contains('#').then(|| unnumbered(name).0)
}

/// Drops every namespace: `a::f<b::T>` as `f<T>`. The function around a lambda or region stays.
pub fn unqualified(name: &str) -> String {
    let name = name.replace(ANONYMOUS, "anonymous");
    let mut plain = String::with_capacity(name.len());
    let mut parts = name.split("::").peekable();
    while let Some(part) = parts.next() {
        let is_qualifier = parts.peek().is_some_and(|next| !next.starts_with('{'));
        let word = |c: char| is_qualifier && (c.is_alphanumeric() || c == '_');
        plain.push_str(part.trim_end_matches(word));
    }
    plain
}

/// `f<a, b<c, d>>` as `f` and its two template arguments. The name must hold no parameters.
pub fn split_arguments(name: &str) -> (&str, Vec<&str>) {
    let open = name
        .ends_with('>')
        .then(|| outermost(name, b'<').last())
        .flatten();
    let Some(open) = open else {
        return (name, Vec::new());
    };
    (&name[..open], split_list(&name[open + 1..name.len() - 1]))
}

/// `a, b<c, d>` as its two items.
pub fn split_list(list: &str) -> Vec<&str> {
    let mut start = 0;
    let ends = outermost(list, b',').chain([list.len()]);
    let items = ends.map(|end| list[std::mem::replace(&mut start, end + 1)..end].trim());
    items.filter(|item| !item.is_empty()).collect()
}

/// What the instantiations and overloads of one function share: `a::f<int>(int)` as `a::f`.
pub fn template(name: &str) -> Cow<'_, str> {
    if is_mangled(name) {
        return mangled_path(name).map_or(Cow::Borrowed(name), Cow::Owned);
    }
    if !name.contains(['<', '(']) {
        return Cow::Borrowed(name);
    }
    let mut path = Vec::new();
    let mut keep = true;
    for (at, byte, depth) in nesting(name) {
        if depth == 0 && matches!(byte, b'<' | b'(') {
            keep = byte == b'(' && (at == 0 || name[..at].ends_with("::"));
        }
        if keep {
            path.push(byte);
        }
        keep |= depth == 0 && matches!(byte, b'>' | b')');
    }
    Cow::Owned(String::from_utf8_lossy(&path).into_owned())
}

/// `3abcd` as `abc` and `d`.
pub fn split_counted(text: &str) -> Option<(&str, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.split_at_checked(text[..text.len() - rest.len()].parse().ok()?)
}

/// The identifiers at the start of a mangled symbol: `_ZN1a1fI...` as `a::f`.
fn mangled_path(symbol: &str) -> Option<String> {
    let mut rest = symbol.strip_prefix("_Z")?;
    let nested = rest.starts_with('N');
    rest = rest.trim_start_matches(['N', 'K', 'L']);
    let mut path = Vec::new();
    while nested || path.is_empty() {
        let Some((part, tail)) = split_counted(rest) else {
            break;
        };
        path.push(if part.starts_with("_GLOBAL__N") {
            ANONYMOUS
        } else {
            part
        });
        rest = tail;
    }
    (!path.is_empty()).then(|| path.join("::"))
}
