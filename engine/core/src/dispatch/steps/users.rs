//! Reads and changes what a partition knows of its users.

use std::borrow::Cow;

use super::audience;
use crate::dispatch::partition::Writer;
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::requests::{Reply, User};
use crate::fatigue::SettingsPatch;
use crate::identity::Digest;
use crate::journal::Change;
use crate::state::{Profile, State};
use crate::user::{Attributes, Registration};

/// One reply lists no more than this.
const LISTED_ROWS: usize = 128;
const LISTED_BYTES: usize = 256 * 1024;

pub fn read(state: &State, user: Digest) -> User {
    User {
        settings: state.profiles.get(user).map(|it| it.settings.clone()).unwrap_or_default(),
        devices: state.devices.of(user),
        attributes: state.roster.of(user).map(|it| it.attributes()).unwrap_or_default(),
    }
}

pub fn list(state: &State, from: u32, most: usize) -> Reply {
    let (mut rows, mut users, mut bytes) = (from..state.roster.end(), Vec::new(), 0);
    for member in rows.by_ref().take(most.min(LISTED_ROWS)).filter_map(|it| state.roster.get(it)) {
        let listed = users.push_mut((member.name().to_owned(), read(state, member.user)));
        bytes += postcard::experimental::serialized_size(listed).unwrap_or(0);
        if bytes >= LISTED_BYTES {
            break;
        }
    }
    Reply::Users(users, rows.next())
}

pub fn change(
    p: &mut Pipeline,
    partition: u32,
    changes: impl IntoIterator<Item = (Digest, SettingsPatch)>,
) {
    let (mut writer, mut has_new_zone) = (p.writer(partition), false);
    for (user, patch) in changes {
        has_new_zone |= change_one(&mut writer, user, patch);
    }
    if has_new_zone {
        audience::follow_zones(p, partition);
    }
}

/// Returns whether the user's time zone has changed.
fn change_one(writer: &mut Writer, user: Digest, mut patch: SettingsPatch) -> bool {
    if let Some(change) = patch.devices.take() {
        writer.change_devices(user, change);
    }
    if let Some(registration) = patch.registration.take() {
        enroll(writer, user, registration);
    }
    let old = writer.partition.state.profiles.get(user).cloned().unwrap_or_default();
    let mut settings = old.settings.clone();
    settings.apply(patch);
    let has_new_zone = settings.zone != old.settings.zone;
    if settings != old.settings {
        writer.journal(Change::Profiled { user, profile: Profile { settings, ..old } });
    }
    has_new_zone
}

fn enroll(writer: &mut Writer, user: Digest, Registration { name, locale, tags }: Registration) {
    let roster = &writer.partition.state.roster;
    let row = roster.row_of(user).unwrap_or(roster.end());
    let old = roster.get(row).map(|member| member.attributes());
    let kept = old.clone().unwrap_or_default();
    let new = Attributes { locale: locale.unwrap_or(kept.locale), tags: tags.unwrap_or(kept.tags) };
    if old.as_ref() != Some(&new) {
        writer.journal(Change::Enrolled { row, name: &name, attributes: Cow::Owned(new) });
    }
}
