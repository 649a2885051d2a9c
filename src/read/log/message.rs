//! Parses one line of ptxas or nvlink, ignoring any prefix or suffix that a build tool added.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::figures::{Fields, Frame};
use super::lines::{after, number};

/// The longest symbol that is read.
pub const MAX_NAME_BYTES: usize = 256 << 10;

const ENTRY: &str = "Compiling entry function";
const PROPERTIES: &str = "Function properties for";
/// A fast path: most kernels have exactly this line.
const EMPTY_FRAME: &str = "    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads";

pub enum Message<'a> {
    /// `N bytes gmem`, with which one run of ptxas starts its report.
    Start,
    Entry {
        name: &'a str,
        arch: Option<&'a str>,
    },
    Properties(&'a str),
    Frame(Frame),
    Usage(Fields<'a>),
    CompileTime,
    LinkProperties {
        name: &'a str,
        target: Option<&'a str>,
    },
    LinkUsage(Fields<'a>),
    /// Any other information or warning from the two tools.
    Remark(&'a str),
    /// An error of theirs, from the tool's name on.
    Failure(&'a str),
    /// Part of a record that cannot be read.
    Unreadable,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Severity {
    Info,
    Warning,
    Error,
}

struct Tag<'a> {
    linker: bool,
    severity: Severity,
    /// From the tool's name on.
    whole: &'a str,
    body: &'a str,
}

/// `None` for a line that is not from ptxas or the linker.
pub fn parse(line: &str) -> Option<Message<'_>> {
    if line == EMPTY_FRAME {
        return Some(Message::Frame(Frame::default()));
    }
    let Some(tag) = tool_tag(line) else {
        return frame(line).or_else(|| record(bare_tag(line)?, false));
    };
    Some(match tag.severity {
        Severity::Error => Message::Failure(tag.whole),
        _ if is_torn(tag.body) => Message::Unreadable,
        Severity::Warning => Message::Remark(tag.body),
        Severity::Info => record(tag.body, tag.linker)
            .or_else(|| frame(tag.body))
            .unwrap_or_else(|| other_info(tag.body)),
    })
}

/// Whether the line starts as the tools print it, with nothing put before it.
pub fn is_unwrapped(line: &str) -> bool {
    line.starts_with("ptxas info") || (line.starts_with("    ") && line.ends_with("spill loads"))
}

fn tool_tag(line: &str) -> Option<Tag<'_>> {
    if let Some(body) = line.strip_prefix("ptxas info    : ") {
        return Some(Tag {
            linker: false,
            severity: Severity::Info,
            whole: line,
            body,
        });
    }
    tool_names(line).find_map(|(at, tool)| {
        let rest = &line[at + tool.len()..];
        let (severity, body) = severity(after(rest, ":").unwrap_or(rest))
            .or_else(|| severity(after_location(rest)?))?;
        Some(Tag {
            linker: tool.starts_with("nvlink"),
            severity,
            whole: &line[at..],
            body,
        })
    })
}

/// A tool calls itself by the name of its file, which may go on, as Triton's `ptxas-blackwell` does.
fn tool_names(text: &str) -> impl Iterator<Item = (usize, &str)> {
    const LONGEST_ENDING: usize = 32;
    static TOOLS: LazyLock<[Finder; 2]> = LazyLock::new(|| ["ptxas", "nvlink"].map(Finder::new));
    TOOLS.iter().flat_map(move |tool| {
        tool.find_iter(text.as_bytes()).map(move |at| {
            let end = at + tool.needle().len();
            let rest = &text.as_bytes()[end..];
            let mut ending = rest.iter().take(LONGEST_ENDING);
            let more = ending
                .position(|byte| !byte.is_ascii_alphanumeric() && !b"-_.".contains(byte))
                .filter(|&more| b"-_.".contains(&rest[0]) && rest[more] == b' ');
            (at, &text[at..end + more.unwrap_or(0)])
        })
    })
}

fn severity(text: &str) -> Option<(Severity, &str)> {
    [
        ("info :", Severity::Info),
        ("warning :", Severity::Warning),
        ("error :", Severity::Error),
        ("fatal :", Severity::Error),
    ]
    .into_iter()
    .find_map(|(word, severity)| Some((severity, after(text, word)?)))
}

/// Skips the ` x.ptx, line 7;` of a message about a place in the PTX.
fn after_location(text: &str) -> Option<&str> {
    let near = &text[..text.floor_char_boundary(1024)];
    let at = near.find(", line ").filter(|_| text.starts_with(' '))?;
    number(&text[at + ", line ".len()..])?.1.strip_prefix(';')
}

/// The JIT linker's lines name no tool.
fn bare_tag(line: &str) -> Option<&str> {
    line.rmatch_indices("info")
        .find_map(|(at, _)| after(&line[at..], "info :").filter(|body| starts_record(body)))
}

fn starts_record(body: &str) -> bool {
    let counts_registers = |word| {
        after(body, word)
            .and_then(number)
            .is_some_and(|(_, rest)| after(rest, "registers").is_some())
    };
    after(body, ENTRY).is_some()
        || after(body, PROPERTIES).is_some()
        || counts_registers("used")
        || counts_registers("Used")
}

/// Whether another line of the tools begins inside this one.
fn is_torn(body: &str) -> bool {
    memchr::memchr(b':', body.as_bytes()).is_some()
        && tool_names(body).any(|(at, tool)| severity(&body[at + tool.len()..]).is_some())
}

fn record(body: &str, linker: bool) -> Option<Message<'_>> {
    let message = if let Some(rest) = after(body, ENTRY) {
        entry(rest)
    } else if let Some(rest) = after(body, PROPERTIES) {
        properties(rest, linker)
    } else if after(body, "Compile time").is_some() {
        Some(Message::CompileTime)
    } else if after(body, "Used ").or(after(body, "used ")).is_some() {
        usage(body, linker)
    } else if after(number(body)?.1, "bytes gmem").is_some() {
        Some(if linker {
            Message::Remark(body)
        } else {
            Message::Start
        })
    } else if body.contains("register") {
        usage(body, linker)
    } else {
        return None;
    };
    Some(message.unwrap_or(Message::Unreadable))
}

/// Information that counts registers or memory in a form that is not known is not skipped.
fn other_info(body: &str) -> Message<'_> {
    let words: Vec<&str> = body.split([' ', ',']).filter(|w| !w.is_empty()).collect();
    let counts = words.windows(2).any(|pair| match pair {
        [count, "registers"] => number(count).is_some(),
        ["bytes", "smem" | "lmem"] => true,
        _ => false,
    });
    if counts && !body.contains('\'') {
        Message::Unreadable
    } else {
        Message::Remark(body)
    }
}

