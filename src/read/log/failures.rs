//! Lines that show that a compile failed before ptxas, or that the build gave up on one.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::{Lack, problems};
use crate::gpu::file_type::FileType;
use crate::model::{Code, Diagnostic, Text};

const MAX_FAILURES: usize = 1000;

/// The group, where there is one, is the file that the line is about.
const FORMS: [&str; 9] = [
    r#"[0-9] (?:catastrophic )?errors? detected in the compilation of "([^"]+)""#,
    r#"([^\s"'>]+\.cu)\([0-9]+\): (?:catastrophic error|fatal error|[Ee]rror)\b"#,
    r#"([^\s"'>]+\.cu):[0-9]+(?::[0-9]+)?: (?:fatal )?error: "#,
    r#"cc1plus: fatal error: ([^\s"']+\.cu): "#,
    // gfortran, when it quotes no source.
    r#"([^\s"'>]+):[0-9]+:[0-9-]+: (?:Fatal )?Error: "#,
    r"[0-9] errors? generated when compiling for sm_",
    r"\bnvcc (?:fatal|error) +: ",
    r"make(?:\[[0-9]+\])?: (?:\*\*\* )?\[(?:[^\]]*: )?([^\]]+\.(?:o|obj|cubin|fatbin))\] Error",
    r"ninja: build stopped: ",
];

static HINTS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"{}|stopped|from .*\.cu:", Lack::HINTS)).unwrap());
static PATTERNS: LazyLock<[Regex; FORMS.len()]> =
    LazyLock::new(|| FORMS.map(|form| Regex::new(form).unwrap()));
/// The preprocessor names the source only before an error in a header.
static INCLUDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"from (\S+\.cu):[0-9]+[:,]").unwrap());
/// gfortran gives a place on a line of its own, quotes the source there, and only then says what is wrong.
static PLACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([^\s"'>]+):[0-9]+:[0-9-]+:$"#).unwrap());
static AFTER_QUOTE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(Error|Warning): ").unwrap());
/// One error may quote two places.
const MAX_QUOTE_LINES: u64 = 12;

#[derive(Clone, Debug)]
pub struct Failure {
    /// The source as the line spells it, if it names one.
    pub source: Option<String>,
    pub diagnostic: Diagnostic,
}

#[derive(Default)]
pub struct FailureReader {
    pub failures: Vec<Failure>,
    pub lacks: BTreeSet<Lack>,
    /// The last source that was said to include something, and on which line.
    includer: Option<(String, u64)>,
    /// The source that gfortran is quoting, and since which line.
    quoted: Option<(String, u64)>,
}

impl FailureReader {
    /// The source, if this line ends a quote of gfortran's with an error.
    fn end_of_quote(&mut self, text: &str, line: u64) -> Option<String> {
        if let Some(place) = text.ends_with(':').then(|| PLACE.captures(text)).flatten() {
            self.quoted = Some((place[1].to_owned(), line));
        }
        self.quoted.take_if(|(_, at)| line - *at > MAX_QUOTE_LINES);
        self.quoted.as_ref()?;
        let is_error = &AFTER_QUOTE.captures(text)?[1] == "Error";
        let (source, _) = self.quoted.take()?;
        is_error.then_some(source)
    }

    /// `announced` is the source of a compile that has yet to report.
    pub fn read(&mut self, text: &str, label: &Text, line: u64, announced: Option<&Text>) {
        let quoted = self.end_of_quote(text, line);
        if self.failures.len() >= MAX_FAILURES || !HINTS.is_match(text) {
            return;
        }
        if self.lacks.len() < MAX_FAILURES {
            self.lacks.extend(Lack::of(text));
        }
        if let Some(found) = INCLUDER.captures(text) {
            self.includer = Some((found[1].to_owned(), line));
        }
        let file = match PATTERNS.iter().find_map(|pattern| pattern.captures(text)) {
            Some(found) => found.get(1).map(|file| file.as_str().to_owned()),
            None if quoted.is_some() => quoted,
            None => match &self.includer {
                Some((source, at)) if line - at <= 2 && text.contains("error: ") => {
                    Some(source.clone())
                }
                _ => return,
            },
        };
        if file
            .as_deref()
            .is_some_and(|target| target.ends_with("conftest.o"))
        {
            return;
        }
        // nvcc refuses an option before it names any file, and that is also how a probe fails.
        let is_refusal = text.contains("nvcc fatal");
        let source = file.filter(|file| !FileType::of(file).is_some_and(FileType::is_binary));
        let source = source.or(announced
            .filter(|_| is_refusal)
            .map(|source| source.to_string()));
        // The first line about a file says the most.
        if source.is_none() || self.failures.iter().all(|known| known.source != source) {
            let mut diagnostic = problems::failed(text).about(format_args!("{label}, line {line}"));
            if is_refusal && source.is_none() {
                diagnostic = Code::CompilerError.says_mildly(diagnostic.message);
            }
            self.failures.push(Failure { source, diagnostic });
        }
    }
}
