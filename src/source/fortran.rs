//! Finds routine definitions in Fortran, in free or fixed form.

use std::sync::LazyLock;

use regex::Regex;

use super::definition::{Definition, Limit, LimitKind};
use crate::read::fortran::statements;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static ROUTINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^((?-u:[\w\s*(),=])*?[\s)])??(subroutine|function|program|^module\s+procedure)\s+([a-z][a-z0-9_]*)\s*(?:\(|bind|$)",
    )
});
static MODULE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:module\s+|submodule\s*\(\s*)([a-z][a-z0-9_]*)\s*(?:$|[:)])"));
static BINDING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"bind\s*\(\s*c\s*,\s*name\s*=\s*([A-Za-z0-9_]+)"));
static INTERFACE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:abstract\s+)?interface(?:$|\s+[a-z])"));
static END: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^end\s*(?:$|(subroutine|function|program|procedure|module|submodule|interface)(?:\s|$))",
    )
});

/// Every routine outside interface blocks.
pub fn definitions(text: &str, fixed_form: bool) -> Vec<Definition> {
    let mut found: Vec<Definition> = Vec::new();
    let mut open = Vec::new();
    let mut module = None;
    let mut interfaces = 0u32;
    for (line, statement) in statements(text, fixed_form) {
        let statement = statement.trim();
        if let Some(end) = END.captures(statement) {
            if end.get(1).is_some_and(|what| what.as_str() == "interface") {
                interfaces = interfaces.saturating_sub(1);
            } else if interfaces == 0 {
                match open.pop().and_then(|nth| found.get_mut(nth)) {
                    Some(Definition { lines, .. }) => lines.end = line + 1,
                    None => module = None,
                }
            }
        } else if INTERFACE.is_match(statement) {
            interfaces += 1;
        } else if interfaces > 0 {
            continue;
        } else if let Some(head) = ROUTINE.captures(statement) {
            let prefix = head.get(1).map_or("", |prefix| prefix.as_str());
            open.push(found.len());
            found.push(Definition {
                is_program: &head[2] == "program",
                is_contained: open.len() > 1,
                binding: BINDING.captures(statement).map(|name| name[1].to_owned()),
                ..routine(&head[3], prefix, module.clone(), line)
            });
        } else if let Some(name) = MODULE.captures(statement) {
            module = Some(name[1].to_owned());
        }
    }
    found
}

fn routine(name: &str, prefix: &str, module: Option<String>, line: u32) -> Definition {
    let words = || prefix.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let limit = |kind| Limit {
        kind,
        arguments: Vec::new(),
    };
    Definition {
        name: name.to_owned(),
        scope: module.into_iter().collect(),
        line,
        lines: line..u32::MAX,
        fortran: true,
        specifiers: words().map(str::to_owned).collect(),
        limits: words().filter_map(LimitKind::of).map(limit).collect(),
        ..Definition::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(text: &str, fixed_form: bool) -> Vec<String> {
        let show = |found: Definition| {
            format!("{}::{} {:?}", found.scope.concat(), found.name, found.lines)
        };
        definitions(text, fixed_form)
            .into_iter()
            .map(show)
            .collect()
    }

    #[test]
    fn free_form_ignores_case_comments_strings_and_interfaces() {
        let text = "MODULE Waves
  interface
    attributes(global) subroutine step(a)
    end subroutine
  end interface
contains
  ! attributes(global) subroutine step(a)
  Attributes(Global) &  ! the kernel

    & SubRoutine St&
    &ep(a)
    print *, 'subroutine other(a)'
    if (a > 0) then; a = 1; end if
  END SUBROUTINE Step
  real(kind=8) function norm(a); end function
end module
program main
end";
        let expected = ["waves::step 8..15", "waves::norm 15..16", "::main 17..19"];
        assert_eq!(summary(text, false), expected);
    }

    #[test]
    fn fixed_form_continues_in_column_six() {
        let text = "C     SUBROUTINE OLD(A)\n      ATTRIBUTES(GLOBAL) LAUNCH_BOUNDS(256)\n     \
                    $ SUBROUTINE STEP(A)\n      END\n";
        assert_eq!(summary(text, true), ["::step 2..5"]);
        assert_eq!(definitions(text, true)[0].limits.len(), 1);
    }
}
