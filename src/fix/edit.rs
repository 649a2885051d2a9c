//! A fix in the form in which it is applied: a source edit, or a line for the build file.

use std::ops::Range;

use super::advice::candidate::Candidate;
use crate::model::{FixKind, SourceEdit};
use crate::source::{LimitKind, Site};
use crate::target::compilers::Family;
use crate::util::diff;

/// The edit that puts a candidate into `text`, the site's file. There is none where the attribute
/// comes from a macro or a declaration, or is written more than once.
pub fn edit(site: &Site, text: &[u8], candidate: Candidate) -> Option<SourceEdit> {
    let (definition, value) = (&site.definition, candidate.value);
    let arguments = |kind| site.limit(kind).map(|limit| &limit.arguments[..]);
    let (bytes, new) = match candidate.kind {
        _ if definition.fortran => return None,
        FixKind::Maxrregcount => return None,
        FixKind::Maxnreg if definition.limits.is_empty() => {
            let at = definition.name_start;
            (at..at, format!("__maxnreg__({value}) "))
        }
        FixKind::Maxnreg => (
            arguments(LimitKind::Maxnreg)?.first()?.1.clone(),
            value.to_string(),
        ),
        FixKind::LaunchBounds => match arguments(LimitKind::LaunchBounds)? {
            [] => return None,
            [(_, threads)] => (threads.end..threads.end, format!(", {value}")),
            [_, (_, blocks), ..] => (blocks.clone(), value.to_string()),
        },
    };
    replace(&site.path, text, bytes, &new)
}

fn replace(path: &str, text: &[u8], bytes: Range<usize>, new: &str) -> Option<SourceEdit> {
    let (before, after) = (text.get(..bytes.start)?, text.get(bytes.end..)?);
    let start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
    let end = bytes.end + memchr::memchr2(b'\r', b'\n', after).unwrap_or(after.len());
    let part = |range: Range<usize>| str::from_utf8(&text[range]).ok();
    Some(SourceEdit {
        path: path.to_owned(),
        line: memchr::memchr_iter(b'\n', before).count() as u32 + 1,
        old: part(start..end)?.to_owned(),
        new: [part(start..bytes.start)?, new, part(bytes.end..end)?].concat(),
    })
}

/// The edited file, unless its lines are no longer those that the edit replaces.
pub fn apply(text: &[u8], edit: &SourceEdit) -> Option<Vec<u8>> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    let start = lines.take(edit.line as usize - 1).map(<[u8]>::len).sum();
    let rest = text[start..].strip_prefix(edit.old.as_bytes())?;
    matches!(rest, [] | [b'\r' | b'\n', ..])
        .then(|| [&text[..start], edit.new.as_bytes(), rest].concat())
}

/// A unified diff for `git apply` or `patch -p1`.
pub fn patch(text: &[u8], edit: &SourceEdit) -> Option<String> {
    let edited = apply(text, edit)?;
    let (old, new) = (
        String::from_utf8_lossy(text),
        String::from_utf8_lossy(&edited),
    );
    Some(diff::patch(&edit.path, Some(&old), &new))
}

/// Works anywhere after the target is defined. `source` may start with a CMake variable.
pub fn cmake_line(variable: &str, source: &str, target: &str, flags: &[String]) -> String {
    let escaped: String = source
        .chars()
        .flat_map(|c| "\\\"$;".contains(c).then_some('\\').into_iter().chain([c]))
        .collect();
    format!(
        "set_property(SOURCE \"{variable}{escaped}\" TARGET_DIRECTORY {target} \
         APPEND PROPERTY COMPILE_OPTIONS {})",
        flags.join(" ")
    )
}

/// What a compile command tells about the Makefile rule that ran it.
pub struct Recipe<'a> {
    pub family: Family,
    pub fortran: bool,
    /// The command already caps registers.
    pub capped: bool,
    /// The source's file name.
    pub source: &'a str,
    /// As the command spelled it.
    pub output: &'a str,
}

/// Sets the flags for one target, and not for its prerequisites.
pub fn make_line(makefile: &str, recipe: &Recipe, flags: &[String]) -> String {
    let (target, command) = rule_of(makefile, recipe);
    let target = target.map_or_else(
        || {
            recipe
                .output
                .replace('$', "$$")
                .replace(' ', "\\ ")
                .replace('#', "\\#")
        },
        str::to_owned,
    );
    let variable = flags_variable(makefile, command, recipe);
    format!("{target}: private {variable} += {}", flags.join(" "))
}

