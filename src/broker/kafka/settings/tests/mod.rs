mod applications;
mod providers;
mod stores;

use std::fs;

use tempfile::TempDir;

use super::{Settings, TokenSettings};
use crate::config::Config;

/// A directory with a config for one connection, its properties file and its stores.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    async fn resolve(&self, file: &str, config: &str) -> Result<Settings, String> {
        self.read(file, config).await.map(|(settings, _)| settings)
    }

    /// It fetches no token.
    async fn read(
        &self,
        file: &str,
        config: &str,
    ) -> Result<(Settings, Option<TokenSettings>), String> {
        let url = if config.contains("url =") { "" } else { "url = 'kafka://localhost'" };
        self.write("client.properties", file);
        self.write(
            "config.toml",
            format!("[connections.a]\n{url}\nproperties_file = 'client.properties'\n{config}"),
        );
        let config = Config::load(
            Some(&self.0.path().join("config.toml")),
            crate::broker::connection_from_config,
        )
        .unwrap();
        Settings::read(&config.connections[0]).await.map_err(|failure| failure.to_string())
    }
}

pub async fn resolve(file: &str, config: &str) -> Settings {
    Home::new().resolve(file, config).await.unwrap()
}

fn listed(settings: &Settings) -> Vec<String> {
    settings.iter().map(|(key, value)| format!("{key}={value}")).collect()
}

