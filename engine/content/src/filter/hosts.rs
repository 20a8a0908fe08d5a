//! The allow-list of link hosts.

use std::collections::HashSet;
use std::net::Ipv6Addr;

use idna::AsciiDenyList;

use super::FilterError;
use crate::at_most;

/// The longest name that DNS can carry.
const MOST_HOST_BYTES: usize = 253;

/// Holds each host in punycode and in Unicode, so that neither form needs converting.
#[derive(Debug)]
pub struct AllowedHosts(HashSet<String>);

impl AllowedHosts {
    pub fn new(listed: &[String]) -> Result<Self, FilterError> {
        let mut hosts = HashSet::new();
        for entry in listed {
            let ascii = canonical(entry.trim())
                .filter(|host| host.starts_with('[') || is_domain(host))
                .ok_or_else(|| FilterError::NotAHost(entry.clone()))?;
            hosts.insert(idna::domain_to_unicode(&ascii).0);
            hosts.insert(ascii);
        }
        Ok(Self(hosts))
    }

    pub fn allows(&self, host: &str) -> bool {
        // An escape could stand for a delimiter, and so end the host sooner.
        !host.contains('%')
            && (self.covers(host) || canonical(host).is_some_and(|host| self.covers(&host)))
    }

    fn covers(&self, host: &str) -> bool {
        std::iter::successors(Some(host), |host| Some(host.split_once('.')?.1))
            .any(|parent| self.0.contains(parent))
    }
}

/// The host as a finding names it.
pub fn shown(host: &str) -> String {
    at_most(host, MOST_HOST_BYTES).replace('。', ".")
}

fn canonical(host: &str) -> Option<String> {
    if let Some(opened) = host.strip_prefix('[') {
        let address: Ipv6Addr = opened.strip_suffix(']')?.parse().ok()?;
        return Some(format!("[{address}]"));
    }
    let ascii = idna::domain_to_ascii_cow(host.as_bytes(), AsciiDenyList::URL).ok()?;
    Some(ascii.strip_suffix('.').unwrap_or(&ascii).to_owned())
}

fn is_domain(ascii: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    ascii.len() <= MOST_HOST_BYTES
        && (ascii.split('.')).all(|label| !label.is_empty() && label.chars().all(fits))
}
