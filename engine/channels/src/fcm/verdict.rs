//! What a reply from FCM means. Its codes decide, never its wording.

use corelane_core::Lane;
use corelane_core::dispatch::{Answer, Blame, Verdict};
use serde_json::Value;

use crate::http::Reply;
use crate::provider;

/// Where a 429 names no wait. `critical` goes on probing, since the quota may be back any second.
const QUOTA_WAIT_MS: u64 = 60_000;

/// FCM asks for a pause before any request that it may have seen is repeated.
pub fn with_least_wait(mut verdict: Verdict, least_ms: u64) -> Verdict {
    if let Answer::Failed { status: Some(_), retry_after_ms }
    | Answer::Unknown { retry_after_ms, .. } = &mut verdict.answer
    {
        *retry_after_ms = least_ms.max(*retry_after_ms);
    }
    verdict
}

pub fn judge(reply: &Reply, lane: Lane, started_ms: i64) -> Verdict {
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
        // The project's key for Apple or the web is at fault. Other devices are still reached.
        (_, "THIRD_PARTY_AUTH_ERROR" | "APNS_AUTH_ERROR") => (reply.to_retry(0), Blame::Request),
        (400 | 413, _) | (_, "SENDER_ID_MISMATCH") => (refusal, Blame::Request),
        // FCM is down, or the token, the account's rights or the project is at fault.
        _ => {
            let is_over_quota = status == 429 && lane != Lane::Critical;
            let pause_ms = asked_ms.unwrap_or(if is_over_quota { QUOTA_WAIT_MS } else { 0 });
            (reply.to_retry(pause_ms), Blame::Channel { pause_ms })
        }
    };
    Verdict { blame, reason: provider::code(code), ..answer.into() }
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
            (401, Some("THIRD_PARTY_AUTH_ERROR"), "", Some(0), own),
            (401, None, "", Some(0), channel(0)),
            (403, Some("SENDER_ID_MISMATCH"), "", None, own),
            (403, None, "", Some(0), channel(0)),
            (404, Some("UNREGISTERED"), "", None, Blame::Token { dead_since_ms: 7 }),
            (404, None, "", Some(0), channel(0)),
            (429, Some("QUOTA_EXCEEDED"), "", Some(60_000), channel(60_000)),
            (429, Some("QUOTA_EXCEEDED"), "5", Some(5000), channel(5000)),
            (500, Some("INTERNAL"), "", Some(0), channel(0)),
            (503, Some("UNAVAILABLE"), "30", Some(30_000), channel(30_000)),
        ];
        for (status, code, retry_after, wait_ms, blame) in cases {
            let details = json!([{"fieldViolations": []}, {"errorCode": code}]);
            let body =
                json!({"error": {"message": "unregistered", "status": "X", "details": details}});
            let verdict = judge(&Reply::of(status, retry_after, &body.to_string()), Lane::Bulk, 7);
            let retry = |retry_after_ms| Answer::Failed { status: Some(status), retry_after_ms };
            let answer = wait_ms.map_or(Answer::Refused { status }, retry);
            assert_eq!(
                verdict,
                Verdict { blame, reason: code.unwrap_or("X").into(), ..answer.into() }
            );
        }
    }

    #[test]
    fn critical_waits_out_no_quota_that_fcm_has_not_put_a_time_to() {
        let wait_ms = |asked| judge(&Reply::of(429, asked, ""), Lane::Critical, 7).answer;
        assert_eq!(["", "5"].map(|asked| wait_ms(asked).retry_after_ms()), [0, 5000]);
    }

    #[test]
    fn the_least_wait_is_for_requests_that_fcm_may_have_seen() {
        let failed = |retry_after_ms| Answer::Failed { status: Some(401), retry_after_ms };
        let answers = [failed(0), failed(30_000), Answer::UNANSWERED, Answer::NOT_SENT];
        let waits_ms = answers.map(|it| with_least_wait(it.into(), 10_000).answer.retry_after_ms());
        assert_eq!(waits_ms, [10_000, 30_000, 10_000, 0]);
    }
}
