//! What a reply from FCM means. Its codes decide, never its wording.

use corelane_core::dispatch::{Answer, Blame, Verdict};
use serde_json::Value;

use crate::channel::http::Reply;
use crate::channel::provider;

/// Where a 429 names no wait.
const QUOTA_WAIT_MS: u64 = 60_000;
const LONGEST_ERROR_WAIT_MS: u64 = 300_000;

/// Doubles with each failure, with up to a half on top at random.
pub fn error_wait_ms(first_ms: u64, failed_attempts: u32) -> u64 {
    let wait_ms = (first_ms << failed_attempts.min(16)).min(LONGEST_ERROR_WAIT_MS.max(first_ms));
    wait_ms + rand::random_range(0..=wait_ms / 2)
}

pub fn judge(reply: &Reply, error_wait_ms: u64, started_ms: i64) -> Verdict {
    if reply.status.is_success() {
        return Answer::Delivered.into();
    }
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let mut details = body["error"]["details"].as_array().into_iter().flatten();
    let code = details.find_map(|detail| detail["errorCode"].as_str());
    let code = code.or(body["error"]["status"].as_str()).unwrap_or_default();
    let (status, asked_ms) = (reply.status.as_u16(), reply.retry_after_ms());
    let refusal = Answer::Refused { status };
    let (answer, blame) = match (status, code) {
        (_, "UNREGISTERED") => (refusal, Blame::Token { dead_since_ms: started_ms }),
        (400 | 413, _)
        | (_, "SENDER_ID_MISMATCH" | "THIRD_PARTY_AUTH_ERROR" | "APNS_AUTH_ERROR") => {
            (refusal, Blame::Request)
        }
        (429, _) => {
            let pause_ms = asked_ms.unwrap_or(QUOTA_WAIT_MS);
            (reply.to_retry(pause_ms), Blame::Channel { pause_ms })
        }
        (500.., _) => {
            let pause_ms = asked_ms.unwrap_or(0);
            (reply.to_retry(pause_ms.max(error_wait_ms)), Blame::Channel { pause_ms })
        }
        // The token, the account's rights or the project is at fault. Messages wait for the fix.
        _ => (reply.to_retry(0), Blame::Channel { pause_ms: 0 }),
    };
    Verdict { answer, blame, reason: provider::code(code) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_documented_code_has_its_treatment() {
        let (own, channel) = (Blame::Request, |pause_ms| Blame::Channel { pause_ms });
        let cases = [
            (400, Some("INVALID_ARGUMENT"), "", None, own),
            (400, None, "", None, own),
            (401, Some("THIRD_PARTY_AUTH_ERROR"), "", None, own),
            (401, None, "", Some(0), channel(0)),
            (403, Some("SENDER_ID_MISMATCH"), "", None, own),
            (403, None, "", Some(0), channel(0)),
            (404, Some("UNREGISTERED"), "", None, Blame::Token { dead_since_ms: 7 }),
            (404, None, "", Some(0), channel(0)),
            (429, Some("QUOTA_EXCEEDED"), "", Some(60_000), channel(60_000)),
            (429, Some("QUOTA_EXCEEDED"), "5", Some(5000), channel(5000)),
            (500, Some("INTERNAL"), "", Some(10_000), channel(0)),
            (503, Some("UNAVAILABLE"), "30", Some(30_000), channel(30_000)),
        ];
        for (status, code, retry_after, wait_ms, blame) in cases {
            let details = json!([{"fieldViolations": []}, {"errorCode": code}]);
            let body =
                json!({"error": {"message": "unregistered", "status": "X", "details": details}});
            let verdict = judge(&Reply::of(status, retry_after, &body.to_string()), 10_000, 7);
            let retry = |retry_after_ms| Answer::Failed { status: Some(status), retry_after_ms };
            let answer = wait_ms.map_or(Answer::Refused { status }, retry);
            assert_eq!(verdict, Verdict { answer, blame, reason: code.unwrap_or("X").into() });
        }
    }

    #[test]
    fn the_wait_after_a_server_error_doubles() {
        for (failures, least_ms) in [(0, 10_000), (2, 40_000), (u32::MAX, 300_000)] {
            assert!((least_ms..=least_ms * 3 / 2).contains(&error_wait_ms(10_000, failures)));
        }
    }
}
