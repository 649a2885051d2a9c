//! Where a Python file defines a function.

pub const MAX_FILE_SIZE: usize = 32 << 20;

pub fn is_python(path: &str) -> bool {
    path.ends_with(".py")
}

/// The line of each `def` of a function such as `outer::kernel`, counted from 1.
pub fn lines(text: &str, function: &str) -> Vec<u32> {
    // The functions and classes that are open, each with its indentation.
    let mut scope: Vec<(usize, &str)> = Vec::new();
    let (mut found, mut in_string) = (Vec::new(), false);
    for (number, line) in (1..).zip(text.lines()) {
        let code = line.trim_start();
        let is_statement = !in_string && code.starts_with(|c: char| is_word(c) || c == '@');
        if in_string || !code.starts_with('#') {
            in_string ^= (line.matches("\"\"\"").count() + line.matches("'''").count()) % 2 == 1;
        }
        if !is_statement {
            continue;
        }
        let indentation = line.len() - code.len();
        scope.retain(|(outer, _)| *outer < indentation);
        let mut words = code.split(|c| !is_word(c)).filter(|word| !word.is_empty());
        let keyword = words.find(|word| *word != "async");
        if let (Some(keyword @ ("def" | "class")), Some(name)) = (keyword, words.next()) {
            scope.push((indentation, name));
            let is_it = scope.iter().map(|(_, name)| *name).eq(function.split("::"));
            found.extend((is_it && keyword == "def").then_some(number));
        }
    }
    found
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_def_is_found_by_its_scope_and_not_in_a_string_or_a_comment() {
        let text = r#""""Usage:
def scale(p): ...
"""
# def scale(p): '''
class Ops:
    @triton.jit
    def scale(
        p,
    ):
        pass
def test_it():
# A remark.
    def scale(p): pass
if FAST:
    def scale(p): pass
else:
    def scale(p): pass
def scale_all(p): pass
"#;
        assert_eq!(lines(text, "Ops::scale"), [7]);
        assert_eq!(lines(text, "test_it::scale"), [13]);
        assert_eq!(lines(text, "scale"), [15, 17]);
        assert_eq!(lines(text, "Ops"), [0; 0]);
    }
}
