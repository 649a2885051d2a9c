use super::*;
use crate::init::trial::Trial;

const NO_BUILD: &str = "no build that reaches a GPU source";

/// Each file is its path, then `=` and its text if it has any.
fn detect(files: &[&str]) -> BuildGuess {
    detect_for(&[], files)
}

fn detect_for(archs: &[&str], files: &[&str]) -> BuildGuess {
    detect_with(archs, files, false)
}

/// Unless make is asked, any makefile reaches the sources.
fn detect_with(archs: &[&str], files: &[&str], asks_make: bool) -> BuildGuess {
    let files: Vec<_> = (files.iter())
        .map(|file| file.split_once('=').unwrap_or((file, "")))
        .collect();
    let paths: Vec<PathBuf> = files.iter().map(|(path, _)| path.into()).collect();
    let read = |wanted: &Path| {
        files
            .iter()
            .find(|(path, _)| Path::new(path) == wanted)
            .map_or("", |(_, text)| text)
            .to_owned()
    };
    let root = tempfile::tempdir().unwrap();
    for (path, text) in &files {
        crate::util::files::ensure_file(&root.path().join(path), text).unwrap();
    }
    let trial = Trial::new(root.path(), &paths);
    BuildGuess::detect(
        &paths,
        &Survey::of(&paths, &read),
        &Vec::from_iter(archs.iter().map(|arch| arch.to_string())),
        &read,
        |lines, sources| Ok(!asks_make || trial.reaches(lines, sources)?),
    )
    .unwrap()
}

#[test]
fn the_build_file_is_the_one_that_builds_the_kernels() {
    let found = |files: &[&str]| detect(files).found;
    assert_eq!(
        found(&["Makefile=nvcc", "CMakeLists.txt=CUDA", "a.cu"]),
        "CMakeLists.txt"
    );
    assert_eq!(found(&["setup.py", "Makefile=nvcc", "a.cu"]), "Makefile");
    assert_eq!(
        found(&["docs/Makefile", "gpu/Makefile=nvcc", "gpu/a.cu"]),
        "gpu/Makefile"
    );
    let nested = [
        "CMakeLists.txt=add_subdirectory(a)",
        "a/CMakeLists.txt=CUDA",
        "a/a.cu",
    ];
    assert_eq!(found(&nested), "CMakeLists.txt");
    assert_eq!(found(&["docs/Makefile", "a.cu"]), NO_BUILD);
}