/// The recipe's own variable, since ccache does not see what nvcc reads from the environment.
/// nvcc's serves where no variable surely reaches it, or comes after a cap that it already has.
fn flags_variable(makefile: &str, command: &str, recipe: &Recipe) -> String {
    let words = command.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut variables = words.filter(|word| word.contains("FLAGS") || word.contains("OPT"));
    if recipe.family != Family::Nvcc {
        let usual = if recipe.fortran { "FFLAGS" } else { "CPPFLAGS" };
        return format!("override {}", variables.next().unwrap_or(usual));
    }
    let runs_nvcc = |line: &&str| {
        line.starts_with('\t') && line.contains(" -c") && line.to_lowercase().contains("nvcc")
    };
    let is_sure = |name: &&str| {
        name.starts_with("NVCC")
            && !name.contains("LD")
            && !recipe.capped
            && makefile
                .lines()
                .filter(runs_nvcc)
                .all(|line| line.contains(name))
    };
    match variables.find(is_sure) {
        Some(name) => format!("override {name}"),
        None => "export NVCC_APPEND_FLAGS".to_owned(),
    }
}

/// The recipe line that compiles the source, and its target if that may differ from the output.
fn rule_of<'a>(makefile: &'a str, recipe: &Recipe) -> (Option<&'a str>, &'a str) {
    let extension = recipe
        .source
        .rfind('.')
        .map_or("", |at| &recipe.source[at..]);
    let names_source = |line: &str| {
        let mut words = line.split(|c: char| c.is_whitespace() || c == '/' || c == ';');
        words.any(|word| word == recipe.source)
    };
    let (mut head, mut general) = ("", "");
    for line in makefile.lines() {
        if !line.starts_with('\t') {
            if line.contains(':') && !line.starts_with('#') {
                head = line;
            }
            continue;
        }
        let compiles = line.contains(" -c") || line.contains(" -o") || line.contains("nvcc");
        let target = head.split(':').next().unwrap_or_default().trim();
        if compiles && names_source(line) && !line.contains("$@") && !target.contains('%') {
            return (Some(target), line);
        }
        if compiles && (names_source(head) || general.is_empty() && head.contains(extension)) {
            general = line;
        }
    }
    (None, general)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(makefile: &str, family: Family, source: &str) -> String {
        let recipe = Recipe {
            family,
            fortran: family == Family::Xl,
            capped: false,
            source,
            output: "obj/k.o",
        };
        make_line(makefile, &recipe, &family.cap_flags(40))
    }

    #[test]
    fn the_make_line_names_the_rule_that_compiles() {
        let nvcc = ": private export NVCC_APPEND_FLAGS += -maxrregcount=40";
        let pattern = "obj/%.o: %.cu\n\t$(NVCC) -c $< -o $@\n";
        assert_eq!(
            line(pattern, Family::Nvcc, "k.cu"),
            format!("obj/k.o{nvcc}")
        );
        let flagged = "obj/%.o: %.cu\n\t$(NVCC) $(NVCCFLAGS) -c $< -o $@\n";
        assert_eq!(
            line(flagged, Family::Nvcc, "k.cu"),
            "obj/k.o: private override NVCCFLAGS += -maxrregcount=40"
        );
        let phony = "all:\n\t@nvcc -c src/k.cu -o obj/k.o\n";
        assert_eq!(line(phony, Family::Nvcc, "k.cu"), format!("all{nvcc}"));
        let fortran = "%.o: %.c\n\t$(CC) $(CFLAGS) -c $<\n%.o: %.F90\n\t$(FC) $(F90FLAGS) -c $<\n";
        assert_eq!(
            line(fortran, Family::Xl, "k.F90"),
            "obj/k.o: private override F90FLAGS += -Xptxas -maxrregcount=40"
        );
    }

    #[test]
    fn a_path_stays_text_in_cmake() {
        let line = cmake_line("${CMAKE_SOURCE_DIR}/", "a \"${b}.cu", "app", &["-x".into()]);
        assert!(line.contains(r#""${CMAKE_SOURCE_DIR}/a \"\${b}.cu" TARGET_DIRECTORY app"#));
    }

    #[test]
    fn an_edit_keeps_line_ends_and_refuses_a_changed_file() {
        let text = b"// \xe9\r\nvoid k(\r\n";
        let edit = replace("k.cu", text, 11..11, "A ").unwrap();
        assert_eq!(
            (edit.line, &*edit.old, &*edit.new),
            (2, "void k(", "void A k(")
        );
        assert_eq!(apply(text, &edit).unwrap(), b"// \xe9\r\nvoid A k(\r\n");
        assert_eq!(apply(b"\nvoid k(int\n", &edit), None);
    }
}
