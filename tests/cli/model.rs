//! A seeded model of a project. Each kernel has an identity that regguard never sees, so the model knows the right
//! verdict after every random edit, however the project is built.
//!
//! `REGGUARD_MODEL=SEED,EDITS` runs another history.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use tempfile::TempDir;

use crate::support::outline::outline;
use crate::support::random::{Random, WIDTHS};
use crate::support::{Ended, Project, REGGUARD, Run, cuda};

const NAMESAKE: &str = "init";

const KERNEL: &str = r#"#ifdef STAND_IN
#define KERNEL(name, width) kernel name width
#else
#define EACH(width) _Pragma("unroll") for (int i = 0; i < width; i++)
#define KERNEL(name, width) static __global__ void name(volatile float* p) { \
    float v[width]; EACH(width) v[i] = p[i]; EACH(width) p[i] = v[width - 1 - i]; }
#endif
"#;

/// Preprocesses its source, and reports each kernel as ptxas would.
const STAND_IN: &str = r#"#!/bin/sh
[ "$1" = --version ] && exec echo 'Cuda compilation tools, release 13.4, V13.4.92'
for word; do
  case $word in -D* | -M) flags="$flags $word" ;; *.cu) source=$word ;; *.o) output=$word ;; esac
done
[ -n "$output" ] || exec cpp -DSTAND_IN $flags -x c $source
cpp -P -DSTAND_IN $flags -x c $source > $output
echo 'ptxas info    : 0 bytes gmem' >&2
while read -r _ name width; do
  symbol=_Z${#name}${name}PVf
  echo "ptxas info    : Compiling entry function '$symbol' for 'sm_80'
ptxas info    : Function properties for $symbol
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used $((width + 12)) registers, used 0 barriers" >&2
done < $output
"#;

/// Where a kernel's width is written.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Source,
    Header,
    Flag,
}

#[derive(Clone)]
struct Kernel {
    id: usize,
    name: String,
    place: Place,
    /// An index into `WIDTHS`, for each compile of its file. Only a flag can differ between those.
    levels: [usize; 2],
}

#[derive(Clone)]
struct File {
    path: String,
    kernels: Vec<Kernel>,
    compiles: usize,
}

impl File {
    fn object(&self, compile: usize) -> String {
        format!("build/{}/{}.o", ["one", "two"][compile], self.path)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Clean,
    Incremental,
    Partial,
    Sharded,
}

struct Model {
    project: Project,
    cache: TempDir,
    path: OsString,
    compiler: String,
    files: Vec<File>,
    most_files: usize,
    random: Random,
    ids: usize,
}

impl Model {
    fn kernel(&mut self, is_namesake: bool) -> Kernel {
        self.ids += 1;
        let word = self.random.word();
        Kernel {
            id: self.ids,
            name: if is_namesake {
                NAMESAKE.to_owned()
            } else {
                word
            },
            place: [Place::Source, Place::Header, Place::Flag][self.random.below(3)],
            levels: [self.random.below(3); 2],
        }
    }

    /// Every file is called `k.cu`.
    fn new_path(&mut self) -> String {
        self.ids += 1;
        format!("d{}/k.cu", self.ids)
    }

    fn add_file(&mut self) {
        let kernels = vec![self.kernel(true), self.kernel(false)];
        let path = self.new_path();
        self.files.push(File {
            path,
            kernels,
            compiles: 1,
        });
    }

    /// The level of each kernel in each compile, by their identities.
    fn levels(&self) -> BTreeMap<(usize, usize), usize> {
        let compiles = self
            .files
            .iter()
            .flat_map(|file| (0..file.compiles).map(move |at| (file, at)));
        let rows = compiles.flat_map(|(file, at)| {
            file.kernels
                .iter()
                .map(move |kernel| ((kernel.id, at), kernel.levels[at]))
        });
        rows.collect()
    }

