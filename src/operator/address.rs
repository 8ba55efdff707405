//! The value of `--advertise-address`.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

/// Where other replicas reach this one: a host, and a port if that is not the one that it listens on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AdvertisedAddress {
    host: url::Host,
    port: Option<u16>,
}

impl AdvertisedAddress {
    pub(super) fn resolve(given: Option<&Self>, listening: SocketAddr) -> Option<String> {
        match given {
            Some(Self { host, port }) => Some(format!("{host}:{}", port.unwrap_or(listening.port()))),
            None => (!listening.ip().is_unspecified()).then(|| listening.to_string()),
        }
    }
}

impl FromStr for AdvertisedAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "give an IP address or a host name, with or without a port";
        let text = text.trim();
        if let Ok(IpAddr::V6(ip)) = text.parse() {
            return Ok(Self { host: url::Host::Ipv6(ip), port: None });
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| EXPECTED)?)),
            None => (text, None),
        };
        Ok(Self { host: url::Host::parse(host).map_err(|_| EXPECTED)?, port })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_advertised_address_takes_the_listeners_port() {
        let everywhere = "0.0.0.0:8081".parse().unwrap();
        for (text, want) in [
            ("10.0.0.7", Some("10.0.0.7:8081")),
            ("fd00::7", Some("[fd00::7]:8081")),
            ("[fd00::7]", Some("[fd00::7]:8081")),
            ("[fd00::7]:9", Some("[fd00::7]:9")),
            ("pod-0.kiteline:9\n", Some("pod-0.kiteline:9")),
            ("http://10.0.0.7", None),
            ("", None),
        ] {
            let resolved = AdvertisedAddress::resolve(text.parse().ok().as_ref(), everywhere);
            assert_eq!(resolved.as_deref(), want, "{text}");
        }
        assert_eq!(AdvertisedAddress::resolve(None, "127.0.0.1:9".parse().unwrap()).as_deref(), Some("127.0.0.1:9"));
    }
}
