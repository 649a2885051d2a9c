//! What an earlier build left in a folder never stands in for fresh code.

use super::{CHECK, NVCC, Outlined};
use crate::support::cuda::kernel;
use crate::support::workshop::Workshop;

/// The same kernel with one more parameter, and so another symbol.
fn changed(values: u32) -> String {
    kernel("k", values).replace("* p)", "* p, int)")
}

#[test]
fn the_object_of_a_moved_source_is_left_out_or_named() {
    let mut shop = Workshop::new();
    let library = |stem: &str| {
        format!(
            "-- sh -c '{NVCC} -c {stem}.cu -odir build && rm -f build/lib.a && ar rc build/lib.a build/{stem}.o'"
        )
    };
    shop.write("old.cu", kernel("k", 8))
        .write("build/.keep", "");
    shop.run(&format!("update build {}", library("old")))
        .exits(0);
    shop.sh("rm old.cu");
    shop.write("new.cu", changed(100));

    shop.sh(&format!("rm build/lib.a; {NVCC} -c new.cu -odir build"));
    shop.run(&format!("{CHECK} build"))
        .exits(1)
        .gives(&["error occupancy k"]);
    // With no memory of its compile and no library, nothing shows that the build has let go of the old object.
    shop.forget();
    shop.run(&format!("{CHECK} build"))
        .exits(4)
        .gives(&["error maybe-stale"])
        .says("build/old.o");
    shop.run("update build").exits(4);
    // Once a library has the same kernel from another object, that shows.
    shop.write("new.cu", kernel("k", 100));
    let linked = shop
        .run(&format!("{CHECK} build {}", library("new")))
        .exits(1);
    linked
        .gives(&["notice stale-object", "error occupancy k"])
        .says("build/old.o");
}

#[test]
fn a_program_that_was_not_linked_again_hides_no_namesake() {
    let shop = Workshop::new();
    let source = |values| {
        format!(
            "static {}void F() {{ k<<<1, 1>>>(0); }}",
            kernel("k", values)
        )
    };
    shop.write("small.cu", source(8))
        .write("big.cu", source(120))
        .write("main.cpp", "int main() {}");
    shop.write(
        "Makefile",
        format!(
            "app: small.o big.o\n\t{NVCC} main.cpp $^ -o $@\n%.o: %.cu\n\t{NVCC} -DF=$* -c $<\n"
        ),
    );
    shop.run("update . -- make").exits(0);
    shop.run(&format!("{CHECK} .")).exits(0).gives(&[]);
    shop.write("small.cu", source(80));
    shop.run(&format!("{CHECK} . -- make small.o"))
        .exits(1)
        .gives(&["notice stale-object", "error occupancy k"]);
}

#[test]
fn a_file_older_than_its_source_is_not_judged() {
    let shop = Workshop::new();
    shop.write("k.cu", kernel("k", 8))
        .write("main.cu", kernel("m", 8) + "int main() {}");
    shop.sh(&format!(
        "mkdir build; {NVCC} -c k.cu -odir build; {NVCC} main.cu -o build/app"
    ));
    shop.run("update build").exits(0);
    for (source, binary) in [("k.cu", "build/k.o"), ("main.cu", "build/app")] {
        shop.sh(&format!("sleep 0.05; echo >> {source}"));
        shop.run(&format!("{CHECK} build"))
            .exits(4)
            .gives(&["error not-rebuilt"])
            .says(binary);
    }
    // A file that is named, or compared with another, is meant as it is.
    shop.run(&format!("{CHECK} build/k.o build/app"))
        .exits(0)
        .gives(&[]);
    shop.run("diff --format json build build")
        .exits(0)
        .gives(&[]);
    // A cache restores old times, after the checkout gave the sources new ones.
    shop.sh("sleep 0.05; cp -a build restored");
    shop.run(&format!("{CHECK} restored")).exits(0).gives(&[]);
}

#[test]
fn a_second_build_of_a_source_is_not_stale() {
    let shop = Workshop::new();
    let source = |values| {
        format!(
            "#if DEBUG\n{}#else\n{}#endif\n",
            kernel("k", values),
            kernel("k", 8)
        )
    };
    let build = format!("{NVCC} -DDEBUG -c k.cu -o loose.o; {NVCC} -c k.cu; ar rc lib.a k.o");
    shop.write("k.cu", source(8)).write("build.sh", build);
    shop.run("update . -- sh build.sh").exits(0);
    shop.write("k.cu", source(100));
    shop.sh("sh build.sh");
    shop.run(&format!("{CHECK} ."))
        .exits(1)
        .gives(&["error occupancy k"]);
}

#[test]
fn an_archives_old_member_hides_no_rename() {
    let shop = Workshop::new();
    let library = |stem: &str| {
        format!(". -- sh -c '{NVCC} -c {stem}.cu && ar rc lib.a {stem}.o && rm {stem}.o'")
    };
    shop.write("old.cu", kernel("k", 8));
    shop.run(&format!("update {}", library("old"))).exits(0);
    shop.sh("rm old.cu");
    shop.write("new.cu", changed(100));
    shop.run(&format!("{CHECK} {}", library("new")))
        .exits(4)
        .gives(&["error maybe-stale"])
        .says("lib.a");
}
