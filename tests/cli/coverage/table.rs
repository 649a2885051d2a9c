//! Every way to run the gate, crossed with every way that a build can hide a regression.

use super::{BASELINE, CHECK, NVCC, outline};
use crate::support::Ended;
use crate::support::cuda::kernel;
use crate::support::workshop::Workshop;

const MAKE_VERBOSE: &str = "NVCC_APPEND_FLAGS='-Xptxas -v' make";

/// What runs first, and the arguments of `check`.
const WAYS: [(&str, &str, &str); 5] = [
    ("clean", "rm -r build", "-- make"),
    ("incremental", "true", "build -- make"),
    ("partial", "true", "--partial -- make"),
    ("folder", "make || true", "build"),
    (
        "saved log",
        "$MAKE_VERBOSE > build.log 2>&1 || true",
        "--partial build.log",
    ),
];

/// How `b.cu` is compiled. `$(CC)` compiles it to the object that the last build left.
const FAULTS: [(&str, &str); 11] = [
    ("none", "$(CC)"),
    ("output discarded", "$(CC) 2>/dev/null"),
    ("flags dropped", "env -u NVCC_APPEND_FLAGS $(CC)"),
    (
        "report in a file, object elsewhere",
        "$(NVCC) -c b.cu -o $(ELSEWHERE)/b.o > b.log 2>&1",
    ),
    (
        "report lost, object deleted",
        "$(NVCC) -c b.cu -o gone.o 2>&1 | cat > /dev/null; rm gone.o",
    ),
    ("fails behind `|| true`", "$(CC) -Dvolatile=@ || true"),
    (
        "fails behind `tee`",
        "$(CC) -include absent.h 2>&1 | tee b.log",
    ),
    ("fails in silence", "$(CC) -DBROKEN 2>/dev/null || true"),
    ("-G", "$(CC) -G"),
    ("-rdc with no callee", "$(CC) -rdc=true -DCALLS"),
    (
        "turned into unreadable HIP code",
        "echo | cc -xc -c - -o $@ && objcopy --add-section .hip_fatbin=b.cu $@",
    ),
];

fn source(values: u32) -> String {
    let variants = "#if BROKEN\nsyntax error\n#elif CALLS\n__device__ void callee(volatile float*);\n\
                    __global__ void b(volatile float* p) { callee(p); }\n#else\n";
    format!("{variants}{}#endif\n", kernel("b", values))
}

/// `a.cu` is compiled again each time, so that no run is without kernels.
fn makefile(recipe: &str, elsewhere: &Workshop) -> String {
    format!(
        "NVCC = {NVCC}\nCC = $(NVCC) -c b.cu -o $@\nELSEWHERE = {}\n\
         all: build/b.o\n\t$(NVCC) -cubin a.cu -o build/a.cubin\n\
         build/b.o: b.cu\n\t@mkdir -p build\n\t{recipe}\n",
        elsewhere.root().display()
    )
}

/// Checks a copy of the built project, in which `b` has this many values live.
fn check(
    built: &Workshop,
    (_, before, arguments): (&str, &str, &str),
    recipe: &str,
    values: u32,
) -> Ended {
    let (shop, elsewhere) = (Workshop::new(), Workshop::new());
    shop.sh(&format!("cp -a '{}'/. .", built.root().display()));
    // The edit must be later than the copy, by the file system's coarse clock.
    shop.sh("sleep 0.05");
    shop.write("Makefile", makefile(recipe, &elsewhere))
        .write("b.cu", source(values));
    shop.sh(&before.replace("$MAKE_VERBOSE", MAKE_VERBOSE));
    shop.run(&format!("{CHECK} {arguments}"))
}

#[test]
fn no_way_to_run_passes_a_regression_behind_any_fault() {
    let built = Workshop::new();
    built.write("a.cu", kernel("a", 8)).write("b.cu", source(8));
    built.write("Makefile", makefile("$(CC)", &built));
    built.run("update -- make").exits(0);
    assert_eq!(built.read(BASELINE).matches("name:").count(), 2);

    std::thread::scope(|scope| {
        for ways in WAYS.chunks(3) {
            let built = &built;
            scope.spawn(move || {
                for &way in ways {
                    let harmless = check(built, way, "$(CC)", 8).exits(0);
                    assert_eq!(outline(&harmless), [""; 0], "{}", way.0);
                    for (fault, recipe) in FAULTS {
                        // A log cannot show a file that no CUDA compiler made.
                        if way.0 == "saved log" && recipe.contains("hip") {
                            continue;
                        }
                        println!("{}, {fault}", way.0);
                        let codes: &[_] = if fault == "none" {
                            &[Some(1)]
                        } else {
                            &[Some(1), Some(4)]
                        };
                        check(built, way, recipe, 100).ends_with_one_of(codes);
                    }
                }
            });
        }
    });
}