fn entry(text: &str) -> Option<Message<'_>> {
    let (quote, text) = open_quote(text)?;
    let (inside, tail) = text.rsplit_once(quote)?;
    let named_arch = inside.rsplit_once(quote).and_then(|(head, arch)| {
        let head = head.trim_ascii_end().strip_suffix("for")?;
        Some((head.trim_ascii_end().strip_suffix(quote)?, arch))
    });
    let (name, arch) = match named_arch {
        Some((name, arch)) if is_word(arch) => (name, Some(arch)),
        None if !inside.ends_with(' ') && !tail.trim().starts_with('f') => (inside, None),
        _ => return None,
    };
    (!name.is_empty()).then_some(Message::Entry { name, arch })
}

fn open_quote(text: &str) -> Option<(char, &str)> {
    let quote = text.chars().next().filter(|c| matches!(c, '\'' | '"'))?;
    Some((quote, &text[1..]))
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

fn properties(text: &str, linker: bool) -> Option<Message<'_>> {
    let Some((quote, text)) = open_quote(text) else {
        let name = unquoted_name(text);
        return (!name.is_empty() && !linker).then_some(Message::Properties(name));
    };
    let (name, tail) = text.rsplit_once(quote)?;
    Some(if linker || tail.starts_with(':') {
        Message::LinkProperties {
            name,
            target: target(tail),
        }
    } else {
        Message::Properties(name)
    })
}

