//! A kernel's launches as a baseline lists them: `[256, 1024+4096, 128+unknown, unknown]`.
//!
//! An item is the threads, then any dynamic shared bytes. A last `unknown` says that there may be others, and may have bytes too.

use serde::de::{Deserialize, Deserializer, Error};

use super::UNKNOWN;
use crate::model::{AnySize, BlockOrigin, Extent, Launch, Launches};

const NO_OPT_IN: &str = " with no opt-in";

pub fn print(launches: &Launches) -> String {
    // Launches seen only on a GPU are left out: `update` runs no kernels, and the bot must write the same file.
    let found = launches
        .known()
        .iter()
        .filter(|launch| launch.origin != BlockOrigin::RunTime);
    let known = found.map(|launch| {
        let shared = match launch.dynamic_shared {
            Some(0) => String::new(),
            Some(bytes) => format!("+{bytes}"),
            None => format!("+{UNKNOWN}"),
        };
        let remark = if launch.lacks_opt_in { NO_OPT_IN } else { "" };
        format!("{}{shared}{remark}", launch.threads)
    });
    let others = (!launches.is_complete()).then(|| match launches.any_size {
        Some(one) => format!(
            "{UNKNOWN}+{}{}",
            one.dynamic_shared,
            if one.lacks_opt_in { NO_OPT_IN } else { "" }
        ),
        None => UNKNOWN.to_owned(),
    });
    format!("[{}]", Vec::from_iter(known.chain(others)).join(", "))
}

/// The error is the item that is no launch.
pub fn parse<'a>(items: impl IntoIterator<Item = &'a str>) -> Result<Launches, &'a str> {
    let (mut known, mut extent, mut any_size) = (Vec::new(), Extent::All, None);
    for item in items {
        let Some(rest) = item.strip_prefix(UNKNOWN) else {
            known.push(launch(item).ok_or(item)?);
            continue;
        };
        extent = Extent::Some;
        if !rest.is_empty() {
            let bytes = rest
                .trim_end_matches(NO_OPT_IN)
                .strip_prefix('+')
                .and_then(|bytes| bytes.parse().ok());
            any_size = Some(AnySize {
                dynamic_shared: bytes.ok_or(item)?,
                lacks_opt_in: rest.ends_with(NO_OPT_IN),
            });
        }
    }
    let mut launches = Launches::new(known, extent);
    launches.any_size = any_size;
    Ok(launches)
}

pub fn launch(item: &str) -> Option<Launch> {
    let sizes = item.strip_suffix(NO_OPT_IN);
    let (threads, shared) = match sizes.unwrap_or(item).split_once('+') {
        Some((threads, UNKNOWN)) => (threads, None),
        Some((threads, bytes)) => (threads, Some(bytes.parse().ok()?)),
        None => (item, Some(0)),
    };
    let threads = threads.parse().ok().filter(|threads| *threads > 0)?;
    Some(Launch {
        lacks_opt_in: sizes.is_some(),
        ..Launch::new(threads, shared, BlockOrigin::Baseline)
    })
}

/// Reads a cell's `launches`.
pub fn deserialize<'de, D: Deserializer<'de>>(list: D) -> Result<Option<Launches>, D::Error> {
    let items = Vec::<String>::deserialize(list)?;
    parse(items.iter().map(String::as_str)).map(Some).map_err(|item| {
        D::Error::custom(format!(
            "`{item}` is no launch; write threads, as in `256`, or threads and dynamic shared bytes, as in `256+4096`"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_back_as_it_was_printed() {
        for text in [
            "[unknown]",
            "[256]",
            "[256, unknown+65536 with no opt-in]",
            "[128+unknown, 256+65536 with no opt-in, 1024+4096, unknown]",
        ] {
            let by_line = parse(text[1..text.len() - 1].split(", ")).unwrap();
            let by_parser = deserialize(serde_yaml::Deserializer::from_str(text));
            let by_parser = by_parser.unwrap().unwrap();
            assert_eq!((print(&by_line), by_parser), (text.to_owned(), by_line));
        }
        for item in ["0", "", "256+", "many", "-1"] {
            assert_eq!(parse([item]), Err(item));
        }
    }
}
