//! An update loses nothing in silence.

use super::BASELINE;
use crate::support::ptxas::log;
use crate::support::{Project, Run};

#[test]
fn updates_at_the_same_moment_keep_each_others_rows() {
    let project = Project::new();
    let many: String = (0..3000)
        .map(|at| log(&[(&format!("k{at}"), 32)]))
        .collect();
    project
        .write("many.log", many)
        .run("update many.log")
        .exits(0);
    std::thread::scope(|scope| {
        for name in ["new1", "new2", "new3", "new4"] {
            let project = project.write(name, log(&[(name, 32)]));
            scope.spawn(move || project.run(&format!("update --partial {name}")).exits(0));
        }
    });
    assert_eq!(project.read(BASELINE).matches("\"new").count(), 4);
}

#[test]
fn dropped_comments_are_quoted() {
    let project = Project::new();
    project
        .write("a.log", log(&[("a", 32)]))
        .write("b.log", log(&[("a", 40)]));
    project.write(BASELINE, "version: 1\nkernels:\n  # keep at 32\n  - name: \"a\"\n    sm_80: {registers: 32} # measured\n");
    let unchanged = project.run("update a.log").exits(0);
    assert!(
        unchanged.stderr.is_empty() && project.read(BASELINE).contains("keep"),
        "{unchanged}"
    );
    project
        .run("update b.log")
        .exits(0)
        .says("comments-dropped")
        .says("# keep at 32, # measured");
}

#[test]
fn the_patch_applies_to_a_file_with_a_byte_order_mark() {
    let project = Project::new();
    project
        .write("a.log", log(&[("a", 32)]))
        .write("b.log", log(&[("a", 40)]));
    project.run("update a.log").exits(0);
    project.write(BASELINE, format!("\u{feff}{}", project.read(BASELINE)));
    project.write(
        "patch",
        project.run("update --dry-run b.log").exits(0).stdout,
    );
    Run::of(project.program("git").args(["apply", "patch"])).exits(0);
    project.run("update b.log").exits(0).says("is unchanged");
}