#[test]
fn make_is_proposed_only_if_its_default_goal_compiles_a_gpu_source() {
    let compile = "k.o: gpu/k.cu\n\tnvcc -c $<\n";
    let objects = "SRC := $(wildcard gpu/*.cu)\nOBJ = $(SRC:.cu=.o)\nAPP = app\nNVCC = nvcc\n";
    let link = "$(APP): $(OBJ)\n\t$(CXX) -o $@ $^\n%.o: %.cu\n\t$(NVCC) -c $<\n";
    let rule = "%.o: %.cu\n\tnvcc -c $<\n";
    for (makefile, reaches) in [
        (
            "stubs:\n\t: > lib.rs\ntest:\n\tcargo test".to_owned(),
            false,
        ),
        ("stubs:\n\ttouch cuda/build.rs gpu/k.cu".to_owned(), false),
        ("host: main.c\n\t$(CC) main.c -lcudart".to_owned(), false),
        (
            format!("format:\n\tclang-format -i gpu/*.cu\n{compile}"),
            false,
        ),
        (format!("help:\n\t@echo nvcc builds k.cu\n{compile}"), false),
        (
            format!("help:\n\t@echo \"try; nvcc -c k.cu\"\n{compile}"),
            false,
        ),
        (format!("depend:\n\tnvcc -M k.cu\n{compile}"), false),
        ("app:\n\tnvcc $(filter-out k.cu,main.c)".to_owned(), false),
        ("app:\n\tnvcc $(wildcard tests/*.cu)".to_owned(), false),
        (
            "app:\n\tnvcc $(filter-out gpu/k.cu,$(wildcard */*.cu))".to_owned(),
            false,
        ),
        ("app:\n\tnvcc gpu/test_*.cu".to_owned(), false),
        ("DEP = -M\napp:\n\tnvcc $(DEP) gpu/k.cu".to_owned(), false),
        (format!("ifdef NEVER\n{compile}endif\nx:\n\ttrue"), false),
        ("app:\n\tg++ -x c++ -fopenmp gpu/k.cu".to_owned(), false),
        ("app:\n\tif false; then nvcc gpu/k.cu; fi".to_owned(), false),
        (
            "app:\n\tclang-tidy --fix gpu/k.cu -- -x cuda".to_owned(),
            false,
        ),
        (
            "app:\n\t(cd gpu && echo k;ccache nvcc k.cu)".to_owned(),
            true,
        ),
        ("app:\n\tnvcc $(shell git ls-files '*.cu')".to_owned(), true),
        (
            format!("{compile}include k.d\nk.d:\n\tnvcc -M gpu/k.cu > $@"),
            true,
        ),
        (
            "app:\n\tif false; then \\\n true; nvcc gpu/k.cu; fi".to_owned(),
            false,
        ),
        ("app:\n\t[ -n '' ] && nvcc gpu/k.cu".to_owned(), false),
        ("app:\n\tnvcc gpu/*.cu".to_owned(), true),
        ("app:\n\tnvcc -o test gpu/k.cu && ./test".to_owned(), true),
        (
            "app:\n\techo [NVCC] && nice -n 9 nvcc gpu/k.cu".to_owned(),
            true,
        ),
        (
            "app:\n\tif true; then mkdir b; fi; nvcc gpu/k.cu".to_owned(),
            true,
        ),
        ("app:\n\tfor a in; do nvcc gpu/k.cu; done".to_owned(), false),
        (
            "app:\n\tfor a in 1; do nvcc gpu/k.cu; done".to_owned(),
            true,
        ),
        (
            "app:\n\techo for && nvcc -DN='1<<2' gpu/k.cu && echo done".to_owned(),
            true,
        ),
        (
            "app:\n\t[ -d b ] || mkdir b && nvcc gpu/k.cu".to_owned(),
            true,
        ),
        ("app:\n\t$(info nvcc gpu/k.cu)\n\ttrue".to_owned(), false),
        ("app:\n\ttrue || { true; nvcc gpu/k.cu; }".to_owned(), false),
        ("app:\n\ttrue || { exit; }; nvcc gpu/k.cu".to_owned(), true),
        (
            "app:\n\ttrue || { echo $${A}; nvcc gpu/k.cu; }".to_owned(),
            false,
        ),
        (
            "app:\n\ttrue || (cd $$(pwd) && nvcc gpu/k.cu)".to_owned(),
            false,
        ),
        (
            "app:\n\ttrue || { { true; }; nvcc gpu/k.cu; }".to_owned(),
            false,
        ),
        ("app:\n\ttrue || nvcc gpu/k.cu".to_owned(), false),
        ("app:\n\twhich nvcc12 && nvcc gpu/k.cu".to_owned(), false),
        (
            "app:\n\tcase a in b) nvcc gpu/k.cu;; esac".to_owned(),
            false,
        ),
        (
            ".ONESHELL:\napp:\n\tif false; then\n\tnvcc gpu/k.cu\n\tfi".to_owned(),
            false,
        ),
        (
            ".ONESHELL:\napp:\n\tcat <<E\n\tnvcc gpu/k.cu\n\tE".to_owned(),
            false,
        ),
        (
            "app:\n\t(cd gpu; true) && nvcc -DN=$$((1)) gpu/k.cu || exit".to_owned(),
            true,
        ),
        (
            "app:\n\tlibtool --mode=compile nvcc gpu/k.cu".to_owned(),
            true,
        ),
        (
            "app:\n\techo 'cd . && nvcc gpu/k.cu && ./k'".to_owned(),
            false,
        ),
        ("app:\n\t# cd . && nvcc gpu/k.cu".to_owned(), false),
        ("$(info nvcc gpu/k.cu)\napp:\n\ttrue".to_owned(), false),
        (
            format!("ifneq ($(shell which nvcc),)\n{compile}endif\nx:\n\ttrue"),
            true,
        ),
        (
            format!("ifeq ($(USE_CUDA),1)\n{compile}endif\nx:\n\ttrue"),
            true,
        ),
        ("app:\n\tnvcc -O2 \\\n\t  gpu/k.cu".to_owned(), true),
        (format!("probe:\n\tnvcc --version\n{compile}"), false),
        (format!("include tools.mk\n{compile}"), false),
        (format!("{compile}.DEFAULT_GOAL := x\nx:\n\ttrue"), false),
        (format!("{objects}clean:\n\trm $(OBJ)\n{link}"), false),
        ("all:\n\t$(MAKE) -C docs".to_owned(), false),
        (
            "clean:\n\t$(MAKE) -C gpu clean\nall:\n\t$(MAKE) -C gpu".to_owned(),
            false,
        ),
        (
            "all:\n\tsed -i s/nvcc/x/ gpu/*.cu\n\t$(CC) main.c".to_owned(),
            false,
        ),
        ("all: gpu/k.cu\n\tnvcc --version; wc $<".to_owned(), false),
        (format!("app: main.o\n{rule}"), false),
        (format!("app: k.o\nk.o: k.c\n\t$(CC) -c $<\n{rule}"), false),
        (format!("app: k.o\n%.o: %.c\n\t$(CC) -c $<\n{rule}"), false),
        (
            format!("VPATH = gpu\napp: k.o\n%.o: %.cpp\n\t$(CXX) -c $<\n{rule}"),
            true,
        ),
        (format!("{objects}all: $(OBJ)\n$(OBJ): {rule}"), true),
        (
            "NVCC = nvcc\nall: gpu/k\n%: %.cu\n\t$(EXEC) $(NVCC) $^".to_owned(),
            true,
        ),
        (
            "all:\n\tcd gpu && clang++ --cuda-gpu-arch=sm_80 k.cu".to_owned(),
            true,
        ),
        (compile.to_owned(), true),
        (
            format!(".PHONY: all\nall: k.o\n{compile}include tools.mk"),
            true,
        ),
        (format!("x:\n\ttrue\n{compile}.DEFAULT_GOAL := k.o"), true),
        (format!("{objects}all: app\n{link}"), true),
        (
            ".SUFFIXES: .cu\napp: gpu/k.o\n.cu.o:\n\tnvcc -c $<".to_owned(),
            true,
        ),
        (
            "CU = /opt/cuda/bin/nvcc\nall: ; $(CU) -arch=sm_80 gpu/k.cu".to_owned(),
            true,
        ),
        ("all:\n\t$(MAKE) -C gpu".to_owned(), true),
        (
            "DIRS = gpu\n.PHONY: gpu\nall: $(DIRS)\n$(DIRS):\n\t$(MAKE) -C $@".to_owned(),
            true,
        ),
    ] {
        let guess = detect_with(
            &[],
            &[
                &format!("Makefile={makefile}"),
                "tools.mk=wipe:\n\t: > lib.rs",
                "gpu/Makefile=k.o: k.cu\n\tnvcc -c k.cu\nclean:\n\trm k.o",
                "gpu/k.cu",
                "k.c",
            ],
            true,
        );
        let expected = if reaches { "Makefile" } else { "gpu/Makefile" };
        assert_eq!(guess.found, expected, "{makefile}");
    }
}

