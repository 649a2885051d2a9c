//! The order of the modules.

use std::fs;
use std::path::Path;

#[test]
fn each_module_uses_only_those_before_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let main = fs::read_to_string(src.join("main.rs")).unwrap();
    let modules = Vec::from_iter(
        main.lines()
            .filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')),
    );
    let used = regex::Regex::new(r"\bcrate::(\{|\w+)").unwrap();
    let mut uses = 0;
    for (at, module) in modules.iter().enumerate() {
        for entry in ignore::Walk::new(src.join(module)) {
            let path = entry.unwrap().into_path();
            // Tests may use any module to make their inputs.
            let is_test = path
                .strip_prefix(&src)
                .unwrap()
                .to_string_lossy()
                .contains("tests");
            if is_test || path.extension() != Some("rs".as_ref()) {
                continue;
            }
            let text = fs::read_to_string(&path).unwrap();
            for found in used.captures_iter(text.split("\nmod tests {").next().unwrap()) {
                let start = found.get(0).unwrap().end();
                let names = match &found[1] {
                    "{" => text[start..].split('}').next().unwrap(),
                    name => name,
                };
                for name in names.split(',').map(str::trim) {
                    assert!(
                        modules[..=at].contains(&name),
                        "{} uses {name}",
                        path.display()
                    );
                    uses += 1;
                }
            }
        }
    }
    assert_eq!(modules.len() + 1, fs::read_dir(&src).unwrap().count());
    assert!(uses > modules.len());
}
