//! Advice for the kernels whose compiler has no flag or attribute that limits their registers.

use super::goal::Goal;
use crate::gpu::compilers::Family;
use crate::gpu::names;
use crate::model::{Finding, Rule};

const FEWER_VALUES: &str = "keep fewer values live in the loop, for example by splitting it";

/// In a block of at most this many threads, each thread can have all 255 registers.
const UNLIMITED_THREADS: u32 = 256;

/// For a device function that spills. `None` where a cap or launch bounds may be the cause.
pub fn of_function(finding: &Finding) -> Option<&'static str> {
    let has_no_cap = finding
        .producer
        .as_deref()
        .is_some_and(|producer| Family::of(producer).is_none());
    has_no_cap.then_some(
        "Keep fewer values live in this routine, for example by splitting it or unrolling less.",
    )
}

/// `None` where the compiler has a register limit that can be offered as a fix.
pub fn advice(finding: &Finding, goal: Goal) -> Option<String> {
    let producer = finding.producer.as_deref()?;
    let bound = finding.after?.figures.launch_bound;
    let is_region = names::region_of(&finding.name).is_some();
    Some(match (&*producer.family, bound) {
        ("gcc", _) => of_gcc(finding, goal),
        ("clang" | "flang", Some(threads)) if is_region => {
            // A larger limit would only force spills. A smaller one helps where the bound holds the count down.
            let other = match goal.loosens() && threads > UNLIMITED_THREADS {
                true => ", or lower its `thread_limit`, which allows each thread more registers",
                false => "",
            };
            format!(
                "The region is compiled for {threads} threads, so no register cap applies: {FEWER_VALUES}{other}."
            )
        }
        (name, _) if Family::of(producer).is_none() => {
            format!("No register cap of {name}'s is known: {FEWER_VALUES}.")
        }
        _ => return None,
    })
}

fn of_gcc(finding: &Finding, goal: Goal) -> String {
    let vector_length = finding
        .launch
        .as_ref()
        .and_then(|launch| launch.vector_length);
    let largest = finding.after.and_then(|after| after.max_block_size);
    let remedy = match vector_length
        .zip(largest)
        .filter(|_| finding.rule == Rule::Launch)
    {
        Some((length, largest)) if length <= largest => {
            let workers = largest / length;
            format!(
                "use fewer workers. `num_workers({workers})` on the directive fits these registers, as does \
                 -fopenacc-dim=:{workers}:{length} where it sets none. Or {FEWER_VALUES}"
            )
        }
        Some((_, largest)) => {
            format!("use one worker and a `vector_length` of at most {largest}, or {FEWER_VALUES}")
        }
        None if goal.loosens()
            || vector_length.is_some()
            || finding.evidence.shared_count.is_some() =>
        {
            FEWER_VALUES.to_owned()
        }
        None => format!(
            "{FEWER_VALUES}. If an OpenACC block no longer launches, use fewer workers (`num_workers`)"
        ),
    };
    format!("GCC has no register cap: {remedy}.")
}
