//! A project with nvcc on its PATH and a cache of its own, so that no test sees the figures
//! that another remembered.

use std::ffi::OsString;
use std::ops::Deref;
use std::process::Command;

use tempfile::TempDir;

use super::{Ended, Project, REGGUARD, Run, cuda};

/// nvcc reads its headers about a third faster as C++11.
pub const NVCC: &str = "nvcc -std=c++11 -arch=sm_80";

pub struct Workshop {
    project: Project,
    cache: TempDir,
    path: OsString,
}

impl Workshop {
    pub fn new() -> Self {
        Self {
            project: Project::new(),
            cache: TempDir::new().unwrap(),
            path: cuda::path_with(&[cuda::bin(cuda::NEW)]),
        }
    }

    fn prepared(&self, program: &str) -> Command {
        let mut command = self.program(program);
        command
            .env("PATH", &self.path)
            .env("REGGUARD_CACHE_DIR", self.cache.path());
        command
    }

    pub fn run(&self, line: &str) -> Ended {
        Run::of(self.prepared(REGGUARD).args(shlex::split(line).unwrap()))
    }

    /// Runs a script outside regguard. It must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Run {
        Run::of(self.prepared("sh").args(["-ec", script])).exits(0)
    }

    /// Empties the cache, as a new CI machine has it.
    pub fn forget(&mut self) {
        self.cache = TempDir::new().unwrap();
    }
}

impl Deref for Workshop {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

/// `a.cu` and `b.cu`, built by a makefile whose objects depend on their sources alone.
pub fn two_files() -> Workshop {
    let shop = Workshop::new();
    let makefile = format!(
        "S = a b\nall: $(S:%=build/%.o)\nbuild/%.o: %.cu\n\tmkdir -p build; {NVCC} -Iinc $(F) -c $< -o $@\n\
         build/k.a: all\n\tar rc $@ build/*.o\n"
    );
    let includes = "#include \"config.h\"\n#if 0\n#include \"unused.h\"\n#endif\n";
    shop.write("a.cu", includes.to_owned() + &cuda::kernel("alpha", 8))
        .write("b.cu", cuda::kernel("beta", 8))
        .write("inc/config.h", "")
        .write("unused.h", "")
        .write("Makefile", makefile)
        .write(".gitignore", "/build\n");
    shop.run("update -- make -j2").exits(0);
    shop
}

/// A kernel that keeps this many values live in a loop. On sm_80, 26 take 32 registers, 32 take
/// 40 and 40 take 48; bounds of `1024, 2` make the last two spill.
pub fn looping(name: &str, bounds: &str, values: u32) -> String {
    let each = format!("_Pragma(\"unroll\") for (int i = 0; i < {values}; i++)");
    format!(
        "__global__ void __launch_bounds__({bounds}) {name}(float* p, int n) {{ float v[{values}]; \
         p += threadIdx.x; {each} v[i] = p[i]; _Pragma(\"unroll 1\") while (n--) {{ {each} \
         v[i] *= v[(i + 1) % {values}]; }} {each} p[i] = v[i]; }}\n"
    )
}

/// The codes of a JSON report's diagnostics.
pub fn codes(run: &Run) -> Vec<String> {
    let report = run.json();
    let diagnostics = report["diagnostics"].as_array().unwrap().iter();
    diagnostics
        .map(|one| one["code"].as_str().unwrap().to_owned())
        .collect()
}
