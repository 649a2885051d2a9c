//! What a person at a terminal does from day to day.

mod history;
mod output;
mod show;
mod upgrade;

use serde_json::{Value, json};

use crate::support::ptxas::{built_by, log};
use crate::support::{Project, REGGUARD, Run, cuda};

/// One key of each item of a JSON list.
fn each(list: &Value, key: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].clone())
        .collect()
}
