//! Where a connection's tokens come from, as its settings say.

use secrecy::SecretString;

use crate::config::Secret;

pub struct TokenSettings {
    pub method: Method,
    pub extensions: Vec<(String, String)>,
}

pub enum Method {
    Msk(Iam),
    Google { principal: Option<String> },
    Entra { scope: String },
    Oidc(Oidc),
    Supplied(Secret),
}

pub struct Iam {
    pub region: Option<String>,
    pub profile: Option<String>,
    pub role: Option<String>,
    pub external_id: Option<String>,
}

pub struct Oidc {
    pub endpoint: reqwest::Url,
    pub client_id: String,
    pub client_secret: SecretString,
    pub scope: Option<String>,
}
