use super::*;

const MOVED: &str = "registers 56 → 40; the front end moved it";
/// Not `-arch=sm_86`: nvcc splits that in its own arguments as it starts, so two runs may see two spellings.
const COMPILE: &str = "nvcc -arch sm_86 -c src/planes.cu -o planes.o";

fn project() -> Project {
    let project = Project::new();
    project.write(
        "src/planes.cu",
        include_str!("../../data/transpose_planes.cu"),
    );
    project
}

#[test]
fn the_command_that_a_toolchain_change_offers_can_be_pasted() {
    for build in ["sh build.sh", COMPILE] {
        let project = project();
        project.write("build.sh", COMPILE);
        project
            .run(&format!("update --cuda {} -- {build}", cuda::NEW))
            .exits(0);
        let check = |format| {
            project
                .run(&format!(
                    "check --try-fixes 0 --format {format} --cuda {} -- {build}",
                    cuda::OLD
                ))
                .exits(1)
        };
        let offered = check("json").json()["blame"].as_str().unwrap().to_owned();
        check("markdown").says(&offered);
        assert!(
            offered.contains(" blame --old=13.4 --new=13.0.2 -- nvcc -arch"),
            "{offered}"
        );
        let line = offered.strip_prefix("regguard ").unwrap();
        project
            .run(line)
            .exits(0)
            .says("registers 40 → 56; the front end moved it");
    }
}

#[test]
fn blame_finds_a_files_command() {
    let blame = format!(
        "blame --old {} --new {} src/planes.cu",
        cuda::OLD,
        cuda::NEW
    );
    let project = project();
    project
        .run(&blame)
        .exits(2)
        .says("give the build, or the nvcc command, after `--`");
    project
        .write(
            "Makefile",
            format!("planes.o: src/planes.cu\n\t{COMPILE}\n"),
        )
        .write("planes.o", "");
    project.run(&blame).exits(0).says(MOVED);
    assert_eq!(project.read("planes.o"), "");

    // A build that is given counts for more than a list, which may be old.
    project.write(
        "compile_commands.json",
        json!([{"directory": project.root(), "command": "nvcc -arch=sm_90 -c src/planes.cu"}])
            .to_string(),
    );
    project
        .run(&format!("{blame} -- make -B"))
        .exits(0)
        .says(MOVED);
    for file in ["Makefile", "compile_commands.json"] {
        std::fs::remove_file(project.path(file)).unwrap();
    }
    let entry = json!({"directory": project.path("src"), "command": "nvcc -arch=sm_86 -c planes.cu", "file": "planes.cu"});
    project.write(
        "out/release/compile_commands.json",
        json!([entry]).to_string(),
    );
    project.run(&blame).exits(0).says(MOVED);
    project
        .run(&blame.replace(".cu", ".cuh"))
        .exits(2)
        .says("is a header");
}