/// A symbol ends at a space. A name that was demangled may hold spaces.
fn unquoted_name(text: &str) -> &str {
    let Some(space) = memchr::memchr(b' ', text.as_bytes()) else {
        return text;
    };
    let text = text.trim_ascii_end();
    let text = match text.rsplit_once(" [") {
        Some((name, project)) if project.contains("proj") => name,
        _ => text,
    };
    if text.starts_with("_Z") || !text.contains(['(', '<']) {
        &text[..space.min(text.len())]
    } else {
        text.trim_end_matches([' ', '*', '/', '|'])
    }
}

/// The architecture in the linker's `(target: sm_80)`.
pub fn target(suffix: &str) -> Option<&str> {
    let (arch, _) = suffix.split_once("(target:")?.1.split_once(')')?;
    Some(arch.trim())
}

fn usage(body: &str, linker: bool) -> Option<Message<'_>> {
    let fields = Fields::parse(body)?;
    fields.usage()?;
    Some(if linker || fields.is_linkers() {
        Message::LinkUsage(fields)
    } else {
        Message::Usage(fields)
    })
}

/// The frame line has no tag, so it is known by its first label.
fn frame(line: &str) -> Option<Message<'_>> {
    static BYTES: LazyLock<Finder> = LazyLock::new(|| Finder::new("bytes"));
    let at = BYTES
        .find_iter(line.as_bytes())
        .find(|&at| after(&line[at..], "bytes stack frame").is_some())?;
    let head = line[..at].trim_ascii_end();
    let lead = head.trim_end_matches(|c: char| c.is_ascii_digit());
    // `1,024` and `-8` must not be read as 24 and 8.
    let part_of_more = matches!(
        lead.as_bytes(),
        [.., b'0'..=b'9', b',' | b'.' | b'x'] | [.., b' ', b'-']
    );
    let frame = Fields::parse(&line[lead.len()..]).and_then(|fields| fields.frame());
    match frame {
        Some(frame) if !part_of_more => Some(Message::Frame(frame)),
        _ if line.contains("spill") => Some(Message::Unreadable),
        // A host compiler may speak of stack frames too. A record left open is reported anyway.
        _ => None,
    }
}

/// Whether a last line with no line end stops within the first words of a record's line.
pub fn is_cut_opening(line: &str) -> bool {
    let opens = |text: &str, phrases: &[&str]| {
        let text: String = text.split_whitespace().collect();
        (phrases.iter()).any(|phrase| phrase.replace(' ', "").starts_with(&text))
    };
    match tool_tag(line) {
        Some(tag) => opens(tag.body, &[ENTRY, PROPERTIES, "Used", "used"]),
        None if !line.is_empty() && "ptxas".starts_with(line) => true,
        None => tool_names(line).any(|(at, tool)| {
            let rest = &line[at + tool.len()..];
            !rest.is_empty() && opens(rest, &["info"])
        }),
    }
}

/// The job that MSBuild (`2>`) or docker (`#11 `) put before the line.
pub fn job(line: &str) -> Option<u32> {
    let lead = line.find(|c: char| c.is_ascii_lowercase())?;
    line[..lead].split(' ').find_map(|word| {
        let digits = match word.split_once('>') {
            Some((before, _)) => before.trim_start_matches('/'),
            None => word.strip_prefix('#')?,
        };
        digits.parse().ok()
    })
}

/// `_Z6helperPfi$1` without the `$1`.
pub fn without_clone_number(symbol: &str) -> &str {
    match symbol.rsplit_once('$') {
        Some((original, count)) if count.parse::<u32>().is_ok() => original,
        _ => symbol,
    }
}
