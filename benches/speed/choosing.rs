//! What `--changed` takes to find that a change touches none of a project's units.

use anyhow::{Result, ensure};

use crate::harness::{Bench, CUDA, Case};

const SIZES: [u32; 2] = [200, 2000];
const UNITS_PER_FOLDER: u32 = 20;
const HEADERS: u32 = 30;
/// It takes next to no time, so what is timed is regguard's own work.
const CONFIGURE: &str = r#"ls src/*/*.cu |
    sed "s|.*|{\"directory\": \"$PWD\", \"command\": \"nvcc -arch=sm_80 -DN=1 -Iinclude -c & -o &.o\"},|; 1s/^/[/; \$s/,$/]/" > compile_commands.json
"#;

/// Each unit includes its folder's header, and through that all the common ones.
fn generate(bench: &Bench, units: u32) -> Result<()> {
    let write = |path: String, text: String| {
        let path = format!("{units}/{path}");
        std::fs::create_dir_all(bench.path(&path).with_file_name(""))?;
        bench.write(&path, [text])
    };
    for at in 0..HEADERS {
        let lines =
            (0..100).map(|nth| format!("inline int common_{at}_{nth}() {{ return {nth}; }}\n"));
        write(
            format!("include/common{at}.h"),
            format!(
                "#pragma once\n#include <cstdio>\n{}",
                String::from_iter(lines)
            ),
        )?;
    }
    let includes = String::from_iter((0..HEADERS).map(|at| format!("#include <common{at}.h>\n")));
    for at in 0..units {
        let folder = format!("src/part{}", at / UNITS_PER_FOLDER);
        write(format!("{folder}/part.h"), includes.clone())?;
        write(
            format!("{folder}/k{at}.cu"),
            format!("#include \"part.h\"\n__global__ void k{at}(float* p) {{ *p = N; }}\n"),
        )?;
    }
    write("configure.sh".to_owned(), CONFIGURE.to_owned())?;
    write(
        ".gitignore".to_owned(),
        "compile_commands.json\n".to_owned(),
    )?;
    let commit = format!(
        "cd {units} && git init -q && git add -A && git -c user.name=n -c user.email=n@example.com commit -qm all"
    );
    bench.once(&mut bench.program("sh", &["-c", &commit]), 0)?;
    write("include/unused.h".to_owned(), String::new())
}

pub fn run(bench: &mut Bench) -> Result<()> {
    bench.toolkit_bin()?;
    SIZES
        .into_iter()
        .try_for_each(|units| generate(bench, units))?;
    let case = |units| {
        let line =
            format!("-C {units} check --base HEAD --changed --cuda {CUDA} -- sh configure.sh");
        Case::new(&format!("{units} units"), bench.regguard(&line), 0)
    };
    let [small, large] = bench.compare(5, SIZES.map(case))?;
    ensure!(
        bench.lines_with("compiled 0 of 2000 units")? == 1,
        "it did not find the units untouched"
    );
    bench.at_most(
        "processor time",
        large.cpu_seconds / small.cpu_seconds,
        12.0,
    );
    bench.at_most("seconds among 2,000", large.seconds, 2.0);
    Ok(())
}
