//! The URL of a server: a scheme, a host and a port.

use std::fmt;

use hyper::Uri;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub tls: bool,
    /// With brackets, if it is an IPv6 address.
    pub host: String,
    pub port: Option<u16>,
}

impl Origin {
    /// Reads a URL that has no path. The error does not repeat it, as it might hold a password.
    pub fn parse(url: &str) -> Result<Self, &'static str> {
        let uri = url.parse::<Uri>().ok().filter(|uri| uri.path() == "/" && uri.query().is_none());
        uri.as_ref().and_then(Self::of).ok_or("expected http://HOST:PORT or https://HOST:PORT")
    }

    pub fn of(uri: &Uri) -> Option<Self> {
        let tls = ["http", "https"].iter().position(|known| uri.scheme_str() == Some(known))? == 1;
        let (host, port) = (uri.host()?, uri.port_u16());
        // Anything else in the authority is a user name, or a port that is out of range.
        let plain = port.map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        (!host.is_empty() && uri.authority()?.as_str() == plain).then(|| Self {
            tls,
            host: host.to_ascii_lowercase(),
            port,
        })
    }

    /// The host and port to connect to.
    pub fn address(&self) -> (&str, u16) {
        (self.host.trim_matches(['[', ']']), self.port.unwrap_or(if self.tls { 443 } else { 80 }))
    }

    /// The `Host` header.
    pub fn authority(&self) -> String {
        self.port.map_or_else(|| self.host.clone(), |port| format!("{}:{port}", self.host))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://{}", if self.tls { "https" } else { "http" }, self.authority())
    }
}
