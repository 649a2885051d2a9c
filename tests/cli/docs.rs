//! The manual tells the truth.
//!
//! The `console` blocks of a page are one shell session at the root of a checkout. A command exits 0
//! unless it ends in `# exit N`, and prints the lines below it, among others; ` ...` ends a line early.

use std::path::{Path, PathBuf};

use crate::support::{Project, REGGUARD, Run, SOURCE_ROOT, cuda};

fn pages() -> Vec<PathBuf> {
    let root = Path::new(SOURCE_ROOT);
    let docs = std::fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([root.join("README.md")])
        .collect()
}

fn page(name: &str) -> String {
    std::fs::read_to_string(Path::new(SOURCE_ROOT).join(name)).unwrap()
}

fn blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = text.split("\n```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

fn checkout() -> Project {
    let project = Project::new();
    std::fs::create_dir(project.path("tests")).unwrap();
    for folder in ["examples", "tests/data"] {
        Run::of(
            project
                .program("cp")
                .args(["-R", &format!("{SOURCE_ROOT}/{folder}"), folder]),
        )
        .exits(0);
    }
    project
}

fn replay(name: &Path, session: &str) {
    let project = checkout();
    let tools = [
        Path::new(REGGUARD).parent().unwrap().to_owned(),
        cuda::bin(cuda::OLD),
    ];
    let path = cuda::path_with(&tools);
    let mut folder = project.root().to_owned();
    for step in format!("\n{session}").split("\n$ ").skip(1) {
        let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
        if let Some(next) = command.strip_prefix("cd ") {
            folder.push(next);
            continue;
        }
        let code = command
            .split_once("# exit ")
            .map_or(0, |(_, code)| code.parse().unwrap());
        let script = format!(
            "exec 2>&1; {}",
            command.replace("cargo run -- ", "regguard ")
        );
        println!("{name:?}: {command}");
        let run = Run::of(
            project
                .program("sh")
                .args(["-c", &script])
                .current_dir(&folder)
                .env("PATH", &path),
        )
        .exits(code);
        let mut printed = run.stdout.lines();
        for line in expected.lines().filter(|line| line.trim() != "...") {
            let is_it = |other: &str| {
                line.strip_suffix(" ...")
                    .map_or(other == line, |start| other.starts_with(start))
            };
            assert!(
                printed.any(is_it),
                "{name:?}: {command}\nno line {line:?} in\n{run}"
            );
        }
    }
}

#[test]
fn sessions_print_what_the_pages_show() {
    let mut replayed = 0;
    for name in pages() {
        let session = blocks(&std::fs::read_to_string(&name).unwrap(), "console").join("\n");
        if !session.is_empty() {
            replay(&name, &session);
            replayed += 1;
        }
    }
    assert!(replayed >= 6, "{replayed}");
}

/// These need the reader's own project. `--help` makes regguard stop once it has read their options.
#[test]
fn other_commands_use_options_that_exist() {
    let project = Project::new();
    let mut parsed = 0;
    for name in pages() {
        let text = std::fs::read_to_string(&name).unwrap();
        let inline = text
            .lines()
            .flat_map(|line| line.split('`').skip(1).step_by(2));
        let commands = blocks(&text, "sh")
            .into_iter()
            .flat_map(str::lines)
            .chain(inline);
        for command in commands
            .filter_map(|line| line.strip_prefix("regguard "))
            .filter(|line| !line.starts_with("launch"))
        {
            let options = command
                .split(" -- ")
                .next()
                .unwrap()
                .split(['#', '>', '|'])
                .next()
                .unwrap();
            println!("{name:?}: {command}");
            let run = project.run(&format!("{options} --help")).exits(0);
            assert!(run.stdout.contains("Usage:"), "{name:?}: {command}\n{run}");
            parsed += 1;
        }
    }
    assert!(parsed >= 30, "{parsed}");
}

#[test]
fn every_rule_has_an_example_that_regguard_prints() {
    let rules = page("docs/rules.md");
    let run = checkout()
        .run("-C examples/rules diff before.yml after.yml --policy policy.yml")
        .exits(1);
    for example in rules.lines().filter_map(|line| line.strip_prefix("    ")) {
        assert!(
            run.stdout.lines().any(|line| line.trim() == example),
            "no {example:?} in\n{run}"
        );
    }
    for (rule, _) in page("policies/default.yml")
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split_once(':'))
    {
        assert!(rules.contains(&format!("### `{rule}`")), "{rule}");
    }
}

#[test]
fn the_sample_files_open() {
    let project = Project::new();
    project.write("policy.yml", blocks(&page("docs/policy.md"), "yaml")[0]);
    project.write(
        "baseline.yml",
        blocks(&page("docs/baseline.md"), "yaml")[0].to_owned() + "\n",
    );
    project.run("update baseline.yml").exits(0);
    assert_eq!(
        project.read(".regguard/baselines/default.yml"),
        project.read("baseline.yml")
    );
    project
        .run("check baseline.yml --policy policy.yml")
        .exits(0);
    project.write("m.json", blocks(&page("docs/json.md"), "json")[0]);
    let documented: serde_json::Value = serde_json::from_str(&project.read("m.json")).unwrap();
    assert_eq!(
        project.run("show m.json --format json").exits(0).json(),
        documented
    );
}

#[test]
fn the_readme_leads_to_every_page() {
    let readme = page("README.md");
    for path in pages().iter().filter(|path| !path.ends_with("README.md")) {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(readme.contains(&format!("](docs/{name})")), "{name}");
    }
}

#[test]
fn links_lead_somewhere() {
    let anchor = |heading: &str| {
        heading
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for name in pages() {
        let text = std::fs::read_to_string(&name).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                name.clone()
            } else {
                name.with_file_name(file)
            };
            assert!(target.exists(), "{name:?}: {link}");
            if !section.is_empty() {
                let text = std::fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(
                    headings.any(|line| anchor(line.trim_start_matches('#')) == section),
                    "{name:?}: {link}"
                );
            }
        }
    }
}
