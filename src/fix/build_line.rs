//! A flag as the line to paste into a CMake or Make file.

use crate::target::compilers::Family;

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
pub struct MakeRule<'a> {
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
pub fn make_line(makefile: &str, recipe: &MakeRule, flags: &[String]) -> String {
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
fn flags_variable(makefile: &str, command: &str, recipe: &MakeRule) -> String {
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
fn rule_of<'a>(makefile: &'a str, recipe: &MakeRule) -> (Option<&'a str>, &'a str) {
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
        let recipe = MakeRule {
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
}
