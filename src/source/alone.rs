//! Cuts a C++ source down to some of its kernels, which then compile several times as fast.
//!
//! This reads text and not the language, so the caller must compare the machine code with the whole source's.

use super::cpp;
use super::definition::{Definition, Template};
use super::tokens::{self, is_word_byte};
use crate::gpu::names;

pub use super::tokens::gist;

fn functions(text: &[u8]) -> impl Iterator<Item = Definition> + use<> {
    let is_name = |word: &str| word.bytes().next().is_some_and(is_word_byte);
    let all = cpp::definitions(text, &tokens::lex(text).code, is_name);
    all.into_iter().filter(|found| !found.is_class)
}

/// Whether a kernel may need the body of a function that is declared with this word. A macro may stand for any.
fn may_be_needed(specifier: &str) -> bool {
    let is_macro = specifier.contains('_') && !specifier.contains(char::is_lowercase);
    is_macro
        || specifier.contains("device")
        || ["constexpr", "consteval", "auto"].contains(&specifier)
}

/// The text with empty bodies for its host functions, and for all but these kernels. Every line keeps its number.
pub fn keep(text: &[u8], kernels: &[&str]) -> Vec<u8> {
    let kept = Vec::from_iter(kernels.iter().map(|name| names::origin(name, None).routine));
    let is_idle = |found: &Definition| {
        !kept.contains(&found.name) && !found.specifiers.iter().any(|word| may_be_needed(word))
    };
    let (mut out, mut at) = (Vec::new(), 0);
    for found in functions(text)
        .filter(is_idle)
        .filter(|found| found.body_start <= found.body_end)
    {
        out.extend(&text[at..found.body_start]);
        let mut is_continued = false;
        for line in text[found.body_start..found.body_end].split_inclusive(|&byte| byte == b'\n') {
            let own = line.trim_ascii();
            let is_directive = is_continued
                || own.starts_with(b"#") && !own[1..].trim_ascii().starts_with(b"pragma");
            is_continued = is_directive && own.ends_with(b"\\");
            out.extend(line.iter().filter(|&&byte| is_directive || byte == b'\n'));
        }
        at = found.body_end;
    }
    [&out, &text[at..]].concat()
}

/// A line that makes the compiler emit a kernel, by the first of its names that these texts define.
pub fn mention<'a>(
    spellings: &[&str],
    texts: impl Iterator<Item = &'a [u8]>,
    nth: usize,
) -> String {
    let routines = Vec::from_iter(
        spellings
            .iter()
            .map(|name| names::origin(name, None).routine),
    );
    let has_any = |text: &&[u8]| {
        routines
            .iter()
            .any(|name| memchr::memmem::find(text, name.as_bytes()).is_some())
    };
    let defined = Vec::from_iter(texts.filter(has_any).flat_map(functions));
    let named = |at: usize| {
        defined
            .iter()
            .filter(|found| found.name == routines[at])
            .collect::<Vec<_>>()
    };
    let fits = |at: &usize| {
        let count = names::split_arguments(names::without_parameters(spellings[*at]))
            .1
            .len();
        named(*at)
            .iter()
            .any(|found| found.template_parameters.len() == count)
    };
    let at = (0..spellings.len()).find(fits).unwrap_or(0);
    // An overload has no one address, and needs none unless it is a template.
    if named(at).len() > 1 && named(at).iter().all(|found| found.template == Template::No) {
        return String::new();
    }
    let name = names::without_parameters(spellings[at]).replace("(anonymous namespace)::", "");
    format!("\nvoid* regguard_kernel_{nth} = (void*)&{name};\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_kernel_may_need_keeps_its_body() {
        let text = "__device__ int d() { return 1; }\nMY_INLINE int m() { return 2; }\n__global__ void k() { d(); }\n\
                    __global__ void other() { m(); }\nint host() {\n#define A \\\n 1\n#pragma unroll\n k<<<1, 1>>>();\n}\n";
        let kept = String::from_utf8(keep(text.as_bytes(), &["ns::k<1>"])).unwrap();
        assert_eq!(
            kept,
            text.replace(" m(); }", "}")
                .replace("#pragma unroll\n k<<<1, 1>>>();", "\n")
        );
    }

    #[test]
    fn a_kernel_is_named_as_the_text_has_it() {
        let line = |text: &str| {
            mention(
                &["k<float, 2>", "k<float>"],
                [text.as_bytes()].into_iter(),
                0,
            )
        };
        assert!(line("template <class T, int N> __global__ void k() {}").contains("&k<float, 2>;"));
        assert!(line("template <class T> __global__ void k() {}").contains("&k<float>;"));
    }
}
