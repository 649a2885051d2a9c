//! Takes out of a text what differs between machines, runs and releases.

use regex::{Regex, escape};

/// Replaces paths, regguard's version, timings, ports and commit ids with placeholders.
pub fn scrub(text: &str) -> String {
    let version = format!(r"\b{}\b", escape(env!("CARGO_PKG_VERSION")));
    let mut text = text.replace(&*super::cache_dir().to_string_lossy(), "[cache]");
    let temporary = std::env::temp_dir();
    for folder in [temporary.canonicalize().unwrap(), temporary] {
        text = text.replace(&*folder.join(".tmp").to_string_lossy(), "[tmp]");
    }
    for (pattern, placeholder) in [
        (r"\[tmp\]\w{6}", "[tmp]"),
        (r"reports/[0-9a-f]{12}", "reports/[folder]"),
        (r"regguard\.exe", "regguard"),
        (&version, "[version]"),
        (r"\b\d+\.\d+ ?m?s\b", "[time]"),
        (r"127\.0\.0\.1:\d+", "[server]"),
    ] {
        let pattern = Regex::new(pattern).unwrap();
        text = pattern.replace_all(&text, placeholder).into_owned();
    }
    // Numbered, so that naming the wrong commit still shows.
    let commit = Regex::new(r"\b[0-9a-f]{40}\b").unwrap();
    for number in 1.. {
        let Some(id) = commit.find(&text).map(|id| id.as_str().to_owned()) else {
            break;
        };
        text = text
            .replace(&id, &format!("[commit {number}]"))
            .replace(&id[..7], &format!("[short commit {number}]"));
    }
    text
}
