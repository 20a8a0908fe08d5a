// The dashboard's views, in the order of its navigation.

import { booksPanel } from "./books/panel.js";
import { campaignsPanel } from "./campaigns/panel.js";
import { envelopePanel } from "./envelopes/panel.js";
import { lanesPanel } from "./lanes/panel.js";
import { tenantsPanel } from "./tenants/panel.js";
import { tracePanel } from "./trace/panel.js";

/** @type {import("./shell/router.js").View[]} */
export const VIEWS = [
  { id: "overview", title: "Overview", needsAdmin: true, panels: [lanesPanel, tenantsPanel] },
  { id: "campaigns", title: "Campaigns", needsAdmin: false, panels: [campaignsPanel] },
  { id: "trace", title: "Trace", needsAdmin: false, panels: [tracePanel] },
  { id: "envelopes", title: "Envelopes", needsAdmin: false, panels: [envelopePanel, booksPanel] },
];
