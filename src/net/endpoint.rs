//! Tries a server step by step: its name, TCP and TLS.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use openssl::asn1::Asn1Time;
use openssl::nid::Nid;
use openssl::x509::{X509, X509Ref};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_native_tls::TlsConnector;

use super::http::root_cause;
use super::network::{ConnectFault, Network, look_up};
use crate::config::{Tls, Url};
use crate::model::{Failure, FailureKind, Step, StepKind, StepStatus};
use crate::text::human;

/// A certificate with fewer days left than this gets a warning.
const EXPIRY_WARNING_DAYS: i32 = 14;
const PROXY_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

pub struct Endpoint {
    /// `host:port`
    pub address: String,
    /// The files for TLS, if that starts as soon as the socket is open.
    pub tls: Option<Tls>,
    is_http: bool,
}

impl Endpoint {
    pub fn new(address: impl Into<String>, tls: Option<Tls>) -> Self {
        Self { address: address.into(), tls, is_http: false }
    }

    pub fn of_url(url: &str, tls: &Tls) -> Option<Self> {
        let url = reqwest::Url::parse(url).ok()?;
        let address = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
        Some(Self { address, tls: (url.scheme() == "https").then(|| tls.clone()), is_http: true })
    }

    /// The steps up to the first that fails.
    pub async fn check(&self, network: &Network, limit: Duration) -> Vec<Step> {
        let mut steps = vec![];
        if let Err(failed) = self.try_steps(network, limit, &mut steps).await {
            steps.push(self.unless_proxied(failed, network));
        }
        steps
    }

    /// HTTP clients follow the environment's proxy, which these steps do not.
    fn unless_proxied(&self, failed: Step, network: &Network) -> Step {
        let is_set = |name: &&str| std::env::var_os(name).is_some_and(|it| !it.is_empty());
        let may_be_proxied =
            self.is_http && network.proxy().is_none() && !Url::is_loopback_endpoint(&self.address);
        match PROXY_VARIABLES.into_iter().find(is_set).filter(|_| may_be_proxied) {
            Some(name) => {
                let next_step = Some(format!("This was tried without the proxy in {name}."));
                Step { status: StepStatus::Warning, next_step, ..failed }
            }
            None => failed,
        }
    }

    async fn try_steps(
        &self,
        network: &Network,
        limit: Duration,
        steps: &mut Vec<Step>,
    ) -> Result<(), Step> {
        let (address, host) = (&self.address, Url::host_of(&self.address));
        let is_name = host.parse::<IpAddr>().is_err();
        if is_name && network.proxy().is_none() {
            steps.push(self.look_up(limit).await?);
        }
        let began = Instant::now();
        let connected = timeout(limit, network.connect(address)).await;
        let fault = connected
            .as_ref()
            .map_or(Some(ConnectFault::Other), |it| it.as_ref().err().map(|error| error.fault));
        if let Some(proxy) = network.proxy().filter(|_| is_name)
            && matches!(fault, None | Some(ConnectFault::Refused))
        {
            steps.push(Step::ok(StepKind::Name, format!("{host} is known to {proxy}")));
        }
        let socket = match connected {
            Ok(Ok(socket)) => socket,
            Ok(Err(error)) if error.fault == ConnectFault::Unresolved => {
                let cause = format!("{host} does not resolve: {error}");
                return Err(failed(StepKind::Name, cause, "Check its spelling."));
            }
            Ok(Err(error)) => {
                let cause = format!("{address} cannot be reached: {error}");
                return Err(failed(
                    StepKind::Tcp,
                    cause,
                    "Check the port, and that the server is running.",
                ));
            }
            Err(_) => {
                let cause = format!("{address} did not answer in {}", human::setting(limit));
                let step =
                    format!("A firewall may be dropping the packets.{}", bastion_hint(network));
                return Err(failed(StepKind::Tcp, cause, &step));
            }
        };
        let took = began.elapsed().as_millis();
        steps.push(Step::ok(StepKind::Tcp, format!("{address} answered in {took} ms")));
        if let Some(files) = &self.tls {
            let shaken = self.handshake(socket, files, limit).await;
            steps.push(shaken.map_err(|failure| Step::failed(StepKind::Tls, failure))?);
        }
        Ok(())
    }

    async fn look_up(&self, limit: Duration) -> Result<Step, Step> {
        let host = Url::host_of(&self.address);
        let why = match timeout(limit, look_up(&self.address)).await {
            Ok(Ok(found)) => {
                let found = human::list(found.map(|it| it.ip()), 3);
                return Ok(Step::ok(StepKind::Name, format!("{host} is {found}")));
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer came in {}", human::setting(limit)),
        };
        let hint = bastion_hint(&Network::default());
        let step = format!("Check its spelling, and this machine's DNS or VPN.{hint}");
        Err(failed(StepKind::Name, format!("{host} does not resolve: {why}"), &step))
    }

    async fn handshake(
        &self,
        socket: TcpStream,
        files: &Tls,
        limit: Duration,
    ) -> Result<Step, Failure> {
        let connector = TlsConnector::from(super::tls::connector(files)?);
        let failure = |why: String| {
            Failure::new(FailureKind::Denied, format!("TLS to {} failed: {why}", self.address))
                .then("Check that this port has TLS, that `ca_file` in the config has its CA, and that its certificate lists this host name.")
        };
        let stream = timeout(limit, connector.connect(Url::host_of(&self.address), socket)).await;
        let stream = stream.map_err(|_| failure("no answer came in time".to_owned()))?;
        let stream = stream.map_err(|error| failure(root_cause(&error)))?;
        let certificate = stream.get_ref().peer_certificate().ok().flatten();
        let certificate = certificate.and_then(|it| X509::from_der(&it.to_der().ok()?).ok());
        Ok(verified_step(certificate.as_deref()))
    }
}

fn failed(kind: StepKind, cause: String, next_step: &str) -> Step {
    Step::failed(kind, Failure::new(FailureKind::Unreachable, cause).then(next_step))
}

fn bastion_hint(network: &Network) -> &'static str {
    if network.proxy().is_none() { " Behind a bastion, add --ssh HOST." } else { "" }
}

/// The step for a handshake that has verified this certificate.
pub fn verified_step(certificate: Option<&X509Ref>) -> Step {
    let mut text = "the certificate is trusted, and lists this host".to_owned();
    let issuer = certificate.and_then(|it| it.issuer_name().entries_by_nid(Nid::COMMONNAME).next());
    if let Some(issuer) = issuer {
        text += &format!("; signed by {}", String::from_utf8_lossy(issuer.data().as_slice()));
    }
    let days =
        certificate.and_then(|it| Asn1Time::days_from_now(0).ok()?.diff(it.not_after()).ok());
    let Some(days) = days.map(|left| left.days) else { return Step::ok(StepKind::Tls, text) };
    text += &format!("; expires in {}", human::counted(days, "day"));
    if days < EXPIRY_WARNING_DAYS {
        Step::warning(StepKind::Tls, text)
    } else {
        Step::ok(StepKind::Tls, text)
    }
}
