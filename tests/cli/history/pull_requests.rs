//! A seeded model of pull requests, whose maintainer accepts only what fails. Each kernel has an identity that
//! regguard never sees.
//!
//! `REGGUARD_MODEL=SEED,EDITS` runs another history.

use std::collections::BTreeMap;

use super::base::commit;
use super::{CHECK, NVCC};
use crate::support::outline::outline;
use crate::support::random::{Random, WIDTHS};
use crate::support::workshop::Workshop;

struct Kernel {
    id: usize,
    /// A lambda has none.
    name: Option<String>,
    /// An index into `WIDTHS`.
    level: usize,
}

struct Model {
    random: Random,
    /// Each with the name of the function that holds its lambdas.
    files: [(String, Vec<Kernel>); 2],
    ids: usize,
}

impl Kernel {
    fn text(&self) -> String {
        let (v, width) = (format!("v{}", self.id), WIDTHS[self.level]);
        let body = format!(
            "  const int n = {width};\n  float {v}[n];\n  EACH {v}[i] = p[i];\n  EACH p[i] = {v}[n - 1 - i];\n"
        );
        match &self.name {
            Some(name) => format!("__global__ void {name}(volatile float* p) {{\n{body}}}\n"),
            None => format!("each<<<1, 256>>>([=] __device__ () {{\n{body}}});\n"),
        }
    }
}

impl Model {
    fn add(&mut self, file: usize, is_lambda: bool) {
        self.ids += 1;
        let kernel = Kernel {
            id: self.ids,
            name: (!is_lambda).then(|| self.random.word()),
            level: self.random.below(3),
        };
        let kernels = &mut self.files[file].1;
        kernels.insert(self.random.below(kernels.len() + 1), kernel);
    }

    /// An edit may change the width of its kernel too.
    fn edit(&mut self) -> &'static str {
        let (file, word) = (self.random.below(2), self.random.word());
        let (kind, level) = (self.random.below(8), self.random.below(3));
        let (host, kernels) = &mut self.files[file];
        let (nth, count) = (self.random.below(kernels.len()), kernels.len());
        if kind == 0 {
            return "nothing";
        }
        kernels[nth].level = level;
        match kind {
            1 | 2 if count < 6 => {
                self.add(file, kind == 1);
                "add"
            }
            3 if count > 2 => {
                kernels.remove((nth + 1) % count);
                "delete"
            }
            4 => {
                *kernels[nth].name.as_mut().unwrap_or(host) = word;
                "rename"
            }
            5 if count > 2 => {
                let mut kernel = kernels.remove(nth);
                kernel.name = kernel.name.and(Some(word));
                self.files[1 - file].1.push(kernel);
                "move and rename"
            }
            6 => {
                kernels.reverse();
                "reorder"
            }
            _ => "edit",
        }
    }

    fn write(&self, shop: &Workshop) {
        for (path, (host, kernels)) in ["a.cu", "b.cu"].iter().zip(&self.files) {
            let [named, lambdas] = [true, false].map(|has_name| {
                let own = kernels.iter().filter(|one| one.name.is_some() == has_name);
                String::from_iter(own.map(Kernel::text))
            });
            let text = format!(
                "#include \"each.h\"\n{named}void {host}(volatile float* p) {{\n{lambdas}}}\n"
            );
            shop.write(path, text);
        }
    }

    fn levels(&self) -> BTreeMap<usize, usize> {
        let kernels = self.files.iter().flat_map(|(_, kernels)| kernels);
        kernels.map(|one| (one.id, one.level)).collect()
    }
}

#[test]
#[ignore = "needs a minute of real nvcc"]
fn only_a_loss_fails_and_the_printed_command_accepts_it() {
    play(false);
}

#[test]
#[ignore = "needs a minute of real nvcc"]
fn the_touched_units_give_the_whole_builds_findings() {
    play(true);
}

