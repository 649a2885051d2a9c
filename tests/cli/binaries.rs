//! Binaries as inputs.

use std::path::Path;

use crate::support::workshop::{Workshop, codes, looping};
use crate::support::{BASELINE, Project, Run, SOURCE_ROOT, cuda, cuobjdump};

/// Shared memory of both kinds, frames, callees, and names that change from build to build.
const VARIED: &str = r#"
__device__ __noinline__ int pick(int* p, int i) { int a[20]; for (int j = 0; j < 20; j++) a[j] = p[j]; return a[i]; }
template <int N> __global__ void __launch_bounds__(32 * N) tiled(int* p) {
    __shared__ int tile[N * 25]; tile[threadIdx.x] = p[0]; __syncthreads(); p[1] = tile[N];
}
__global__ void dynamic(int* p) { extern __shared__ int d[]; d[threadIdx.x] = p[0]; __syncthreads(); p[1] = d[3]; }
__global__ void calls(int* p) { volatile int own[10]; own[p[0]] = 1; p[0] = pick(p, own[p[1]]); }
namespace { __global__ void hidden(int* p) { p[0] = 1; } }
void launch() { tiled<1><<<1, 1>>>(0); tiled<8><<<1, 1>>>(0); dynamic<<<1, 1>>>(0); calls<<<1, 1>>>(0); hidden<<<1, 1>>>(0); }
"#;

fn targets(archs: &[&str]) -> String {
    let flag = |arch| format!("-gencode arch=compute_{arch},code=sm_{arch} ");
    archs.iter().map(flag).collect()
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(
        Path::new(SOURCE_ROOT)
            .join("tests/fixtures/binaries")
            .join(name),
    )
    .unwrap()
}

fn kernel_count(run: &Run) -> usize {
    run.json()["kernels"].as_array().unwrap().len()
}

#[test]
fn every_compression_and_architecture_equals_cuobjdump() {
    let shop = Workshop::new();
    let archs = ["75", "80", "90a", "100f", "120"];
    shop.write("k.cu", VARIED);
    shop.sh(&format!(
        "nvcc {} --keep -c k.cu && ar rc k.a k.o",
        targets(&archs)
    ));
    let image = |arch| format!("--image3=kind=elf,sm={arch},file=k.compute_{arch}.cubin ");
    let images: String = archs.iter().map(image).collect();
    let modes = ["none", "speed", "size", "speed --concat", "size --concat"];
    for (index, mode) in modes.iter().enumerate() {
        shop.sh(&format!(
            "fatbinary -64 --create={index}.fatbin --compress-all --compress-mode={mode} {images}"
        ));
    }
    for file in [
        "k.o", "k.a", "0.fatbin", "1.fatbin", "2.fatbin", "3.fatbin", "4.fatbin",
    ] {
        assert_eq!(cuobjdump::assert_equal(&shop, Path::new(file)).len(), 25);
    }
    assert_eq!(kernel_count(&shop.run("show --format json .").exits(0)), 25);
}

#[test]
fn a_device_link_equals_cuobjdump_and_wins_over_its_objects() {
    let shop = Workshop::new();
    let callee = cuda::function("__device__ void heavy", 60);
    let caller = "__device__ void heavy(volatile float*);\n\
        __global__ void outer(float* p) { __shared__ float s[8]; s[threadIdx.x] = *p; heavy(s); }\n\
        int main() { outer<<<1, 1>>>(0); }";
    shop.write("heavy.cu", callee).write("main.cu", caller);
    let nvcc = format!("nvcc {}", targets(&["80", "90"]));
    shop.sh(&format!("{nvcc} -dc heavy.cu main.cu"));
    let in_scratch = cuda::registers(&shop.run("show --format json .").exits(0));
    shop.write(
        ".regguard/policy.yml",
        "diagnostics: {unlinked-rdc: warning}",
    );
    cuobjdump::assert_equal(&shop, Path::new("main.o"));

    shop.sh(&format!("{nvcc} heavy.o main.o -o app"));
    cuobjdump::assert_equal(&shop, Path::new("app"));
    assert_eq!(
        cuda::registers(&shop.run("show --format json app").exits(0)),
        in_scratch
    );
    let linked = shop.run("show --format json .").exits(0);
    assert_eq!((kernel_count(&linked), codes(&linked).len()), (2, 0));
    assert!(cuda::registers(&linked)["outer sm_90"] > 60);
}

