//! A policy as it is written. The comments here are the JSON Schema's descriptions.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::Budgets;
use crate::model::{Code, Figures, Level, Rule, with_metrics};

/// Which findings fail a regguard check.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a policy, with keys such as `rules` and `kernels`"
)]
#[schemars(title = "regguard policy")]
pub struct File {
    /// The preset that this policy starts from.
    pub extends: Option<Preset>,
    /// The level of each rule, for every kernel.
    pub rules: Option<BTreeMap<Rule, Level>>,
    /// The level of a diagnostic. Below `error`, a gap in what was measured no longer stops the run.
    #[schemars(default, schema_with = "diagnostics_schema")]
    pub diagnostics: Option<BTreeMap<String, Level>>,
    /// The builds that the bot waits for. Without this, just `default`.
    pub variants: Option<BTreeMap<String, Option<Variant>>>,
    /// Settings for some kernels. Later entries win.
    pub kernels: Option<Vec<Entry>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// Fails on a launch that stops working, lost occupancy and more spills.
    Default,
    /// Any rise, and anything not yet in the baseline, is an error.
    Strict,
    /// Annotates, and never exits 1.
    Advisory,
}

/// One toolkit or build configuration, with a baseline of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "`{}` or `{shards: N}`")]
pub struct Variant {
    /// The number of jobs that this build is split over.
    #[schemars(range(min = 1, max = 256))]
    pub shards: Option<u32>,
}

macro_rules! define_entry {
    ($($(#[$doc:meta])* $variant:ident, $key:ident, [$($budget:ident: $about:literal)?] => $row:expr,)*) => {
        #[derive(Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "an entry such as `match: \"name*\"`")]
        pub struct Entry {
            /// A kernel's name, or a glob on it, with or without its parameters.
            #[serde(rename = "match")]
            pub name: Option<String>,
            /// A glob on the source that is compiled, the file that defines the kernel, or a folder above either, from the repository's root.
            pub file: Option<String>,
            /// A glob on the architecture, such as `sm_8*`.
            pub arch: Option<String>,
            /// A glob on the variant.
            pub variant: Option<String>,
            /// The threads per block that the kernel is launched with.
            #[schemars(range(min = 1, max = 1024))]
            pub block_size: Option<u32>,
            /// The bytes of dynamic shared memory that the kernel is launched with.
            pub dynamic_shared: Option<u32>,
            $($(#[doc = $about] pub $budget: Option<u32>,)?)*
            /// The level of each rule, for these kernels.
            pub rules: Option<BTreeMap<Rule, Level>>,
            /// Why this entry exists. For readers only.
            #[expect(dead_code, reason = "written for people")]
            pub reason: Option<String>,
        }

        impl Entry {
            pub fn budgets(&self) -> Budgets {
                Budgets(Figures { $($key: None$(.or(self.$budget))?,)* })
            }
        }
    };
}
with_metrics!(define_entry);

fn diagnostics_schema(generator: &mut SchemaGenerator) -> Schema {
    let level = generator.subschema_for::<Level>();
    let codes = BTreeMap::from_iter(Code::adjustable().map(|code| (code.id(), &level)));
    json_schema!({"type": ["object", "null"], "properties": codes, "additionalProperties": false})
}
