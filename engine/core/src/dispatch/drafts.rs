//! A campaign's message, rendered, judged and encoded once for all who have the same locale.

use std::borrow::Cow;

use corelane_content::Languages;
use hashbrown::HashMap;

use crate::Outcome;
use crate::campaign::Campaign;
use crate::message::{Draft, Expiry, FieldError, Message};
use crate::policy::Policy;
use crate::push::Judged;
use crate::trace::Cause;

/// For one campaign. Users have few locales, unless those are made up.
const MOST_DRAFTS: usize = 256;

#[derive(Clone)]
pub struct Prepared {
    pub draft: Draft,
    pub scene: String,
    /// Absent if it is for the user's devices.
    pub channel: Option<usize>,
    pub expiry: Option<Expiry>,
    /// Present if it is blocked, or cannot be rendered.
    pub ending: Option<(Outcome, Cause)>,
}

/// Of one version, under one policy.
pub struct Drafts {
    version: u16,
    edition: u32,
    by_locale: HashMap<String, Prepared>,
    judged: Judged,
}

impl Drafts {
    /// Absent if the config lacks what the message names.
    pub fn new(campaign: &Campaign, policy: &Policy, edition: u32) -> Option<Drafts> {
        let (version, by_locale, judged) = (campaign.version(), HashMap::new(), Judged::default());
        campaign.check_config(policy).ok().map(|()| Drafts { version, edition, by_locale, judged })
    }

    /// For a campaign whose messages are only made to be ended.
    pub fn unchecked(campaign: &Campaign, edition: u32) -> Drafts {
        Drafts {
            version: campaign.version(),
            edition,
            by_locale: HashMap::new(),
            judged: Judged::default(),
        }
    }

    pub fn is_of(&self, campaign: &Campaign, edition: u32) -> bool {
        (self.version, self.edition) == (campaign.version(), edition)
    }

    pub fn get(
        &mut self,
        (campaign, version): (&Campaign, u16),
        (locale, params): (&str, Option<&str>),
        policy: &Policy,
    ) -> Cow<'_, Prepared> {
        let mut prepare = || {
            let message = campaign.message(version).unwrap_or_default();
            Prepared::new(message, params, locale, policy, &mut self.judged)
        };
        if params.is_some() || version != self.version {
            return Cow::Owned(prepare());
        }
        if self.by_locale.len() >= MOST_DRAFTS {
            self.by_locale.clear();
        }
        Cow::Borrowed(self.by_locale.entry_ref(locale).or_insert_with(prepare))
    }
}

impl Prepared {
    fn new(
        mut message: Message,
        params: Option<&str>,
        locale: &str,
        policy: &Policy,
        judged: &mut Judged,
    ) -> Prepared {
        let mut render = || -> Result<_, FieldError> {
            // An edit may have put plain text in the place of the template that read them.
            let params = params.filter(|_| message.template().is_some());
            message.render_for(&policy.templates, params, Languages::For(locale))?;
            policy.channel_of(&message)
        };
        let (channel, ending) = match render() {
            Ok(channel) => {
                let finding = message.judge(&policy.filter, judged);
                (
                    message.channel.as_ref().and(Some(channel)),
                    finding.map(|it| (Outcome::Blocked, it.into())),
                )
            }
            Err(error) => (None, Some((Outcome::Dead, Cause::Invalid(error.to_string())))),
        };
        let scene = message.scene.as_deref().unwrap_or_default().into();
        Prepared { draft: Draft::of(&message), scene, channel, expiry: message.expiry(), ending }
    }
}
