//! Advice for the kernels of Numba and Warp, which take none of nvcc's flags.

use regex::regex;

use super::goal::Goal;
use crate::model::Finding;

/// `None` for any other kernel.
pub fn advice(finding: &Finding, goal: Goal) -> Option<String> {
    let symbol = finding.symbol.as_deref().unwrap_or(&finding.name);
    let (decorator, option) = if regex!(r"_cuda_kernel_(for|back)ward$").is_match(symbol) {
        ("@wp.kernel", "cuda_max_registers")
    } else {
        // Numba counts its compiles in an ABI tag.
        regex!(r"B\dv\d+B\d|\[abi:v\d+\]").find(symbol)?;
        ("@cuda.jit", "max_registers")
    };
    Some(match goal {
        Goal::Tighten(count, _) => format!(
            "Keep fewer values live, or try `{decorator}({option}={count})` and check again, since that may spill."
        ),
        _ => format!(
            "It needs more registers: raise any `{option}` that it has, or keep fewer values live."
        ),
    })
}
