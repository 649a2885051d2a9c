//! C and C++ symbols.

use std::fmt;
use std::sync::LazyLock;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use regex::{Regex, regex};

use super::{Detail, pattern, syntax};

/// The demangler's recursion limit; a level of template nesting takes about five.
pub const MAX_DEPTH: u32 = 1024;
/// Back-references let a short symbol expand without bound.
pub const MAX_NAME_BYTES: usize = 256 * 1024;

/// Namespaces that hold a hash of the file's path, a library's version or the architecture list.
const UNSTABLE_NAMESPACE: &str = r"_INTERNAL_?[0-9a-f_]|(?:CUB|THRUST|_V)_[0-9]{6}";

static DEMANGLED_NOISE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"(?-u:\b)(?:(?:{UNSTABLE_NAMESPACE})[0-9A-Za-z_]*::|(?<keep>cuda::(?:std::)?)__[0-9]+::)"
    ))
});
static MANGLED_NOISE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"(?<length>[0-9]+)(?:(?<anonymous>_GLOBAL__N_)|{UNSTABLE_NAMESPACE})"
    ))
});

pub(super) fn name(symbol: &str, detail: Detail) -> String {
    let symbol = undecorated(symbol);
    if symbol.starts_with("_Z") {
        return demangle(symbol, detail).map_or_else(|| clean_mangled(symbol), clean_demangled);
    }
    if symbol.contains(['(', '<', ':']) {
        return clean_demangled(respell(symbol, detail));
    }
    symbol.to_owned()
}

fn undecorated(mut symbol: &str) -> &str {
    while !symbol.starts_with("_Z") {
        // What nvcc puts before a static symbol under `-rdc`, and before a function local to a kernel.
        let Some(prefix) =
            regex!(r"^(?:__nv_static_(?<length>[0-9]+)_|\$[^$]+\$)").captures(symbol)
        else {
            break;
        };
        let rest = &symbol[prefix[0].len()..];
        let length = prefix
            .name("length")
            .and_then(|length| length.as_str().parse::<usize>().ok());
        // The length counts the module's id, which an underscore follows.
        let exact = length.map_or(Some(rest), |length| rest.get(length..)?.strip_prefix('_'));
        match exact.or_else(|| rest.find("__Z").map(|at| &rest[at + 1..])) {
            Some(inner) if !inner.is_empty() => symbol = inner,
            _ => break,
        }
    }
    // Under `-fgpu-rdc`, clang gives a static kernel for AMD a hash of its file's path and flags.
    let hashed = symbol
        .rsplit_once('.')
        .and_then(|(rest, _)| rest.rsplit_once('.'));
    if let Some((own, "intern" | "static")) = hashed {
        symbol = own;
    }
    let numbered = symbol.ends_with(|c: char| c.is_ascii_digit());
    let clone = numbered
        .then(|| regex!(r"(?:[$.][0-9]+)+$").find(symbol))
        .flatten()
        .filter(|clone| clone.start() > 0);
    clone.map_or(symbol, |clone| &symbol[..clone.start()])
}

fn demangle(symbol: &str, detail: Detail) -> Option<String> {
    let parsed =
        Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(MAX_DEPTH))
            .ok()?;
    let options = DemangleOptions::new()
        .no_return_type()
        .recursion_limit(MAX_DEPTH);
    let options = if detail == Detail::Name {
        options.no_params()
    } else {
        options
    };
    let mut text = Bounded(String::with_capacity(2 * symbol.len()));
    parsed.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_NAME_BYTES {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

fn clean_demangled(name: String) -> String {
    // Compiling the pattern takes longer than reading a small input.
    let signs = ["_INTERNAL", "CUB_", "THRUST_", "_V_", "cuda::"];
    if signs.iter().any(|sign| name.contains(sign)) && DEMANGLED_NOISE.is_match(&name) {
        DEMANGLED_NOISE.replace_all(&name, "$keep").into_owned()
    } else {
        name
    }
}

/// Takes the unstable namespaces out of a symbol that stays mangled.
fn clean_mangled(symbol: &str) -> String {
    let mut clean = String::new();
    let mut rest = symbol;
    while let Some(found) = MANGLED_NOISE.captures(rest) {
        let digits = found.name("length").expect("the group is not optional");
        // An identifier before this one may end in digits, so try each tail of them as the length.
        let span = digits.range().find_map(|start| {
            let length: usize = rest[start..digits.end()]
                .parse()
                .ok()
                .filter(|length| (8..1000).contains(length))?;
            Some((start, digits.end() + length)).filter(|(_, end)| rest.is_char_boundary(*end))
        });
        let (start, end) = span.unwrap_or((digits.end(), digits.end()));
        clean.push_str(&rest[..start]);
        if span.is_some() && found.name("anonymous").is_some() {
            clean.push_str("12_GLOBAL__N_1");
        }
        rest = &rest[end..];
    }
    clean + rest
}

/// Brings a name that another demangler wrote to our spelling.
fn respell(name: &str, detail: Detail) -> String {
    let anonymous = regex!(r"<unnamed>|_GLOBAL__N_[0-9A-Za-z_]*");
    let suffixed = regex!(r"([<, ])(-?[0-9]+)(ull|ll|ul|l|u)(?-u:\b)");
    let name = anonymous.replace_all(name.trim(), syntax::ANONYMOUS);
    let name = suffixed.replace_all(&name, |found: &regex::Captures| {
        let kind = match &found[3] {
            "u" => "unsigned int",
            "l" => "long",
            "ul" => "unsigned long",
            "ll" => "long long",
            _ => "unsigned long long",
        };
        format!("{}({kind}){}", &found[1], &found[2])
    });
    let name = regex!(r"\(int\)(-?[0-9])")
        .replace_all(&name, "$1")
        .replace("(bool)1", "true")
        .replace("(bool)0", "false");
    let name = name
        .replace(" *", "*")
        .replace(" &", "&")
        .replace(",&", ", &")
        .replace(">>", "> >")
        .replace(">>", "> >");
    let name = syntax::without_return_type(&name);
    if detail == Detail::Name {
        syntax::without_parameters(name)
    } else {
        name
    }
    .to_owned()
}