#[test]
fn no_command_is_proposed_that_reaches_no_gpu_source() {
    for other in [
        "CMakeLists.txt=add_subdirectory(docs)",
        "CMakeLists.txt=project(x C)\nfind_package(OpenMP)\nadd_executable(app a.c)",
        "CMakeLists.txt=find_package(CUDAToolkit)\nmessage(STATUS \"no CUDA here\")",
        "pyproject.toml=description = \"Notes on CUDA\"",
        "meson.build",
        "setup.py",
        "pyproject.toml",
    ] {
        assert_eq!(detect(&[other, "a.cu"]).found, NO_BUILD, "{other}");
        for source in ["k.cpp=__global__ void k() {}", "host.cpp"] {
            let guess = detect(&[other, source]);
            assert!(
                guess.build.is_empty() && !guess.to_fill_in.is_empty(),
                "{other}"
            );
        }
    }
}

#[test]
fn a_builds_own_architectures_are_kept_wherever_it_names_them() {
    let guarded = "if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\nset(CMAKE_CUDA_ARCHITECTURES 90)";
    let (top, below) = (
        format!("CMakeLists.txt={guarded}"),
        format!("gpu/CMakeLists.txt={guarded}"),
    );
    let own = "gpu/Makefile=nvcc -arch=sm_90";
    for (files, is_kept) in [
        (&["Makefile=$(MAKE) -C gpu", own][..], true),
        (
            &["Makefile=DIRS = $(wildcard */)\n$(MAKE) -C $@", own],
            true,
        ),
        (&["Makefile=nvcc", own], false),
        (
            &[
                "gpu/Makefile=include ../flags.mk",
                "flags.mk=NVCC = nvcc -arch=sm_90",
            ],
            true,
        ),
        (&[&top], true),
        (&["CMakeLists.txt=add_subdirectory(gpu)", &below], true),
        (
            &[
                "CMakeLists.txt=project(p CUDA)\nadd_subdirectory(gpu-tools)",
                &below,
            ],
            false,
        ),
        (&["setup.py=cuda", &top], true),
    ] {
        let guess = detect(&[files, &["gpu/a.cu"]].concat());
        assert_eq!(guess.build.join("\n").contains("80"), !is_kept, "{files:?}");
        assert_eq!(guess.archs.contains(&90), is_kept, "{files:?}");
    }
    let per_target =
        "CMakeLists.txt=set_target_properties(t PROPERTIES CUDA_ARCHITECTURES ${N})\nset(N 70)";
    let guess = detect(&[per_target, "a.cu"]);
    assert!(guess.build[0].ends_with("ARCHITECTURES=80") && guess.archs.contains(&70));
    let asked = |file| detect_for(&["sm_86"], &[file, "gpu/a.cu"]);
    assert!(asked(&top).build[0].contains("ARCHITECTURES=86"));
    assert!(asked(own).to_fill_in[0].contains("--arch cannot replace"));
}

