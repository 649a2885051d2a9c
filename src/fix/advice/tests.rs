use super::*;
use crate::compare::judge;
use crate::config::policy::Policy;
use crate::model::{FixStatus, Scope};
use crate::read::log;

fn record(symbol: &str, arch: &str, usage: &str) -> String {
    format!(
        "ptxas info : Compiling entry function '{symbol}' for '{arch}'\nptxas info : Used {usage}\n"
    )
}

fn measure(text: &str) -> Measurement {
    let mut measurement = log::read(text.as_bytes(), "log")
        .unwrap()
        .into_measurement(None);
    names::assign(&mut measurement);
    measurement
}

/// The worst finding, with the fixes that it is offered beside this source.
fn advise(before: &Measurement, after: &Measurement, policy: &str, source: &str) -> Finding {
    let policy = Policy::parse(policy, "policy").unwrap();
    let scope = Scope {
        variant: "default".to_owned(),
        shard: None,
        partial: false,
    };
    let mut report = judge(Some(before), after, &policy, &scope);
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("k.cu"), source).unwrap();
    let located = crate::source::locate(root.path(), &mut report, after, &[]);
    let gate = Gate {
        policy: &policy,
        variant: &scope.variant,
    };
    suggest(&mut report, after, &located.sites, &gate);
    report.findings.swap_remove(0)
}

fn rise(symbol: &str, from: u32, to: u32) -> [Measurement; 2] {
    [from, to].map(|count| measure(&record(symbol, "sm_80", &format!("{count} registers"))))
}

fn texts([before, after]: &[Measurement; 2], policy: &str, source: &str) -> Vec<String> {
    let fixes = advise(before, after, policy, source).fixes;
    assert!(fixes.iter().all(|fix| fix.status == FixStatus::Untried));
    fixes.into_iter().map(|fix| fix.text).collect()
}

const DEFAULT: &str = "extends: default";

#[test]
fn the_pin_is_the_top_of_the_old_step() {
    assert_eq!(
        texts(&rise("k", 152, 200), DEFAULT, ""),
        ["-maxrregcount=168"]
    );
    let whole_blocks = "kernels: [{match: k, block_size: 1024}]";
    assert_eq!(
        texts(&rise("k", 40, 72), whole_blocks, ""),
        ["-maxrregcount=64"]
    );
    let budget = "kernels: [{match: k, max_registers: 160}]";
    assert_eq!(
        texts(&rise("k", 152, 200), budget, ""),
        ["-maxrregcount=160"]
    );
}

#[test]
fn the_pin_is_spelled_for_the_toolchain_or_else_the_symbol() {
    for (symbol, toolchain, expected) in [
        ("_Z1kv", None, "-maxrregcount=56"),
        (
            "_Z1kv",
            Some("clang 19.1.7"),
            "-Xcuda-ptxas --maxrregcount=56",
        ),
        ("_Z1kv", Some("xl 16.1.1.3"), "-Xptxas -maxrregcount=56"),
        ("__waves_NMOD_step", None, "-Xptxas -maxrregcount=56"),
        ("waves_step_", None, "-gpu=maxregcount:56"),
        ("solve_12_gpu", Some("nvcc 13.0.88"), "-gpu=maxregcount:56"),
    ] {
        let mut pair = rise(symbol, 56, 72);
        pair[1].toolchain = toolchain.unwrap_or_default().into();
        pair[1].kernels[0].producer = None;
        names::assign(&mut pair[1]);
        assert_eq!(texts(&pair, DEFAULT, ""), [expected], "{symbol}");
    }
}

#[test]
fn launch_bounds_rule_the_flag_out_wherever_they_are_seen() {
    let pair = rise("_Z1kv", 64, 80);
    let source = |attribute| {
        format!("#define LIMIT __launch_bounds__(64)\n__global__ void {attribute} k() {{}}")
    };
    assert_eq!(
        texts(&pair, DEFAULT, &source("__launch_bounds__(256)")),
        ["__launch_bounds__(256, 4)"]
    );
    assert_eq!(
        texts(&pair, DEFAULT, &source("__maxnreg__(80)")),
        ["__maxnreg__(64)"]
    );
    for attribute in ["LIMIT", "__launch_bounds__(N)"] {
        let finding = advise(&pair[0], &pair[1], DEFAULT, &source(attribute));
        assert!(finding.fixes.is_empty() && finding.advice.unwrap().contains("64 registers"));
    }
    let mut stored = pair.clone();
    stored[0].kernels[0].figures.launch_bound = Some(128);
    assert_eq!(texts(&stored, DEFAULT, ""), ["__launch_bounds__(128, 8)"]);
    let mut said = pair;
    said[1].kernels[0].ignores_cap = true;
    assert_eq!(texts(&said, DEFAULT, ""), [""; 0]);
}

#[test]
fn tritons_maxnreg_is_offered_only_where_the_code_has_no_setmaxnreg() {
    for (setmaxnreg, fixes) in [(Some(false), 1), (Some(true), 0), (None, 0)] {
        let pair = [64, 96].map(|count| {
            let mut run = measure(&record("k", "sm_100a", &format!("{count} registers")));
            let row = &mut run.kernels[0];
            row.name = "k<num_warps=4, num_stages=3>()".into();
            row.producer = Some(crate::model::Compiler::new("triton", "3.9.0").into());
            (row.setmaxnreg, row.notes_known) = (setmaxnreg, false);
            run
        });
        assert_eq!(texts(&pair, DEFAULT, ""), vec!["maxnreg=64"; fixes]);
    }
}

#[test]
fn a_library_kernel_gets_no_pin() {
    let [before, after] = rise("_ZN3cub4scanEv", 56, 72);
    let finding = advise(&before, &after, DEFAULT, "");
    assert!(finding.fixes.is_empty() && finding.advice.unwrap().contains("functor"));
}

#[test]
fn a_spill_is_never_offered_a_tighter_cap() {
    let usage = |usage| measure(&record("k", "sm_13", usage));
    let before = usage("64 registers, 100+0 bytes lmem");
    let fallen = advise(
        &before,
        &usage("32 registers, 700+0 bytes lmem"),
        DEFAULT,
        "",
    );
    assert!(
        fallen
            .advice
            .unwrap()
            .starts_with("Allow 64 registers again")
    );
    assert_eq!(fallen.fixes[0].value, 64);
    let risen = advise(
        &before,
        &usage("90 registers, 700+0 bytes lmem"),
        DEFAULT,
        "",
    );
    assert_eq!(risen.fixes, []);
}

#[test]
fn occupancy_lost_to_shared_memory_gets_no_pin() {
    let usage = |bytes| {
        measure(&record(
            "k",
            "sm_80",
            &format!("32 registers, {bytes} bytes smem"),
        ))
    };
    let finding = advise(
        &usage(0),
        &usage(40000),
        "kernels: [{match: k, block_size: 128}]",
        "",
    );
    assert!(
        finding.fixes.is_empty()
            && finding
                .advice
                .unwrap()
                .contains("Fewer registers would not help")
    );
}

#[test]
fn a_launch_that_registers_do_not_stop_gets_its_own_advice() {
    let [before, mut after] = rise("k", 32, 32);
    after.kernels[0].figures.launch_bound = Some(256);
    let finding = advise(
        &before,
        &after,
        "kernels: [{match: k, block_size: 512}]",
        "",
    );
    assert!(finding.fixes.is_empty() && finding.advice.unwrap().contains("raise the bound"));
}
