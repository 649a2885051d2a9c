//! When a request to GitHub is worth another try, and after how long.

use std::time::Duration;

use http::{HeaderMap, StatusCode};

/// The tries of one request, the first included.
pub const ATTEMPTS: u32 = 4;

/// A longer wait would only keep a runner busy; the job can be run again instead.
pub const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// The pause after a server's error or a broken connection. Attempts count from 0.
pub fn backoff(attempt: u32) -> Duration {
    Duration::from_secs(1 << attempt)
}

/// The wait that GitHub asks for, if this reply is a rate limit. `now` is Unix time.
pub fn rate_limit(
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    attempt: u32,
    now: u64,
) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    let exhausted = number("x-ratelimit-remaining") == Some(0);
    let says = |words: &str| memchr::memmem::find(body, words.as_bytes()).is_some();
    let limited = match status {
        StatusCode::TOO_MANY_REQUESTS => true,
        StatusCode::FORBIDDEN => {
            exhausted || headers.contains_key("retry-after") || says("rate limit")
        }
        // GraphQL reports its limit in a successful reply.
        StatusCode::OK => exhausted && says(r#""type":"RATE_LIMIT"#),
        _ => false,
    };
    let reset = number("x-ratelimit-reset").filter(|_| exhausted);
    let seconds = number("retry-after")
        .or(reset.map(|reset| reset.saturating_sub(now).saturating_add(1)))
        .unwrap_or(60 << attempt);
    limited.then(|| Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(status: u16, headers: &[(&'static str, &str)], body: &str) -> Option<u64> {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let status = StatusCode::from_u16(status).unwrap();
        rate_limit(status, &headers, body.as_bytes(), 1, 1000).map(|wait| wait.as_secs())
    }

    #[test]
    fn obeys_retry_after_then_the_reset_then_a_growing_minute() {
        let spent = [
            ("x-ratelimit-remaining", "0"),
            ("x-ratelimit-reset", "1030"),
        ];
        assert_eq!(
            wait(429, &[("retry-after", "7"), spent[0], spent[1]], ""),
            Some(7)
        );
        assert_eq!(wait(403, &spent, ""), Some(31));
        assert_eq!(
            wait(200, &spent, r#"{"errors":[{"type":"RATE_LIMITED"}]}"#),
            Some(31)
        );
        assert_eq!(wait(403, &[], "a secondary rate limit"), Some(120));
    }

    #[test]
    fn a_missing_permission_or_a_last_allowed_request_is_no_rate_limit() {
        assert_eq!(
            wait(403, &[("x-ratelimit-remaining", "9")], "not accessible"),
            None
        );
        assert_eq!(wait(200, &[("x-ratelimit-remaining", "0")], "{}"), None);
    }
}
