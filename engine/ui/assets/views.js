// The dashboard's views, in the order of its navigation.

import { booksPanel } from "./books/panel.js";
import { campaignsPanel } from "./campaigns/panel.js";
import { editorPanel } from "./editor/panel.js";
import { envelopePanel } from "./envelopes/panel.js";
import { lanesPanel } from "./lanes/panel.js";
import { progressPanel } from "./progress/panel.js";
import { tenantsPanel } from "./tenants/panel.js";
import { tracePanel } from "./trace/panel.js";

/** @type {import("./shell/router.js").View[]} */
export const VIEWS = [
  {
    id: "overview",
    title: "Overview",
    panels: [
      { needs: "admin", create: lanesPanel },
      { needs: "admin", create: tenantsPanel },
    ],
  },
  { id: "campaigns", title: "Campaigns", panels: [{ needs: "send", create: campaignsPanel }] },
  {
    id: "campaign",
    title: "Campaign",
    parent: "campaigns",
    panels: [{ needs: "send", create: progressPanel }],
  },
  {
    id: "editor",
    title: "Campaign editor",
    parent: "campaigns",
    panels: [{ needs: "send", create: editorPanel }],
  },
  { id: "trace", title: "Trace", panels: [{ needs: "send", create: tracePanel }] },
  {
    id: "envelopes",
    title: "Envelopes",
    panels: [
      { needs: "envelopes", create: envelopePanel },
      { needs: "funds", create: booksPanel },
    ],
  },
];
