//! The tenants that most tests of them share.

pub const ADMIN_KEY: &str = "admin-key";
pub const TENANTS: &str = "
    admin_keys = ['admin-key']
    tenants.shop = { keys = ['shop-key'] }
    tenants.ads = { keys = ['ads-key'] }
";
/// To lay over [`TENANTS`].
pub const MONEY_RIGHTS: &str = "
    tenants.shop.rights = ['send', 'funds', 'envelopes']
    tenants.ads.rights = ['send', 'funds', 'envelopes']
";
