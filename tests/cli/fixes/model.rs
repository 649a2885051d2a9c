//! Random projects with random regressions. Whatever is recommended is applied together, and must do what it said.
//!
//! `REGGUARD_MODEL=SEED,PROJECTS` runs others.

use super::*;
use crate::support::random::Random;

const FILES: [&str; 2] = ["a", "b"];
const BUILD: &str = "make -B -j2";
const PARAMETERS: &str = "(const double2* __restrict__ x, double2* __restrict__ y, int n, int m)";

/// The files before and after the change.
fn sides(random: &mut Random) -> [Vec<(String, String)>; 2] {
    let fields =
        |random: &mut Random| [1, [1, 6, 8, 8, 12][random.below(5)]].map(|count| count.to_string());
    let header =
        fields(random).map(|fields| gather("__device__ __forceinline__ void shared", &fields));
    let mut sides = header.map(|text| vec![("shared.cuh".to_owned(), text)]);
    for file in FILES {
        let mut texts = ["#include \"shared.cuh\"\n"; 2].map(str::to_owned);
        for nth in 0..1 + random.below(3) {
            let name = format!("{file}{nth}");
            let head = format!(
                "__global__ void {}{name}",
                ["", "", "__launch_bounds__(256) "][random.below(3)]
            );
            let bodies = match random.below(3) {
                0 => [(); 2].map(|()| format!("{head}{PARAMETERS} {{ shared(x, y, n, m); }}\n")),
                _ => fields(random).map(|fields| gather(&head, &fields)),
            };
            let threads = ["128", "256", "n"][random.below(3)];
            for (text, body) in texts.iter_mut().zip(bodies) {
                *text += &format!(
                    "{body}void run_{name}(int n) {{ {name}<<<1, {threads}>>>(0, 0, n, n); }}\n"
                );
            }
        }
        for (side, text) in sides.iter_mut().zip(texts) {
            side.push((format!("{file}.cu"), text));
        }
    }
    sides
}

#[test]
fn every_recommended_fix_gives_its_figures_and_ends_its_finding() {
    let (mut random, count) = Random::asked(2);
    let mut applied = 0;
    for _ in 0..count {
        let (project, [before, after]) = (Project::new(), sides(&mut random));
        let write = |side: Vec<(String, String)>| {
            side.into_iter()
                .for_each(|(path, text)| _ = project.write(&path, text))
        };
        write(before);
        project.write(".gitignore", "*.o\n");
        project.write(
            "Makefile",
            "all: a.o b.o\n%.o: %.cu\n\tnvcc -arch=sm_80 $(F_$*) -c $<\n",
        );
        regguard(&project, "update", BUILD).exits(0);
        project.git(&["add", "-A"]);
        project.git(&["commit", "-qm", "before"]);
        write(after);
        let run = regguard(&project, "check --fix --format json", BUILD)
            .ends_with_one_of(&[Some(0), Some(1)]);
        let (mut fixes, mut build) = (Vec::new(), BUILD.to_owned());
        for finding in run.findings("occupancy") {
            let (name, fix) = (
                finding["name"].as_str().unwrap().to_owned(),
                &finding["fixes"][0],
            );
            if fix["kind"] == "maxrregcount" && fix["recommended"] == true {
                build += &format!(" F_{}={}", &name[..1], fix["text"].as_str().unwrap());
            }
            fixes.push((
                name,
                Some(fix.clone())
                    .filter(|fix| fix["recommended"] == true && fix["status"] == "verified"),
            ));
        }
        let rebuilt = regguard(&project, "show --format json", &build).exits(0);
        let unmended = Vec::from_iter(
            fixes
                .iter()
                .filter(|one| one.1.is_none())
                .map(|one| &*one.0),
        );
        project.write("rebuilt.json", &rebuilt.stdout);
        let left = project
            .run("check --format json rebuilt.json")
            .ends_with_one_of(&[Some(0), Some(1)]);
        for error in left.json()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|one| one["level"] == "error")
        {
            assert!(
                unmended.contains(&error["name"].as_str().unwrap()),
                "{run}\n{left}"
            );
        }
        for (name, fix) in &fixes {
            fix.iter()
                .for_each(|fix| assert_predicted(&rebuilt, name, fix));
            println!(
                "{name}: {}",
                fix.as_ref().map_or(&Value::Null, |fix| &fix["kind"])
            );
        }
        applied += fixes.len() - unmended.len();
    }
    assert!(applied > 0);
}
