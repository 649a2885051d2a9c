use super::*;

const BUILD: &str =
    "--cuda 13.0.2 -- sh -c 'echo building; nvcc -arch=sm_80 -rdc=true k.cu -o app'";

fn with_a_warning() -> Project {
    let project = Project::new();
    project.write(
        "k.cu",
        cuda::kernel("k", 8) + "int main() { int unused; }\n",
    );
    project
}

#[track_caller]
fn assert_quiet(printed: &str) {
    assert!(
        !printed.contains(" info ") && !printed.contains("stack frame"),
        "{printed}"
    );
    for line in [
        "building",
        "variable \"unused\" was declared",
        "regguard: 1 kernel compiled",
    ] {
        assert!(printed.contains(line), "{line} in {printed}");
    }
}

#[test]
fn the_lines_that_were_asked_for_stay_only_in_a_redirected_stream() {
    let project = with_a_warning();
    project
        .run(&format!("update {BUILD}"))
        .exits(0)
        .says("ptxas info")
        .says("nvlink info");
    assert_quiet(
        &project
            .run(&format!("check --rebuild --quiet {BUILD}"))
            .exits(0)
            .stderr,
    );

    let mut terminal = project.program("python3");
    terminal
        .args([
            "-c",
            "import pty, sys; pty.spawn(sys.argv[1:])",
            REGGUARD,
            "check",
            "--rebuild",
        ])
        .args(shlex::split(BUILD).unwrap());
    assert_quiet(&Run::of(&mut terminal).exits(0).says("Passed").stdout);

    let mut action = project.command(&["action", "check"]);
    action.env("REGGUARD_INPUT_CUDA", cuda::OLD).env(
        "REGGUARD_INPUT_RUN",
        "echo building; nvcc -arch=sm_80 -rdc=true k.cu -o app",
    );
    assert_quiet(&Run::of(&mut action).exits(0).stderr);
}

#[test]
fn ptxass_errors_are_shown_in_a_quiet_build() {
    let project = Project::new();
    project.write(
        "k.cu",
        "__global__ void k(int *p) { __shared__ int s[99999]; s[*p] = 1; *p = s[p[1]]; }\n",
    );
    let run = project
        .run("show --quiet --cuda 13.0.2 -- nvcc -c k.cu")
        .exits(3);
    assert!(run.stderr.contains("uses too much shared data"), "{run}");
}

#[test]
fn a_list_that_is_cut_names_a_file_with_the_rest() {
    let project = Project::new();
    let symbols = Vec::from_iter((1..=9).map(|n| format!("_Z1kILi{n}EEvPf")));
    for (file, registers) in [("old.log", 16), ("new.log", 20)] {
        project.write(
            file,
            log(&Vec::from_iter(
                symbols.iter().map(|symbol| (&**symbol, registers)),
            )),
        );
    }
    let run = project
        .run("diff old.log new.log --output text=all.txt")
        .exits(0)
        .says("and 4 more");
    let command = run
        .stdout
        .lines()
        .find(|line| line.starts_with("  cat "))
        .unwrap();
    let whole = Run::of(project.program("sh").args(["-c", command]))
        .exits(0)
        .stdout;
    assert_eq!(whole.matches("[registers]").count(), 9);
    assert_eq!(whole, project.read("all.txt"));
}

#[test]
fn no_format_carries_control_characters() {
    let project = Project::new();
    let name = "\x1b[2Jk\u{202e}\u{9b}\x7f\r";
    for (file, registers) in [("old.json", 32), ("new.json", 72)] {
        let row = json!({"name": name, "symbol": name, "arch": "sm_80", "registers": registers});
        let diagnostic = json!({"code": "ptx-only", "level": "warning", "message": name});
        project.write(
            file,
            json!({"version": 1, "toolchain": name, "diagnostics": [diagnostic], "kernels": [row]})
                .to_string(),
        );
    }
    let is_clean =
        |text: &str| !text.contains(|c: char| c == '\u{202e}' || c.is_control() && c != '\n');
    let mut lines = vec![
        "update old.json --dry-run".to_owned(),
        "update old.json".to_owned(),
    ];
    for format in ["text", "json", "markdown", "sarif", "github"] {
        lines.extend(
            ["diff old.json new.json", "show new.json"]
                .map(|line| format!("{line} --format {format}")),
        );
    }
    for line in lines {
        let run = project
            .run(&line)
            .exits(i32::from(line.starts_with("diff")));
        assert!(
            is_clean(&run.stdout) && is_clean(&run.stderr),
            "{line}: {:?} {:?}",
            run.stdout,
            run.stderr
        );
    }
    let symbol =
        project.run("show new.json --format json").exits(0).json()["kernels"][0]["symbol"].take();
    assert_eq!(symbol, name);
}
