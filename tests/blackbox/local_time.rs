//! Calendar days and quiet hours, which follow the user's clock.
//!
//! No test can wait for midnight. But a deferral past a message's expiry ends it at once, so two
//! expiries a minute apart show when the node means to send.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::{Deployment, Node, Sink, With, message, on_both_stacks, rfc3339};

on_both_stacks!(days_and_quiet_hours_end_by_the_users_clock);

const HOUR_S: u64 = 3600;

/// A time zone that is chosen for what its clocks show now.
struct Zone {
    name: String,
    last_midnight: SystemTime,
}

impl Zone {
    fn where_the_hour_is(hour: u64) -> Zone {
        let utc_hours = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() / HOUR_S;
        let hours_west = (utc_hours + 12 - hour) as i64 % 24 - 12;
        let midnight = Duration::from_secs((utc_hours - hour) * HOUR_S);
        Zone {
            name: format!("Etc/GMT{hours_west:+}"),
            last_midnight: SystemTime::UNIX_EPOCH + midnight,
        }
    }

    /// Hours from 24 on are those of later days.
    fn at(&self, hour: u64) -> SystemTime {
        self.last_midnight + Duration::from_secs(hour * HOUR_S)
    }
}

#[track_caller]
fn assert_deferred(node: &Node, user: &str, lane: &str, until: SystemTime, cause: &str) {
    let margin = Duration::from_secs(30);
    let (short, long) = (format!("short {lane}"), format!("long {lane}"));
    node.submit(&[
        message(user, lane, &short).with(json!({ "expires_at": rfc3339(until - margin) })),
        message(user, lane, &long).with(json!({ "expires_at": rfc3339(until + margin) })),
    ]);
    node.await_status(user, &short, "expired");
    let deferred = node.await_status(user, &long, "scheduled");
    deferred.assert_reason(cause);
    deferred.assert_detail("deferred", cause);
}

fn days_and_quiet_hours_end_by_the_users_clock(deployment: Deployment) {
    let [night, noon, afternoon] = [2, 12, 15].map(Zone::where_the_hour_is);
    let config = format!(
        "default_timezone = '{}'
        quiet_hours = '22:00-08:00'
        caps = [
            {{ name = 'daily', limit = 1, window = 'day', action = 'defer' }},
            {{ name = 'rare', limit = 1, window = '3 calendar days', action = 'defer', lanes = ['normal'] }},
        ]",
        night.name
    );
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink).with(&config);
    let node = deployment.start();
    node.set_user("awake", json!({ "timezone": afternoon.name }));
    node.set_user("owl", json!({ "quiet_hours": "00:00-00:00" }));
    let siesta = json!({ "start": "11:30", "end": "15:00" });
    node.set_user("napper", json!({ "timezone": noon.name, "quiet_hours": siesta }));
    node.submit(&[
        message("awake", "bulk", "today's"),
        message("awake", "normal", "this week's"),
        message("owl", "bulk", "tonight's"),
    ]);
    node.await_funnel("", json!({ "delivered": 3 }));
    node.stop();

    let node = deployment.start();
    assert_deferred(&node, "awake", "bulk", afternoon.at(24), "daily");
    assert_deferred(&node, "awake", "normal", afternoon.at(3 * 24), "rare");
    assert_deferred(&node, "owl", "bulk", night.at(24), "daily");
    assert_deferred(&node, "sleeper", "bulk", night.at(8), "quiet hours");
    assert_deferred(&node, "napper", "normal", noon.at(15), "quiet hours");

    node.submit(&["sleeper", "napper"].map(|user| message(user, "critical", "alarm")));
    node.await_funnel("", json!({ "delivered": 5, "expired": 5, "pending": 5 }));
    assert_eq!(sink.ids()[3..], ["alarm", "alarm"]);
}
