//! What a reply from APNs means.

use corelane_core::dispatch::{Answer, Blame, Verdict};
use serde::Deserialize;

use crate::channel::http::Reply;
use crate::channel::provider;

pub const EXPIRED_PROVIDER_TOKEN: &str = "ExpiredProviderToken";
/// After too many requests for one device.
const DEVICE_WAIT_MS: u64 = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    reason: String,
    timestamp: Option<i64>,
}

pub fn judge(reply: &Reply, error_wait_ms: u64, started_ms: i64) -> Verdict {
    if reply.status.is_success() {
        return Answer::Delivered.into();
    }
    let Error { reason, timestamp } = serde_json::from_slice(&reply.body).unwrap_or_default();
    let (status, channel) = (reply.status.as_u16(), Blame::Channel { pause_ms: 0 });
    let (answer, blame) = match (status, &*reason) {
        (410, _) => {
            let dead_since_ms = timestamp.unwrap_or(started_ms);
            (Answer::Refused { status }, Blame::Token { dead_since_ms })
        }
        (400, "IdleTimeout") => (reply.to_retry(0), Blame::Request),
        // BadDeviceToken is also the answer to the wrong environment, so it removes no token.
        (400 | 413, _) | (403, "Forbidden") | (404, "BadPath") => {
            (Answer::Refused { status }, Blame::Request)
        }
        (429, "TooManyProviderTokenUpdates") => (reply.to_retry(DEVICE_WAIT_MS), channel),
        (429, _) => {
            (reply.to_retry(reply.retry_after_ms().unwrap_or(DEVICE_WAIT_MS)), Blame::Request)
        }
        (500.., _) => (reply.to_retry(error_wait_ms), channel),
        // The key, the certificate or the URL is at fault. Messages wait until that is put right.
        _ => (reply.to_retry(0), channel),
    };
    Verdict { answer, blame, reason: provider::code(&reason) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn treatment(status: u16, reason: &str) -> (Answer, Blame) {
        let verdict = judge(&Reply::of(status, "", &format!(r#"{{"reason":"{reason}"}}"#)), 900, 7);
        assert_eq!(verdict.reason, reason);
        (verdict.answer, verdict.blame)
    }

    #[test]
    fn each_documented_reason_has_its_treatment() {
        let (own, channel) = (Blame::Request, Blame::Channel { pause_ms: 0 });
        let cases = [
            (400, "BadCollapseId BadDeviceToken BadExpirationDate BadMessageId", None, own),
            (400, "BadPriority BadTopic DeviceTokenNotForTopic DuplicateHeaders", None, own),
            (400, "InvalidPushType MissingDeviceToken MissingTopic PayloadEmpty", None, own),
            (400, "TopicDisallowed", None, own),
            (400, "IdleTimeout", Some(0), own),
            (403, "Forbidden", None, own),
            (
                403,
                "BadCertificate BadCertificateEnvironment ExpiredProviderToken",
                Some(0),
                channel,
            ),
            (403, "InvalidProviderToken MissingProviderToken", Some(0), channel),
            (403, "UnrelatedKeyIdInToken BadEnvironmentKeyIdInToken", Some(0), channel),
            (404, "BadPath", None, own),
            (405, "MethodNotAllowed", Some(0), channel),
            (410, "ExpiredToken Unregistered", None, Blame::Token { dead_since_ms: 7 }),
            (413, "PayloadTooLarge", None, own),
            (429, "TooManyRequests", Some(1000), own),
            (429, "TooManyProviderTokenUpdates", Some(1000), channel),
            (500, "InternalServerError", Some(900), channel),
            (503, "ServiceUnavailable Shutdown", Some(900), channel),
        ];
        for (status, reasons, wait_ms, blame) in cases {
            let retry = |retry_after_ms| Answer::Failed { status: Some(status), retry_after_ms };
            let answer = wait_ms.map_or(Answer::Refused { status }, retry);
            reasons
                .split(' ')
                .for_each(|it| assert_eq!(treatment(status, it), (answer, blame), "{it}"));
        }
    }

    #[test]
    fn a_token_is_dead_since_the_time_that_apple_gives() {
        let reply = Reply::of(410, "", r#"{"reason":"Unregistered","timestamp":1700000000123}"#);
        assert_eq!(judge(&reply, 0, 7).blame, Blame::Token { dead_since_ms: 1_700_000_000_123 });
    }
}