    /// Makes one edit. Returns its name, and the objects that it outdates in a way that the makefile does not notice.
    fn edit(&mut self) -> (&'static str, Vec<String>) {
        let (at, other) = (
            self.random.below(self.files.len()),
            self.random.below(self.files.len()),
        );
        let (nth, step, compile) = (
            self.random.below(8),
            1 + self.random.below(2),
            self.random.below(self.files[at].compiles),
        );
        let is_alone = self.files[at].compiles == 1 && self.files[other].compiles == 1;
        let count = self.files[at].kernels.len();
        let name = match self.random.below(12) {
            0 if self.files.len() < self.most_files => {
                self.add_file();
                "add a file"
            }
            1 if self.files.len() > 2 => {
                std::fs::remove_file(self.project.path(&self.files.remove(at).path)).unwrap();
                "delete a file"
            }
            2 => {
                std::fs::remove_file(self.project.path(&self.files[at].path)).unwrap();
                self.files[at].path = self.new_path();
                "move a file"
            }
            3 if count < 4 => {
                let kernel = self.kernel(false);
                self.files[at].kernels.push(kernel);
                "add a kernel"
            }
            4 if count > 1 => {
                self.files[at].kernels.remove(nth % count);
                "delete a kernel"
            }
            5 if count > 1
                && at != other
                && is_alone
                && self.files[at].kernels[count - 1].name != NAMESAKE =>
            {
                let mut kernel = self.files[at].kernels.pop().unwrap();
                kernel.levels = [self.random.below(3); 2];
                self.files[other].kernels.push(kernel);
                "move a kernel"
            }
            6 if self.files[at].compiles == 1 => {
                let file = &mut self.files[at];
                file.kernels
                    .iter_mut()
                    .for_each(|kernel| kernel.levels[1] = kernel.levels[0]);
                file.compiles = 2;
                "compile a file twice"
            }
            _ => {
                let file = &mut self.files[at];
                let kernel = &mut file.kernels[nth % count];
                let level = (kernel.levels[compile] + step) % 3;
                return match kernel.place {
                    Place::Flag => {
                        kernel.levels[compile] = level;
                        ("edit a flag", vec![file.object(compile)])
                    }
                    place => {
                        kernel.levels = [level; 2];
                        let objects = (0..file.compiles).map(|compile| file.object(compile));
                        match place {
                            Place::Header => ("edit a header", objects.collect()),
                            _ => ("edit a source", Vec::new()),
                        }
                    }
                };
            }
        };
        (name, Vec::new())
    }

    /// An object depends on its source alone.
    fn write(&self) {
        let write = |path: &str, text: String| {
            if std::fs::read_to_string(self.project.path(path))
                .ok()
                .as_ref()
                != Some(&text)
            {
                self.project.write(path, text);
            }
        };
        let mut makefile = "all: shard1 shard2\n".to_owned();
        for (at, file) in self.files.iter().enumerate() {
            let (mut source, mut header) = (
                "#include \"../kernel.h\"\n#include \"widths.h\"\n".to_owned(),
                String::new(),
            );
            for Kernel {
                id,
                name,
                place,
                levels,
            } in &file.kernels
            {
                let width = WIDTHS[levels[0]];
                source += &match place {
                    Place::Source => format!("KERNEL({name}, {width})\n"),
                    _ => format!("KERNEL({name}, W{id})\n"),
                };
                header
                    .extend((*place == Place::Header).then(|| format!("#define W{id} {width}\n")));
            }
            write(&file.path, source);
            write(&file.path.replace("k.cu", "widths.h"), header);
            for compile in 0..file.compiles {
                let flagged = file
                    .kernels
                    .iter()
                    .filter(|kernel| kernel.place == Place::Flag);
                let flags =
                    String::from_iter(flagged.map(|kernel| {
                        format!(" -DW{}={}", kernel.id, WIDTHS[kernel.levels[compile]])
                    }));
                makefile += &format!(
                    "shard{}: {object}\n{object}: {}\n\t@mkdir -p $(@D)\n\t{} -std=c++11 -arch=sm_80{flags} -c $< -o $@\n",
                    at % 2 + 1,
                    file.path,
                    self.compiler,
                    object = file.object(compile),
                );
            }
        }
        write("Makefile", makefile);
    }

    fn run(&self, line: &str) -> Ended {
        let mut command = self
            .project
            .command(&Vec::from_iter(line.split_whitespace()));
        command
            .env("PATH", &self.path)
            .env("REGGUARD_CACHE_DIR", self.cache.path());
        Run::of(command.env("CCACHE_DIR", self.cache.path().join("ccache")))
    }

