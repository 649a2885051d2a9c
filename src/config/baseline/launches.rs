//! A kernel's launches as a baseline lists them: `[256, 1024+4096, 128+unknown, unknown]`.
//!
//! An item is the threads, then any dynamic shared bytes. A last `unknown` says that there may be others, and may have bytes too.
//! `linked` says that it took a linked file to see some of them. After them comes any opt-in to more shared memory: `opt-in 65536`, `opt-in most` or `opt-in unknown`, with
//! `elsewhere` or `linked` if the kernel's own object does not show it.

use serde::de::{Deserialize, Deserializer, Error};

use super::UNKNOWN;
use crate::model::{AnySize, Asker, BlockOrigin, Extent, Launch, Launches, OptIn};

const NO_OPT_IN: &str = " with no opt-in";
const OPT_IN: &str = "opt-in ";
const ELSEWHERE: &str = "elsewhere";
const LINKED: &str = "linked";
const MOST: &str = "most";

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
    let asked = match launches.opt_in {
        OptIn::None => None,
        OptIn::Unknown => Some(UNKNOWN.to_owned()),
        OptIn::Bytes(bytes) => Some(bytes.to_string()),
        OptIn::Most => Some(MOST.to_owned()),
    };
    let place = match launches.asker {
        // What one part of a build saw, that part will see again.
        Asker::Elsewhere if !launches.is_of_part => format!(" {ELSEWHERE}"),
        Asker::Linked => format!(" {LINKED}"),
        _ => String::new(),
    };
    let opt_in = asked.map(|asked| format!("{OPT_IN}{asked}{place}"));
    format!(
        "[{}]",
        Vec::from_iter(
            known
                .chain(others)
                .chain(launches.needs_link.then(|| LINKED.to_owned()))
                .chain(opt_in)
        )
        .join(", ")
    )
}

/// The error is the item that is no launch.
pub fn parse<'a>(items: impl IntoIterator<Item = &'a str>) -> Result<Launches, &'a str> {
    let (mut known, mut extent, mut any_size) = (Vec::new(), Extent::All, None);
    let (mut opt_in, mut asker) = (OptIn::None, Asker::Own);
    let mut needs_link = false;
    for item in items {
        if item == LINKED {
            needs_link = true;
            continue;
        }
        if let Some(asked) = item.strip_prefix(OPT_IN) {
            let (amount, place) = asked.split_once(' ').unwrap_or((asked, ""));
            asker = match place {
                "" => Asker::Own,
                ELSEWHERE => Asker::Elsewhere,
                LINKED => Asker::Linked,
                _ => return Err(item),
            };
            opt_in = match amount {
                UNKNOWN => OptIn::Unknown,
                MOST => OptIn::Most,
                bytes => OptIn::Bytes(bytes.parse().map_err(|_| item)?),
            };
            continue;
        }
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
    (launches.any_size, launches.opt_in) = (any_size, opt_in);
    (launches.asker, launches.needs_link) = (asker, needs_link);
    launches.has_all_bytes = launches.is_complete()
        && launches
            .known()
            .iter()
            .all(|launch| launch.dynamic_shared.is_some());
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
            "[256, unknown+0, linked]",
            "[256+65536, opt-in 65536]",
            "[unknown, opt-in most elsewhere]",
            "[256+unknown, opt-in unknown linked]",
            "[256, unknown+65536 with no opt-in]",
            "[128+unknown, 256+65536 with no opt-in, 1024+4096, unknown]",
        ] {
            let by_line = parse(text[1..text.len() - 1].split(", ")).unwrap();
            let by_parser = deserialize(serde_yaml::Deserializer::from_str(text));
            let by_parser = by_parser.unwrap().unwrap();
            assert_eq!((print(&by_line), by_parser), (text.to_owned(), by_line));
        }
        for item in ["0", "", "256+", "many", "-1", "opt-in some"] {
            assert_eq!(parse([item]), Err(item));
        }
    }
}
