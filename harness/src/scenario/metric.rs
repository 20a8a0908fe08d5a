//! What a figure can measure.

use serde::{Deserialize, Serialize};

use crate::units::Unit;

/// It is displayed as a scenario writes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Metric {
    P50Us,
    P90Us,
    P99Us,
    P999Us,
    MaxUs,
    LatenessP50Us,
    LatenessP99Us,
    LatenessMaxUs,
    TraceP50Us,
    TraceP99Us,
    TraceMaxUs,
    FirstDeliveryUs,
    EngineP99Us,
    TurnCpuP99Us,
    SinkUse,
    SinkRefused,
    SinkQueueMaxUs,
    LeastNodeShare,
    BacklogAtEnd,
    ScheduledAtEnd,
    StoreBacklogAtEnd,
    PeakRssBytes,
    StoredBytes,
    RssGrowthBytes,
    NetRssGrowthBytes,
    DoneMessages,
    FatigueUsers,
    FatigueBytesPerUser,
    LongestTurnCpuUs,
    DeliveredPerSecond,
    CpuUsPerMessage,
    TotalCpuUsPerMessage,
    Faults,
    RecoveryMaxUs,
    Duplicates,
    InDoubt,
    KilledUsers,
    KilledIds,
}

impl Metric {
    pub fn needs_lane(self) -> bool {
        matches!(self, Self::P50Us | Self::P90Us | Self::P99Us | Self::P999Us | Self::MaxUs)
            || matches!(self, Self::LatenessP50Us | Self::LatenessP99Us | Self::LatenessMaxUs)
    }

    pub fn needs_phase(self) -> bool {
        matches!(self, Self::BacklogAtEnd | Self::ScheduledAtEnd | Self::StoreBacklogAtEnd)
            || matches!(self, Self::SinkUse | Self::SinkRefused | Self::SinkQueueMaxUs)
            || matches!(self, Self::EngineP99Us | Self::TurnCpuP99Us | Self::StoredBytes)
            || matches!(self, Self::LeastNodeShare | Self::FirstDeliveryUs)
    }

    pub fn is_only_of_run(self) -> bool {
        matches!(self, Self::Faults | Self::RecoveryMaxUs | Self::KilledUsers | Self::KilledIds)
            || matches!(self, Self::Duplicates | Self::InDoubt)
    }

    pub fn takes_tenant(self) -> bool {
        self.needs_lane() || self == Self::DeliveredPerSecond
    }

    pub fn is_higher_better(self) -> bool {
        matches!(self, Self::SinkUse | Self::DeliveredPerSecond | Self::DoneMessages)
            || self == Self::LeastNodeShare
    }

    pub fn label(self) -> &'static str {
        self.description().0
    }

    pub fn unit(self) -> Unit {
        self.description().1
    }

    fn description(self) -> (&'static str, Unit) {
        match self {
            Self::P50Us => ("p50", Unit::Us),
            Self::P90Us => ("p90", Unit::Us),
            Self::P99Us => ("p99", Unit::Us),
            Self::P999Us => ("p99.9", Unit::Us),
            Self::MaxUs => ("max", Unit::Us),
            Self::LatenessP50Us => ("lateness p50", Unit::Us),
            Self::LatenessP99Us => ("lateness p99", Unit::Us),
            Self::LatenessMaxUs => ("lateness max", Unit::Us),
            Self::TraceP50Us => ("trace p50", Unit::Us),
            Self::TraceP99Us => ("trace p99", Unit::Us),
            Self::TraceMaxUs => ("trace max", Unit::Us),
            Self::FirstDeliveryUs => ("time to the first delivery", Unit::Us),
            Self::EngineP99Us => ("critical p99 in the engine", Unit::Us),
            Self::TurnCpuP99Us => ("CPU of a turn, p99", Unit::Us),
            Self::SinkUse => ("sink use", Unit::Share),
            Self::SinkRefused => ("refused by the sink", Unit::Share),
            Self::SinkQueueMaxUs => ("longest queue at the sink", Unit::Us),
            Self::LeastNodeShare => ("slowest node's share of the mean", Unit::Share),
            Self::BacklogAtEnd => ("final backlog", Unit::Count),
            Self::ScheduledAtEnd => ("messages not yet due", Unit::Count),
            Self::StoreBacklogAtEnd => ("messages still in the log", Unit::Count),
            Self::PeakRssBytes => ("peak RSS", Unit::Bytes),
            Self::StoredBytes => ("stored bytes", Unit::Bytes),
            Self::RssGrowthBytes => ("RSS growth", Unit::Bytes),
            Self::NetRssGrowthBytes => ("RSS growth beside dedup", Unit::Bytes),
            Self::DoneMessages => ("messages stored", Unit::Count),
            Self::FatigueUsers => ("users in the fatigue cache", Unit::Count),
            Self::FatigueBytesPerUser => ("fatigue cache a user", Unit::Bytes),
            Self::LongestTurnCpuUs => ("CPU of the longest turn", Unit::Us),
            Self::DeliveredPerSecond => ("deliveries a second", Unit::PerSecond),
            Self::CpuUsPerMessage => ("CPU a message", Unit::Us),
            Self::TotalCpuUsPerMessage => ("CPU a message with the servers", Unit::Us),
            Self::Faults => ("faults", Unit::Count),
            Self::RecoveryMaxUs => ("longest time to recover", Unit::Us),
            Self::Duplicates => ("duplicates", Unit::Count),
            Self::InDoubt => ("messages in doubt", Unit::Count),
            Self::KilledUsers => ("capped users of a killed node", Unit::Count),
            Self::KilledIds => ("ids of a killed node", Unit::Count),
        }
    }
}
