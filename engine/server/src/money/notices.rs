//! Turns an envelope's notices into messages, and writes those to the lanes' logs.

use anyhow::Result;
use corelane_core::dispatch::Provenance;
use corelane_core::message::Message;
use corelane_core::policy::{DEFAULT_TENANT, Policy};
use corelane_core::{Lane, PerLane};
use corelane_ledger::posting::{Event, Notice};
use corelane_runtime as runtime;

use crate::config::{NoticeConfig, notice_data};
use crate::local::Local;
use crate::log::{LogError, NewRecord, RecordMaker, append_to_lanes};

/// Notices that are made between two chances for the shard's other work.
const NOTICES_PER_STEP: usize = 32;

/// Its id and its time are the same however often it is written, so dedup drops a repeat.
async fn record(notice: &Notice, config: &NoticeConfig, policy: &Policy) -> Result<NewRecord> {
    let &Notice { event, envelope, ref tenant, ref sender, ref user, amount, at_ms } = notice;
    let (envelope, name) = (envelope.to_string(), Event::NAMES[event.index()]);
    let data = notice_data(event, &envelope, user, amount);
    let json = config.message(event, &data, sender);
    let mut message = Message::decode(json.as_bytes())?;
    message.render(&policy.templates)?;
    message.fill_data(data.to_string());
    message.tenant = (tenant != DEFAULT_TENANT).then(|| tenant.into());
    message.id = Some(match event {
        Event::Opened { index } => format!("{envelope}:{name}:{index}").into(),
        _ => format!("{envelope}:{name}").into(),
    });
    let lane = config.lane.unwrap_or(Lane::Normal);
    Ok(RecordMaker::new(policy.partitions, at_ms).make(&message, lane, Provenance::Node).await?)
}

pub(super) async fn write(local: &Local, notices: Vec<Notice>) -> Result<(), LogError> {
    let (mut records, mut unfit, live) = (PerLane::<Vec<_>>::default(), 0, local.live());
    // For a notice that was due before its kind was turned off.
    let plain = NoticeConfig::default();
    for some in notices.chunks(NOTICES_PER_STEP) {
        for notice in some {
            let kind = notice.event.index();
            let own = local.node.config.envelopes.notices()[kind].unwrap_or(&plain);
            if let Ok(record) = record(notice, own, &live.policy).await {
                records[own.lane.unwrap_or(Lane::Normal)].push(record);
            } else {
                let (event, template) = (Event::NAMES[kind], &own.template);
                tracing::warn!(event, template, "a notice is dropped, as its template fails");
                unfit += 1;
            }
        }
        runtime::next_round().await;
    }
    append_to_lanes(&local.writers, records).await?;
    local.metrics.money.unfit_notices.add(unfit);
    Ok(())
}
