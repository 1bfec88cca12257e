//! One server: its connection, and the wording of what it refuses.

use std::time::Instant;

use parking_lot::Mutex;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{
    AsyncConnectionConfig, Cmd, Pipeline, RedisConnectionInfo, RedisError, ServerError, Value,
};
use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_native_tls::TlsConnector;

use crate::config::{Connection, Secret};
use crate::model::{Failure, FailureKind};
use crate::net::{self, ConnectError, Network};
use crate::secrets::hide_each;

const PASSWORD_VARIABLE: &str = "REDISCLI_AUTH";

/// How every node of a connection is reached.
pub struct ConnectOptions {
    pub username: Option<String>,
    password: Option<SecretString>,
    /// [`PASSWORD_VARIABLE`] is set, and may have been meant for another server.
    withholds_password: bool,
    database: i64,
    tls: Option<TlsConnector>,
    network: Network,
}

impl ConnectOptions {
    pub async fn of(connection: &Connection, network: &Network) -> Result<Self, Failure> {
        let from_variable = std::env::var(PASSWORD_VARIABLE).ok().filter(|it| !it.is_empty());
        let withholds_password = from_variable.is_some()
            && connection.password.is_none()
            && !connection.takes_password_from_environment;
        let from_variable = from_variable.filter(|_| !withholds_password).map(SecretString::from);
        let is_tls = connection.url.scheme == "rediss";
        Ok(Self {
            username: connection.username.clone(),
            password: Secret::resolve_any(&connection.password).await?.or(from_variable),
            withholds_password,
            network: network.clone(),
            database: connection.url.path.trim_start_matches('/').parse().unwrap_or(0),
            tls: is_tls.then(|| net::connector(&connection.tls)).transpose()?.map(Into::into),
        })
    }

    fn needs_password(&self) -> Failure {
        let failure = Failure::new(FailureKind::Denied, "the server needs a password");
        if self.withholds_password {
            failure.then(format!(
                "{PASSWORD_VARIABLE} was not sent, since it may be meant for another server. Name \
                 this connection alone with -c, or give it password = {{ env = \"{PASSWORD_VARIABLE}\" }} \
                 in the config."
            ))
        } else {
            failure.then(format!("Put it in the config, the URL or {PASSWORD_VARIABLE}."))
        }
    }
}

pub struct Node {
    /// The address, as `host:port`.
    pub address: String,
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl Node {
    pub fn new(address: String) -> Self {
        Self { address, connection: Mutex::default() }
    }

    pub fn host(&self) -> &str {
        self.address.rsplit_once(':').map_or(&*self.address, |(host, _)| host)
    }

    pub fn is_connected(&self) -> bool {
        self.connection.lock().is_some()
    }

    /// Sends one pipeline. There is one answer for each command, any of which may be a refusal.
    pub async fn send(
        &self,
        options: &ConnectOptions,
        commands: Vec<Cmd>,
        deadline: Instant,
    ) -> Result<Vec<Value>, Failure> {
        let count = commands.len();
        let mut pipeline = Pipeline::new();
        commands.into_iter().for_each(|command| _ = pipeline.add_command(command));
        let exchange = async {
            let open = self.connection.lock().clone();
            let mut connection = match open {
                Some(connection) => connection,
                None => self.connect(options).await?,
            };
            *self.connection.lock() = Some(connection.clone());
            let answers = connection.req_packed_commands(&pipeline, 0, count).await;
            answers.map_err(|error| self.failure(options, &error))
        };
        let answers = tokio::time::timeout_at(deadline.into(), exchange).await;
        let answers = answers.unwrap_or_else(|_| Err(self.unreachable("did not answer in time")));
        answers.inspect_err(|_| *self.connection.lock() = None)
    }

    async fn connect(&self, options: &ConnectOptions) -> Result<MultiplexedConnection, Failure> {
        tracing::debug!(address = self.address, "connecting to Redis");
        let unreachable = |error: ConnectError| {
            self.unreachable(&format!("cannot be reached: {error}")).caused_by(&error)
        };
        let stream = options.network.connect(&self.address).await.map_err(unreachable)?;
        let Some(tls) = &options.tls else { return self.log_in(options, stream).await };
        let host = self.host().trim_matches(['[', ']']);
        let stream = tls.connect(host, stream).await.map_err(|error| {
            let cause = format!("TLS to {} failed: {}", self.address, net::root_cause(&error));
            let step = "Check the port, and ca_file in the config.";
            Failure::new(FailureKind::Denied, cause).then(step).caused_by(&error)
        })?;
        self.log_in(options, stream).await
    }

    async fn log_in(
        &self,
        options: &ConnectOptions,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Result<MultiplexedConnection, Failure> {
        let mut login =
            RedisConnectionInfo::default().set_db(options.database).set_skip_set_lib_name();
        if let Some(password) = &options.password {
            login = login.set_password(password.expose_secret());
        }
        if let Some(username) = &options.username {
            login = login.set_username(username);
        }
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let logged_in = MultiplexedConnection::new_with_config(&login, stream, config).await;
        let (connection, driver) = logged_in.map_err(|error| self.failure(options, &error))?;
        tokio::spawn(driver);
        Ok(connection)
    }

    fn unreachable(&self, what: &str) -> Failure {
        Failure::new(FailureKind::Unreachable, format!("{} {what}", self.address))
            .then("Check the address, and whether it needs rediss:// for TLS.")
    }

    fn failure(&self, options: &ConnectOptions, error: &RedisError) -> Failure {
        // Choosing a database is refused before any other command is sent.
        if options.password.is_none() && error.to_string().contains("Authentication required") {
            return options.needs_password();
        }
        if error.kind() == redis::ErrorKind::AuthenticationFailed || error.code() == Some("NOAUTH")
        {
            let cause = format!("{} rejected the login", self.address);
            return Failure::new(FailureKind::Denied, cause)
                .then("Check the username and the password.");
        }
        // The error is not kept, since it may quote a password that came from the environment.
        let password = options.password.iter().map(ExposeSecret::expose_secret);
        self.unreachable(&format!("failed: {}", hide_each(error.to_string(), password)))
    }
}

pub fn describe_refusal(error: &ServerError, options: &ConnectOptions) -> Failure {
    let cause =
        format!("Redis answered \"{} {}\"", error.code(), error.details().unwrap_or_default());
    match error.code() {
        "NOAUTH" | "WRONGPASS" => options.needs_password(),
        "NOPERM" => Failure::new(FailureKind::Denied, cause).then("Allow it with ACL SETUSER."),
        "WRONGTYPE" => Failure::new(FailureKind::NotFound, "the key is not a stream"),
        "NOGROUP" => Failure::new(FailureKind::NotFound, "the group has been deleted"),
        _ if cause.contains("no such key") => {
            Failure::new(FailureKind::NotFound, "there is no such stream")
        }
        "LOADING" | "BUSY" | "CLUSTERDOWN" | "MASTERDOWN" | "TRYAGAIN" | "ASK" | "MOVED" => {
            Failure::new(FailureKind::Unreachable, cause)
        }
        "READONLY" => Failure::other("the server is a replica").then("Connect to its primary."),
        _ => Failure::other(cause),
    }
}
