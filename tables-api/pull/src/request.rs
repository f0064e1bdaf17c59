//! What to pull, and from where. Nothing here has `Debug`, so that no secret can reach a log.

use reqwest::Url;
use serde::Deserialize;

const MAX_PATTERNS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Protocol {
    Rest,
    S3Tables,
    Glue,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    pub access_key: String,
    pub secret_key: String,
    pub session_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub(crate) catalog: Protocol,
    pub(crate) endpoint: String,
    pub(crate) warehouse: Option<String>,
    pub(crate) region: String,
    pub(crate) s3_endpoint: Option<String>,
    pub(crate) oauth_url: Option<String>,
    pub(crate) scope: Option<String>,
    /// The service that a REST catalog's requests are signed for.
    pub(crate) sign_as: Option<String>,
    /// `ns.table` or `ns.*`. With none, every table.
    #[serde(default)]
    pub(crate) tables: Vec<String>,
    pub(crate) bucket: String,
    #[serde(default)]
    pub(crate) dry_run: bool,
    /// OAuth's `CLIENT_ID:CLIENT_SECRET`, or the secret alone.
    pub(crate) credential: Option<String>,
    pub(crate) token: Option<String>,
    pub(crate) keys: Option<Keys>,
}

/// The URL in its normal form, without a last slash.
pub(crate) fn base_url(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    let is_bare = url.username().is_empty() && url.password().is_none();
    let is_plain = is_bare && url.query().is_none() && url.fragment().is_none();
    let is_http = ["http", "https"].contains(&url.scheme()) && url.as_str().parse::<http::Uri>().is_ok();
    (is_plain && is_http).then(|| url.as_str().trim_end_matches('/').to_owned())
}

/// Whether it can be part of a host's name, as regions and buckets are.
pub(crate) fn is_label(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

impl Keys {
    pub fn fit_in_headers(&self) -> bool {
        let fits = |text: &String| text.bytes().all(|byte| byte.is_ascii_graphic());
        fits(&self.access_key) && self.session_token.iter().all(fits)
    }
}

/// Whether a pattern takes in the table, or every table of the namespace, of this dotted name.
pub(crate) fn fits(pattern: &str, dotted: &str) -> bool {
    match pattern.strip_suffix('*').filter(|prefix| prefix.ends_with('.')) {
        Some(prefix) => dotted.starts_with(prefix),
        None => pattern == dotted,
    }
}

impl Request {
    /// The service that requests to the catalog are signed for, if they are.
    pub(crate) fn signing_name(&self) -> Option<&str> {
        match self.catalog {
            Protocol::Rest => self.sign_as.as_deref(),
            Protocol::S3Tables => Some("s3tables"),
            Protocol::Glue => Some("glue"),
        }
    }

    pub(crate) fn wants(&self, dotted: &str) -> bool {
        self.tables.is_empty() || self.tables.iter().any(|pattern| fits(pattern, dotted))
    }

    /// Whether a wanted table could be in this namespace or below it.
    pub(crate) fn may_want_in(&self, namespace: &[String]) -> bool {
        let prefix = namespace.join(".") + ".";
        self.wants(&prefix) || self.tables.iter().any(|pattern| pattern.starts_with(&prefix))
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        let urls = [Some(&self.endpoint), self.s3_endpoint.as_ref(), self.oauth_url.as_ref()];
        let logins = [self.credential.is_some(), self.token.is_some(), self.signing_name().is_some()];
        let is_arn = self.warehouse.as_ref().is_some_and(|warehouse| warehouse.starts_with("arn:"));
        let rules = [
            (
                urls.into_iter().flatten().all(|url| base_url(url).is_some()),
                "an endpoint is an http:// or https:// URL, with no user, password or query",
            ),
            (is_label(&self.region), "a region is a name such as us-east-1"),
            (
                self.sign_as.as_deref().is_none_or(|name| self.catalog == Protocol::Rest && is_label(name)),
                "only a REST catalog takes a service to sign for, such as s3tables or glue",
            ),
            (
                logins.into_iter().filter(|is_given| *is_given).count() <= 1,
                "the catalog takes one of an OAuth credential, a bearer token and a signature",
            ),
            (
                self.keys.is_some() || self.signing_name().is_none(),
                "signing the catalog's requests needs the source's access key and secret key",
            ),
            (
                self.keys.as_ref().is_none_or(Keys::fit_in_headers),
                "the source's access key and session token are printable ASCII, with no spaces",
            ),
            (
                self.credential.is_some() || (self.oauth_url.is_none() && self.scope.is_none()),
                "an OAuth URL or scope needs an OAuth credential",
            ),
            (
                self.catalog != Protocol::S3Tables || is_arn,
                "for S3 Tables, the warehouse is the table bucket's ARN",
            ),
            (self.tables.len() <= MAX_PATTERNS, "a pull takes at most 1000 names of tables"),
            (
                self.tables.iter().all(|pattern| pattern.contains('.')),
                "tables are named as NAMESPACE.TABLE or NAMESPACE.*",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(rule.into()))
    }
}
