//! Tokens from Microsoft Entra, for Event Hubs and for Blob Storage.

use std::sync::{Arc, LazyLock};

use azure_core::credentials::TokenCredential;
use azure_identity::{
    AzureCliCredential, ClientSecretCredential, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential,
};
use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use secrecy::SecretString;
use tokio::sync::Mutex;

use crate::config::Azure;
use crate::model::{Failure, FailureKind};

/// The Azure CLI hands out the same token until this much of its life is left.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);

static ERROR_CODE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"AADSTS\d+").ok());

pub struct Entra {
    credential: Arc<dyn TokenCredential>,
    /// Who gives the token, and what to do when it does not.
    source: (&'static str, &'static str),
    scope: String,
    last: Mutex<Option<(SecretString, Timestamp)>>,
}

impl Entra {
    /// A managed identity is used only when asked for, since looking for one takes seconds.
    pub fn new(settings: &Azure, scope: String) -> Result<Self, Failure> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let client = variable("AZURE_CLIENT_ID");
        let (credential, source): (azure_core::Result<Arc<dyn TokenCredential>>, _) = if settings
            .managed_identity
        {
            let user_assigned_id = client.map(UserAssignedId::ClientId);
            let options =
                ManagedIdentityCredentialOptions { user_assigned_id, ..Default::default() };
            (
                ManagedIdentityCredential::new(Some(options)).map(|it| it as _),
                ("the managed identity", "Check that this machine has one, and AZURE_CLIENT_ID."),
            )
        } else if let Some(secret) = variable("AZURE_CLIENT_SECRET") {
            let tenant = variable("AZURE_TENANT_ID").unwrap_or_default();
            let client = client.unwrap_or_default();
            (
                ClientSecretCredential::new(&tenant, client, secret.into(), None).map(|it| it as _),
                (
                    "AZURE_CLIENT_SECRET",
                    "Check it with AZURE_TENANT_ID and AZURE_CLIENT_ID; `az ad app credential \
                         reset` makes a new one.",
                ),
            )
        } else if variable("AZURE_FEDERATED_TOKEN_FILE").is_some() {
            (
                WorkloadIdentityCredential::new(None).map(|it| it as _),
                ("the workload identity", "Check AZURE_TENANT_ID and AZURE_CLIENT_ID."),
            )
        } else {
            (AzureCliCredential::new(None).map(|it| it as _), ("the Azure CLI", "Run `az login`."))
        };
        let credential = credential
            .map_err(|_| Failure::usage(format!("{} cannot be used", source.0)).then(source.1))?;
        Ok(Self { credential, source, scope, last: Mutex::default() })
    }

    pub fn remedy(&self) -> &'static str {
        self.source.1
    }

    /// With its expiry.
    pub async fn token(&self) -> Result<(SecretString, Timestamp), Failure> {
        let mut last = self.last.lock().await;
        if let Some(token) = last.clone().filter(|(_, expiry)| Timestamp::now() + MARGIN < *expiry)
        {
            return Ok(token);
        }
        let token = self.credential.get_token(&[&self.scope], None).await;
        let token = token.map_err(|error| self.failure(&error.to_string()))?;
        let expiry = Timestamp::from_second(token.expires_on.unix_timestamp()).unwrap_or_default();
        Ok(last.insert((token.token.secret().into(), expiry)).clone())
    }

    /// Only Entra's code is quoted, since the rest is whatever a program or a server wrote.
    fn failure(&self, message: &str) -> Failure {
        let (source, remedy) = self.source;
        if message.contains("not found on PATH") {
            return Failure::new(FailureKind::Denied, "the Azure CLI is not installed")
                .then("Install it and run `az login`, or set a connection string in the config.");
        }
        let code = ERROR_CODE.as_ref().and_then(|pattern| pattern.find(message));
        let code = code.map(|code| format!(" ({})", code.as_str())).unwrap_or_default();
        Failure::new(FailureKind::Denied, format!("{source} gave no token{code}")).then(remedy)
    }
}
