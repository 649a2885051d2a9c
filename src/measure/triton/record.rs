//! What `sitecustomize.py` writes of one kernel, and the name that follows from it.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::metadata::Metadata;
use crate::gpu::names::{Specialisation, item};

/// The first line of a record. The binary follows it.
#[derive(Deserialize)]
pub struct Record {
    /// Triton's version.
    pub version: String,
    pub kernel: Option<Kernel>,
    /// Why there is no kernel.
    #[serde(default)]
    pub error: String,
}

/// A parameter's place, then the places inside its tuples.
type Place = Vec<usize>;

#[derive(Deserialize)]
pub struct Kernel {
    /// Python's qualified name.
    function: Option<String>,
    pub file: Option<PathBuf>,
    parameters: Vec<Parameter>,
    constants: Vec<(Place, Spelled)>,
    attributes: Vec<(Place, Vec<(String, Value)>)>,
    asked_warps: Option<u32>,
    pub metadata: Metadata,
}

#[derive(Deserialize)]
struct Parameter {
    name: String,
    /// It is declared `tl.constexpr`. Triton also makes constants of other arguments, such as 1 and `None`.
    is_constexpr: bool,
    r#type: Option<Spelled>,
}

/// A value or a type.
#[derive(Deserialize)]
#[serde(untagged)]
enum Spelled {
    One(String),
    Tuple(Vec<Spelled>),
}

fn tuple(items: impl Iterator<Item = String>) -> String {
    format!("({})", Vec::from_iter(items).join(", "))
}

impl Spelled {
    fn text(&self) -> String {
        match self {
            Self::One(text) => item(text),
            Self::Tuple(items) => tuple(items.iter().map(Self::text)),
        }
    }
}

impl Kernel {
    /// The kernel's name. The module is left out, since it depends on how the file is run. So is `maxnreg`, unless it
    /// must tell two configurations apart: setting it should not rename a kernel.
    pub fn name(&self, with_maxnreg: bool) -> String {
        let (mut settings, mut parameters) = (Vec::new(), Vec::new());
        for (at, parameter) in self.parameters.iter().enumerate() {
            let text = self.argument(&[at], parameter.r#type.as_ref());
            match parameter.is_constexpr {
                true => settings.push((item(&parameter.name), text)),
                false => parameters.push(text),
            }
        }
        let options = [
            (
                "num_warps",
                self.asked_warps.or(Some(self.metadata.num_warps)),
            ),
            ("num_stages", self.metadata.num_stages),
            ("num_ctas", self.metadata.num_ctas.filter(|ctas| *ctas > 1)),
            ("maxnreg", self.metadata.maxnreg.filter(|_| with_maxnreg)),
        ];
        for (key, value) in options {
            // A kernel may take an option as a constexpr too.
            let value = value.filter(|_| settings.iter().all(|(own, _)| own != key));
            settings.extend(value.map(|value| (key.to_owned(), value.to_string())));
        }
        let path = self.function.as_ref().unwrap_or(&self.metadata.name);
        let path = path.split('.').filter(|part| *part != "<locals>");
        Specialisation {
            function: &Vec::from_iter(path.map(item)).join("::"),
            settings: (settings.iter().map(|(key, value)| (&**key, &**value))).collect(),
            parameters: parameters.iter().map(String::as_str).collect(),
        }
        .to_string()
    }

    /// As Triton's ahead-of-time compiler spells it: a constant's value, or else the type, with `:16`
    /// where the argument is a multiple of 16.
    fn argument(&self, place: &[usize], r#type: Option<&Spelled>) -> String {
        if let Some((_, value)) = self.constants.iter().find(|(own, _)| own == place) {
            return value.text();
        }
        match r#type {
            Some(Spelled::One(text)) => {
                let own = self.attributes.iter().filter(|(own, _)| own == place);
                let hints = own.flat_map(|(_, hints)| hints).map(|(key, value)| {
                    let value = item(&value.to_string());
                    match key.trim_start_matches("tt.") {
                        "divisibility" => format!(":{value}"),
                        key => format!(":{}={value}", item(key)),
                    }
                });
                item(text) + &String::from_iter(hints)
            }
            Some(Spelled::Tuple(items)) => tuple(
                (items.iter().enumerate())
                    .map(|(at, inner)| self.argument(&[place, &[at]].concat(), Some(inner))),
            ),
            None => "None".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn name(kernel: Value) -> String {
        serde_json::from_value::<Kernel>(kernel)
            .unwrap()
            .name(false)
    }

    fn metadata(ctas: u32) -> Value {
        json!({"name": "scale", "num_warps": 8, "num_stages": 2, "num_ctas": ctas, "maxnreg": 64,
            "shared": 0, "hash": "e9f1", "target": {"warp_size": 32}})
    }

    #[test]
    fn a_name_has_constexprs_then_options_then_what_the_arguments_were_specialised_for() {
        let parameter = |name, is_constexpr, r#type: Value| json!({"name": name, "is_constexpr": is_constexpr, "type": r#type});
        let kernel = json!({
            "function": "test_it.<locals>.scale",
            "parameters": [
                parameter("p", false, json!("*fp32")),
                parameter("strides", false, json!(["i32", "constexpr"])),
                parameter("bias", false, json!("constexpr")),
                parameter("TILE", true, json!("constexpr")),
                parameter("num_stages", true, Value::Null),
            ],
            "constants": [[[4], "2"], [[3], ["64", "32"]], [[1, 1], "1"], [[2], "None"]],
            "attributes": [[[0], [["tt.divisibility", 16], ["tt.pointer_range", 32]]], [[1, 0], []]],
            "metadata": metadata(1),
        });
        assert_eq!(
            name(kernel),
            "test_it::scale<TILE=(64, 32), num_stages=2, num_warps=8>(*fp32:16:pointer_range=32, (i32, 1), None)"
        );
    }

    #[test]
    fn a_kernel_with_no_python_function_goes_by_its_symbol() {
        let kernel =
            json!({"parameters": [], "constants": [], "attributes": [], "metadata": metadata(2)});
        assert_eq!(
            name(kernel),
            "scale<num_warps=8, num_stages=2, num_ctas=2>()"
        );
    }
}
