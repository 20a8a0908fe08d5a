//! What must hold once a channel has been back for a while.

use super::{Address, MessageTrace, Model, campaigns, recipients};
use crate::plan::{ANDROID, CHANNELS, NEWS};
use crate::sight::{Sight, see, see_if};
use crate::timeline::now_ms;

/// How long a channel may be back before all that waits for it has left.
pub const RECOVERY_MS: i64 = 15_000;

/// The channel has answered every request since it came back, and no other fault is under way.
pub fn check_recovered(model: &Model, channel: usize) {
    for (number, trace) in model.traces.iter().enumerate() {
        let message = &trace.message;
        let is_for_android = message.address == Address::Devices && channel == ANDROID;
        let may_wait = message.tenant == NEWS && model.plan.news_rate.is_some()
            || is_for_android && model.plan.android_rate.is_some()
            || message.is_digest
            || campaigns::campaign_of(model, message).is_some_and(|campaign| {
                campaign.has_rate() || now_ms() < campaign.last_due_ms() + RECOVERY_MS
            });
        let may_be_over = now_ms() >= *campaigns::expiry_ms(model, message).start()
            || model.may_be_recalled(trace);
        if may_wait || may_be_over || !recipients::is_owed(model, trace) {
            continue;
        }
        for device in recipients(model, trace, channel) {
            see(Sight::RecoveryChecked);
            see_if(message.made_by.is_some(), Sight::RecipientRecovered);
            ensure!(
                trace.outcome.is_some() || trace.is_settled(device),
                Recovery,
                "message {number} has not left for {}, which is back: {trace:?}",
                CHANNELS[channel]
            );
        }
    }
}

/// A message's devices on a channel, or `None` once if it goes to that channel as it is.
fn recipients(model: &Model, trace: &MessageTrace, channel: usize) -> Vec<Option<usize>> {
    if trace.message.address == Address::Webhook(channel) {
        return vec![None];
    }
    let devices = model.sure_devices(&trace.message);
    devices.filter(|&it| model.devices[it].channel == channel).map(Some).collect()
}
