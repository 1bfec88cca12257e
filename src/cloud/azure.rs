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

use crate::model::{Failure, FailureKind};

/// The Azure CLI hands out the same token until this much of its life is left.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);

static ERROR_CODE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"AADSTS\d+").ok());

/// Who gives the token, and what to do when it does not.
struct Provider {
    name: &'static str,
    remedy: &'static str,
}

const MANAGED_IDENTITY: Provider = Provider {
    name: "the managed identity",
    remedy: "Check that this machine has one, and AZURE_CLIENT_ID.",
};
const CLIENT_SECRET: Provider = Provider {
    name: "AZURE_CLIENT_SECRET",
    remedy: "Check it with AZURE_TENANT_ID and AZURE_CLIENT_ID; `az ad app credential reset` makes a new one.",
};
const WORKLOAD_IDENTITY: Provider = Provider {
    name: "the workload identity",
    remedy: "Check AZURE_TENANT_ID and AZURE_CLIENT_ID.",
};
const CLI: Provider = Provider { name: "the Azure CLI", remedy: "Run `az login`." };

pub struct Entra {
    credential: Arc<dyn TokenCredential>,
    provider: Provider,
    scope: String,
    last: Mutex<Option<(SecretString, Timestamp)>>,
}

impl Entra {
    /// A managed identity is used only when asked for, since looking for one takes seconds.
    pub fn new(managed_identity: bool, scope: String) -> Result<Self, Failure> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let client = variable("AZURE_CLIENT_ID");
        let (provider, credential): (_, azure_core::Result<Arc<dyn TokenCredential>>) =
            if managed_identity {
                let user_assigned_id = client.map(UserAssignedId::ClientId);
                let options =
                    ManagedIdentityCredentialOptions { user_assigned_id, ..Default::default() };
                (MANAGED_IDENTITY, ManagedIdentityCredential::new(Some(options)).map(|it| it as _))
            } else if let Some(secret) = variable("AZURE_CLIENT_SECRET") {
                let tenant = variable("AZURE_TENANT_ID").unwrap_or_default();
                let client = client.unwrap_or_default();
                let credential = ClientSecretCredential::new(&tenant, client, secret.into(), None);
                (CLIENT_SECRET, credential.map(|it| it as _))
            } else if variable("AZURE_FEDERATED_TOKEN_FILE").is_some() {
                (WORKLOAD_IDENTITY, WorkloadIdentityCredential::new(None).map(|it| it as _))
            } else {
                (CLI, AzureCliCredential::new(None).map(|it| it as _))
            };
        let Provider { name, remedy } = provider;
        let credential = credential
            .map_err(|_| Failure::usage(format!("{name} cannot be used")).then(remedy))?;
        Ok(Self { credential, provider, scope, last: Mutex::default() })
    }

    /// For a client of Microsoft's, which asks for its own tokens.
    pub fn credential(&self) -> Arc<dyn TokenCredential> {
        self.credential.clone()
    }

    pub fn remedy(&self) -> &'static str {
        self.provider.remedy
    }

    /// A token and its expiry. The last one is reused until it is close to expiring.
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
        let Provider { name, remedy } = self.provider;
        if message.contains("not found on PATH") {
            return Failure::new(FailureKind::Denied, "the Azure CLI is not installed")
                .then("Install it and run `az login`, or set a connection string in the config.");
        }
        let code = ERROR_CODE.as_ref().and_then(|pattern| pattern.find(message));
        let code = code.map(|code| format!(" ({})", code.as_str())).unwrap_or_default();
        Failure::new(FailureKind::Denied, format!("{name} gave no token{code}")).then(remedy)
    }
}