#[test]
#[ignore = "needs pip to download NVIDIA's nvJPEG wheels"]
fn nvidias_own_libraries_equal_cuobjdump() {
    let wheels = [
        (
            "nvidia-nvjpeg==13.3.2.43",
            "manylinux2014_x86_64",
            "nvidia/cu13/lib/libnvjpeg.so.13",
        ),
        (
            "nvidia-nvjpeg==13.3.2.43",
            "manylinux2014_aarch64",
            "nvidia/cu13/lib/libnvjpeg.so.13",
        ),
        (
            "nvidia-nvjpeg-cu12==12.3.1.117",
            "manylinux2014_x86_64",
            "nvidia/nvjpeg/lib/libnvjpeg.so.12",
        ),
    ];
    for (package, platform, library) in wheels {
        let project = Project::new();
        let python = |line: String| Run::of(project.program("sh").args(["-ec", &line])).exits(0);
        python(format!(
            "python3 -m pip download --no-deps --platform {platform} -d dist {package}"
        ));
        python("python3 -m zipfile -e dist/*.whl .".to_owned());
        let rows = cuobjdump::assert_equal(&project, Path::new(library));
        assert!(rows.len() > 1000, "{}", rows.len());
        let wheel = project.run("show --format json dist").exits(0);
        assert_eq!(kernel_count(&wheel), rows.len());
    }
}

#[test]
fn a_run_and_its_binaries_give_one_baseline_apart_from_spills() {
    let mut shop = Workshop::new();
    shop.write("k.cu", VARIED);
    let nvcc = format!("nvcc {} -c k.cu", targets(&["80", "90a", "100f"]));
    shop.run(&format!("update -- sh -c '{nvcc} 2>&1 | tee build.log'"))
        .exits(0);
    let of_run = shop.read(BASELINE);
    assert!(of_run.contains("toolchain: nvcc 13.4.92") && of_run.contains("launch_bound: 256"));
    assert!(
        of_run.contains("sm_100f") && of_run.contains("sm_90a"),
        "{of_run}"
    );
    shop.run("update k.o --baseline remembered.yml").exits(0);
    assert_eq!(shop.read("remembered.yml"), of_run);

    // Only a build shows its flags.
    let flags = of_run.find("flags:").unwrap()..of_run.find("sources:").unwrap();
    let of_run = of_run.replace(&of_run[flags], "");
    shop.forget();
    shop.run("update k.o build.log --baseline joined.yml")
        .exits(0);
    assert_eq!(shop.read("joined.yml"), of_run);
    shop.run("update k.o --baseline alone.yml").exits(0);
    assert_eq!(
        shop.read("alone.yml").replace(", spills: unknown", ""),
        of_run
    );
    for input in ["k.o", "build.log"] {
        let check = shop.run(&format!("check --format json {input}")).exits(0);
        assert_eq!(check.json()["findings"], serde_json::json!([]), "{input}");
    }
}

#[test]
fn a_launch_bound_decides_the_verdict_from_a_run_and_from_a_saved_log() {
    let shop = Workshop::new();
    let build = |command: &str, values| {
        shop.write("k.cu", looping("step", "640", values));
        let nvcc = "nvcc -arch=sm_80 -cubin k.cu 2>&1 | tee build.log";
        shop.run(&format!("{command} -- sh -c '{nvcc}'"))
    };
    let check = "check --format json";
    for (values, registers, rule, level, exit) in [
        ([32, 40], [40, 48], "registers", "warning", 0),
        ([26, 32], [32, 40], "occupancy", "error", 1),
    ] {
        build("update", values[0]).exits(0);
        for run in [
            build(check, values[1]),
            shop.run(&format!("{check} build.log")),
        ] {
            let findings = run.exits(exit).findings(rule);
            assert_eq!(findings[0]["level"], level);
            assert_eq!(
                ["before", "after"].map(|side| &findings[0][side]["registers"]),
                registers.map(serde_json::Value::from).each_ref()
            );
        }
    }
    shop.run("update build.log").exits(0);
    assert!(
        shop.read(BASELINE)
            .contains("{registers: 40, launch_bound: 640")
    );
}

#[test]
fn a_policys_block_size_wins_unless_it_is_above_the_bound() {
    let shop = Workshop::new();
    for (name, values) in [("old", 32), ("new", 40)] {
        shop.write(
            "k.cu",
            looping("step", "640", values) + &looping("small", "128", 4),
        );
        shop.sh(&format!(
            "nvcc -arch=sm_80 -shared -Xcompiler -fPIC -cudart none k.cu -o {name}.so"
        ));
    }
    std::fs::remove_dir_all(shop.path(".git")).unwrap();
    shop.run("diff old.so new.so").exits(0);
    for (name, block_size, rule) in [("step", 256, "occupancy"), ("small", 256, "launch")] {
        shop.write(
            "policy.yml",
            format!("kernels: [{{match: {name}, block_size: {block_size}}}]"),
        );
        let diff = shop
            .run("diff old.so new.so --policy policy.yml --format json")
            .exits(1);
        assert_eq!(diff.findings(rule)[0]["name"], name);
    }
}

