//! Procedures of Fortran modules.

/// What stands between module and procedure: XL's two spellings, then gfortran's.
const SEPARATORS: [&str; 3] = ["_NMOD_", "_IMOD_", "_MOD_"];

/// `__module_NMOD_name` as `module::name`.
pub fn name(symbol: &str) -> Option<String> {
    let rest = symbol
        .strip_prefix("__")
        .filter(|rest| !rest.starts_with("nv_static_"))?;
    let (module, procedure) = SEPARATORS
        .iter()
        .find_map(|separator| rest.split_once(separator))?;
    Some(format!("{module}::{procedure}"))
}

pub fn producer(symbol: &str) -> Option<&'static str> {
    name(symbol).map(|_| {
        if symbol.contains(SEPARATORS[2]) {
            "gcc"
        } else {
            "xl"
        }
    })
}

/// Whether the symbol is, or is a region of, a module's procedure.
pub fn is_module_procedure(symbol: &str) -> bool {
    !symbol.contains("_Z")
        && SEPARATORS
            .iter()
            .any(|separator| symbol.contains(separator))
}