    /// The arguments that measure the tree. `unnoticed` are the objects that make will not build again by itself.
    fn measure(&self, mode: Mode, unnoticed: &[String]) -> &'static str {
        if mode != Mode::Clean && !unnoticed.is_empty() {
            let run = self.run("check -q --format json -- make").exits(4);
            assert_eq!(outline(&run), ["error not-rebuilt"], "{run}");
            for object in unnoticed {
                assert!(run.stdout.contains(object), "{run}");
                std::fs::remove_file(self.project.path(object)).unwrap();
            }
        }
        match mode {
            Mode::Clean => {
                self.run("show -q --output json=all.json -- make -B -j2")
                    .exits(0);
                "all.json"
            }
            Mode::Incremental => "-- make -j2",
            Mode::Partial => "--partial -- make",
            Mode::Sharded => {
                for shard in [1, 2] {
                    self.run(&format!(
                        "show -q --shard {shard}/2 --output json={shard}.json -- make shard{shard}"
                    ))
                    .exits(0);
                }
                "1.json 2.json"
            }
        }
    }

    fn assert_no_row_is_lost(&self, story: &str) {
        let listed = self.run("show --format json").exits(0).json();
        let mut stored = Vec::new();
        for row in listed["kernels"].as_array().unwrap() {
            let level = WIDTHS
                .iter()
                .rposition(|&width| row["registers"].as_u64().unwrap() >= width.into());
            let files = row["files"]
                .as_array()
                .cloned()
                .unwrap_or(vec![row["file"].clone()]);
            let of = |file: &serde_json::Value| {
                format!(
                    "{} {} {}",
                    row["name"].as_str().unwrap(),
                    file.as_str().unwrap(),
                    level.unwrap()
                )
            };
            stored.extend(files.iter().map(of));
        }
        let compiles = self
            .files
            .iter()
            .flat_map(|file| (0..file.compiles).map(move |at| (file, at)));
        let mut expected = Vec::from_iter(compiles.flat_map(|(file, at)| {
            (file.kernels.iter())
                .map(move |kernel| format!("{} {} {}", kernel.name, file.path, kernel.levels[at]))
        }));
        for rows in [&mut stored, &mut expected] {
            rows.sort();
            rows.dedup();
        }
        assert_eq!(stored, expected, "{story}");
    }
}

/// `bin` has the nvcc that `compiler` runs.
fn follow_a_history(bin: &Path, compiler: &str, files: usize, edits: usize) {
    let (random, edits) = Random::asked(edits);
    let mut model = Model {
        project: Project::new(),
        cache: TempDir::new().unwrap(),
        path: cuda::path_with(&[bin.to_owned()]),
        compiler: compiler.to_owned(),
        files: Vec::new(),
        most_files: files + 2,
        random,
        ids: 0,
    };
    model
        .project
        .write("kernel.h", KERNEL)
        .write(".gitignore", "/build\n");
    (0..files).for_each(|_| model.add_file());
    model.write();
    model.run("update -q -- make -j2").exits(0);
    for number in 1..=edits {
        let before = model.levels();
        let (edit, unnoticed) = model.edit();
        model.write();
        let mode = [
            Mode::Clean,
            Mode::Incremental,
            Mode::Incremental,
            Mode::Partial,
            Mode::Sharded,
        ][model.random.below(5)];
        let story = format!("edit {number}: {edit}, {mode:?}");
        println!("{story}");
        let is_worse = model
            .levels()
            .iter()
            .any(|(id, level)| before.get(id).is_some_and(|old| level > old));
        let arguments = model.measure(mode, &unnoticed);
        let run = model
            .run(&format!("check -q --try-fixes 0 --format json {arguments}"))
            .exits(is_worse.into());
        let errors = Vec::from_iter(
            outline(&run)
                .into_iter()
                .filter(|line| line.starts_with("error")),
        );
        assert!(
            errors
                .iter()
                .all(|line| line.starts_with("error occupancy")),
            "{story}\n{run}"
        );
        model.run(&format!("update -q {arguments}")).exits(0);
        model.assert_no_row_is_lost(&story);
    }
}

#[test]
fn every_verdict_is_right_on_synthetic_steps() {
    let tools = Project::new();
    tools.write_script("nvcc", STAND_IN);
    follow_a_history(tools.root(), &format!("{REGGUARD} launch nvcc"), 12, 25);
}

#[test]
#[ignore = "needs a minute of real nvcc"]
fn every_verdict_is_right_with_nvcc() {
    follow_a_history(&cuda::bin(cuda::NEW), "nvcc", 2, 10);
}

#[test]
#[ignore = "needs ccache"]
fn every_verdict_is_right_behind_ccache() {
    follow_a_history(&cuda::bin(cuda::NEW), "ccache nvcc", 2, 10);
}