#[test]
#[ignore = "needs a minute of real nvcc"]
fn a_planted_loss_is_traced_to_its_line_among_harmless_edits() {
    let (mut model, edits, shop) = start(3);
    for number in 1..=edits {
        let kernels = model.files.iter_mut().flat_map(|(_, kernels)| kernels);
        kernels.for_each(|kernel| kernel.level = 1);
        model.write(&shop);
        commit(shop.write("README", number.to_string()));
        let (file, kept) = (model.random.below(2), model.levels());
        model.add(file, number % 2 == 0);
        let old = Vec::from_iter(
            model.files[file]
                .1
                .iter()
                .map(|kernel| kernel.id)
                .filter(|id| kept.contains_key(id)),
        );
        let planted = old[model.random.below(old.len())];
        for kernel in &mut model.files[file].1 {
            kernel.level = if kernel.id == planted {
                2
            } else {
                model.random.below(2)
            };
        }
        model.write(&shop);
        let run = shop
            .run(&format!(
                "check --format json --base HEAD -- {NVCC} --extended-lambda -c a.cu b.cu"
            ))
            .exits(1);
        let (path, cause) = (
            ["a.cu", "b.cu"][file],
            &run.findings("occupancy")[0]["cause"],
        );
        let line = 1 + shop
            .read(path)
            .lines()
            .position(|line| line.contains(&format!("n = {};", WIDTHS[2])))
            .unwrap() as u64;
        let [first, last] = ["line", "end_line"].map(|key| cause[key].as_u64().unwrap_or(0));
        // Git may join it with the added kernel before it.
        assert!(
            cause["path"] == path && (first..=last).contains(&line) && last - first < 8,
            "{path}:{line}\n{run}"
        );
    }
}

/// A model of eight kernels in a project, and the number of edits to make.
fn start(edits: usize) -> (Model, usize, Workshop) {
    let (random, edits) = Random::asked(edits);
    let mut model = Model {
        random,
        files: ["left", "right"].map(|host| (host.to_owned(), Vec::new())),
        ids: 0,
    };
    (0..8).for_each(|nth| model.add(nth % 2, nth < 4));
    let shop = Workshop::new();
    shop.write(".gitignore", "*.o\n").write(
        "each.h",
        "#define EACH _Pragma(\"unroll\") for (int i = 0; i < n; i++)\n\
         template <class F> __global__ void each(F f) { f(); }\n",
    );
    model.write(&shop);
    (model, edits, shop)
}

fn play(is_changed: bool) {
    let (mut model, edits, shop) = start(if is_changed { 6 } else { 10 });
    let build = format!("-- {NVCC} --extended-lambda -c a.cu b.cu");
    shop.run(&format!("update {build}")).exits(0);
    for number in 1..=edits {
        commit(shop.write("README", number.to_string()));
        let (before, edit) = (model.levels(), model.edit());
        model.write(&shop);
        let is_worse = |(id, level): &(usize, usize)| before.get(id).is_some_and(|old| level > old);
        let losses = model.levels().into_iter().filter(is_worse).count();
        println!("edit {number}: {edit}, {losses} worse");
        let run_with = |mode| shop.run(&format!("{CHECK} --base HEAD {mode} {build}"));
        let check = || run_with(if is_changed { "--changed" } else { "" });
        let run = check().exits((losses > 0).into());
        if is_changed {
            let whole = run_with("").exits((losses > 0).into());
            let errors = |run| {
                Vec::from_iter(
                    outline(run)
                        .into_iter()
                        .filter(|line| !line.starts_with("notice")),
                )
            };
            assert_eq!(errors(&run), errors(&whole), "{run}");
        }
        let mut loud = outline(&run);
        loud.retain(|line| !line.starts_with("notice"));
        assert_eq!(loud.len(), losses, "{run}");
        if losses > 0 {
            let report = run.json();
            let accept = report["accept"].as_str().unwrap();
            shop.run(accept.strip_prefix("regguard ").unwrap()).exits(0);
            check().exits(0);
        }
    }
}
