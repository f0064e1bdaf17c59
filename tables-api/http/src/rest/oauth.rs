//! OAuth tokens: client credentials are a key pair, and a token that still holds can be exchanged for a new one.

use http::request::Parts;
use nunatak_auth::{AuthError, KeyPair, Query};
use nunatak_meta::Millis;
use serde_json::json;

use crate::{Request, Response, TablesFront, json_response};

const MAX_FORM_BYTES: usize = 64 << 10;
const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";

fn refusal(status: u16, error: &str, description: impl ToString) -> Response {
    json_response(status, &json!({ "error": error, "error_description": description.to_string() }))
}

fn client_keys(parts: &Parts, form: &Query) -> Option<KeyPair> {
    if let Some((access_key, secret_key)) = form.get("client_id").zip(form.get("client_secret")) {
        return Some(KeyPair { access_key: access_key.into(), secret_key: secret_key.into() });
    }
    Request::basic_keys(parts)
}

pub async fn tokens(front: &TablesFront, mut request: Request) -> Response {
    let form = match request.body.collect(MAX_FORM_BYTES).await {
        Ok(body) => Query::parse(&String::from_utf8_lossy(&body)),
        Err(error) => return refusal(400, "invalid_request", error),
    };
    let (directory, lifetime) = (&front.directory, front.settings.token_lifetime);
    let principal = match (form.get("grant_type"), client_keys(&request.parts, &form)) {
        (Some("client_credentials" | TOKEN_EXCHANGE), Some(keys)) => directory.sign_in(&keys).await,
        (Some("client_credentials"), None) => {
            return refusal(401, "invalid_client", "the credential is ACCESS_KEY:SECRET_KEY");
        }
        (Some(TOKEN_EXCHANGE), None) => directory.bearer(form.get("subject_token").unwrap_or_default()).await,
        _ => {
            return refusal(
                400,
                "unsupported_grant_type",
                "the grant is client_credentials or token-exchange",
            );
        }
    };
    let expires = directory.env().now() + lifetime.as_millis() as Millis;
    match async { directory.issue_bearer(&principal?, expires).await }.await {
        Ok(token) => json_response(
            200,
            &json!({
                "access_token": token,
                "token_type": "bearer",
                "expires_in": lifetime.as_secs(),
                "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
            }),
        ),
        Err(error @ AuthError::Meta(_)) => refusal(503, "temporarily_unavailable", error),
        Err(error @ (AuthError::InvalidToken | AuthError::ExpiredToken)) => {
            refusal(400, "invalid_grant", error)
        }
        Err(_) => refusal(401, "invalid_client", "the access key or the secret key is wrong"),
    }
}
