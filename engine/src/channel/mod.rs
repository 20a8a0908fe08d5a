//! Channels carry messages out.

mod stdout;
mod webhook;

use std::rc::Rc;

use corelane_core::dispatch::{Answer, Attempt};
use futures_util::future::LocalBoxFuture;

use crate::config::{ChannelConfig, Config};

/// One shard's way to a receiver. The dispatcher keeps the count of requests in flight.
pub trait Channel {
    /// Makes one attempt. It must not wait for an attempt of another lane.
    fn send(self: Rc<Self>, attempt: Attempt) -> LocalBoxFuture<'static, Answer>;
}

/// Made before the shards start, and opened on one of them.
pub type Opener = Box<dyn FnOnce() -> Rc<dyn Channel> + Send>;

/// For each shard, an opener of each channel.
pub fn prepare(config: &Config) -> std::io::Result<Vec<Vec<Opener>>> {
    let mut by_shard: Vec<Vec<Opener>> = (0..config.shards).map(|_| Vec::new()).collect();
    for (channel, policy) in config.channels.iter().zip(&config.policy.channels) {
        let openers = match channel {
            ChannelConfig::Stdout => stdout::prepare(config.shards, policy.max_in_flight)?,
            ChannelConfig::Webhook(webhook) => (0..config.shards)
                .map(|_| webhook::prepare(&policy.name, webhook.clone()))
                .collect(),
        };
        by_shard.iter_mut().zip(openers).for_each(|(shard, opener)| shard.push(opener));
    }
    Ok(by_shard)
}
