//! Finds function definitions in C, C++ and CUDA C++.

use super::definition::{Definition, Limit, LimitKind, Template};
use super::lambdas;
use super::tokens::{Token, closing, items, lex, outline};

/// The definitions of the functions whose names are `wanted`. `code` is `text`, lexed.
pub fn definitions(text: &[u8], code: &[Token], wanted: impl Fn(&str) -> bool) -> Vec<Definition> {
    let mut found = Vec::new();
    let mut scopes: Vec<Vec<String>> = Vec::new();
    let (mut first, mut at) = (0, 0);
    while let Some(token) = code.get(at) {
        match token.text {
            "(" => match closing(code, at) {
                Some(close) => at = close,
                None => break,
            },
            ";" => first = at + 1,
            "}" => {
                scopes.pop();
                first = at + 1;
            }
            "{" => {
                let head = &code[first..at];
                if let Some(names) = opened_scope(head) {
                    let is_class = head.iter().all(|token| token.text != "namespace");
                    if let Some(name) = names.last().filter(|name| is_class && wanted(name)) {
                        let named = head.iter().rfind(|token| token.text == name);
                        found.push(Definition {
                            name: name.clone(),
                            scope: scopes.concat(),
                            line: named.unwrap_or(token).line,
                            lines: named.unwrap_or(token).line
                                ..code[closing(code, at).unwrap_or(at)].line + 1,
                            is_class,
                            ..Definition::default()
                        });
                    }
                    scopes.push(names);
                } else {
                    let open = at;
                    at = closing(code, at).unwrap_or(code.len() - 1);
                    if let Some(mut definition) = function(text, head, &wanted) {
                        definition.scope.splice(..0, scopes.concat());
                        definition.lines.end = code[at].line + 1;
                        (definition.body_start, definition.body_end) =
                            (code[open].end(), code[at].start);
                        definition.lambdas = lambdas::outermost(&code[open..=at]);
                        found.push(definition);
                    }
                }
                first = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    found
}

/// The names that a namespace, class or `extern "C"` block adds; `None` for any other head.
fn opened_scope(head: &[Token]) -> Option<Vec<String>> {
    if matches!(head, [.., keyword, quote] if keyword.text == "extern" && quote.text == "\"") {
        return Some(Vec::new());
    }
    let outer: Vec<&Token> = outline(head).into_iter().map(|at| &head[at]).collect();
    let keyword = outer
        .iter()
        .rposition(|token| matches!(token.text, "namespace" | "struct" | "class" | "union"))?;
    let rest = outer[keyword + 1..]
        .split(|token| token.text == ":")
        .next()?;
    let mut words = rest
        .iter()
        .filter(|token| token.is_word() && !matches!(token.text, "inline" | "final"))
        .map(|token| token.text.to_owned());
    if outer[keyword].text == "namespace" {
        return Some(words.collect());
    }
    let is_function = rest.last().is_some_and(|token| token.text == "(");
    (!is_function).then(|| words.next_back().into_iter().collect())
}

fn function(text: &[u8], head: &[Token], wanted: impl Fn(&str) -> bool) -> Option<Definition> {
    let outer = outline(head);
    let shown = |nth: usize| outer.get(nth).map_or("", |&at| head[at].text);
    let parameters_of = |nth: usize| match (shown(nth + 1), shown(nth + 2)) {
        ("(", _) => Some(nth + 1),
        ("<", "(") => Some(nth + 2),
        _ => None,
    };
    let (name, parameters) = (1..outer.len())
        .rev()
        .filter(|&nth| wanted(shown(nth)) && !matches!(shown(nth - 1), ":" | "," | "=" | "."))
        .find_map(|nth| Some((nth, parameters_of(nth)?)))?;

    let (mut start, mut scope) = (name, Vec::new());
    while start >= 2 && shown(start - 1) == "::" {
        let owner = start - 2 - usize::from(shown(start - 2) == "<" && start > 2);
        if shown(owner) == "void" {
            start -= 1;
            break;
        }
        scope.insert(0, shown(owner).to_owned());
        start = owner;
    }
    let texts = |nth: usize| -> Vec<String> {
        let list = items(text, head, outer[nth]);
        list.into_iter().map(|(item, _)| item).collect()
    };
    let declared = (0..start)
        .rfind(|&nth| shown(nth) == "template" && shown(nth + 1) == "<")
        .map(|nth| texts(nth + 1));
    let template = match &declared {
        None => Template::No,
        Some(list) if !list.is_empty() => Template::Primary,
        Some(_) if shown(name + 1) == "<" => Template::Specialised(texts(name + 1)),
        Some(_) => Template::Specialised(Vec::new()),
    };
    let before = &head[..outer[start]];
    Some(Definition {
        name: shown(name).to_owned(),
        scope,
        line: head[outer[name]].line,
        lines: head[0].line..0,
        specifiers: before
            .iter()
            .filter(|token| token.is_word())
            .map(|token| token.text.to_owned())
            .collect(),
        template,
        template_parameters: (declared.iter().flatten())
            .take_while(|declared| !declared.contains("..."))
            .map(|declared| parameter_name(declared))
            .collect(),
        parameters: texts(parameters),
        name_start: head[outer[start]].start,
        limits: limits(text, head),
        ..Definition::default()
    })
}

/// The `N` of `int N = 4`.
fn parameter_name(declared: &str) -> Option<String> {
    let code = lex(declared.as_bytes()).code;
    let outer = outline(&code).into_iter().map(|at| code[at]);
    let head = Vec::from_iter(outer.take_while(|token| token.text != "="));
    let [.., before, name] = head[..] else {
        return None;
    };
    let is_type = before.text == "::"
        || matches!(
            name.text,
            "int" | "long" | "short" | "char" | "class" | "typename"
        );
    (name.is_word() && !is_type).then(|| name.text.to_owned())
}

fn limits(text: &[u8], head: &[Token]) -> Vec<Limit> {
    (1..head.len())
        .filter(|&at| head[at].text == "(")
        .filter_map(|at| {
            Some(Limit {
                kind: LimitKind::of(head[at - 1].text)?,
                arguments: items(text, head, at),
            })
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(text: &str) -> Vec<Definition> {
        let text = text.as_bytes();
        definitions(text, &lex(text).code, |name| name == "k")
    }

    fn lines(text: &str) -> Vec<u32> {
        find(text).iter().map(|found| found.line).collect()
    }

    #[test]
    fn only_a_head_with_a_body_counts() {
        let text = r#"// __global__ void k() {}
/* __global__ void k() {
} */ const char* s = "__global__ void k() {", c = '{'; int n = 1'000;
const char* r = R"x(" __global__ void k() {} )" )x";
#define OLD __global__ void k() { \
   __global__ void k() {}
#if 0
it's gone: __global__ void k() {}
#endif
__global__ void k(int);
template __global__ void k<2>(int);
void host() { k<<<1, 1>>>(0); if (k(1)) {} }
struct A { A() : k(1) {} };
template <int N, bool B = (N > 2)>
static __global__ void
__launch_bounds__(256)
k(int a = {}) {
}"#;
        assert_eq!(lines(text), [17]);
        assert_eq!(lines(&text.replace('\n', "\r\n")), [17]);
        assert_eq!(find(text)[0].lines.end, 19);
    }

    #[test]
    fn scopes_follow_namespaces_classes_and_qualifiers() {
        let found = find(
            "namespace a::b { namespace { extern \"C\" { void k() {} } }
             template <class T> struct alignas(8) S final : B<T> { int k() const {} }; }
             using namespace a; void c::D<int>::k() {} struct S* k() {} void ::e::k() {}",
        );
        let scopes: Vec<String> = found.iter().map(|found| found.scope.join("::")).collect();
        assert_eq!(scopes, ["a::b", "a::b::S", "c::D", "", "e"]);
    }

    #[test]
    fn branches_that_share_a_body_do_not_unbalance_the_file() {
        let text = "#if A\nvoid f(int) {\n#else\nvoid f(long) {\n#endif\n}\nvoid k() {}";
        assert_eq!(lines(text), [7]);
    }

    #[test]
    fn the_head_is_taken_apart() {
        let text = "template <> __global__ void __launch_bounds__(W<1, 2>::n, N < 4 ? 2 : 1)
                    k<float, 4>(P<int, 2> p, void (*f)(int, int)) {}";
        let found = &find(text)[0];
        let arguments = vec!["float".to_owned(), "4".to_owned()];
        assert_eq!(found.template, Template::Specialised(arguments));
        assert_eq!(found.parameters, ["P<int, 2> p", "void (*f)(int, int)"]);
        let (blocks, bytes) = &found.limits[0].arguments[1];
        assert_eq!(blocks, "N < 4 ? 2 : 1");
        assert_eq!(&text[bytes.clone()], blocks);
        assert!(text[found.name_start..].starts_with("k<float"));
    }

    #[test]
    fn template_parameters_are_named_up_to_a_pack() {
        let text = "template <class T, unsigned int, ns::Mode /* how */ M = ns::fast, typename A<T>::type = 0,
                    bool B = (1 > 2), int... Rest, int After> void k() { body }";
        let found = &find(text)[0];
        let names = Vec::from_iter(found.template_parameters.iter().map(Option::as_deref));
        assert_eq!(names, [Some("T"), None, Some("M"), None, Some("B")]);
        assert_eq!(&text[found.body_start..], " body }");
    }

    proptest::proptest! {
        #![proptest_config(crate::model::arbitrary::config())]

        #[test]
        fn broken_code_never_panics(text in r#"(k|template|namespace|struct|#if 0|#else|#define|::|R"|[ \n(){}<>,;:"'\\/*é]){0,40}"#) {
            let most = text.lines().count() as u32;
            proptest::prop_assert!(lines(&text).iter().all(|&line| line <= most));
        }
    }
}
