//! The OpenACC and OpenMP directives that each become a kernel.

use std::sync::LazyLock;

use regex::bytes::Regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Directive {
    pub line: u32,
    pub is_openmp: bool,
}

/// `#pragma`, or Fortran's sentinel in either form, then the first two words.
static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)^(?:\s*#\s*pragma\s+|\s*!\$|[c*]\$)(acc|omp)\s+([a-z]+)\s*([a-z]*)(.*)")
        .expect("a valid pattern")
});

pub fn find(text: &[u8]) -> Vec<Directive> {
    let mut found = Vec::new();
    let mut is_continued = false;
    for (line, number) in text.split(|byte| *byte == b'\n').zip(1..) {
        let words = DIRECTIVE.captures(line).filter(|_| !is_continued);
        is_continued =
            line.trim_ascii_end().ends_with(b"&") && line.trim_ascii_start().starts_with(b"!$");
        let Some(words) = words else { continue };
        let word = |nth: usize| words[nth].to_ascii_lowercase();
        let is_openmp = word(1) == b"omp";
        let is_kernel = match (is_openmp, &word(2)[..], &word(3)[..]) {
            (true, b"target", next) => {
                !matches!(next, b"data" | b"enter" | b"exit" | b"update")
                    && !words[4].starts_with(b"_data")
            }
            (false, b"parallel" | b"kernels" | b"serial", _) => true,
            _ => false,
        };
        found.extend(is_kernel.then_some(Directive {
            line: number,
            is_openmp,
        }));
    }
    found
}

/// The line of the `nth` of a routine's `count` regions, counted from 1. A routine may have directives
/// of both kinds, and the preprocessor may drop some: then only a kind with that many will do.
pub fn line(
    directives: &[Directive],
    nth: usize,
    count: usize,
    prefers_openmp: bool,
) -> Option<u32> {
    let among = |is_openmp| {
        let of_kind = Vec::from_iter(directives.iter().filter(|one| one.is_openmp == is_openmp));
        let found = of_kind.get(nth.checked_sub(1)?)?;
        (of_kind.len() == count).then_some(found.line)
    };
    among(prefers_openmp).or_else(|| among(!prefers_openmp))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_directive_that_starts_a_kernel_counts() {
        let text = "!$ACC DATA COPY(u)\n  !$acc parallel loop &\n  !$acc parallel\n!$acc end parallel\n!!$acc kernels\n\
                    C$ACC KERNELS\n!$omp target data map(u)\n!$omp target update to(u)\n!$omp parallel do\n\
                    !$OMP TARGET\r\n # pragma omp target teams\n// #pragma acc serial\n#pragma omp declare target";
        let found = find(text.as_bytes());
        assert_eq!(
            Vec::from_iter(found.iter().map(|one| one.line)),
            [2, 6, 10, 11]
        );
        assert_eq!(line(&found, 2, 2, false), Some(6));
        assert_eq!(line(&found, 2, 2, true), Some(11));
        assert_eq!(line(&found, 1, 3, false), None);
    }
}
