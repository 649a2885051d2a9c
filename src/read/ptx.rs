//! The source lines of a kernel, from PTX that was compiled with `-lineinfo`.

use std::collections::HashMap;

use regex::regex;

/// For each file and line, how many runs of the kernel's instructions come from it.
pub fn lines<'a>(ptx: &'a str, symbol: &str) -> HashMap<(&'a str, usize), usize> {
    let files = regex!(r#"\.file\s+(\d+) "([^"]*)""#).captures_iter(ptx);
    let files = HashMap::<_, _>::from_iter(files.map(|found| found.extract::<2>().1.into()));
    let body = ptx
        .split_once(&format!(".entry {symbol}("))
        .and_then(|(_, rest)| rest.split("\n}").next());
    let mut counts = HashMap::new();
    for found in
        regex!(r"(?:\.loc|inlined_at)\s+(\d+) (\d+)").captures_iter(body.unwrap_or_default())
    {
        if let Some(place) = files.get(&found[1]).copied().zip(found[2].parse().ok()) {
            *counts.entry(place).or_default() += 1;
        }
    }
    counts
}
