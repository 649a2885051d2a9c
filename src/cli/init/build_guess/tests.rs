use super::*;

/// Each file is its path, then `=` and its text if it has any.
fn detect(files: &[&str]) -> BuildGuess {
    detect_for(&[], files)
}

fn detect_for(archs: &[&str], files: &[&str]) -> BuildGuess {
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
    BuildGuess::detect(
        &paths,
        &Survey::of(&paths, &read),
        &Vec::from_iter(archs.iter().map(|arch| arch.to_string())),
        &read,
    )
}

#[test]
fn the_build_file_is_the_one_that_builds_the_kernels() {
    let found = |files: &[&str]| detect(files).found;
    assert_eq!(
        found(&["Makefile", "CMakeLists.txt", "a.cu"]),
        "CMakeLists.txt"
    );
    assert_eq!(found(&["setup.py", "Makefile=nvcc", "a.cu"]), "Makefile");
    assert_eq!(
        found(&["docs/Makefile", "gpu/Makefile", "gpu/a.cu"]),
        "gpu/Makefile"
    );
    let nested = [
        "CMakeLists.txt=add_subdirectory(a)",
        "a/CMakeLists.txt=CUDA",
        "a/a.cu",
    ];
    assert_eq!(found(&nested), "CMakeLists.txt");
    assert_eq!(found(&["docs/Makefile", "a.cu"]), "no build system");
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
            &["CMakeLists.txt=add_subdirectory(gpu-tools)", &below],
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
        "Makefile=gfortran -fopenacc -foffload=-misa=sm_35",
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
        detect(&["a b;c/Makefile=-arch=sm_80"]).build[0],
        "cd './a b;c'"
    );
    assert_eq!(
        detect(&["${{ github.token }}/Makefile"]).found,
        "no build system"
    );
}

#[test]
fn pytorch_is_given_architectures_and_told_of_a_test_for_a_gpu() {
    let guess = detect_for(&["sm_80", "sm_100a"], &["setup.py=import torch", "a.cu"]);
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
            &["Makefile=FC = mpif90 -fopenacc", region][..],
            Compiler::Gcc,
        ),
        (
            &["Makefile=gfortran -fopenacc\nnvcc", region, "b.cu", "c.cu"],
            Compiler::Gcc,
        ),
        (
            &["Makefile=# gfortran -fopenacc\nFC = nvfortran", region],
            Compiler::Vendor,
        ),
        (&["a.cuf", "b.cu"], Compiler::Vendor),
        (&["a.f90", "b.cu"], Compiler::Nvcc),
        (&["hello.f", "k.cpp=__global__ void k() {}"], Compiler::Nvcc),
    ] {
        assert_eq!(detect(files).compiler, expected, "{files:?}");
    }
}