#[test]
fn binaries_settle_a_tangled_log_and_expose_a_wrong_one() {
    let project = Project::new();
    let entry = |name: &str, stack: u32| {
        format!(
            "ptxas info    : Compiling entry function '{name}' for 'sm_80'\n\
             ptxas info    : Function properties for {name}\n    \
             {stack} bytes stack frame, {stack} bytes spill stores, {stack} bytes spill loads\n"
        )
    };
    let (bounded, framed) = (entry("bounded", 0), entry("framed", 40));
    let used = |figures: &str| format!("ptxas info    : Used {figures}, 360 bytes cmem[0]\n");
    let (plain, shared) = (used("10 registers"), used("10 registers, 400 bytes smem"));
    project.write("k.fatbin", fixture("13.0-zstd.fatbin"));
    project.write("tangled.log", format!("{bounded}{framed}{plain}{shared}"));
    project.run("show tangled.log").exits(4);
    let kernels = &project
        .run("show --format json tangled.log k.fatbin")
        .exits(0)
        .json()["kernels"];
    assert!(
        kernels[0]["shared"] == 400 && kernels[1]["spill_stores"] == 40,
        "{kernels}"
    );

    project.write(
        "other.log",
        format!("{bounded}{shared}{framed}{}", used("64 registers")),
    );
    let run = project.run("show other.log k.fatbin").exits(4);
    run.says("k.fatbin disagree on framed for sm_80: 64 registers");
}

#[test]
fn a_folder_gives_all_its_kernels_but_not_cmakes_probes() {
    let project = Project::new();
    project
        .write(".gitignore", "build\n")
        .write("build/env/pyvenv.cfg", "");
    project.write("build/env/lib/other.so", fixture("12.9.fatbin"));
    project.write("build/.hidden/kernel.cubin", fixture("12.0.cubin"));
    project.write("build/CMakeFiles/2d.dir/k.cu.obj", fixture("windows.obj"));
    project
        .write("build/libm.so", "GROUP ( libm.so.6 )\n")
        .write("build/data.zip", "PK\x03\x04");
    for probe in [
        "3.28.1/CMakeDetermineCompilerABI_CUDA.bin",
        "CMakeScratch/try/k.o",
    ] {
        project.write(
            &format!("build/CMakeFiles/{probe}"),
            fixture("12.4-lz4.fatbin"),
        );
    }
    let run = project.run("show --format json build").exits(0);
    let rows: Vec<String> = cuda::registers(&run).into_keys().collect();
    assert_eq!(
        rows,
        [
            "bounded sm_80",
            "bounded sm_90a",
            "framed sm_80",
            "framed sm_90a"
        ]
    );
    assert!(run.json()["kernels"][0]["spill_stores"] == 0 && codes(&run).is_empty());
}

#[test]
fn a_cubin_without_a_patch_number_is_of_the_baselines_toolchain() {
    let project = Project::new();
    project.write("k.fatbin", fixture("12.4-lz4.fatbin"));
    project.run("update k.fatbin").exits(0);
    let written = project.read(BASELINE);
    for (toolchain, changes) in [("nvcc 12.4.131", 0), ("nvcc 12.40.1", 1)] {
        let baseline = written.replace("nvcc 12.4", toolchain);
        let check = project
            .write(BASELINE, &baseline)
            .run("check --format json k.fatbin");
        assert_eq!(check.exits(0).findings("toolchain").len(), changes);
        project.run("update k.fatbin").exits(0);
        assert_eq!(project.read(BASELINE) == baseline, changes == 0);
    }
}

#[test]
fn a_thin_archive_and_standard_input_are_read() {
    let project = Project::new();
    project.write("lib/k.o", fixture("powerpc64le.o"));
    Run::of(project.program("ar").args(["rcT", "lib/thin.a", "lib/k.o"])).exits(0);
    assert_eq!(
        kernel_count(&project.run("show --format json lib/thin.a").exits(0)),
        2
    );
    let object = std::fs::File::open(project.path("lib/k.o")).unwrap();
    let piped = Run::of(
        project
            .command(&["show", "--format", "json", "-"])
            .stdin(object),
    );
    assert_eq!(kernel_count(&piped.exits(0)), 2);
    std::fs::remove_file(project.path("lib/k.o")).unwrap();
    project
        .run("show lib/thin.a")
        .exits(4)
        .says("Cannot read lib/k.o");
}

#[test]
fn a_damaged_file_is_named_and_never_passes_beside_a_good_one() {
    let project = Project::new();
    project.write("build/good.cubin", fixture("12.0.cubin"));
    let object = fixture("powerpc64le.o");
    for (name, bytes) in [
        ("cut.o", &object[..object.len() - 9]),
        ("stub.o", &object[..3]),
        ("empty.so", &[][..]),
        ("text.cubin", b"not what it says it is\n"),
        ("cut.whl", b"PK\x03\x04 and no more"),
    ] {
        let path = format!("build/{name}");
        project.write(&path, bytes);
        for inputs in ["build".to_owned(), format!("build/good.cubin {path}")] {
            project
                .run(&format!("update {inputs}"))
                .exits(4)
                .says(&format!("Cannot read {path}"));
        }
        std::fs::remove_file(project.path(&path)).unwrap();
    }
    assert!(!project.path(BASELINE).exists());
}

#[test]
fn a_file_without_machine_code_is_not_a_pass() {
    let shop = Workshop::new();
    shop.write("k.cu", cuda::kernel("k", 1));
    shop.sh("nvcc -gencode arch=compute_80,code=compute_80 -fatbin k.cu");
    shop.run("show k.fatbin")
        .exits(4)
        .says("k.fatbin holds no machine code");
}
