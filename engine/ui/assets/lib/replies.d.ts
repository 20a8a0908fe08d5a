// The API's replies, as far as the dashboard reads them. Only the type checker uses this file.

export interface Caller {
  tenant: string | null;
  rights: string[];
}

export interface ChannelCounters {
  channel: string;
  delivered: number;
  refused: number;
  failed: number;
  in_flight: number;
  backing_off: number;
  window: number;
  paced_rate: number | null;
  round_trip_ms: number | null;
  limited_by: "provider" | "ceiling" | "rate" | null;
}

export interface LaneCounters {
  lane: string;
  delivered: number;
  ended: number;
  undelivered: number;
  lag: number;
  waiting: Record<"queued" | "failing" | "paused" | "scheduled", number>;
  latency: { bounds_ms: number[]; counts: number[] };
}

export interface Cluster {
  nodes: { id: string; address: string | null; partitions: number[] }[];
  unserved_partitions: number[];
  time: string;
  lanes: LaneCounters[];
  channels: ChannelCounters[];
}

export interface Tenant {
  tenant: string;
  lanes: string[];
  paused: boolean;
  rate: number | null;
}

export type Outcome =
  "delivered" | "pending" | "capped" | "blocked" | "recalled" | "expired" | "failed" | "duplicate";

export type Counts = Record<Outcome | "accepted" | "opened" | "clicked", number>;

export interface Funnel extends Counts {
  tenant: string;
  campaign: string | null;
  lane: string;
  first_accepted_at: string | null;
  recalled_at: string | null;
  retracted_at: string | null;
}

export interface Stats extends Counts {
  funnels: Funnel[];
  next: string | null;
}

/** An empty tenant means the key's own, or for an admin `default`. */
export interface CampaignName {
  tenant: string;
  name: string;
}

export type TagFilter = Partial<Record<"all" | "any" | "none", string[]>>;

export type Audience = "all" | "list" | { tags: TagFilter };

export interface Wording {
  title?: string | null;
  body?: string | null;
}

export interface Message extends Wording {
  locales?: Record<string, Wording | null> | null;
  template?: string | null;
  campaign?: string | null;
  options?: { image?: string | null; [other: string]: unknown } | null;
  [other: string]: unknown;
}

export interface Preview {
  message: Message;
  blocked: string | null;
}

export interface Start {
  send_at: string | null;
  local_time: string | null;
}

export interface Plan extends Start {
  audience: Audience;
  message: Message;
  rate: number | null;
  paused: boolean;
}

export interface Listed extends CampaignName, Start {
  paused: boolean;
  problem: string | null;
}

/** One whose messages came one by one has no audience and no message. */
export interface Campaign extends CampaignName, Omit<Plan, "audience" | "message"> {
  audience: Audience | null;
  message: Message | null;
  version: number | null;
  state: "scheduled" | "running" | "paused" | "done" | "recalled";
  audience_size: number | null;
  remaining: number | null;
  estimated_end: string | null;
  problem: string | null;
  funnel: Counts;
}

export type SliceCounts = Omit<Counts, "accepted" | "pending">;

export interface Breakdown {
  channels: (SliceCounts & { channel: string })[];
  hours: (SliceCounts & { hour: string })[];
}

export interface TraceEvent {
  at: string;
  event: string;
  detail?: string;
}

export interface TracedMessage {
  id: string;
  tenant: string;
  lane: string;
  channel: string;
  campaign?: string;
  scene?: string;
  accepted_at: string;
  status: string;
  reason: string | null;
  events: TraceEvent[];
}

export interface Trace {
  messages: TracedMessage[];
  next: string | null;
  lag: Record<string, number>;
}

export interface Claim {
  user: string;
  amount: number;
  at: string;
}

export interface Envelope {
  sender: string;
  amount: number;
  shares: number;
  split: string;
  state: "open" | "sold_out" | "expired";
  sent_at: string;
  expires_at: string;
  claimed: number;
  claims: Claim[];
  remaining: number;
  refunded: number;
  luckiest: string | null;
}

export interface Discrepancy {
  partition: number;
  entry?: number;
  tenant?: string;
  user?: string;
  envelope?: string;
  problem: string;
}

export interface Books {
  balanced: boolean;
  deposits: number;
  withdrawals: number;
  balances: number;
  envelopes: number;
  credits: number;
  finished_credits: number;
  entries: number;
  at: string;
  discrepancies: Discrepancy[];
}
