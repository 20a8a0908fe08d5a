//! What a reply from APNs means.

use corelane_core::dispatch::{Answer, Blame, Verdict};
use serde::Deserialize;

use crate::http::Reply;
use crate::provider;

pub const EXPIRED_PROVIDER_TOKEN: &str = "ExpiredProviderToken";
/// After too many requests for one device.
const DEVICE_WAIT_MS: u64 = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    reason: String,
    timestamp: Option<i64>,
}

/// What a reply does not say of its request.
#[derive(Clone, Copy)]
pub struct Sent {
    pub at_ms: i64,
    pub error_wait_ms: u64,
    /// Whether the message named a topic that is not the config's.
    pub has_own_topic: bool,
}

pub fn judge(reply: &Reply, sent: Sent) -> Verdict {
    if reply.status.is_success() {
        return Answer::Delivered.into();
    }
    let Error { reason, timestamp } = serde_json::from_slice(&reply.body).unwrap_or_default();
    let (status, channel) = (reply.status.as_u16(), Blame::Channel { pause_ms: 0 });
    let (answer, blame) = match (status, &*reason) {
        (410, _) => {
            let dead_since_ms = timestamp.unwrap_or(sent.at_ms);
            (Answer::Refused { status }, Blame::Token { dead_since_ms })
        }
        (400, "IdleTimeout") => (reply.to_retry(0), Blame::Request),
        (400, "BadTopic" | "MissingTopic" | "TopicDisallowed") if !sent.has_own_topic => {
            (reply.to_retry(0), channel)
        }
        // BadDeviceToken is also the answer to the wrong environment, so it removes no token.
        (400 | 413, _) | (403, "Forbidden") | (404, "BadPath") => {
            (Answer::Refused { status }, Blame::Request)
        }
        (429, "TooManyProviderTokenUpdates") => (reply.to_retry(DEVICE_WAIT_MS), channel),
        (429, _) => {
            (reply.to_retry(reply.retry_after_ms().unwrap_or(DEVICE_WAIT_MS)), Blame::Request)
        }
        (500.., _) => {
            let pause_ms = reply.retry_after_ms().unwrap_or(0);
            (reply.to_retry(pause_ms.max(sent.error_wait_ms)), Blame::Channel { pause_ms })
        }
        // The key, the certificate or the URL is at fault. Messages wait until that is put right.
        _ => (reply.to_retry(0), channel),
    };
    Verdict { blame, reason: provider::code(&reason), ..answer.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SENT: Sent = Sent { at_ms: 7, error_wait_ms: 900, has_own_topic: true };

    fn treatment(status: u16, reason: &str) -> (Answer, Blame) {
        let verdict = judge(&Reply::of(status, "", &format!(r#"{{"reason":"{reason}"}}"#)), SENT);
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
    fn a_topic_that_the_config_chose_is_the_channels_fault() {
        for reason in ["BadTopic", "MissingTopic", "TopicDisallowed"] {
            let reply = Reply::of(400, "", &format!(r#"{{"reason":"{reason}"}}"#));
            let verdict = judge(&reply, Sent { has_own_topic: false, ..SENT });
            assert_eq!(verdict.answer, Answer::Failed { status: Some(400), retry_after_ms: 0 });
            assert_eq!(verdict.blame, Blame::Channel { pause_ms: 0 });
        }
    }

    #[test]
    fn a_token_is_dead_since_the_time_that_apple_gives() {
        let reply = Reply::of(410, "", r#"{"reason":"Unregistered","timestamp":1700000000123}"#);
        assert_eq!(judge(&reply, SENT).blame, Blame::Token { dead_since_ms: 1_700_000_000_123 });
    }
}