#[test]
fn an_architecture_that_no_toolkit_has_is_replaced_or_named() {
    let guess = detect(&["Makefile=CAP=30\nnvcc -arch=sm_${CAP}", "a.cu"]);
    assert!(guess.build[0].ends_with(" CAP=80") && guess.remark.unwrap().contains("sm_30"));
    let guess = detect(&["Makefile=\tnvcc -arch=sm_35", "a.cu"]);
    assert!(guess.to_fill_in[0].contains("sm_35"));
    let guess = detect(&[
        "Makefile=all:\n\tgfortran -fopenacc -foffload=-misa=sm_35 a.f90",
        "a.f90=!$acc kernels",
    ]);
    assert!(guess.to_fill_in.is_empty());
}

#[test]
fn builds_that_are_left_out_are_named() {
    let siblings = [
        "a/Makefile=nvcc",
        "a/a.cu",
        "b/CMakeLists.txt=CUDA",
        "b/Makefile=nvcc",
        "b/c/Makefile=nvcc",
        "b/c/b.cu",
    ];
    assert!(detect(&siblings).to_fill_in[0].contains("leave out a/Makefile, b/c/Makefile. "));
    let one = detect(&[&siblings[..], &["Makefile=$(MAKE) -C a"]].concat());
    assert!(one.to_fill_in[0].contains("leave out b/CMakeLists.txt. "));
    let all = detect(
        &[
            &siblings[..],
            &["Makefile=for d in a b b/c; do $(MAKE) -C $$d"],
        ]
        .concat(),
    );
    assert!(all.to_fill_in.is_empty());
}

#[test]
fn a_switch_below_counts_unless_cuda_is_on_already() {
    let configure = |top| {
        detect(&[top, "lib/CMakeLists.txt=option(LIB_CUDA OFF)", "lib/a.cu"])
            .build
            .remove(0)
    };
    assert!(configure("CMakeLists.txt=add_subdirectory(lib)").ends_with("-DLIB_CUDA=ON"));
    assert!(configure("CMakeLists.txt=project(p CUDA)\nadd_subdirectory(lib)").ends_with("=80"));
}

#[test]
fn a_folders_name_stays_text() {
    assert_eq!(
        detect(&["a b;c/Makefile=nvcc -arch=sm_80", "a b;c/a.cu"]).build[0],
        "cd './a b;c'"
    );
    assert_eq!(
        detect(&[
            "${{ github.token }}/Makefile=nvcc",
            "${{ github.token }}/a.cu"
        ])
        .found,
        NO_BUILD
    );
}

#[test]
fn pytorch_is_given_architectures_and_told_of_a_test_for_a_gpu() {
    let guess = detect_for(
        &["sm_80", "sm_100a"],
        &[
            "setup.py=from torch.utils.cpp_extension import CUDAExtension",
            "a.cu",
        ],
    );
    assert!(guess.build[0].contains("TORCH_CUDA_ARCH_LIST=\"8.0 10.0a\"") && guess.uses_torch());
    assert!(guess.to_fill_in.is_empty());
    let guess = detect(&["setup.py=if torch.cuda.is_available():", "a.cu"]);
    assert!(guess.to_fill_in[0].contains("FORCE_CUDA"));
}

#[test]
fn the_compiler_follows_from_the_code_and_the_build_file() {
    let region = "a.F90=!$acc parallel loop";
    for (files, expected) in [
        (
            &["Makefile=a.o: a.F90\n\tmpif90 -fopenacc -c $<", region][..],
            Compiler::Gcc,
        ),
        (
            &["Makefile=gfortran -fopenacc\nnvcc", region, "b.cu", "c.cu"],
            Compiler::Gcc,
        ),
        (
            &[
                "Makefile=# gfortran -fopenacc\nall:\n\tnvfortran a.F90",
                region,
            ],
            Compiler::Vendor,
        ),
        (&["a.cuf", "b.cu"], Compiler::Vendor),
        (&["a.f90", "b.cu"], Compiler::Nvcc),
        (&["hello.f", "k.cpp=__global__ void k() {}"], Compiler::Nvcc),
    ] {
        assert_eq!(detect(files).compiler, expected, "{files:?}");
    }
}