#[tokio::test]
async fn a_java_file_works() {
    let file = r#"# from C:\users\me
        bootstrap.servers = SASL_SSL://b1\:9096, b2:9096
        security.protocol: sasl_ssl
        sasl.mechanism SCRAM-SHA-256
        ssl.endpoint.identification.algorithm=
        key.serializer=org.apache.kafka.common.serialization.StringSerializer
        partition.assignment.strategy=org.apache.kafka.clients.consumer.RangeAssignor
        group.id=ledger
        debug=true
        enable.auto.commit=true
        sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
            username="m\u00e9" \
            password="a\\"b\\\\c;é";\"#;
    let file = format!("\u{feff}{}", file.replace('\n', "\r\n"));
    let settings = resolve(&file, "url = 'kafka://'").await;
    let authorities = settings.get("ssl.ca.location").unwrap();
    assert!(std::fs::read_to_string(authorities).unwrap().contains("BEGIN CERTIFICATE"));
    let expected = [
        "bootstrap.servers=b1:9096,b2:9096",
        "sasl.mechanism=SCRAM-SHA-256",
        r#"sasl.password=a"b\c;é"#,
        "sasl.username=mé",
        "security.protocol=SASL_SSL",
        &format!("ssl.ca.location={authorities}"),
        "ssl.endpoint.identification.algorithm=none",
    ];
    assert_eq!(listed(&settings), expected);
    assert_eq!(settings.notices, [""; 0]);
    assert_eq!(settings.redact(r#"mé sent a"b\c;é"#), "mé sent [hidden]");
}

#[tokio::test]
async fn a_kcat_file_works() {
    let file = "metadata.broker.list=elsewhere\nkafkacat.security.protocol=SASL_PLAINTEXT\n\
                sasl.mechanisms=plain\nkcat.sasl.username=me\nsasl.password=a\\tb#\\\n\
                topic.auto.offset.reset=earliest\ndebug=all\nplugin.library.paths=x\n";
    let settings = resolve(file, "").await;
    let expected = [
        "bootstrap.servers=localhost:9092",
        "debug=all",
        "sasl.mechanism=PLAIN",
        "sasl.password=a\\tb#\\",
        "sasl.username=me",
        "security.protocol=SASL_PLAINTEXT",
    ];
    assert_eq!(listed(&settings), expected);
    assert_eq!(settings.notices, [""; 0]);
}

#[tokio::test]
async fn the_config_wins_over_the_file() {
    let file = "client.id=file\nssl.truststore.location=gone.jks\n\
                sasl.jaas.config=a.PlainLoginModule required username=file password=file;";
    let config = "password = 'field'\n[connections.a.properties]\nclient.id = 'table'\n\
                  sasl.password.env = 'WEIR_NEVER_SET'\nssl.ca.location = 'probe'\n\
                  fetch.wait.max.ms = 5";
    let settings = resolve(file, config).await;
    let keys = ["client.id", "sasl.username", "sasl.password", "fetch.wait.max.ms"];
    assert_eq!(keys.map(|key| settings.get(key).unwrap()), ["table", "file", "field", "5"]);
}

#[tokio::test]
async fn a_password_is_never_sent_in_the_clear_by_default() {
    for (file, expected) in [
        ("", ["SASL_SSL", "PLAIN"]),
        ("security.protocol=SASL_PLAINTEXT", ["SASL_PLAINTEXT", "SCRAM-SHA-512"]),
    ] {
        let settings = resolve(file, "url = 'kafka://me:pw@localhost'").await;
        let keys = ["security.protocol", "sasl.mechanisms"];
        assert_eq!(keys.map(|key| settings.get(key).unwrap()), expected);
    }
}

#[tokio::test]
async fn what_might_matter_is_noticed() {
    for (file, config, expected) in [
        ("securty.protocol=SSL", "", "Did you mean `security.protocol`?"),
        ("hunter2", "", "line 2: the line is ignored"),
        ("ssl.key.password='hunter2'", "", "the quotes in `ssl.key.password`"),
        ("security.providers=a.B", "", "only Java has it"),
        ("ssl.key.password=${hunter2}", "", "names no provider"),
        ("source.sasl.jaas.config=hunter2", "", "may be for another cluster"),
        ("connections.max.idle.ms=-1", "", "cannot be \"-1\""),
        ("ssl.truststore.location=gone.jks", "", "`security.protocol` is PLAINTEXT"),
        ("security.protocol=SSL", "username = 'me'", "`security.protocol` is SSL"),
        ("", "properties.enable.auto.commit = true", "weir sets it itself"),
    ] {
        let settings = resolve(&format!("client.id=x\n{file}"), config).await;
        let [notice] = &settings.notices[..] else { panic!("{:?}", settings.notices) };
        assert!(notice.contains(expected) && !notice.contains("hunter2"), "{notice}");
        assert_eq!(settings.get("enable.auto.commit"), None);
    }
}

#[tokio::test]
async fn an_error_gives_the_place_and_the_fix_and_no_secret() {
    let hidden = "properties.socket.timeout.ms.command = ['echo', 'hunter2']";
    for (file, config, expected) in [
        ("", "properties.sasl.pasword = 'hunter2'", "line 4: `sasl.pasword` is not a librdkafka"),
        ("", "properties.sasl.pasword = 'hunter2'", "Did you mean `sasl.password`?"),
        ("", "properties.socket.timeout.ms = 'soon'", "`socket.timeout.ms` cannot be \"soon\""),
        ("", hidden, "the value of `socket.timeout.ms` is not valid"),
        ("sasl.username=\"me\"", "", "line 1: the quotes in `sasl.username`"),
        (
            "security.protocol=SSL",
            "properties.ssl.key.location.command = ['echo', 'hunter2']",
            "path",
        ),
        ("", "username = 'me'", "SASL_SSL needs a password"),
        ("", "password.env = 'WEIR_NEVER_SET'", "WEIR_NEVER_SET is not set"),
        ("", "url = 'kafka://'", "no host"),
        ("security.protocol=TLS", "", "line 1: `security.protocol` cannot be \"TLS\""),
        ("sasl.jaas.config=M required password=\"hunter2;", "", "a quote is not closed"),
        (
            "sasl.jaas.config=a.LdapLoginModule required;",
            "",
            "cannot sign in with the login module",
        ),
        ("security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER", "", "needs a source of tokens"),
        ("sasl.oauthbearer.token.endpoint.url=https://idp", "", "line 1: a token endpoint needs"),
        ("sasl.oauthbearer.extensions=hunter2", "token = 't'", "line 1: a SASL extension"),
        #[cfg(not(feature = "kerberos"))]
        (
            "security.protocol=SASL_SSL\nsasl.mechanism=GSSAPI",
            "",
            "line 2: this weir was built without",
        ),
        ("security.protocol=SSL\nssl.ca.location=gone.pem", "", "gone.pem: no such file"),
        ("ssl.keystore.location=C:\\users\\hunter2", "", "line 1: a \\u escape"),
        ("sasl.username=me\nhunter2", "", "line 2: the line has no `=`"),
        ("{\"password\": \"hunter2\"}", "", "does not hold Kafka client settings"),
    ] {
        let message = Home::new().resolve(file, config).await.err().expect(expected);
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
}
